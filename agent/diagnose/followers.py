"""One fault fails many tests. An undo that is proven on one of them is tried on the rest, many to a query."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError

from ...lineage.sql.queries import Unreadable
from ...lineage.sql.templates import query, select_from, union_all
from ...tools.warehouse.base import WarehouseError
from ..incidents.findings import Confidence
from .arrival import control_of, gateways, stayed_away
from .scene import DiagnosisContext, FailureCase, FailureToExplain
from .suspects import Intervention, Precision
from .trial import Counterfactual, HypothesisResult
from .verdict import Diagnosis

# Batches grow while the warehouse answers quickly, so that none runs into the timeout.
_FIRST_BATCH = 4
_MAX_BATCH = 32
_QUICK_SECONDS = 2


def followers(leader: Diagnosis, questions: Sequence[FailureToExplain]) -> Iterator[Diagnosis]:
    """Verdicts for the failures that the leader's undo clears. The others are still to be investigated."""
    scene, winner = leader.case.scene, leader.winner
    # Leaving rows out would clear whatever else is wrong with them.
    if not (winner and winner.undo and winner.precision is Precision.EXACT):
        return
    if leader.cause.confidence is not Confidence.CONFIRMED:
        return
    undo, reached = winner.undo, scene.replay.reached([winner.undo.node])
    waiting = [
        court
        for question in questions
        if question.failure.what == "test" and question.failure.check in scene.project.nodes
        if not reached.isdisjoint(scene.project.parents(question.failure.check))
        if (court := Counterfactual(FailureCase(scene, question))).asked
        and not (court.case.crashed or court.case.rebuilt)
    ]
    size, told = _FIRST_BATCH, leader.case.failure.prominence
    # Where a batch cannot be judged, each of its failures gets an investigation of its own.
    with suppress(WarehouseError, Unreadable, SqlglotError):
        while waiting:
            batch, waiting, started = waiting[:size], waiting[size:], time.monotonic()
            for court in _cleared(batch, undo, scene):
                # A note shows the query of only the failure that matters most.
                shown = court.case.failure.prominence > told
                told = max(told, court.case.failure.prominence)
                proof = court.query({undo.node: undo.query}) if shown else None
                trial = HypothesisResult(
                    winner.suspect, undo, cleared=True, share=1, says=court.passes(undo), query=proof
                )
                yield Diagnosis(court.case, leader.cause, trial, is_borrowed=True)
            if time.monotonic() - started < _QUICK_SECONDS:
                size = min(4 * size, _MAX_BATCH)


def _cleared(
    courts: list[Counterfactual], undo: Intervention, scene: DiagnosisContext
) -> list[Counterfactual]:
    stored = _failing(courts, {}, scene)
    # What fails otherwise than dbt said has changed since.
    courts = [each for each in stored if each.case.failure.size in (None, stored[each])]
    still = _failing(courts, {undo.node: undo.query}, scene)
    courts = [each for each in courts if each not in still]
    doubted = [each for each in courts if not each.is_fresh(undo)]
    control = control_of(scene, undo)
    upheld = _upheld(doubted, undo, control, stored) if control and doubted else []
    return [each for each in courts if each in upheld or each not in doubted]


def _upheld(
    courts: list[Counterfactual], undo: Intervention, control: exp.Query, stored: dict[Counterfactual, int]
) -> list[Counterfactual]:
    """Those that a replay without the undo fails no less, and by rows that their tables have stored."""
    scene = courts[0].case.scene
    ways = {court: {node.id for node in gateways(court.case, undo)} for court in courts}
    tables = sorted({node for way in ways.values() for node in way})
    # In the control's own query, and in the shape of its answers.
    arrivals = [
        query("select 0 as failures, stayed_away as fails, _n as place from _q as arrival", n=place, q=asked)
        for place, node in enumerate(tables, len(courts))
        if (asked := stayed_away(scene, undo, scene.project.nodes[node]))
    ]
    whole = _together(courts, {undo.node: control}, scene)
    if arrivals:
        whole = union_all([select_from(whole, "controls", exp.Star()), *arrivals])
    found = _answers(whole, scene)
    missed = {node for place, node in enumerate(tables, len(courts)) if place in found}
    return [
        court
        for place, court in enumerate(courts)
        if place in found and not (ways[court] and (ways[court] & missed or found[place] < stored[court]))
    ]


def _failing(
    courts: Sequence[Counterfactual], replaced: dict[str, exp.Query], scene: DiagnosisContext
) -> dict[Counterfactual, int]:
    """The checks that fail with these nodes replaced, and their failures."""
    found = _answers(_together(courts, replaced, scene), scene) if courts else {}
    return {courts[place]: found[place] for place in sorted(found)}


def _together(
    courts: Sequence[Counterfactual], replaced: dict[str, exp.Query], scene: DiagnosisContext
) -> exp.Query:
    """What the checks share is computed once."""
    asked = [
        court.reckoning().select(exp.convert(place).as_("place"), copy=False)
        for place, court in enumerate(courts)
    ]
    return scene.replay.over(union_all(asked), replaced)


def _answers(asked: exp.Query, scene: DiagnosisContext) -> dict[int, int]:
    rows = scene.probes.warehouse.query(asked, copy=False)
    return {int(place): int(failures or 0) for failures, fails, place in rows if fails}
