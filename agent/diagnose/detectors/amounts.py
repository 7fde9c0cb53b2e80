"""Numbers in another unit or sign, and figures that changed after they were loaded."""

import math
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from ....lineage.sql.templates import query, sql
from ....tools.disclosure import is_aggregate
from ....wording import number, rows_of
from ...incidents.findings import CauseKind
from ..baseline.lenses import ColumnSql
from ..baseline.profile import ColumnProfile
from ..shift import TableDiff
from ..suspects import Hypothesis, Intervention, Precision
from .daily import by_day

# Cents, thousands, minutes, hours and percentages.
_UNITS = (10, 100, 1000, 10_000, 1_000_000, 60, 3600, 24, 12)
# How far past all earlier values a number must lie to be an outlier, as a power of two.
_OUTLIER_BITS = 1


def amount_suspects(shift: TableDiff, lens: ColumnSql) -> Iterator[Hypothesis]:
    assert shift.now
    was, now = shift.was.columns.get(lens.name) if shift.was else None, shift.now.columns[lens.name]
    if was is None or lens.is_key or not lens.number or not was.is_number or not now.numbers:
        return
    sizes = shift.sum_change(lens.name, shift.old) if shift.edited(lens.name) else {}
    found = _rescaled(shift, lens, was) or _flipped(shift, lens, was, now) or _outliers(shift, lens, was, now)
    found = found or _zeroed(shift, lens, was, now) or _drifted(shift, lens, was)
    if found:
        yield replace(found, sizes=sizes)


def edit_suspects(shift: TableDiff, lens: ColumnSql) -> Iterator[Hypothesis]:
    """For any column: old rows hold other values now, in no way that a sharper detector has named."""
    if not (shift.edited(lens.name) and shift.was and shift.old):
        return
    was, old = shift.was.columns[lens.name], shift.old.columns[lens.name]
    says = f"{lens.name} changed in rows that {shift.label} had already loaded"
    sizes: dict[str, float] = {}
    shown_by = query(
        "select _x, count(*) as n from _t group by _x order by n desc", x=lens.value, t=shift.table
    )
    if was.is_number and lens.number and not lens.is_key and not math.isclose(old.total, was.total):
        sizes = shift.sum_change(lens.name, shift.old)
        # One row may be all that changed, so the two sums would give it away.
        if (change := sum(sizes.values())) and was.total and _is_shown(was):
            percent = float(f"{100 * abs(change / was.total):.1g}")
            says += f": their sum {'rose' if change > 0 else 'fell'} by about {number(percent)}%"
        shown_by = _summing(shift, lens, shift.watermark.is_old if shift.watermark and shift.new else None)
    strength = shift.edit_strength(lens.name)
    yield Hypothesis(
        shift.node.id, CauseKind.RESTATED_HISTORY, says, strength, lens.name, shown_by, sizes=sizes
    )


def _rescaled(shift: TableDiff, lens: ColumnSql, was: ColumnProfile) -> Hypothesis | None:
    """The whole column, or the whole new batch, is some multiple of what it was."""
    old, new = shift.old, shift.new
    name, x = lens.name, lens.number
    assert old and x
    if not was.mean or not _is_shown(was):
        return None
    ratio = old.columns[name].mean / was.mean
    exact = was.is_exact and shift.same_old_rows and old.columns[name].numbers == was.numbers
    # When every value is scaled, the sum of squares is scaled by the square.
    uniform = math.isclose(
        old.columns[name].squares / max(old.columns[name].numbers, 1),
        was.squares / was.numbers * ratio**2,
        rel_tol=min(0.01, abs(ratio - 1) / 20) if exact else 0.5,
    )
    # Among values that lie close together, such as rates, only their spread shows that one alone has moved.
    is_slight = exact and abs(ratio - 1) > 0.02 and shift.churns(name) is not True
    is_slight = is_slight and math.isclose(
        _spread(old.columns[name]), _spread(was), rel_tol=0.01, abs_tol=1e-6
    )
    if ratio and uniform and _is_shown(old.columns[name]) and (_is_far(ratio) or is_slight):
        factor = ratio if exact else _nearest_unit(ratio)
        means = f"its mean went from {number(was.mean)} to {number(old.columns[name].mean)}"
        says = f"{name} in {shift.label} is {_times(ratio)} what it was: {means}"
        undo = shift.mended(
            name, sql("_x / _f", x=x, f=float(f"{factor:.6g}")), None, f"{name} {_undone(factor)}"
        )
        return _suspect(
            shift, lens, says, 0.95 if _is_far(ratio) else 0.85, _summing(shift, lens, None), undo
        )
    if not new or not shift.is_new or not new.columns[name].numbers:
        return None
    batch = new.columns[name]
    ratio = batch.mean / was.mean
    # One huge row can move a batch's mean; a change of unit moves its smallest values too.
    end_stayed = batch.floor == was.floor if ratio > 1 else batch.ceiling == was.ceiling
    moved_whole = ratio < 0 or (not end_stayed and _spread(batch) <= 2.5 * _spread(was) + 0.1)
    if ratio and _is_far(ratio) and moved_whole and _distance(was, batch) > (4 if abs(ratio) > 1 else 1):
        factor = _nearest_unit(ratio)
        says = _batch_mean(shift, lens, was)
        says += f": {_times(ratio)} as much" if _is_shown(batch) else ""
        undo = shift.mended(
            name,
            sql("_x / _f", x=x, f=factor),
            shift.is_new,
            f"the new rows' {name} {_undone(factor)}",
        )
        batch_out = shift.without(shift.is_new, "the new rows", Precision.BATCH)
        # A few rows of a long-tailed column can be ten times the mean by chance.
        is_telling = (_distance(was, batch) > 4 and batch.numbers >= 5) or not 0.05 < abs(ratio) < 30
        strength = 0.9 if is_telling else 0.45
        return _suspect(shift, lens, says, strength, _new_amounts(shift, lens), undo, batch_out)
    return None


def _flipped(shift: TableDiff, lens: ColumnSql, was: ColumnProfile, now: ColumnProfile) -> Hypothesis | None:
    assert lens.number
    if not _spiked(was.negatives, was, now.negatives, now):
        return None
    odd = sql("_x < 0", x=lens.number)
    before = f"{was.negatives:,}" if was.negatives else "none"
    says = f"{lens.name} is negative in {rows_of(now.negatives)} of {shift.label}, up from {before}"
    where = (
        sql("_odd and _new", odd=odd, new=shift.is_new)
        if shift.is_new and not shift.edited(lens.name)
        else odd
    )
    undo = shift.mended(lens.name, sql("-_x", x=lens.number), where, f"the sign of {lens.name} put back")
    return _suspect(shift, lens, says, 0.7 if was.negatives else 0.9, shift.counting(odd), undo)


def _zeroed(shift: TableDiff, lens: ColumnSql, was: ColumnProfile, now: ColumnProfile) -> Hypothesis | None:
    assert lens.number
    if not _spiked(was.zeros, was, now.zeros, now):
        return None
    odd = sql("_x = 0", x=lens.number)
    says = f"{lens.name} is zero in {rows_of(now.zeros)} of {shift.label}, up from {was.zeros or 'none':}"
    return _suspect(shift, lens, says, 0.7, shift.counting(odd), shift.without(odd, "those rows"))


def _outliers(shift: TableDiff, lens: ColumnSql, was: ColumnProfile, now: ColumnProfile) -> Hypothesis | None:
    x = lens.number
    assert x
    if was.ceiling is None or was.floor is None or now.ceiling is None or now.floor is None:
        return None
    if now.ceiling > was.ceiling + _OUTLIER_BITS:
        odd, size, beyond = (
            sql("abs(_x) > _top", x=x, top=2.0**was.ceiling),
            "larger",
            now.ceiling - was.ceiling,
        )
        factors: tuple[float, ...] = (100, 1000, 10)
    elif now.floor < was.floor - _OUTLIER_BITS - 1:
        odd, size, beyond = (
            sql("_x <> 0 and abs(_x) < _low", x=x, low=2.0**was.floor),
            "smaller",
            was.floor - now.floor - 1,
        )
        factors = (0.01, 0.001, 0.1)
    else:
        return None
    count = shift.count(odd)
    says = f"{lens.name} is far {size} than it has ever been in {rows_of(count) if count else 'some rows'} of {shift.label}"
    undos = [
        shift.mended(lens.name, sql("_x / _f", x=x, f=f), odd, f"those values {_undone(f)}") for f in factors
    ]
    strength = 0.85 if beyond > 2 or shift.edited(lens.name) else 0.55
    return _suspect(
        shift, lens, says, strength, shift.counting(odd), *undos, shift.without(odd, "those rows")
    )


def _drifted(shift: TableDiff, lens: ColumnSql, was: ColumnProfile) -> Hypothesis | None:
    """The new rows' mean is off by more than chance, though by no unit."""
    if (
        not shift.new
        or not shift.is_new
        or not was.mean
        or not (batch := shift.new.columns[lens.name]).numbers
    ):
        return None
    if _distance(was, batch) < 5 or abs(batch.mean / was.mean - 1) < 0.2:
        return None
    # A running number, or any trend, lies as far from the mean of all rows on good days.
    for before, after in shift.steps(lens.name)[-1:]:
        added = after.numbers - before.numbers
        if added > 0 and math.isclose(batch.mean, (after.total - before.total) / added, rel_tol=0.1):
            return None
    says = _batch_mean(shift, lens, was)
    undo = shift.without(shift.is_new, "the new rows", Precision.BATCH)
    return _suspect(
        shift, lens, says, 0.3 if shift.churns(lens.name) else 0.55, _new_amounts(shift, lens), undo
    )


def _batch_mean(shift: TableDiff, lens: ColumnSql, was: ColumnProfile) -> str:
    assert shift.new
    batch = shift.new.columns[lens.name]
    where = f"in the {rows_of(shift.new.rows)} newly loaded into {shift.label}"
    if not (_is_shown(batch) and _is_shown(was)):
        return f"{lens.name} is far {'higher' if batch.mean > was.mean else 'lower'} than usual {where}"
    return f"{lens.name} averages {number(batch.mean)} {where}, against {number(was.mean)} before"


def _is_shown(column: ColumnProfile) -> bool:
    """Whether its mean may be. Among zeros, a mean is a share of the other rows' values."""
    return is_aggregate(column.numbers - column.zeros)


def _spiked(before: int, was: ColumnProfile, after: int, now: ColumnProfile) -> bool:
    expected = max(now.numbers - was.numbers, 0) * before / was.numbers
    return after > before and (not before or after - before - expected > 4 * math.sqrt(expected + 1))


def _distance(was: ColumnProfile, batch: ColumnProfile) -> float:
    """How many standard errors lie between the batch's mean and the usual one."""
    return abs(batch.mean - was.mean) / max(was.deviation / math.sqrt(batch.numbers), 1e-9)


def _spread(column: ColumnProfile) -> float:
    """The standard deviation as a share of the mean, which a change of unit leaves alone."""
    return column.deviation / abs(column.mean) if column.mean else 0


def _is_far(ratio: float) -> bool:
    return ratio < 0 or not 0.2 < ratio < 5


def _nearest_unit(ratio: float) -> float:
    if ratio < 0 and not _is_far(-ratio):
        return -1
    # A batch's mean is noisy, so a power of ten wins unless another unit fits closely.
    units = [(unit**power, unit) for unit in _UNITS for power in (1, -1)]
    factor, _ = min(
        units, key=lambda each: abs(math.log(abs(ratio) / each[0])) + (0.4 if math.log10(each[1]) % 1 else 0)
    )
    return math.copysign(factor, ratio)


def _undone(factor: float) -> str:
    if factor == -1:
        return "negated"
    return (
        f"divided by {number(factor)}" if abs(factor) > 1 else f"multiplied by {number(round(1 / factor, 6))}"
    )


def _times(ratio: float) -> str:
    return f"{number(float(f'{ratio:.3g}'))} times"


def _new_amounts(shift: TableDiff, lens: ColumnSql) -> exp.Query:
    """A mean for each day shows the shift, where the new rows alone have nothing to stand beside."""
    if days := by_day(shift):
        return days.select(sql("avg(_x)", x=_amount(lens)).as_("mean"))
    return _summing(shift, lens, shift.is_new)


def _amount(lens: ColumnSql) -> exp.Expr:
    assert lens.number
    return lens.value if lens.family == "number" else lens.number


def _summing(shift: TableDiff, lens: ColumnSql, where: exp.Expr | None) -> exp.Query:
    x = _amount(lens)
    totals = query("select count(*) as n, sum(_x) as total, avg(_x) as mean from _t", x=x, t=shift.table)
    return totals.where(where) if where else totals


def _suspect(
    shift: TableDiff, lens: ColumnSql, says: str, strength: float, shown_by: exp.Query, *undos: Intervention
) -> Hypothesis:
    return Hypothesis(shift.node.id, CauseKind.VALUE_SHIFT, says, strength, lens.name, shown_by, undos)
