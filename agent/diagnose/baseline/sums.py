"""Keeps a row's value out of stored sums, and out of the difference between two builds' sums."""

import math

from ....tools.disclosure import is_aggregate
from .profile import ColumnProfile, TableProfile


def storable(now: TableProfile, was: TableProfile | None) -> TableProfile:
    """`was` is the last profile that was stored."""
    known = was.columns if was else {}
    columns = {name: _storable(each, known.get(name)) for name, each in now.columns.items()}
    return now.model_copy(update={"columns": columns})


def _storable(now: ColumnProfile, was: ColumnProfile | None) -> ColumnProfile:
    if not is_aggregate(now.times):
        now = now.model_copy(update={"time_total": 0, "latest": None, "later": None, "first_year": None})
    count = _count(now)
    # Zeros add nothing to a sum, so they hide nothing in it.
    amounts = now.numbers - now.zeros if now.squares else 0
    if any(rows and not is_aggregate(rows) for rows in (now.times, amounts)):
        return _estimated(now, 0, 0, exact_at=0)
    if not (now.squares or now.time_total):
        return now
    if was is None or not _count(was):
        return now
    if (now.digest, count) == (was.digest, _count(was)) and was.exact_at != 0:
        return now.model_copy(update=was.model_dump(include={"total", "squares", "time_total", "exact_at"}))
    exact_at = _count(was) if was.exact_at is None else was.exact_at
    if is_aggregate(abs(count - exact_at)):
        return now
    if count != _count(was):
        return _estimated(now, was.mean, was.deviation, exact_at)
    # Rows were edited, and no profile says how many. The mean must still follow a table that is rewritten.
    return _estimated(now, _roughly(now.mean), _roughly(now.deviation), exact_at)


def _estimated(column: ColumnProfile, mean: float, deviation: float, exact_at: int) -> ColumnProfile:
    sums = {"total": mean * column.numbers, "squares": math.hypot(mean, deviation) ** 2 * column.numbers}
    return column.model_copy(update=sums | {"time_total": 0, "exact_at": exact_at})


def _count(column: ColumnProfile) -> int:
    return column.numbers - column.zeros + column.times


def _roughly(figure: float) -> float:
    return float(f"{figure:.2g}")
