"""Writes a group of verdicts up as a finding, with a note rendered from the evidence alone."""

from collections.abc import Sequence
from contextlib import suppress

import networkx as nx
from sqlglot import exp
from sqlglot.errors import SqlglotError

from ...lineage.dbt.project import Project
from ...lineage.sql.parsing import parse_statements
from ...wording import counted, some_of
from ..diagnose.baseline.past import SHOWN_BUILDS
from ..diagnose.investigator import Investigator
from ..diagnose.scene import DiagnosisContext, FailureCase
from ..diagnose.trial import HypothesisResult
from ..diagnose.verdict import STRONG, Diagnosis
from ..incidents.causes import COLUMN_KINDS, next_step
from ..incidents.findings import BuildCount, CauseKind, Claim, Confidence, Evidence, Finding, Note, RowCounts
from ..incidents.impact import in_words, with_impact

_FAILURES_CITED = 20
_OTHERS_SHOWN = 3
_CHANGES = {
    CauseKind.DUPLICATE_ROWS: "Duplicates",
    CauseKind.EXTRA_ROWS: "Extra rows",
    CauseKind.NULL_SPIKE: "New nulls",
    CauseKind.NEW_VALUE: "A new value",
    CauseKind.ORPHAN_KEYS: "Unmatched keys",
    CauseKind.KEY_COLLISION: "Shared ids",
    CauseKind.ROUNDING: "Rounding",
    **dict.fromkeys(
        (CauseKind.LOGIC_CHANGE, CauseKind.ROWS_FILTERED, CauseKind.JOIN_FANOUT, CauseKind.TEST_CHANGED),
        "An edit",
    ),
}
_NOTHING_TO_BACKFILL = (
    CauseKind.STALE_SOURCE,
    CauseKind.EXTRA_ROWS,
    CauseKind.RESTATED_HISTORY,
    CauseKind.ROUNDING,
    CauseKind.UNKNOWN,
)
_WORTH_A_MENTION = 0.3
_MAX_SQL = 20_000
# A query in the note itself must be read at a glance. A longer one stays in the evidence.
_MAX_OFFERED_SQL = 300
_ROWS_OFFERED = 20
# Past this, tracing a column through every model below the origin costs more than a tighter hold is worth.
_MAX_TRACED = 200


class EvidenceLog:
    """The numbered evidence of one finding."""

    def __init__(self, scene: DiagnosisContext, entries: Sequence[Evidence] = ()) -> None:
        self.entries = list(entries)
        self._scene = scene

    def add(self, says: str, node: str | None = None, query: exp.Query | None = None) -> Claim:
        sql = self._scene.probes.text(query) if query else None
        entry = Evidence(
            id=f"E{len(self.entries) + 1}",
            says=says if says.endswith((".", "…")) else f"{says}.",
            sql=sql if sql and len(sql) <= _MAX_SQL else None,
            node=node,
        )
        self.entries.append(entry)
        return Claim(text=entry.says, evidence=(entry.id,))


def compose(group: Sequence[Diagnosis], investigator: Investigator) -> Finding:
    scene, leader = investigator.scene, group[0]
    project, cause, winner = scene.project, leader.cause, leader.winner
    book = EvidenceLog(scene)
    origin = project.label(cause.origin) if cause.origin else leader.case.failure.label
    if winner:
        headline = book.add(winner.suspect.says, cause.origin, winner.suspect.shown_by)
        explanation = _explanation(group, winner, book)
    else:
        headline = book.add(f"Cause unknown: {in_words(leader.case.failure, project)}", cause.origin)
        explanation = []
    for verdict in group[:_FAILURES_CITED]:
        book.add(in_words(verdict.case.failure, project), next(iter(verdict.case.failure.subjects), None))
    row_counts = _row_counts(leader, investigator, book)
    ruled_out = _ruled_out(leader, book)
    explanation += _also_changed(leader, book)
    path = (
        max((_path(each.case, cause.origin) for each in group[:_FAILURES_CITED]), key=len) if winner else ()
    )
    step = ((winner and winner.suspect.next_step) or next_step(cause, origin)) + _kept_in(leader, book)
    finding = Finding(
        cause=cause,
        failures=tuple(verdict.case.failure for verdict in group),
        note=Note(headline=headline, explanation=tuple(explanation), next_step=step),
        evidence=tuple(book.entries),
        row_counts=row_counts,
        path=path,
        ruled_out=tuple(ruled_out),
        blind_spots=tuple(dict.fromkeys(spot for verdict in group for spot in verdict.blind_spots)),
        confirm_sql=_offered(winner.suspect.shown_by, scene) if winner else None,
    )
    return with_impact(finding, project, _tainted(scene, finding) if winner else ())


def redirected(finding: Finding, case: FailureCase) -> Finding:
    """The finding with the path and the impact of the cause that Claude has put in place of the ranked one."""
    cited = None
    with suppress(SqlglotError, ValueError):
        [cited] = parse_statements(finding.confirm_sql or "", case.scene.project.dialect)
    finding = finding.model_copy(
        update={"path": _path(case, finding.cause.origin), "confirm_sql": _offered(cited, case.scene)}
    )
    return with_impact(finding, case.scene.project, _tainted(case.scene, finding))


def _explanation(group: Sequence[Diagnosis], winner: HypothesisResult, book: EvidenceLog) -> list[Claim]:
    origin, failure = winner.suspect.node, group[0].case.failure
    claims: list[Claim] = []
    cleared = [each for each in group if each.winner and each.winner.cleared and each.cause.origin == origin]
    if cleared:
        told = max(
            cleared, key=lambda each: (each.case.failure.prominence, bool(each.winner and each.winner.query))
        ).winner
        assert told and told.says
        others = len(cleared) - 1
        more = f". So {'does' if others == 1 else 'do'} {counted(others, 'other check')}" if others else ""
        claims.append(book.add(f"{told.says}{more}", origin, told.query))
    elif winner.says and (winner.sized or winner.share):
        claims.append(book.add(winner.says, origin, winner.query))
    if winner.located:
        claims.append(book.add(winner.located.says, origin, winner.located.query))
    if not claims and failure.what != "freshness" and origin not in (failure.check, *failure.subjects):
        says = f"This lies upstream of {failure.label}, but {_why_unproven(group[0].case, winner)}"
        claims.append(book.add(says, origin))
    if winner.suspect.doubt:
        claims.append(book.add(winner.suspect.doubt, origin))
    return claims


def _why_unproven(case: FailureCase, winner: HypothesisResult) -> str:
    if winner.suspect.kind in (CauseKind.MISSING_ROWS, CauseKind.STALE_SOURCE) and not winner.says:
        return "rows that are missing cannot be put back to prove it"
    below = case.scene.project.downstream([winner.suspect.node]) - {winner.suspect.node}
    kept = [
        node
        for node in case.ancestors
        if node.id in below and (node.kind == "snapshot" or node.language != "sql")
    ]
    if kept and not winner.says:
        return f"{kept[0].label} is on the way and cannot be replayed to prove it"
    return "no probe showed that it accounts for the failure"


def _ruled_out(verdict: Diagnosis, book: EvidenceLog) -> list[Claim]:
    project, origin = verdict.case.scene.project, verdict.cause.origin
    # One line for each node: that of its surest change.
    cleared = {
        trial.suspect.node: trial
        for trial in sorted(verdict.others, key=lambda trial: trial.suspect.strength)
        if (trial.refuted or trial.untouched) and trial.suspect.node != origin
        if trial.suspect.strength >= STRONG
    }
    claims = [
        book.add(f"{trial.suspect.says}. {trial.says}", trial.suspect.node, trial.query).model_copy(
            update={"text": f"{_a_change(trial, project)} made no difference."}
        )
        for trial in sorted(cleared.values(), key=lambda trial: -trial.suspect.strength)[:_OTHERS_SHOWN]
    ]
    odd = {origin, *(trial.suspect.node for trial in _standing(verdict))}
    if usual := [project.label(node) for node in verdict.usual if node not in odd]:
        claims.append(book.add(f"Usual volume and values: {some_of(usual)}"))
    if unedited := [node for node in verdict.unedited if node != origin]:
        claims.append(book.add(f"No SQL changed in {counted(len(unedited), 'model')} upstream"))
    return claims


def _a_change(trial: HypothesisResult, project: Project) -> str:
    suspect = trial.suspect
    change = _CHANGES.get(suspect.kind) or (f"A change to {suspect.column}" if suspect.column else "A change")
    return f"{change} in {project.label(suspect.node)}"


def _standing(verdict: Diagnosis) -> list[HypothesisResult]:
    """The other suspects that nothing has ruled out, the weightiest first."""
    standing = [
        trial
        for trial in verdict.others
        if trial.suspect.node != verdict.cause.origin and not (trial.refuted or trial.untouched)
        # An ordinary load is no change, and a reader would take it for one.
        if trial.suspect.strength >= _WORTH_A_MENTION
    ]
    return sorted(standing, key=lambda trial: (not trial.sized, -trial.suspect.strength))


def _also_changed(verdict: Diagnosis, book: EvidenceLog) -> list[Claim]:
    """Other suspects go into the evidence, and into the note where they might yet be the cause."""
    claims = [
        (
            trial,
            book.add(
                f"Also changed: {trial.suspect.says}{f'. {trial.says}' if trial.says else ''}",
                trial.suspect.node,
                trial.suspect.shown_by,
            ),
        )
        for trial in _standing(verdict)[:_OTHERS_SHOWN]
    ]
    if verdict.cause.confidence is Confidence.CONFIRMED:
        return []
    return [claim for trial, claim in claims[:1] if trial.suspect.strength >= STRONG]


def _kept_in(verdict: Diagnosis, book: EvidenceLog) -> str:
    """An ordinary build would leave the bad rows where they are, and the check failing."""
    case, cause = verdict.case, verdict.cause
    if not cause.origin or case.crashed or cause.kind in _NOTHING_TO_BACKFILL:
        return ""
    below = case.scene.project.downstream([cause.origin])
    kept = [node for node in case.ancestors if node.id in below and node.materialized == "incremental"]
    # A table that has drifted is already to be built afresh.
    if not kept or (verdict.winner and verdict.winner.suspect.next_step and kept[0].id == cause.origin):
        return ""
    book.add(f"{kept[0].label} is incremental", kept[0].id)
    return f" {kept[0].label} is incremental, so may need a backfill."


def _row_counts(verdict: Diagnosis, investigator: Investigator, book: EvidenceLog) -> RowCounts | None:
    """The origin's, or where it has no table, those of the model that failed."""
    case = verdict.case
    nodes = case.scene.project.nodes
    for node in (verdict.cause.origin, *case.failure.subjects[:1]):
        if node in nodes and nodes[node].relation:
            shift = investigator.shift(nodes[node], case.question)
            counts = [BuildCount(at=each.at, rows=each.rows) for each in shift.past.good[-SHOWN_BUILDS:]]
            if shift.rows is not None:
                counts.append(BuildCount(at=case.question.at, rows=shift.rows))
                figures = ", ".join(f"{count.rows:,}" for count in counts)
                book.add(
                    f"Row counts of {shift.label}, oldest first and ending with this run: {figures}", node
                )
                return RowCounts(label=shift.label, counts=tuple(counts))
    return None


def _path(case: FailureCase, origin: str | None) -> tuple[str, ...]:
    project = case.scene.project
    for end in (*case.failure.subjects, case.failure.check):
        if origin in project.nodes and end in project.nodes and nx.has_path(project.graph, origin, end):
            return tuple(map(project.label, nx.shortest_path(project.graph, origin, end)))
    return ()


def _offered(query: exp.Expr | None, scene: DiagnosisContext) -> str | None:
    """The query for the note, if a short one shows the cause. A count would only repeat the headline."""
    if not isinstance(query, exp.Query):
        return None
    is_count = [type(each.unalias()) for each in query.selects] == [exp.Count]
    if is_count and not query.args.get("group"):
        if not query.args.get("where"):
            return None
        query = query.select("*", append=False).limit(_ROWS_OFFERED)
    text = scene.probes.text(query)
    return text if len(" ".join(text.split())) <= _MAX_OFFERED_SQL else None


def _tainted(scene: DiagnosisContext, finding: Finding) -> set[str]:
    """A model that reads the bad data is affected whether or not a test on it failed."""
    cause = finding.cause
    if cause.origin is None:
        return set()
    below = scene.project.downstream([cause.origin])
    # What lies below a failed check is affected in any case.
    held = scene.project.downstream(subject for failure in finding.failures for subject in failure.subjects)
    data = {node for node in below - held if scene.project.nodes[node].is_data}
    if cause.kind not in COLUMN_KINDS or not cause.column or len(data) > _MAX_TRACED:
        return below
    trace = scene.lineage.downstream(cause.origin, cause.column, indirect=True, within=data)
    readers = {cause.origin, *(column.node for column in trace.columns)}
    exposures = {
        child for node in readers for child in scene.project.children(node) if child.startswith("exposure.")
    }
    return readers | exposures if trace.complete else below
