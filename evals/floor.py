"""Whether an eval passes: its floor, and its comparison with an earlier one. Also the JSON that both read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import MacError
from .results import EvalResults, FrozenModel
from .scorers.diagnosis import CaseScore, DiagnosisScores

LEAST_ORIGIN = 0.95
LEAST_KIND = 0.90
MOST_INCIDENTS_PER_FAULT = 1.1


class EvalVerdict(FrozenModel):
    """The reasons why an eval fails. With none, it passes."""

    under_floor: tuple[str, ...]
    regressions: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not (self.under_floor or self.regressions)


class _Saved(FrozenModel):
    diagnosis: DiagnosisScores


def decide(
    results: EvalResults, diagnosis: DiagnosisScores, earlier: DiagnosisScores | None = None
) -> EvalVerdict:
    """Only the cases that both evals ran are compared, so a subset can be held to a full baseline."""
    before = {case.id: case for case in earlier.cases} if earlier else {}
    ran = {each.id for each in (*results.outcomes, *results.invalid)}
    if earlier and ran.isdisjoint(before):
        raise MacError("The baseline holds none of these cases. Write a new one with --output.")
    worse = [
        f"{case.id}: {what}"
        for case in diagnosis.cases
        if case.id in before
        for what in _regressions(case, before[case.id])
    ]
    lost = [f"{each.id}: it can no longer be scored" for each in results.invalid if each.id in before]
    return EvalVerdict(under_floor=tuple(_shortfalls(results, diagnosis)), regressions=(*worse, *lost))


def as_json(results: EvalResults, diagnosis: DiagnosisScores, verdict: EvalVerdict) -> dict[str, Any]:
    return {
        "passed": verdict.passed,
        **verdict.model_dump(mode="json"),
        "diagnosis": diagnosis.model_dump(mode="json"),
        **results.model_dump(mode="json"),
    }


def read_baseline(path: Path) -> DiagnosisScores:
    fix = "Write one with `mac-agent eval --output FILE`."
    try:
        return _Saved.model_validate_json(path.read_bytes()).diagnosis
    except OSError as error:
        raise MacError(f"The baseline {path} cannot be read: {error.strerror}. {fix}") from None
    except ValidationError:
        raise MacError(f"{path} is not the JSON of an eval. {fix}") from None


def _shortfalls(results: EvalResults, diagnosis: DiagnosisScores) -> Iterator[str]:
    totals = diagnosis.overall
    for name, rate, least in (("origin", totals.origin, LEAST_ORIGIN), ("kind", totals.kind, LEAST_KIND)):
        if rate.share is not None and rate.share < least:
            yield f"the {name} is right for {rate.count} of {rate.of} faults, under {least:.0%}"
    if (ratio := totals.incidents_per_fault or 0) > MOST_INCIDENTS_PER_FAULT:
        yield f"{ratio:.2f} incidents per fault, over {MOST_INCIDENTS_PER_FAULT}"
    for what, count in (
        ("wrong origins marked confirmed", totals.wrong_confirmed.count),
        ("false alarms on fault-free days", totals.false_alarms.count),
        ("invalid cases", len(results.invalid)),
    ):
        if count:
            yield f"{what}: {count}, where none is allowed"


def _regressions(now: CaseScore, before: CaseScore) -> Iterator[str]:
    earlier = {fault.truth.origin: fault for fault in before.faults}
    for fault in now.faults:
        for name in ("origin", "kind", "column"):
            was, score = getattr(earlier.get(fault.truth.origin), name, None), getattr(fault, name)
            if was and was.ok and score and not score.ok:
                yield f"the {name} was right; now {score.reason}"
                break
    if now.incidents > max(before.incidents, len(now.faults)):
        yield f"{now.incidents} incidents, up from {before.incidents}"
    for what, reasons, were in (
        ("a wrong origin is confirmed", now.wrong_confirmed, before.wrong_confirmed),
        ("a wrong kind is confirmed", now.wrong_kind_confirmed, before.wrong_kind_confirmed),
        ("a false alarm", now.false_alarms, before.false_alarms),
    ):
        if len(reasons) > len(were):
            yield f"{what}: {reasons[-1]}"
