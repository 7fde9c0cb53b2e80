"""Tells the rows that an earlier profile saw from those that came since."""

import re
from typing import NamedTuple

from sqlglot import exp

from ....lineage.sql.templates import query, sql
from ....tools.disclosure import show_as
from .lenses import ColumnSql
from .profile import TableProfile

MOVES_LATER = re.compile(r"updat|modif|clos|due|end|sync|expir|last", re.IGNORECASE)


class Watermark(NamedTuple):
    column: str
    is_counter: bool
    # True for rows that are no newer than the watermark, and for rows that do not say.
    is_old: exp.Expr


def up_to(reading: exp.Expr, top: float) -> exp.Expr:
    return sql("coalesce(_x <= _top, true)", x=reading, top=top)


def show_by_rank(condition: exp.Expr, table: exp.Expr, rows: int | None) -> None:
    """The bound of an `up_to` is some row's time or id. It is shown as the highest of the `rows` under it."""
    compared = condition.find(exp.LTE)
    assert compared
    reading = compared.this
    lowest = query(
        "select _x as mark from _t order by mark nulls first limit _n", x=reading, t=table, n=rows or 0
    )
    top = query("select max(mark) from _lowest as lowest", lowest=lowest)
    stand_in = sql("_x <= _top", x=reading, top=exp.Placeholder(this="watermark") if rows is None else top)
    show_as(compared, exp.false() if rows == 0 else stand_in)


def watermarks(profile: TableProfile, lenses: dict[str, ColumnSql]) -> list[Watermark]:
    """Ways to tell the rows that a profile saw from later ones, the most trustworthy first."""
    marks: list[Watermark] = []
    for name, was in profile.columns.items():
        lens = lenses.get(name)
        if lens is None or lens.type != was.type or was.filled < profile.rows:
            continue
        if was.counter is not None and profile.is_unique(name) and lens.counter:
            marks.append(Watermark(name, True, up_to(lens.counter, was.counter)))
        elif was.latest is not None and was.is_time and lens.seconds:
            # Half a millisecond of slack, since the number has been through a float.
            top = was.latest + 0.0005
            marks.append(Watermark(name, False, up_to(lens.seconds, top)))
    held = profile.watermarks_held
    return sorted(
        marks,
        key=lambda mark: (
            not held.get(mark.column, True),
            not mark.is_counter,
            bool(MOVES_LATER.search(mark.column)),
        ),
    )
