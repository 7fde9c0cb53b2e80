"""Row counts and totals that must tie to the parents', in all and by month."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from ....lineage.dbt.key_names import is_key_name
from ....lineage.sql.queries import Unreadable
from ....lineage.sql.types import type_kind_of_name
from ....matrix.terms import Basis, Scope
from ..forms.kinds import kind_of
from .flat_query import inputs_of, is_known
from .lookups import Lookup, Lookups
from .proposal import Proposal, Remark
from .recomputed import restated
from .wording import table_of, text_of

_ROWS: exp.Expr = exp.Count(this=exp.Star())
# Numbers that name or rate something, whose total means nothing.
_LABEL = re.compile(r"(^|_)(code|number|year|month|day|rate|probability|pct|percent)$", re.IGNORECASE)


def ties(lookups: Lookups) -> Iterator[Proposal | Remark]:
    block = lookups.block
    inner = lookups.facts.flat(block.inputs[block.first].source)
    flat = lookups.facts.flat(replace(block, inputs={block.first: block.inputs[block.first]}))
    whole = Lookup(flat, (), (), flat.where) if flat and flat.exact and lookups.keeps_rows else None
    own = {
        name: theirs
        for name, value in lookups.columns.items()
        if inner and inputs_of(value) == {block.first} and is_known(theirs := inner.value(value))
    }
    if not whole or whole.flat.group is not None:
        yield _recounted(lookups)
    if whole:
        parent, is_grouped = whole.flat.node.label, whole.flat.group is not None
        figures: list[tuple[str, exp.Expr, exp.Expr]] = (
            [] if is_grouped else [("The row count", _ROWS, _ROWS)]
        )
        for name, theirs in own.items():
            total = (
                _additive(theirs)
                if is_grouped
                else exp.Sum(this=theirs)
                if _is_amount(name, lookups)
                else None
            )
            if total:
                figures.append(
                    (f"The total of {name}", _or_zero(exp.Sum(this=exp.column(name))), _or_zero(total))
                )
        for what, ours, theirs in figures:
            yield _tie(f"{what} ties to {parent}.", lookups.compare(ours, theirs, whole))
        dates = [
            name
            for name in own
            if _is_date(name, lookups)
            and own[name] in (whole.flat.group or [own[name]])
            and whole.flat.group != ()
        ]
        for date in dates[:1]:
            monthly = replace(whole, by=(_month(exp.column(date)),), to_by=(_month(own[date]),))
            for what, ours, theirs in figures[:2]:
                yield _tie(
                    f"{what} ties to {parent} in each month of {date}.",
                    lookups.compare(ours, theirs, monthly),
                )
        if not is_grouped and block.first not in lookups.found:
            # With no key to pair rows by, each value must at least be as common as in the parent.
            for name, theirs in own.items():
                counted = replace(whole, by=(exp.column(name),), to_by=(theirs,))
                yield _tie(
                    f"Each {name} is in as many rows as in {parent}.", lookups.compare(_ROWS, _ROWS, counted)
                )
    yield from _joined_totals(lookups)


def _joined_totals(lookups: Lookups) -> Iterator[Proposal]:
    """Sums that a join on the model's key brings in. The parent's rows with no row here are left out."""
    subject, block = lookups.subject, lookups.block
    keys = [
        {exp.column(name) for name in key}
        for key in (*lookups.facts.keys(subject.model), *lookups.facts.keys(block))
    ]
    for name, value in lookups.columns.items():
        bare = (
            value.this if isinstance(value, exp.Coalesce) and value.expressions == [exp.convert(0)] else value
        )
        lookup = (
            lookups.found.get(bare.table)
            if isinstance(bare, exp.Column) and bare.table != block.first
            else None
        )
        if (
            lookup
            and len(lookup.by) == 1
            and set(lookup.by) in keys
            and (total := _additive(lookup.flat.value(bare)))
        ):
            present = lookup.to_by[0].isin(
                query=exp.select(lookup.by[0]).from_(table_of(subject.model, subject))
            )
            matched = Lookup(lookup.flat, (), (), (*lookup.where, present))
            form = lookups.compare(_or_zero(exp.Sum(this=exp.column(name))), _or_zero(total), matched)
            yield _tie(f"The total of {name} ties to its rows in {lookup.flat.node.label}.", form)


def _recounted(lookups: Lookups) -> Proposal | Remark:
    try:
        rows = restated(lookups.block, {}, lookups.facts, lookups.subject)
    except Unreadable as reason:
        return Remark(
            Scope.AGGREGATE,
            Basis.SOURCE,
            f"The row count is not compared with the parents, because {reason}.",
        )
    counted = exp.select(_ROWS.copy()).from_(rows.subquery("parents")).subquery()
    expect = text_of(_ROWS.eq(counted), lookups.subject)
    return _tie(
        "There are as many rows as the parents give when joined, filtered and grouped.", {"expect": expect}
    )


def _tie(rule: str, form: dict) -> Proposal:
    return Proposal(Scope.AGGREGATE, Basis.SOURCE, rule, form)


def _additive(tree: exp.Expr) -> exp.Expr | None:
    """An aggregate whose groups add up to the whole."""
    call = tree.this if isinstance(tree, exp.Filter) else tree
    return (
        tree
        if isinstance(call, exp.Sum | exp.Count | exp.CountIf)
        and not call.find(exp.Distinct)
        and is_known(tree)
        else None
    )


def _or_zero(total: exp.Expr) -> exp.Expr:
    return exp.Coalesce(this=total.copy(), expressions=[exp.convert(0)])


def _is_amount(name: str, lookups: Lookups) -> bool:
    subject = lookups.subject
    return (
        not is_key_name(name)
        and not _LABEL.search(name)
        and kind_of(exp.column(name, quoted=True), subject.model, subject).is_number
    )


def _is_date(name: str, lookups: Lookups) -> bool:
    """A model that was never built has no types, so a carried column's origin is asked too."""
    subject = lookups.subject
    column = subject.lineage.column(subject.model.id, name)
    origins = subject.lineage.origins(column) if column else ()
    types = (subject.project.nodes[each.node].columns.get(each.name) for each in (column, *origins) if each)
    return type_kind_of_name(next(filter(None, types), ""), subject.project.dialect).has_date


def _month(date: exp.Expr) -> exp.Expr:
    return exp.DateTrunc(this=exp.cast(date, "date"), unit=exp.Literal.string("month"))
