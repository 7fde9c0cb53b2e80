"""Ranks suspects by whether they account for the failure, and says how sure the winner is."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..incidents.findings import Cause, CauseKind, Confidence
from .scene import FailureCase
from .suspects import Hypothesis, Precision
from .trial import HypothesisResult

# Below this a suspect may be no change at all.
STRONG = 0.5
_LIKELY = 0.3
_PROOF = {Precision.EXACT: 4, Precision.ROWS: 3.5, Precision.BATCH: 2, None: 1}
# The causes that break each of dbt's own tests directly.
_USUAL_CAUSES = {
    "unique": {CauseKind.DUPLICATE_ROWS, CauseKind.JOIN_FANOUT},
    "not_null": {
        CauseKind.NEW_VALUE,
        CauseKind.NULL_SPIKE,
        CauseKind.MISSING_ROWS,
        CauseKind.STALE_SOURCE,
        CauseKind.ORPHAN_KEYS,
        CauseKind.ROWS_FILTERED,
    },
    "accepted_values": {CauseKind.NEW_VALUE},
    "relationships": {
        CauseKind.ORPHAN_KEYS,
        CauseKind.MISSING_ROWS,
        CauseKind.STALE_SOURCE,
        CauseKind.ROWS_FILTERED,
    },
}
_FIT_ANY_TEST = {CauseKind.LOGIC_CHANGE, CauseKind.TEST_CHANGED, CauseKind.SCHEMA_CHANGE}


@dataclass(frozen=True)
class Diagnosis:
    case: FailureCase
    cause: Cause
    winner: HypothesisResult | None = None
    others: Sequence[HypothesisResult] = ()
    # Relations whose volume and values were compared with their history and found as usual.
    usual: Sequence[str] = ()
    # Models whose code was compared and found the same.
    unedited: Sequence[str] = ()
    blind_spots: Sequence[str] = ()
    # The cause was found for another failure, and only tried on this one.
    is_borrowed: bool = False


def prior(case: FailureCase, suspect: Hypothesis) -> float:
    weight = case.weight(suspect.node, None if suspect.whole_rows else suspect.column)
    usual = _USUAL_CAUSES.get(case.generic or "")
    fits = usual is None or case.crashed or suspect.kind in usual | _FIT_ANY_TEST
    if case.crashed:
        named = suspect.column and suspect.column.lower() in (case.failure.message or "").lower()
        fits = bool(named) or suspect.kind in _FIT_ANY_TEST | {
            CauseKind.NEW_VALUE,
            CauseKind.JOIN_FANOUT,
            CauseKind.ROWS_FILTERED,
        }
    return suspect.strength * weight * (1 if fits else 0.5)


def score(case: FailureCase, trial: HypothesisResult) -> float:
    if trial.refuted:
        return 0
    proof = max(_PROOF[trial.precision] + trial.sized, 3 * trial.sized, 1 + 1.5 * trial.share)
    proof += 1.2 * bool(trial.located)
    points = prior(case, trial.suspect) * proof * (0.3 if trial.untouched else 1)
    # Most failures are in the newest rows, so leaving out any batch clears them. That must not lift
    # something ordinary above a real change.
    if trial.suspect.strength < STRONG and (trial.precision or 0) <= Precision.BATCH:
        return min(points, _LIKELY + 0.08 * points)
    return points


def decide(
    case: FailureCase, trials: Sequence[HypothesisResult], *, may_confirm: bool
) -> tuple[Cause, HypothesisResult | None]:
    ranked = sorted(trials, key=lambda trial: -score(case, trial))
    if not ranked or (score(case, ranked[0]) < _LIKELY and not ranked[0].share):
        subjects = case.failure.subjects
        return Cause(origin=subjects[0] if len(subjects) == 1 else None), None
    winner = ranked[0]
    rivals = [trial for trial in ranked if trial.suspect.node != winner.suspect.node]
    confirmed = may_confirm and _is_proven(case, winner, rivals)
    suspect = winner.suspect
    confidence = Confidence.CONFIRMED if confirmed else Confidence.LIKELY
    return Cause(kind=suspect.kind, origin=suspect.node, column=suspect.column, confidence=confidence), winner


def _is_proven(case: FailureCase, winner: HypothesisResult, rivals: Sequence[HypothesisResult]) -> bool:
    if winner.suspect.strength < STRONG or winner.suspect.doubt or not (winner.cleared or winner.sized):
        return False
    strong = [trial for trial in rivals if trial.suspect.strength >= STRONG and prior(case, trial.suspect)]
    if winner.precision and winner.precision > Precision.BATCH and not winner.suspect.is_symptom:
        return not any(trial.sized or (trial.precision or 0) > Precision.BATCH for trial in strong)
    # Leaving out a batch, or a matching figure, proves a cause only when nothing else is left standing.
    return all(trial.refuted or trial.untouched for trial in strong)
