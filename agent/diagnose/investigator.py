"""Finds the cause of each failure: gather what changed upstream, try each suspect, rank."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from ...lineage.columns.lineage import Column
from ...lineage.dbt.project import Node
from ...lineage.sql.queries import Unreadable
from ..incidents.findings import Cause, CauseKind, Confidence
from .arrival import gateways
from .baseline.profiling import is_entry
from .detectors.amounts import amount_suspects, edit_suspects
from .detectors.clocks import clock_suspects
from .detectors.duplicates import duplicate_suspects
from .detectors.edits import model_suspect, suspect_tests
from .detectors.fallbacks import batch_suspects, carried_suspects, drift_suspects
from .detectors.keys import key_suspects
from .detectors.load import schema_suspects, volume_suspects
from .detectors.values import new_value_suspects, null_suspects
from .detectors.within import within_suspects
from .examined import examined, unexamined
from .scene import DiagnosisContext, FailureCase, FailureToExplain
from .shift import TableDiff
from .suspects import Hypothesis
from .trial import Counterfactual, HypothesisResult
from .verdict import STRONG, Diagnosis, decide, prior

MAX_TRIALS = 12


class Investigator:
    """One for a run, so that its failures share each probe and each suspect."""

    def __init__(self, scene: DiagnosisContext) -> None:
        self.scene = scene
        self._shifts: dict[tuple[str, datetime], TableDiff] = {}
        self._suspects: dict[tuple[object, ...], list[Hypothesis]] = {}
        self._unread: set[str] = set()
        self._proven: set[Hypothesis] = set()
        self._stopped: dict[Hypothesis, HypothesisResult] = {}

    def investigate(self, question: FailureToExplain) -> Diagnosis:
        case = FailureCase(self.scene, question)
        failure = question.failure
        if failure.check not in self.scene.project.nodes or case.check.kind == "operation":
            return Diagnosis(case, Cause())
        if failure.what == "freshness":
            return self._stale(case)
        court = Counterfactual(case)
        moved = self._moved_since(case, court)
        unanswered = len(self.scene.probes.unanswered)
        suspects = sorted(self.suspects(case), key=lambda suspect: -prior(case, suspect))
        for asked in self.scene.probes.unanswered[unanswered:]:
            self._unread.update(node.id for _, node in self.scene.queries.tables(asked))
        # A unit test brings its own rows.
        entries = self._entries(case) if failure.what != "unit_test" else []
        trials = [
            self._try(court, each) if rank < MAX_TRIALS else HypothesisResult(each)
            for rank, each in enumerate(suspects)
        ]
        if not any(trial.cleared and trial.suspect.strength >= STRONG for trial in trials):
            trials += self._last_resorts(case, court, trials)
        cause, winner = decide(case, trials, may_confirm=not moved and not self.scene.probes.lost)
        suspected = {trial.suspect.node for trial in trials if trial.suspect.strength >= STRONG}
        verdict = Diagnosis(
            case,
            cause,
            winner,
            others=[trial for trial in trials if trial is not winner],
            usual=[node for node in examined(case, entries, self._unread) if node not in suspected],
            unedited=[node for node in self._code_compared(case) if node not in suspected],
            blind_spots=[*moved, *self._blind_spots(case), *unexamined(case, entries, self._unread)],
        )
        if cause.confidence is Confidence.CONFIRMED and winner and winner.cleared:
            self._proven.add(winner.suspect)
        return verdict

    def suspects(self, case: FailureCase) -> list[Hypothesis]:
        found = list(self._edited_models(case))
        if case.check.kind in ("test", "unit_test"):
            found += suspect_tests(
                case,
                has_history=bool(self._code_compared(case) or any(s.past.good for s in self._entries(case))),
            )
        if case.failure.what == "unit_test":
            # It brings its own rows, but dbt takes their columns from the tables that they stand in for.
            inputs = self._entries(case) if case.crashed else []
            found += [each for shift in inputs for each in schema_suspects(shift)]
        else:
            entries = {shift.node.id: shift for shift in self._entries(case)}
            changes = [each for shift in entries.values() for each in self._changes_in(shift, case)]
            found += [each for each in changes if not self._is_inherited(each, changes)]
            found = key_suspects(case, entries.get, self._past_macros(found))
        return [suspect for suspect in found if prior(case, suspect)]

    def shift(self, node: Node, question: FailureToExplain) -> TableDiff:
        key = (node.id, question.good_until)
        if key not in self._shifts:
            self._shifts[key] = TableDiff(self.scene, node, self.scene.history.of(*key), question.at)
        return self._shifts[key]

    def _try(self, court: Counterfactual, suspect: Hypothesis) -> HypothesisResult:
        known = self._stopped.get(suspect)
        if known and any(node is known.stopped_at for node in gateways(court.case, suspect.undos[0])):
            return known
        trial = court.try_suspect(suspect, is_proven=suspect in self._proven)
        return self._stopped.setdefault(suspect, trial) if trial.stopped_at and not known else trial

    def _entries(self, case: FailureCase) -> list[TableDiff]:
        nodes = [
            node for node in case.ancestors if is_entry(node, self.scene.project) and node.id != case.check.id
        ]
        return [self.shift(node, case.question) for node in nodes]

    def _changes_in(self, shift: TableDiff, case: FailureCase) -> Iterator[Hypothesis]:
        duplicates = list(duplicate_suspects(shift, case))
        yield from duplicates
        for suspect in self._once((id(shift),), lambda: [*volume_suspects(shift), *schema_suspects(shift)]):
            # Duplicates are the sharper name for the rows that they add.
            more_rows = suspect.kind in (CauseKind.EXTRA_ROWS, CauseKind.RESTATED_HISTORY)
            if not (more_rows and any(each.strength > STRONG for each in duplicates)):
                yield suspect
        for name in shift.lenses if shift.now and not shift.unchanged else ():
            if shift.now and name in shift.now.columns and case.weight(shift.node.id, name):
                asked = shift, name, Column(shift.node.id, name) in case.keys
                yield from self._once((id(shift), *asked[1:]), partial(_changes_in_column, *asked))

    def _past_macros(self, suspects: list[Hypothesis]) -> list[Hypothesis]:
        """Macros that look at a source compile to other SQL when it changes, with no edit by anybody."""
        for model in [each for each in suspects if each.is_recompiled]:
            above = self.scene.project.upstream([model.node])
            for place, each in enumerate(suspects):
                if each.node in above and each.kind is CauseKind.SCHEMA_CHANGE and each.strength > STRONG:
                    # The new SQL no longer reads the column, so neither lineage nor a trial can see it.
                    suspects[place] = replace(each, whole_rows=True, undos=())
                    suspects = [other for other in suspects if other is not model]
                    break
        return suspects

    def _is_inherited(self, suspect: Hypothesis, changes: Sequence[Hypothesis]) -> bool:
        """A Python model is profiled like a source, yet may only pass on what its own sources did."""
        above = self.scene.project.upstream([suspect.node]) - {suspect.node}
        return any(
            each.node in above
            and each.strength >= STRONG
            and (each.kind, each.column) == (suspect.kind, suspect.column)
            for each in changes
        )

    def _edited_models(self, case: FailureCase) -> Iterator[Hypothesis]:
        history, until = self.scene.history, case.question.good_until
        is_unit_test = case.failure.what == "unit_test"
        nodes = list(case.failure.subjects) if is_unit_test else [node.id for node in case.ancestors]
        before, after = history.code(nodes, until), history.code(nodes)
        for node_id, was in before.items():
            node, now = self.scene.project.nodes[node_id], after[node_id]
            if is_unit_test:
                # dbt skips the model, so its edit is in the manifest and nowhere else yet.
                now = replace(now, fingerprint=node.fingerprint, sql=None, digest=was.digest)
            yield from self._once(
                (node_id, until, is_unit_test),
                lambda: list(filter(None, [model_suspect(self.scene, node, was, now)])),  # noqa: B023
            )

    def _code_compared(self, case: FailureCase) -> list[str]:
        models = [node.id for node in case.ancestors if node.kind == "model"]
        return list(self.scene.history.code(models, case.question.good_until))

    def _last_resorts(
        self, case: FailureCase, court: Counterfactual, trials: Sequence[HypothesisResult]
    ) -> list[HypothesisResult]:
        found: list[HypothesisResult] = []
        if court.as_stored and not court.as_stored.passes and not case.crashed:
            found += self._drifted(case, court, trials)
            with suppress(Unreadable):
                found += map(HypothesisResult, carried_suspects(case, court.failures_with_subject))
        for shift in self._entries(case) if court.as_stored else ():
            batches = map(court.try_suspect, batch_suspects(case, shift))
            # Any load holds its share of failures that are spread over the whole table.
            found += [trial for trial in batches if trial.cleared or trial.located or trial.share > 0.5]
        shown = [
            each for each in (*trials, *found) if each.cleared or each.share or each.sized or each.located
        ]
        if not case.crashed and all(trial.suspect.strength < STRONG for trial in shown):
            for shift in self._entries(case) if court.as_stored else ():
                found += map(court.try_suspect, within_suspects(case, shift))
        if case.failure.what in ("build", "unit_test") and case.failure.subjects:
            node = self.scene.project.nodes[case.failure.subjects[0]]
            what = "fails its unit test" if case.failure.what == "unit_test" else "does not run"
            # SQL that runs here broke for some other reason: a lock, a grant, a contract.
            if node.kind == "model" and not (court.as_stored and court.as_stored.passes):
                found.append(
                    HypothesisResult(
                        Hypothesis(
                            node.id,
                            CauseKind.LOGIC_CHANGE,
                            f"The code of {node.label} {what}",
                            0.31,
                            whole_rows=True,
                        )
                    )
                )
        return found

    def _drifted(
        self, case: FailureCase, court: Counterfactual, trials: Sequence[HypothesisResult]
    ) -> Iterator[HypothesisResult]:
        # Built afresh these would take in the fault above them, and with that undone they pass.
        shielded = {trial.stopped_at.id for trial in trials if trial.stopped_at}
        for suspect in drift_suspects(case, lambda undo: undo.node in shielded or court.clears(undo)):
            upstream = self.scene.project.upstream([suspect.node])
            above = [each.suspect for each in trials if each.suspect.node in upstream and not each.untouched]
            # A source that lost or changed old rows leaves a stored table behind too, and is the thing to fix.
            if any(prior(case, each) > 0.6 and each.kind is not CauseKind.EXTRA_ROWS for each in above):
                yield HypothesisResult(replace(suspect, strength=STRONG))
            elif suspect.node in shielded:
                yield HypothesisResult(suspect)
            else:
                # Rows that came late and were missed need not change the row count of a table of totals.
                is_late = any(each.kind is CauseKind.RESTATED_HISTORY and each.whole_rows for each in above)
                named = replace(suspect, kind=CauseKind.ROWS_FILTERED) if is_late else suspect
                says = f"With {suspect.undos[0].says}, {case.check.label} passes"
                yield HypothesisResult(named, suspect.undos[0], cleared=True, says=says)

    def _stale(self, case: FailureCase) -> Diagnosis:
        source = case.check
        if case.failure.status == "runtime error":
            return Diagnosis(case, Cause(origin=source.id))
        suspect = Hypothesis(
            source.id, CauseKind.STALE_SOURCE, f"{source.label} is stale: {case.failure.message}", 1
        )
        cause = Cause(kind=CauseKind.STALE_SOURCE, origin=source.id, confidence=Confidence.CONFIRMED)
        return Diagnosis(case, cause, HypothesisResult(suspect))

    def _moved_since(self, case: FailureCase, court: Counterfactual) -> list[str]:
        """The probes see the warehouse as it is now, which may not be what dbt saw."""
        now = court.as_stored
        if rebuilt := case.rebuilt:
            return [f"{rebuilt[0].label} was rebuilt after this failure, so the probes saw newer data."]
        if now and not case.crashed and (now.passes or case.failure.size not in (None, now.failures)):
            found = "passes" if now.passes else f"finds {now.failures:,} failures"
            return [f"The data has been rebuilt or changed since dbt ran: {case.check.label} now {found}."]
        return []

    def _blind_spots(self, case: FailureCase) -> Iterator[str]:
        probes, entries = self.scene.probes, self._entries(case)
        if probes.lost:
            yield f"Could not query the warehouse. {probes.lost}"
        if probes.timeouts:
            yield "Some probes ran out of time. Raise warehouse.query_seconds in mac-agent.yaml."
        unknown = [shift.label for shift in entries if not shift.past.good]
        if len(unknown) == len(entries) and not self._code_compared(case):
            yield "No history yet, so there was no good run to compare with."
        elif unknown:
            yield f"No earlier row counts for {', '.join(unknown[:3])}{' and others' if unknown[3:] else ''}."
        for shift in entries:
            if shift.volume and shift.volume.direction and shift.volume.caveat:
                yield f"{shift.label}: {shift.volume.caveat}."
        for gap in case.gaps[:2]:
            yield f"Lineage is by model, not by column, at one step: {gap}."

    def _once(self, key: tuple[object, ...], find: Callable[[], list[Hypothesis]]) -> list[Hypothesis]:
        if key not in self._suspects:
            self._suspects[key] = find()
        return self._suspects[key]


def _changes_in_column(shift: TableDiff, name: str, is_joined_to_key: bool) -> list[Hypothesis]:
    lens = replace(shift.lenses[name], is_joined_to_key=is_joined_to_key)
    detectors = (null_suspects, new_value_suspects, amount_suspects, clock_suspects)
    found = [suspect for detect in detectors for suspect in detect(shift, lens)]
    sharp = any(suspect.strength > STRONG for suspect in found)
    return found if sharp else [*found, *edit_suspects(shift, lens)]
