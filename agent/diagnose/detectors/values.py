"""Nulls, unknown codes, and text that no longer reads as the number or date that it was."""

import math
from collections.abc import Iterator

from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import query, sql
from ....tools import disclosure
from ....wording import counted, rows_of
from ...incidents.findings import CauseKind
from ..baseline.lenses import ColumnSql
from ..baseline.profile import MARK_BITS, ColumnProfile
from ..shift import TableDiff
from ..suspects import Hypothesis

# Past this many values the Bloom filters are too full to show a new one.
_MAX_CATEGORIES = 40
_GUESSES = 4
_SHOWN_VALUES = 3


def null_suspects(shift: TableDiff, lens: ColumnSql) -> Iterator[Hypothesis]:
    now, was = shift.now, shift.was
    assert now
    nulls = now.rows - now.columns[lens.name].filled
    if not nulls:
        return
    odd = sql("_x is null", x=lens.value)
    says = f"{lens.name} is null in {nulls:,} of {rows_of(now.rows)} of {shift.label}"
    if not was or lens.name not in was.columns:
        strength = 0.5 if nulls < 0.5 * now.rows and not was else 0.3
    elif not (before := was.rows - was.columns[lens.name].filled):
        strength, says = 0.9, f"{says}, up from none"
    else:
        says = f"{says}, up from {before:,}"
        new = shift.new
        added = nulls - before
        rows = new.rows if new and not shift.edited(lens.name) else now.rows - was.rows
        expected = max(rows, 0) * before / was.rows
        excess = (added - expected) / math.sqrt(expected + 1)
        if added <= 0 or (excess < 2 and rows > 0):
            return
        strength = 0.8 if excess > 4 or shift.churns(lens.name) is False else 0.35
        if shift.is_new and not shift.edited(lens.name):
            odd = sql("_odd and _new", odd=odd, new=shift.is_new)
    undos = [shift.without(odd, f"the rows that lack {lens.name}")]
    if lens.family in ("number", "text", "time") and nulls < now.rows:
        filler = query("select max(_x) from _t", x=lens.value, t=shift.table)
        undos.append(
            shift.mended(lens.name, exp.Paren(this=filler), odd, f"the nulls in {lens.name} filled in")
        )
    yield Hypothesis(
        shift.node.id,
        CauseKind.NULL_SPIKE,
        says,
        strength,
        column=lens.name,
        shown_by=shift.counting(sql("_x is null", x=lens.value)),
        undos=tuple(undos),
        sizes=shift.sum_change(lens.name, shift.old) if shift.edited(lens.name) else {},
    )


def new_value_suspects(shift: TableDiff, lens: ColumnSql) -> Iterator[Hypothesis]:
    assert shift.now
    now, was = shift.now.columns[lens.name], shift.was.columns.get(lens.name) if shift.was else None
    if was is None or not was.filled or not lens.hash:
        return
    if lens.family == "text":
        for read, before, after, what in (
            (lens.number, was.is_number, now.numbers, "a number"),
            (lens.seconds, was.is_time, now.times, "a date"),
        ):
            if read and before and after < now.filled:
                odd = sql("_x is not null and _read is null", x=lens.value, read=read)
                says = f"{lens.name} is not {what} in {rows_of(now.filled - after)} of {shift.label}, up from none"
                undos = (shift.without(odd, "those rows"),)
                yield Hypothesis(
                    shift.node.id, CauseKind.NEW_VALUE, says, 0.9, lens.name, shift.counting(odd), undos
                )
                return
    is_category = was.distinct <= _MAX_CATEGORIES and was.distinct <= max(0.5 * was.filled, 12)
    if is_category and was.marks and was.type == now.type and (odd := _unseen(shift, lens, was, now)):
        yield from _new_category(shift, lens, odd, was, now)


def _unseen(shift: TableDiff, lens: ColumnSql, was: ColumnProfile, now: ColumnProfile) -> exp.Expr | None:
    """True for rows whose value no good build had."""
    seen = [profile.columns[lens.name] for profile in shift.history if lens.name in profile.columns]
    marks = [0, 0]
    for each in seen:
        marks = [marks[0] | each.marks, marks[1] | each.more_marks]
    if now.marks & ~marks[0] or now.more_marks & ~marks[1]:
        misses = [
            sql("(_bit & _seen) = 0", bit=lens.mark(bits), seen=mask)
            for bits, mask in zip(MARK_BITS, marks, strict=True)
        ]
        return exp.or_(*misses)
    if now.distinct > max(each.distinct for each in seen) and shift.watermark and not shift.edited(lens.name):
        # The new value's bits were already set; the old rows still tell it apart.
        known = query(
            "select _x from _t where _old and _x is not null",
            x=lens.value,
            t=shift.table,
            old=shift.watermark.is_old,
        )
        return exp.not_(lens.value.isin(query=known))
    return None


def _new_category(
    shift: TableDiff, lens: ColumnSql, odd: exp.Expr, was: ColumnProfile, now: ColumnProfile
) -> Iterator[Hypothesis]:
    probes = shift.scene.probes
    found = probes.row(
        query(
            "select count(distinct _x) as v, count(*) as n from _t where _odd",
            x=lens.value,
            t=shift.table,
            odd=odd,
        )
    )
    listing = query(
        "select _x, count(*) as n from _t group by _x order by n desc", x=lens.value, t=shift.table
    )
    if found is None:
        says = f"{lens.name} of {shift.label} holds values that it never had before"
    elif found[1]:
        values = f"{counted(found[0], 'new value')}{_examples(shift, lens, odd, found[0])}"
        says = f"{lens.name} of {shift.label} has {values}, in {rows_of(found[1])}"
    else:
        return
    counts = {
        profile.columns[lens.name].distinct for profile in shift.history if lens.name in profile.columns
    }
    # Digits that are kept as text, and to which no good load has added, are codes like any other.
    is_amount = was.is_number and not (lens.family == "text" and len(counts) == 1 and shift.history[2:])
    # A new number among numbers, or a new id, is more often growth, a shifted value or an orphan.
    is_word = not (was.is_time or lens.is_key or is_amount)
    strength = 0.35 if len(counts) > 2 else 0.45 if not is_word else 0.6 if was.is_number else 0.85
    undos = [shift.without(odd, "those rows")]
    for rank in range(0 if is_amount or lens.is_key else min(was.distinct, _GUESSES)):
        known = query(
            "select _x from _t where _x is not null and not _odd group by _x order by count(*) desc, _x limit 1 offset _k",
            x=lens.value,
            t=shift.table,
            odd=odd,
            k=rank,
        )
        undos.append(
            shift.mended(lens.name, exp.Paren(this=known), odd, f"the new {lens.name} read as a known one")
        )
    yield Hypothesis(shift.node.id, CauseKind.NEW_VALUE, says, strength, lens.name, listing, tuple(undos))


def _examples(shift: TableDiff, lens: ColumnSql, odd: exp.Expr, count: int) -> str:
    scene, column = shift.scene, Column(shift.node.id, lens.name)
    is_allowed = scene.is_allowed(column)
    if not (is_allowed or scene.is_tested(column, "accepted_values")):
        return ""
    commonest = query(
        "select _x, count(*) as n from _t where _odd group by _x order by count(*) desc, _x limit _n",
        x=lens.value,
        t=shift.table,
        odd=odd,
        n=_SHOWN_VALUES,
    )
    values = [
        repr(str(value)[:40])
        for value, rows in scene.probes.all(commonest)
        if is_allowed or disclosure.is_category(value, rows)
    ]
    if not values:
        return ""
    return f" ({', '.join(values)}{' and more' if count > len(values) else ''})"
