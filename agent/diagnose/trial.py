"""Puts a suspect to the test: with it undone, does the check pass?"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from ...lineage.dbt.project import Node
from ...lineage.sql.parsing import parse_statements
from ...lineage.sql.queries import Unreadable
from ...lineage.sql.templates import query, select_from, sql
from ...tools.warehouse.base import QueryFailed, TimedOut, WarehouseError
from ...wording import number
from .arrival import gateways, stayed_away
from .baseline.lenses import ColumnSql, any_number
from .scene import FailureCase
from .slices import Overlap, overlap
from .suspects import Hypothesis, Intervention, Precision

_MAX_GAP_COLUMNS = 12
# A small whole number can match a gap by chance.
_TELLING_COUNT = 5
_TELLING_SHARE = 0.25


@dataclass(frozen=True)
class CheckResult:
    failures: int
    passes: bool
    query: exp.Query


@dataclass(frozen=True)
class HypothesisResult:
    suspect: Hypothesis
    undo: Intervention | None = None
    cleared: bool = False
    # The share of the failures that went away.
    share: float = 0
    # The undo was sure to take the suspect back, reached the check, and changed nothing.
    refuted: bool = False
    # Nothing that left out the suspect's rows took away a single failure.
    untouched: bool = False
    # The suspect's size is the failure's gap.
    sized: bool = False
    # The failing keys, dates or segments are the suspect's.
    located: Overlap | None = None
    says: str | None = None
    query: exp.Query | None = None
    # An incremental table that the suspect never reached, and that fails by rows of its own.
    stopped_at: Node | None = None

    @property
    def precision(self) -> Precision | None:
        return self.undo.precision if self.cleared and self.undo else None


class Counterfactual:
    def __init__(self, case: FailureCase) -> None:
        self.case = case
        self._scene = case.scene

    @cached_property
    def as_stored(self) -> CheckResult | None:
        """The check as it stands now, or None if it cannot be run here."""
        return self.judge({})

    def try_suspect(self, suspect: Hypothesis, *, is_proven: bool = False) -> HypothesisResult:
        """`is_proven`: its undo has cleared another check, which recomputing alone did not."""
        baseline = self.as_stored
        trial, tried = HypothesisResult(suspect), list[Intervention]()
        for undo in suspect.undos if baseline and not baseline.passes else ():
            assert baseline
            after = self.judge({undo.node: undo.query}) if self._reaches(undo) else None
            if after is None:
                continue
            is_controlled = after.passes and not (is_proven and self.is_fresh(undo))
            if is_controlled and (doubt := self._doubted(suspect, undo)):
                return trial if trial.cleared else doubt
            tried.append(undo)
            share = 1 - after.failures / baseline.failures if baseline.failures else 0
            if (
                trial.undo is None
                or (after.passes, share) > (trial.cleared, trial.share)
                or (after.passes and undo.precision > trial.undo.precision)
            ):
                says = self._in_words(undo, baseline, after)
                trial = HypothesisResult(
                    suspect, undo, cleared=after.passes, share=max(share, 0), says=says, query=after.query
                )
            if after.passes and undo.precision is not Precision.BATCH:
                break
        own = [undo for undo in tried if undo.node == suspect.node]
        if own and not (trial.cleared or trial.share) and all(map(self._changes_nothing, own)):
            is_sure = any(undo.is_sure for undo in own)
            # Without figures to compare, only a check of single rows shows that leaving some out was in vain.
            dropped = (
                any(undo.precision < Precision.EXACT for undo in own)
                and self.case.failure.scope != "aggregate"
            )
            # Odd rows that a join or filter already drops are missed by a total, and leaving them out changes nothing.
            telling = any(undo.precision is not Precision.ROWS for undo in own) and not self.case.crashed
            trial = replace(trial, refuted=is_sure, untouched=dropped or (telling and any(self._sums({}))))
        if trial.refuted or (trial.precision and trial.precision > Precision.BATCH):
            return trial
        return self._located(self._sized(self._narrowed(trial, own)))

    def overlap(self, node: str, rows: exp.Expr) -> Overlap | None:
        if self.asked is None or self.case.crashed:
            return None
        with suppress(Unreadable):
            return overlap(self.case, self._scene.replay.over(self.asked, {}), node, rows)
        return None

    def clears(self, undo: Intervention) -> bool:
        after = self.judge({undo.node: undo.query})
        return after is not None and after.passes

    def failures_with_subject(self, stand_in: exp.Query) -> int | None:
        """The check's failures when another relation takes its subject's place."""
        if self.asked is None:
            return None
        asked = self.asked.copy()
        for table, node in list(self._scene.queries.tables(asked)):
            if node.id in self.case.failure.subjects:
                table.replace(stand_in.subquery(table.alias_or_name))
        judgement = self._judge(asked, {}, self.case.check.config)
        return None if judgement is None else 0 if judgement.passes else judgement.failures

    def judge(self, replaced: dict[str, exp.Query]) -> CheckResult | None:
        check = self.case.check
        asked = replaced.get(check.id) or self.asked
        if asked is None:
            # Code that does not compile or parse has no query to run, and fails just as it did.
            return CheckResult(1, False, exp.select("1")) if self.case.crashed and not replaced else None
        others = {node: stand_in for node, stand_in in replaced.items() if node != check.id}
        return self._judge(asked, others, asked.meta.get("config", check.config))

    def reckoning(self) -> exp.Select:
        """A test's failures and whether they fail it, over its tables as it names them."""
        assert self.asked
        return self._verdict(self.asked.copy(), self.case.check.config)

    def query(self, replaced: dict[str, exp.Query]) -> exp.Query:
        assert self.asked
        return self._verdict(self._scene.replay.over(self.asked, replaced), self.case.check.config)

    def passes(self, undo: Intervention) -> str:
        gap = self.case.failure.gap
        was = f", having been off by {number(gap)}" if gap else ""
        return f"With {undo.says}, {self.case.check.label} passes{was}"

    def _judge(
        self, asked: exp.Query, replaced: dict[str, exp.Query], config: dict[str, Any]
    ) -> CheckResult | None:
        try:
            rows = self._scene.replay.over(asked, replaced)
            verdict = (
                _runs_through(rows) if self.case.failure.what == "build" else self._verdict(rows, config)
            )
        except (Unreadable, SqlglotError):
            return None
        try:
            failures, fails = self._scene.probes.rows(verdict)[0]
        except WarehouseError as error:
            crashes = self.case.crashed and isinstance(error, QueryFailed) and not isinstance(error, TimedOut)
            return CheckResult(1, False, verdict) if crashes else None
        # For a test that crashed, running at all is what the undo has to bring about.
        return CheckResult(int(failures or 0), self.case.crashed or not fails, verdict)

    def _verdict(self, rows: exp.Query, config: dict[str, Any]) -> exp.Select:
        """dbt's own reckoning. Where it failed a test, dropping back to a mere warning is a pass."""
        calc = config.get("fail_calc", "count(*)")
        limit = config.get("error_if" if self.case.failure.status == "fail" else "warn_if", "!= 0")
        if config.get("limit"):
            rows = query("select * from _rows as limited limit _n", rows=rows, n=int(config["limit"]))
        dialect = self._scene.project.dialect
        failures, fails = (parse_statements(text, dialect)[0] for text in (calc, f"{calc} {limit}"))
        verdict = sql("case when _fails then 1 else 0 end", fails=fails)
        return select_from(rows, "failing", failures.as_("failures"), verdict.as_("fails"))

    @cached_property
    def asked(self) -> exp.Query | None:
        return (
            self._scene.replay.recipe(self.case.check.id)
            if self.case.failure.what in ("test", "build")
            else None
        )

    def _reaches(self, undo: Intervention, *, by_every_path: bool = False) -> bool:
        check, project = self.case.check, self._scene.project
        if undo.node == check.id:
            return True
        reached = self._scene.replay.reached([undo.node])
        if by_every_path:
            between = project.downstream([undo.node]) & {node.id for node in self.case.ancestors}
            return between <= reached
        return not reached.isdisjoint(project.parents(check.id)) or not reached.isdisjoint(
            self._scene.lineage.step(check.id).reads
        )

    def is_fresh(self, undo: Intervention) -> bool:
        """Whether this run built from nothing all that a replay recomputes, so that dbt has run the control."""
        built = self._scene.history.passed_at(self.case.question.at)
        between = self._scene.replay.between(undo.node, self.case.check.id)
        return all(
            node.is_ephemeral
            or (
                node.id in built and node.materialized in ("table", "view") and "post-hook" not in node.config
            )
            for node in map(self._scene.project.nodes.__getitem__, between)
        )

    def _doubted(self, suspect: Hypothesis, undo: Intervention) -> HypothesisResult | None:
        """What is left of an undo that passes, if some of the credit is due to recomputing."""
        node, label = self._scene.project.nodes[undo.node], self.case.check.label
        stored = self._scene.replay.stored(node) if node.is_data and node.id != self.case.check.id else None
        control = self.judge({node.id: undo.control or stored}) if stored else self.as_stored
        if control is None:
            # An ephemeral model that no longer parses leaves no control, and no doubt either.
            return None if self.case.crashed else HypothesisResult(suspect)
        for table in gateways(self.case, undo) if not self.case.crashed else ():
            asked = None
            with suppress(Unreadable):
                asked = stayed_away(self._scene, undo, table)
            is_absent, changed = (asked and self._scene.probes.row(asked)) or (False, None)
            if control.passes and changed == 0:
                return HypothesisResult(
                    suspect, untouched=True, says=f"It changes no row of {table.label}", query=asked
                )
            if is_absent and not control.passes:
                says = f"It never reached the rows that {table.label} has stored"
                return HypothesisResult(suspect, untouched=True, says=says, query=asked, stopped_at=table)
            assert self.as_stored
            if not control.passes and control.failures < (failures := self.as_stored.failures):
                says = (
                    f"It accounts for {control.failures:,} of the {failures:,} failures of {label}; "
                    f"the rest go once {table.label} is built afresh"
                )
                return HypothesisResult(
                    suspect, undo, share=control.failures / failures, says=says, query=control.query
                )
        return HypothesisResult(suspect) if control.passes else None

    def _changes_nothing(self, undo: Intervention) -> bool:
        """One failing total stays one failing total when half of its gap is mended, so compare the figures."""
        was, now = self.as_stored, self.judge({undo.node: undo.query})
        if not (was and now and was.failures == now.failures and self._reaches(undo, by_every_path=True)):
            return False
        if self.case.crashed or undo.node == self.case.check.id:
            return True
        before, after = self._sums({}), self._sums({undo.node: undo.query})
        return all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(before, after, strict=False))

    def _narrowed(self, trial: HypothesisResult, undos: list[Intervention]) -> HypothesisResult:
        """A total that still fails may have lost most of its gap."""
        gap, undos = self.case.failure.gap, [undo for undo in undos if undo.precision is Precision.EXACT]
        if not (gap and undos) or trial.cleared or trial.share or trial.untouched:
            return trial
        before = _gaps(self._sums({}))
        place = next((n for n, each in enumerate(before) if math.isclose(each, gap, rel_tol=1e-4)), None)
        if place is None:
            return trial
        # The likeliest undo comes first. A later one may fit better only by offsetting some other fault.
        for undo in undos:
            after = _gaps(self._sums({undo.node: undo.query}))
            if len(after) == len(before) and (share := 1 - after[place] / gap) > _TELLING_SHARE:
                # The undo may touch one row, whose value the gaps before and after would give away.
                falls = f"falls by about {round(share, 1):.0%}"
                says = f"With {undo.says}, the gap in {self.case.check.label} {falls}"
                return HypothesisResult(
                    trial.suspect, undo, share=share, says=says, query=self.query({undo.node: undo.query})
                )
        return trial

    def _located(self, trial: HypothesisResult) -> HypothesisResult:
        suspect = trial.suspect
        rows = next((undo.rows for undo in suspect.undos if undo.rows and undo.node == suspect.node), None)
        found = self.overlap(suspect.node, rows) if rows and not trial.sized else None
        if found and found.matches:
            return replace(trial, located=found, untouched=False)
        if found and found.is_disjoint and not (trial.cleared or trial.share):
            return replace(trial, untouched=True, says=found.says, query=found.query)
        return trial

    def _sized(self, trial: HypothesisResult) -> HypothesisResult:
        """Sets what the suspect moved against the differences in the failing rows."""
        baseline = self.as_stored
        if not trial.suspect.sizes or not baseline or baseline.passes or self.case.crashed:
            return trial
        gaps = _gaps(self._sums({}))
        for what, size in trial.suspect.sizes.items():
            is_sum = what.startswith("the sum")
            if is_sum and not self.case.weight(trial.suspect.node, what.removeprefix("the sum of ")):
                continue
            # Money is often kept in cents upstream and in units downstream.
            scaled = [abs(size) / scale for scale in ((1, 100, 1000, 0.01) if is_sum else (1,))]
            candidates = gaps if is_sum else [*gaps, baseline.failures]
            for gap in candidates if abs(size) >= _TELLING_COUNT else ():
                if any(math.isclose(gap, each, rel_tol=1e-4 if is_sum else 0) for each in scaled):
                    label = self.case.check.label
                    is_gap = math.isclose(gap, self.case.failure.gap or gap, rel_tol=1e-4)
                    match = "the whole gap in" if is_gap else "a figure reported by"
                    figure = "" if is_sum else f", {number(abs(size))},"
                    sized = f"The change in {what}{figure} is {match} {label}"
                    return replace(trial, sized=True, says=trial.says if trial.cleared else sized)
        return trial

    def _sums(self, replaced: dict[str, exp.Query]) -> list[float]:
        """The totals of the numbers in the failing rows. They are compared here and go nowhere."""
        with suppress(Unreadable, WarehouseError):
            assert self.asked is not None
            rows = self._scene.replay.over(self.asked, replaced)
            dialect = self._scene.project.dialect
            totals = [
                exp.Sum(this=any_number(name, dialect)).as_(f"s{place}")
                for place, name in enumerate(self._output_names[:_MAX_GAP_COLUMNS])
                if not ColumnSql(name, "", dialect).is_key
            ]
            if totals:
                found = self._scene.probes.rows(
                    query("select _totals from _rows as failing", totals=totals, rows=rows)
                )
                return [float(each or 0) for each in found[0]]
        return []

    @cached_property
    def _output_names(self) -> list[str]:
        assert self.asked is not None
        return self._scene.probes.warehouse.describe(self._scene.replay.over(self.asked, {}))

    def _in_words(self, undo: Intervention, before: CheckResult, after: CheckResult) -> str:
        label = self.case.check.label
        if self.case.crashed:
            return f"With {undo.says}, {label} {'runs' if after.passes else 'still breaks'}"
        if after.passes:
            return self.passes(undo)
        if after.failures < before.failures:
            return f"With {undo.says}, the failures of {label} drop from {before.failures:,} to {after.failures:,}"
        return f"With {undo.says}, {label} still fails"


def _gaps(sums: list[float]) -> list[float]:
    """A test reports its gap as a column, or as the difference between two."""
    return [*map(abs, sums), *(abs(a - b) for a, b in combinations(sums, 2))]


def _runs_through(rows: exp.Query) -> exp.Query:
    # Under a bare count, the engine would skip the very casts that break.
    return query(
        "select 0 * count(*) as failures, 0 as fails from (select distinct * from _rows as built) as d",
        rows=rows,
    )
