"""Gathers verdicts into one group for each root cause."""

from collections.abc import Sequence

from ...lineage.dbt.project import Project
from ..classify.failures import by_broken_node
from ..diagnose.verdict import STRONG, Diagnosis, score
from ..incidents.causes import same_cause
from ..incidents.findings import CauseKind, Confidence

_WEAK = 0.45
_ORDINARY = 0.2


def by_cause(verdicts: Sequence[Diagnosis], project: Project) -> list[list[Diagnosis]]:
    """Each group begins with the verdict that shows its cause best."""
    groups: list[list[Diagnosis]] = []
    unknown: dict[str, Diagnosis] = {}
    for verdict in sorted(verdicts, key=_standing, reverse=True):
        group = next((group for group in groups if _belongs(verdict, group[0])), None)
        if group:
            group.append(verdict)
        elif verdict.winner:
            groups.append([verdict])
        else:
            unknown[verdict.case.failure.check] = verdict
    by_graph = by_broken_node([verdict.case.failure for verdict in unknown.values()], project)
    return groups + [[unknown[failure.check] for failure in failures] for failures in by_graph.values()]


def _standing(verdict: Diagnosis) -> tuple[bool, bool, float]:
    # dbt's own word that a source is stale beats a guess from its row count.
    is_freshness = verdict.case.failure.what == "freshness"
    winner = None if verdict.is_borrowed else verdict.winner
    points = 0 if not winner else 1 if is_freshness else score(verdict.case, winner)
    return verdict.cause.confidence is Confidence.CONFIRMED, is_freshness, points


def _belongs(verdict: Diagnosis, leader: Diagnosis) -> bool:
    if same_cause(verdict.cause, leader.cause):
        return True
    if verdict.cause.confidence is Confidence.CONFIRMED:
        return False
    if verdict.cause.kind is not CauseKind.UNKNOWN and verdict.cause.origin == leader.cause.origin:
        return True
    blamed = leader.winner and leader.winner.suspect
    if any(trial.suspect is blamed and trial.stopped_at for trial in verdict.others):
        return False
    # One cause is likelier than two: a suspect that is already blamed needs only to be a fair second here.
    own = verdict.winner
    # A weak suspect stands on its own once its undo has helped, unless it is just an ordinary load.
    is_firm = own and own.suspect.strength >= (_WEAK if own.cleared or own.share else STRONG)
    best = score(verdict.case, own) if own and is_firm else 0
    rivals = [
        trial for trial in verdict.others if trial.suspect.node == leader.cause.origin and not trial.untouched
    ]
    if is_firm:
        # Leaving out the leader's ordinary load would take another table's fault away with it.
        rivals = [trial for trial in rivals if trial.suspect.strength > _ORDINARY]
    if leader.case.failure.what == "freshness" and not verdict.winner:
        return any(node.id == leader.cause.origin for node in verdict.case.ancestors)
    return any(score(verdict.case, trial) > 0.6 * best for trial in rivals)
