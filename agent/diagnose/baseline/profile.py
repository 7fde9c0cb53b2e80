"""A relation's column profile, as it is stored.

It holds counts, sums and digests, and watermarks, which tell new rows from old: the latest time in a column,
and the highest number of an id that counts up. `sums` and `latest` take the row values out of it
before it is stored.
"""

import math

from pydantic import BaseModel, ConfigDict

MAX_ROWS = 50_000_000
YEAR_SECONDS = 31_557_600
# Two small Bloom filters, each under 53 bits so that no driver rounds them.
MARK_BITS = (52, 51)


class ColumnProfile(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    type: str
    filled: int = 0
    distinct: int = 0
    # The sum of the values' hashes: it changes when any value does.
    digest: int = 0
    marks: int = 0
    more_marks: int = 0
    # How many values read as a number, and their sums.
    numbers: int = 0
    total: float = 0
    squares: float = 0
    negatives: int = 0
    zeros: int = 0
    # The powers of two between which the sizes of the numbers lie.
    floor: int | None = None
    ceiling: int | None = None
    # For an id that counts up: its highest number, and how many it has skipped.
    counter: int | None = None
    gaps: int | None = None
    # How many values read as a time; in seconds since 1970.
    times: int = 0
    time_total: float = 0
    latest: float | None = None
    # In the store, `latest` lies short of the latest time, with this many rows past it.
    later: int | None = None
    first_year: int | None = None
    # Set where the sums would give a row away, and are estimates: how many values the last exact ones covered.
    exact_at: int | None = None

    @property
    def is_exact(self) -> bool:
        return self.exact_at is None

    @property
    def is_number(self) -> bool:
        return 0 < self.filled == self.numbers

    @property
    def is_time(self) -> bool:
        return 0 < self.filled == self.times and not self.is_number

    @property
    def mean(self) -> float:
        return self.total / self.numbers if self.numbers else 0

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.squares / self.numbers - self.mean**2, 0)) if self.numbers else 0


class TableProfile(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    rows: int
    columns: dict[str, ColumnProfile]
    # Every column with its type, those past MAX_COLUMNS too.
    types: dict[str, str] = {}
    # The sum of whole rows' hashes, where the warehouse has one.
    checksum: int | None = None
    # Columns that changed in rows which the last build already had. None where that could not be told.
    churn: tuple[str, ...] | None = None
    # For each of the last build's watermarks: whether just that build's rows lie under it now.
    watermarks_held: dict[str, bool] = {}

    def is_unique(self, name: str) -> bool:
        column = self.columns.get(name)
        return column is not None and 1 < column.filled == column.distinct

    def same_content(self, other: "TableProfile") -> bool:
        def content(profile: TableProfile) -> dict[str, tuple[int, int]]:
            return {name: (column.filled, column.digest) for name, column in profile.columns.items()}

        return self.rows == other.rows and self.types == other.types and content(self) == content(other)
