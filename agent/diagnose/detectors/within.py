"""Sets a load against the table's own older rows, which can show what no stored profile does."""

import math
from collections.abc import Iterator
from datetime import timedelta
from itertools import product
from statistics import median

from sqlglot import exp

from ....lineage.sql.templates import query, sql, union_all
from ....tools.disclosure import is_aggregate
from ....wording import counted, number, rows_of
from ...incidents.findings import CauseKind
from ..baseline.lenses import ColumnSql
from ..baseline.volume import deviation
from ..baseline.watermarks import watermarks
from ..scene import FailureCase
from ..shift import TableDiff
from ..suspects import Hypothesis

_MAX_AMOUNTS = 2
_MAX_CODES = 3
_MAX_SEGMENTS = 40
_DAYS = 15
# A segment that should have this many rows in a load has none by chance once in 3,000 times.
_EXPECTED_ROWS = 8
# Where nearly all recent values are gone, the column names a batch or a period and has merely moved on.
_MAX_LOST_SHARE = 0.8
# The segments whose new rows all have the other sign, or whose mean lies over five standard errors, and 5%,
# from that of their old rows.
_MOVED = (
    "select *, case when signs = -1 then -1 else latest / usual end as ratio from (select _code as mac_segment, "
    "avg(case when _old then sign(_x) end) * avg(case when not _old then sign(_x) end) as signs, "
    "avg(case when _old then _x end) as usual, stddev_samp(case when _old then _x end) as spread, "
    "count(case when _old then _x end) as had, avg(case when not _old then _x end) as latest, "
    "count(case when not _old then _x end) as got from _t group by _code) as segments "
    "where had >= 5 and usual <> 0 and latest <> 0 and abs(latest - usual) > 0.05 * abs(usual) "
    "and (signs = -1 and got >= 3 "
    "or (latest - usual) * (latest - usual) * had * got > 25 * spread * spread * (had + got))"
)


def within_suspects(case: FailureCase, shift: TableDiff) -> Iterator[Hypothesis]:
    yield from _thin_load(shift)
    if not (shift.was and shift.new):
        return
    known = [(lens, was) for lens in shift.lenses.values() if (was := shift.was.columns.get(lens.name))]
    amounts = [
        lens
        for lens, was in known
        if was.is_number and lens.number and not lens.is_key and case.weight(shift.node.id, lens.name) == 1
        if (shift.node.id, lens.name) not in case.keys
    ]
    codes = [
        lens
        for lens, was in known
        if 1 < was.distinct <= _MAX_SEGMENTS and (lens.is_key or not (was.is_number or was.is_time))
    ]
    codes.sort(key=lambda lens: -case.weight(shift.node.id, lens.name))
    yield from _moved_segments(shift, list(product(amounts[:_MAX_AMOUNTS], codes[:_MAX_CODES])))
    yield from _lost_segments(case, shift, codes[:_MAX_CODES])


def _moved_segments(shift: TableDiff, pairs: list[tuple[ColumnSql, ColumnSql]]) -> Iterator[Hypothesis]:
    """An amount that moved for one currency, store or product, and stayed within the range of the others."""
    assert shift.watermark and shift.is_new
    moved = [
        query(_MOVED, x=_number(amount), code=code.value, old=shift.watermark.is_old, t=shift.table)
        for amount, code in pairs
    ]
    tallies = [
        query(
            "select _n as place, count(*) as segments, sum(got) as n, min(ratio) as low, "
            "max(ratio) as high, min(got) as fewest from _moved as moved",
            n=place,
            moved=each,
        )
        for place, each in enumerate(moved)
    ]
    found = [row for row in shift.scene.probes.all(union_all(tallies)) if row[1]] if tallies else []
    if not found:
        return
    # Other codes see the same rows, diluted.
    place, segments, rows, low, high, fewest = max(
        found, key=lambda row: max(abs(row[3] - 1), abs(row[4] - 1))
    )
    (amount, code), odd = pairs[place], moved[place]
    ratio = " to ".join(dict.fromkeys(number(round(each, 2)) for each in (low, high)))
    how = f"is {ratio} times its usual" if is_aggregate(fewest) else "is far from its usual"
    how = "has the opposite sign" if low == high == -1 else how
    says = (
        f"{amount.name} {how} for {counted(segments, f'{code.name} value')}, "
        f"in {rows_of(int(rows))} newly loaded into {shift.label}"
    )
    factor = query(
        "select max(1 / ratio) from _odd as odd where mac_segment = _code", odd=odd, code=code.value
    )
    among = code.value.isin(query=query("select mac_segment from _odd as odd", odd=odd))
    undo = shift.mended(
        amount.name,
        sql("_x * _factor", x=_number(amount), factor=factor),
        exp.and_(shift.is_new, among),
        "those values scaled back",
    )
    means = query(
        "select _code, _new as is_new, avg(_x) as mean from _t group by 1, 2 order by 1, 2",
        code=code.value,
        new=shift.is_new,
        x=_number(amount),
        t=shift.table,
    )
    yield Hypothesis(shift.node.id, CauseKind.VALUE_SHIFT, says, 0.65, amount.name, means, (undo,))


def _lost_segments(case: FailureCase, shift: TableDiff, codes: list[ColumnSql]) -> Iterator[Hypothesis]:
    """One feed of several has stopped, which may take fewer rows from a load than chance does."""
    assert shift.watermark and shift.new
    # Against the last few loads only, since stores close and products retire.
    earlier = shift.history[-4:-1]
    marks = watermarks(earlier[0], shift.lenses) if earlier else []
    before = next((mark for mark in marks if mark.column == shift.watermark.column), None)
    if not (before and codes and shift.was and (recent := shift.was.rows - earlier[0].rows) > 0):
        return
    older = shift.ranked(before.is_old)
    lost = [
        query(
            "select _code as segment, count(*) as had from _t where not _older group by _code "
            "having count(case when not _old then 1 end) = 0 and count(*) >= _enough",
            code=exp.cast(code.value, "text"),
            t=shift.table,
            older=older,
            old=shift.watermark.is_old,
            enough=math.ceil(_EXPECTED_ROWS * recent / shift.new.rows),
        )
        for code in codes
    ]
    tally = "select _n as place, count(*) as segments, sum(had) as had from _lost as lost"
    tallies = union_all([query(tally, n=place, lost=each) for place, each in enumerate(lost)])
    found = [
        (place, segments, had)
        for place, segments, had in shift.scene.probes.all(tallies)
        if segments and (had <= _MAX_LOST_SHARE * recent or _is_flag(case, shift, codes[place].name))
    ]
    if found:
        place, segments, had = max(found, key=lambda row: (row[2], -row[0]))
        says = (
            f"{shift.label} got no new rows for {counted(segments, f'{codes[place].name} value')}, "
            f"which made up {had / recent:.0%} of its recent loads"
        )
        yield Hypothesis(
            shift.node.id, CauseKind.MISSING_ROWS, says, 0.65, shown_by=lost[place], whole_rows=True
        )


def _is_flag(case: FailureCase, shift: TableDiff, name: str) -> bool:
    """Whether the check reads a column that keeps to two values, and so has none to move on to."""
    counts = {each.columns[name].distinct for each in (shift.was, shift.now) if each and name in each.columns}
    return counts == {2} and bool(case.weight(shift.node.id, name))


def _thin_load(shift: TableDiff) -> Iterator[Hypothesis]:
    """With one good build there is no usual growth, but a table of events has its own rows for each day."""
    was, now = shift.was, shift.now
    if not (was and now) or shift.past.steps() or not (shift.unchanged or shift.watermark):
        return
    last = shift.past.good[-1].at
    days = (shift.at - last) / timedelta(days=1)
    # Only a time that kept up with the last good build says when rows are due.
    clocks = [
        name
        for name, each in was.columns.items()
        if each.is_time and name in shift.lenses and not shift.edited(name)
        if abs((each.latest or 0) - last.timestamp()) < 2 * 86_400
    ]
    if days < 0.8 or not clocks or now.rows < was.rows:
        return
    lens = shift.lenses[clocks[0]]
    by_day = query(
        "select cast(_x as date) as on_day, count(*) as n from _t where _x is not null group by 1 order by 1 desc limit _n",
        x=lens.value,
        t=shift.table,
        n=_DAYS + round(days),
    )
    # The days of the new rows are in question, and those at either end may be partial.
    usual = [int(count) for _, count in shift.scene.probes.all(by_day)[round(days) + 1 : -1]]
    added = now.rows - was.rows
    side, strength = deviation(usual, added / days, noise=0.1) if len(usual) >= 4 else (0, 0)
    if side < 0:
        got = f"grew by {rows_of(added)}" if added else "got no new rows"
        says = f"{shift.label} {got}, where its earlier days have about {median(usual):,.0f} each"
        kind = CauseKind.MISSING_ROWS if added else CauseKind.STALE_SOURCE
        yield Hypothesis(shift.node.id, kind, says, min(strength, 0.65), shown_by=by_day, whole_rows=True)


def _number(lens: ColumnSql) -> exp.Expr:
    assert lens.number
    return lens.number
