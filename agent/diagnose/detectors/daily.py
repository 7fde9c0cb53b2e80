"""A short query that sets a table's latest day beside the days before it."""

from sqlglot import exp

from ....lineage.sql.templates import query
from ..baseline.watermarks import watermarks
from ..shift import TableDiff

_DAYS = 8


def by_day(shift: TableDiff) -> exp.Query | None:
    """The rows of each day. None unless good builds have shown a time column to follow the loads."""
    if not (was := shift.was):
        return None
    for mark in watermarks(was, shift.lenses):
        lens = shift.lenses[mark.column]
        # Text may not cast to a date.
        if not mark.is_counter and was.watermarks_held.get(mark.column) and lens.family == "time":
            return query(
                "select cast(_x as date) as on_day, count(*) as n from _t group by 1 order by 1 desc limit _n",
                x=lens.value,
                t=shift.table,
                n=_DAYS,
            )
    return None
