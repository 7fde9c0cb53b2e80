"""Three simple ways to guess an origin, for triage to beat. They see the same runs, and none of the truth."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import sqrt
from statistics import median, pstdev

from ..facts import DayFacts

# From the failures not yet explained, the day and the good days before it, to the node that is blamed.
_Guess = Callable[[list[str], DayFacts, Sequence[DayFacts]], str]


def guess_origins(today: DayFacts, history: Sequence[DayFacts], answers: int) -> dict[str, tuple[str, ...]]:
    """Like triage, each gets as many answers as there are faults. A later one is for the failures left over."""

    def blamed(guess: _Guess) -> tuple[str, ...]:
        origins: list[str] = []
        failed = today.project.in_order(today.failed)
        while failed and len(origins) < answers:
            origins.append(guess(failed, today, history))
            explained = today.project.downstream(origins)
            failed = [check for check in failed if check not in explained]
        return tuple(origins)

    return {name: blamed(guess) for name, guess in BASELINES.items()}


def _tested_model(failed: list[str], today: DayFacts, history: Sequence[DayFacts]) -> str:
    """For the failure nearest the sources. A test of several models is taken to judge the last of them."""
    project = today.project
    node = project.nodes[failed[0]]
    if node.is_data:
        return node.id
    return (node.test and node.test.attached) or project.in_order(project.parents(node.id) or [node.id])[-1]


def _oddest_row_count(failed: list[str], today: DayFacts, history: Sequence[DayFacts]) -> str:
    """Of ancestors that are as odd as each other, the furthest upstream."""
    ancestors = today.project.in_order(today.project.upstream(failed))
    oddness = {node: _oddness(node, today, history) for node in ancestors}
    oddest = max(ancestors, key=oddness.__getitem__)
    return oddest if oddness[oddest] else _tested_model(failed, today, history)


def _changed_sql(failed: list[str], today: DayFacts, history: Sequence[DayFacts]) -> str:
    if not history:
        return _tested_model(failed, today, history)
    nodes, before = today.project.nodes, history[-1].project.nodes
    edited = (
        node
        for node in today.project.in_order(today.project.upstream(failed))
        if node not in before or before[node].fingerprint != nodes[node].fingerprint
    )
    return next(edited, None) or _oddest_row_count(failed, today, history)


def _oddness(node: str, today: DayFacts, history: Sequence[DayFacts]) -> float:
    """How many spreads the day's growth lies from that of like days, weekdays or weekends."""
    if not history or not all(node in day.rows for day in (*history, today)):
        return 0
    growth = [
        later.rows[node] - earlier.rows[node]
        for earlier, later in pairwise(history)
        if (later.at.weekday() > 4) == (today.at.weekday() > 4)
    ] or [0]
    usual = median(growth)
    # A few days understate the spread, so it is never taken to be less than chance alone would give.
    spread = max(pstdev(growth), sqrt(abs(usual)), 1)
    return abs(today.rows[node] - history[-1].rows[node] - usual) / spread


BASELINES: dict[str, _Guess] = {
    "tested_model": _tested_model,
    "oddest_row_count": _oddest_row_count,
    "row_count_and_changed_sql": _changed_sql,
}
