"""Whether a failure is worse than it was: than when it was investigated, shown or accepted."""

from collections.abc import Mapping

from ..findings import Failure
from .model import Incident

# A failure this many times its investigated size is news again.
MATERIAL_GROWTH = 1.5


def outgrown(incident: Incident, covered: Mapping[str, Failure]) -> str | None:
    """A phrase for how the incident now goes beyond these failures, if it does."""
    for check, watch in incident.failing.items():
        if how := _worse(covered.get(check), watch.failure, 1):
            return f"{watch.failure.label} {how}"
    return None


def is_due(incident: Incident) -> bool:
    return any(_worse(watch.known, watch.failure, MATERIAL_GROWTH) for watch in incident.failing.values())


def _worse(was: Failure | None, now: Failure, factor: float) -> str | None:
    if was is None:
        return "now fails too"
    if now.tier.rank > was.tier.rank:
        return f"is now a {now.tier.title()}"
    for before, after, what in ((was.size, now.size, ""), (was.gap, now.gap, "a gap of ")):
        # Sums of floats differ in their last digits from run to run.
        if before and after and after > before * (1 + 1e-6) and after >= before * factor:
            return f"grew from {what}{before:,.10g} to {after:,.10g}"
    return "now fails in another way" if (now.status == "error") != (was.status == "error") else None
