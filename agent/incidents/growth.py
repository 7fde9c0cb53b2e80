"""Whether a failure is worse than it was: than when it was investigated, shown or accepted."""

from collections.abc import Mapping

from ..classify.failure import Failure
from .incident import Incident

# A failure this many times its investigated size is news again.
MATERIAL_GROWTH = 1.5


def outgrown(incident: Incident, covered: Mapping[str, Failure]) -> str | None:
    """A phrase for how the incident now goes beyond these failures, if it does."""
    for check, tracked in incident.failing.items():
        was = covered.get(check)
        if how := _worse(was, tracked.failure, 1) or (was and _unseen(was, tracked.failure)):
            return f"{tracked.failure.label} {how}"
    return None


def is_due(incident: Incident) -> bool:
    return incident.outdated or has_changed_materially(incident)


def has_changed_materially(incident: Incident) -> bool:
    return any(
        _worse(tracked.known, tracked.failure, MATERIAL_GROWTH) for tracked in incident.failing.values()
    )


def _unseen(was: Failure, now: Failure) -> str | None:
    """Nobody accepts a size that they have not seen."""
    if now.gap and was.gap is None:
        return f"has a gap of {now.gap:,.10g}, which was not known"
    if now.rows and not was.rows and now.rows > (was.size or 0) and (now.is_capped or not was.counts_rows):
        return f"affects {now.rows:,} rows, which was not known"
    return None


def _worse(was: Failure | None, now: Failure, factor: float) -> str | None:
    if was is None:
        return "now fails too"
    if now.tier.rank > was.tier.rank:
        return f"is now a {now.tier.title()}"
    sizes = ((was.size, now.size, ""), (was.rows, now.rows, ""), (was.gap, now.gap, "a gap of "))
    for before, after, what in sizes:
        # Sums of floats differ in their last digits from run to run.
        if before and after and after > before * (1 + 1e-6) and after >= before * factor:
            return f"grew from {what}{before:,.10g} to {after:,.10g}"
    return "now fails in another way" if (now.status == "error") != (was.status == "error") else None
