"""Times from a wrong clock, and rows dated into periods that were already loaded."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from sqlglot import exp

from ....lineage.sql.templates import query, sql
from ....tools.disclosure import is_aggregate
from ....wording import counted, rows_of
from ...incidents.findings import CauseKind
from ..baseline.lenses import ColumnSql
from ..baseline.profile import YEAR_SECONDS, ColumnProfile
from ..baseline.volume import deviation
from ..baseline.watermarks import up_to
from ..shift import TableDiff
from ..suspects import Hypothesis, Intervention, Precision

_MAX_SIBLINGS = 4
_HOUR = 3600
_DAY = 24 * _HOUR


def clock_suspects(shift: TableDiff, lens: ColumnSql) -> Iterator[Hypothesis]:
    assert shift.now
    was, now = shift.was.columns.get(lens.name) if shift.was else None, shift.now.columns[lens.name]
    if was is None or not lens.seconds or not was.is_time or was.latest is None or not now.times:
        return
    found = (
        _out_of_range(shift, lens, was, now),
        _old_rows_moved(shift, lens, was),
        _batch_moved(shift, lens, was) or _apart_from_the_others(shift, lens),
    )
    yield from filter(None, found)


def _out_of_range(
    shift: TableDiff, lens: ColumnSql, was: ColumnProfile, now: ColumnProfile
) -> Hypothesis | None:
    assert lens.seconds and was.latest is not None
    advances = _advances(shift, lens)
    reach = (3 * max(advances) + 2 * _DAY if advances else 45 * _DAY) * shift.loads
    if now.latest is not None and now.latest > was.latest + reach:
        odd = exp.not_(shift.ranked(up_to(lens.seconds, was.latest + reach)))
        where = f"over {_span(reach)} later than any before"
    elif now.first_year is not None and was.first_year is not None and now.first_year < was.first_year - 1:
        odd = _before(shift, lens, was.first_year * YEAR_SECONDS)
        where = "years earlier than any before"
    else:
        return None
    count = shift.count(odd)
    says = f"{lens.name} is {where} in {rows_of(count) if count else 'some rows'} of {shift.label}"
    strength = 0.85 if advances or count != (shift.new.rows if shift.new else 0) else 0.5
    return _suspect(shift, lens, CauseKind.VALUE_SHIFT, says, strength, shift.without(odd, "those rows"))


def _old_rows_moved(shift: TableDiff, lens: ColumnSql, was: ColumnProfile) -> Hypothesis | None:
    if (
        not shift.edited(lens.name)
        or not shift.old
        or (old := shift.old.columns[lens.name]).times != was.times
    ):
        return None
    is_known = was.is_exact and old.is_exact and is_aggregate(was.times)
    moved = (old.time_total - was.time_total) / was.times if is_known else 0
    hours = round(moved / _HOUR)
    # One row that moves far can give the mean a round figure too.
    advances = (old.latest or 0) - (was.latest or 0), shift.stored_advance(lens.name) or 0
    is_even = any(abs(each - moved) < 2 for each in advances) or shift.new is not None
    if hours and abs(moved - hours * _HOUR) < 2 and is_even:
        says = f"Every {lens.name} in {shift.label} moved {_by(moved)}"
        return _suspect(shift, lens, CauseKind.VALUE_SHIFT, says, 0.95, _moved_back(shift, lens, moved, None))
    says = f"{lens.name} changed in rows that {shift.label} had already loaded"
    return _suspect(shift, lens, CauseKind.VALUE_SHIFT, says, shift.edit_strength(lens.name))


def _batch_moved(shift: TableDiff, lens: ColumnSql, was: ColumnProfile) -> Hypothesis | None:
    """Sets the new rows' times against how far past the watermark each earlier batch lay."""
    new, is_new = shift.new, shift.is_new
    if not new or not is_new or not new.columns[lens.name].times or shift.churns(lens.name):
        return None
    assert lens.seconds and was.latest is not None
    usual = [
        (after.time_total - before.time_total) / (after.times - before.times) - before.latest
        for before, after in shift.steps(lens.name)
        if after.times > before.times and before.latest
    ]
    if len(usual) < 2 or shift.loads > 1 or not (advances := _advances(shift, lens)):
        return None
    batch = new.columns[lens.name]
    offset = batch.time_total / batch.times - was.latest
    advance = (batch.latest or was.latest) - was.latest
    # The mean of a few times spread over a day wanders by itself.
    wander = max(_HOUR / 2, 0.4 * min(abs(advance), _DAY) / batch.times**0.5)
    _, strength = deviation(usual, offset, floor=wander)
    moved, end_moved = offset - median(usual), advance - median(advances)
    cut = was.latest + min(min(usual), 0) * 3 - 3 * _DAY
    # A wrong clock moves the end of a batch as it does the mean. Late rows move only the mean.
    if strength and abs(end_moved) < -moved / 4 and shift.was and shift.was.watermarks_held.get(lens.name):
        cut = was.latest
    elif abs(end_moved - moved) < abs(moved) / 2 and max(advances) - min(advances) < max(usual) - min(usual):
        moved = end_moved
    late = exp.and_(is_new, _before(shift, lens, cut))
    backdated = shift.count(late) or 0
    if 0 < backdated < 0.8 * batch.times and min(usual) > -_DAY:
        # A date that lies ahead, such as a due date, does not say to which period a row belongs.
        if was.latest > shift.at.timestamp() + _DAY:
            says = f"{lens.name} is far earlier than usual in {rows_of(backdated)} newly loaded into {shift.label}"
            return _suspect(shift, lens, CauseKind.VALUE_SHIFT, says, 0.6, shift.without(late, "those rows"))
        says = (
            f"{shift.label} gained {rows_of(backdated)} with {lens.name} in periods that were already loaded"
        )
        return _suspect(shift, lens, CauseKind.RESTATED_HISTORY, says, 0.6, shift.without(late, "those rows"))
    if not strength:
        return None
    says, undos = _batch_off(shift, lens, moved)
    # A load that was cut short at either end has lost its latest or its earliest times.
    is_short = shift.volume and shift.volume.direction < 0 and abs(moved) < max(usual)
    return _suspect(shift, lens, CauseKind.VALUE_SHIFT, says, strength * (0.35 if is_short else 0.9), *undos)


def _apart_from_the_others(shift: TableDiff, lens: ColumnSql) -> Hypothesis | None:
    """Two times in one row keep their distance far more closely than either keeps to the clock."""
    new, is_new = shift.new, shift.is_new
    if not new or not is_new or not shift.was or shift.churns(lens.name):
        return None
    others = [
        name
        for name, each in shift.was.columns.items()
        if each.is_time and name != lens.name and name in shift.lenses
    ]
    own = _batch_means(shift, lens)
    moves: list[float] = []
    for name in others[:_MAX_SIBLINGS]:
        theirs = _batch_means(shift, shift.lenses[name])
        if len(own) == len(theirs) > 3 and not shift.churns(name):
            *usual, today = (a - b for a, b in zip(own, theirs, strict=True))
            if deviation(usual, today, floor=max(_HOUR / 10, max(usual) - min(usual)))[1] > 0.5:
                moves.append(today - median(usual))
    if not moves or abs(moved := median(moves)) < 0.75 * _HOUR:
        return None
    # Of two columns that drift apart, the one that also left its own rhythm that way is at fault.
    steps = [after - before for before, after in pairwise(own)]
    agrees = abs(steps[-1] - median(steps[:-1]) - moved) < abs(moved) / 2
    if max(steps) - min(steps) < abs(moved) / 4:
        return None
    says, undos = _batch_off(shift, lens, moved)
    return _suspect(
        shift, lens, CauseKind.VALUE_SHIFT, says, 0.7 if agrees or len(moves) > 1 else 0.55, *undos
    )


def _batch_off(shift: TableDiff, lens: ColumnSql, moved: float) -> tuple[str, list[Intervention]]:
    assert shift.new and shift.is_new
    says = f"{lens.name} in the {rows_of(shift.new.rows)} newly loaded into {shift.label} is"
    left_out = shift.without(shift.is_new, "the new rows", Precision.BATCH)
    if not is_aggregate(shift.new.columns[lens.name].times):
        return f"{says} {'later' if moved > 0 else 'earlier'} than usual", [left_out]
    return f"{says} about {_by(moved)} than usual", [_moved_back(shift, lens, moved, shift.is_new), left_out]


def _before(shift: TableDiff, lens: ColumnSql, bound: float) -> exp.Expr:
    assert lens.seconds
    # With the slack of a watermark, on the other side.
    under = shift.ranked(up_to(lens.seconds, bound - 0.0005))
    return sql("_t is not null and _under", t=lens.seconds, under=under)


def _batch_means(shift: TableDiff, lens: ColumnSql) -> list[float]:
    """The mean time of each good batch, and then of the new one."""
    means = [
        (after.time_total - before.time_total) / (after.times - before.times)
        for before, after in shift.steps(lens.name)
        if after.times > before.times
    ]
    batch = shift.new.columns.get(lens.name) if shift.new else None
    return [*means, batch.time_total / batch.times] if batch and batch.times else []


def _advances(shift: TableDiff, lens: ColumnSql) -> list[float]:
    """How far each good load moved the latest time."""
    steps = shift.steps(lens.name)
    return [after.latest - before.latest for before, after in steps if after.latest and before.latest]


def _moved_back(shift: TableDiff, lens: ColumnSql, moved: float, where: exp.Expr | None) -> Intervention:
    hours = 24 * round(moved / _DAY) if abs(moved) > 0.75 * _DAY and where else round(moved / _HOUR)
    interval = exp.Interval(this=exp.Literal.string(-hours), unit=exp.var("HOUR"))
    value = sql("cast(_x as timestamp) + _interval", x=lens.value, interval=interval)
    return shift.mended(lens.name, value, where, f"{lens.name} moved {_by(-hours * _HOUR)}")


def _by(seconds: float) -> str:
    return f"{_span(abs(seconds))} {'later' if seconds > 0 else 'earlier'}"


def _span(seconds: float) -> str:
    return (
        counted(round(seconds / _DAY), "day")
        if seconds >= 2 * _DAY
        else counted(round(seconds / _HOUR), "hour")
    )


def _suspect(
    shift: TableDiff, lens: ColumnSql, kind: CauseKind, says: str, strength: float, *undos: Intervention
) -> Hypothesis:
    by_day = query(
        "select cast(_x as date) as on_day, count(*) as n from _t group by 1 order by 1 desc",
        x=lens.value,
        t=shift.table,
    )
    return Hypothesis(shift.node.id, kind, says, strength, lens.name, by_day, undos)
