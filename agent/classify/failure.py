"""A failed check, with its tier."""

from typing import Literal

from pydantic import BaseModel

from ...matrix.terms import Basis, Layer, Scope, Tier

# How the label of a run that died begins. It is no node, so it has no lineage to follow.
DEAD_RUN = "the dbt run of"


class Failure(BaseModel, frozen=True, defer_build=True):
    """A failed test, a node that did not build, or a stale source."""

    check: str
    label: str
    what: Literal["test", "unit_test", "build", "freshness"]
    # dbt's own word: fail, warn, error and so on.
    status: str
    # Offending rows as dbt counted them, where it did.
    size: int | None = None
    # False where that count may be of something else: groups, values, or the first few under a limit.
    counts_rows: bool = True
    # The count stopped at the test's limit.
    is_capped: bool = False
    # The rows affected, where dbt did not count them and the warehouse has.
    rows: int | None = None
    # For a failing total, how far off it is.
    gap: float | None = None
    # Redacted error text, or how stale a source is.
    message: str | None = None
    tier: Tier
    # The rule that chose the tier, as a phrase: "absolute check on a gold model".
    rule: str
    scope: Scope | None = None
    basis: Basis | None = None
    layer: Layer | None = None
    # The nodes whose data the check is about.
    subjects: tuple[str, ...] = ()
    # What dbt skipped because of it.
    skipped: tuple[str, ...] = ()

    @property
    def lacks_size(self) -> bool:
        """Whether the warehouse may know more about how large it is."""
        is_total = self.scope is Scope.AGGREGATE
        return bool(self.size) and ((is_total and self.gap is None) or not (self.counts_rows or self.rows))

    @property
    def prominence(self) -> tuple[int, bool]:
        """How much it matters to a reader: by tier, and for equals the one with a figure on it."""
        return self.tier.rank, bool(self.gap)
