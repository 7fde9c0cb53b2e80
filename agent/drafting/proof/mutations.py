"""Bugs that people write, as edits to a model's SQL."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise, zip_longest
from textwrap import shorten

from sqlglot import exp

from ....lineage.dbt.key_names import is_key_name
from ....lineage.sql.templates import column, query, sql
from ....lineage.sql.types import type_kind

_WRONG_AGGREGATE = {exp.Sum: exp.Max, exp.Avg: exp.Max, exp.Min: exp.Max, exp.Max: exp.Min}
_WRONG_OPERATOR = {exp.Add: exp.Sub, exp.Sub: exp.Add, exp.Mul: exp.Div, exp.Div: exp.Mul}
_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}

# The bug in words, the node to replace, and what replaces it.
_Edit = tuple[str, exp.Expr, exp.Expr]


@dataclass(frozen=True)
class Mutation:
    """One deliberate bug in the model's SQL."""

    description: str
    # Put off until it is needed: a huge model has thousands, and each is a copy of its tree.
    build: Callable[[], exp.Query]


def mutations(model: exp.Query, types: Mapping[str, exp.DataType]) -> Iterator[Mutation]:
    """One of each kind in turn, so that any number of them is a fair sample."""
    places = {id(node): place for place, node in enumerate(model.walk())}
    finders = (_fan_outs, _inner_joins, _conditions, _branches, _aggregates, _periods, _arithmetic)
    kinds = [
        (
            Mutation(description, partial(_edited, model, places[id(old)], new))
            for description, old, new in finder(model)
        )
        for finder in finders
    ]
    turns = zip_longest(*kinds, _amounts(model, types), _dates(model, types))
    return filter(None, chain.from_iterable(turns))


def _edited(model: exp.Query, place: int, new: exp.Expr) -> exp.Query:
    mutant = model.copy()
    list(mutant.walk())[place].replace(new)
    return mutant


def _fan_outs(model: exp.Query) -> Iterator[_Edit]:
    for clause in list(model.find_all(exp.Join)) or model.find_all(exp.From):
        if isinstance(table := clause.this, exp.Table | exp.Subquery):
            twice = query("select * from _t union all select * from _t", t=_with(table, alias=None))
            alias = table.args.get("alias") or exp.TableAlias(this=exp.to_identifier(table.name or "twice"))
            yield (
                f"{_name(table)} fans out: each of its rows comes twice",
                table,
                twice.subquery(alias.copy()),
            )


def _inner_joins(model: exp.Query) -> Iterator[_Edit]:
    for join in model.find_all(exp.Join):
        if join.side:
            description = f"the {join.side.lower()} join to {_name(join.this)} becomes an inner join"
            yield description, join, _with(join, side=None, kind=None)


def _conditions(model: exp.Query) -> Iterator[_Edit]:
    for clause in model.find_all(exp.Where, exp.Having, exp.Qualify, exp.Join):
        joined = isinstance(clause, exp.Join)
        whole = clause.args.get("on" if joined else "this")
        for part in (whole.flatten() if isinstance(whole, exp.And) else [whole]) if whole else ():
            description = f"the {'join condition' if joined else 'filter'} {_quoted(part)}"
            yield f"{description} is dropped", part, exp.true()
            yield f"{description} is flipped", part, exp.not_(part)


def _branches(model: exp.Query) -> Iterator[_Edit]:
    for choice in model.find_all(exp.Case, exp.If):
        if isinstance(choice.parent, exp.Case) and choice.arg_key == "ifs":
            continue
        for index, branch in enumerate(choice.args.get("ifs") or [choice]):
            wrong = choice.copy()
            branches = wrong.args.get("ifs") or [wrong]
            slots = [
                *((each, "true") for each in branches),
                (wrong, "default" if wrong.args.get("ifs") else "false"),
            ]
            (one, its), (other, others) = slots[index : index + 2]
            first, second = one.args[its], other.args.get(others) or exp.null()
            one.set(its, second)
            other.set(others, first)
            yield (
                f"the branch for {_quoted(branch.this)}{_within(choice)} is swapped with the next",
                choice,
                wrong,
            )


def _aggregates(model: exp.Query) -> Iterator[_Edit]:
    for call in model.find_all(exp.Count, *_WRONG_AGGREGATE):
        if not isinstance(call, exp.Count):
            wrong = _WRONG_AGGREGATE[type(call)](this=call.this.copy())
        elif isinstance(call.this, exp.Distinct):
            wrong = exp.Count(this=exp.Star())
        else:
            wrong = sql("count(distinct 1)")
        yield f"{_quoted(call)}{_within(call)} becomes {_quoted(wrong)}", call, wrong


def _periods(model: exp.Query) -> Iterator[_Edit]:
    for cut in model.find_all(exp.DateTrunc, exp.TimestampTrunc):
        late = sql("_day + interval 1 day", "duckdb", day=cut.this)
        yield f"{_quoted(cut)} puts a period's last day into the next", cut.this, late


def _arithmetic(model: exp.Query) -> Iterator[_Edit]:
    for step in model.find_all(*_WRONG_OPERATOR):
        wrong = _WRONG_OPERATOR[type(step)](this=step.this.copy(), expression=step.expression.copy())
        before, after = _quoted(step), _quoted(wrong)
        # A long one is cut short before the sign that changes.
        description = (
            f"{before} becomes {after}"
            if before != after
            else f"the `{_SIGNS[type(step)]}` before {_quoted(step.expression)}{_within(step)} becomes `{_SIGNS[type(wrong)]}`"
        )
        yield description, step, exp.paren(wrong)


def _amounts(model: exp.Query, types: Mapping[str, exp.DataType]) -> Iterator[Mutation]:
    amounts = [name for name, kind in types.items() if type_kind(kind).is_number and not is_key_name(name)]
    for name in amounts:
        scaled = {name: sql("_x * 100", x=column(name))}
        yield Mutation(f"{name} is 100 times too large", partial(_replacing, model, scaled))
    for one, other in pairwise(amounts):
        if types[one].this == types[other].this:
            swapped = {one: column(other), other: column(one)}
            yield Mutation(f"{one} and {other} are swapped", partial(_replacing, model, swapped))


def _dates(model: exp.Query, types: Mapping[str, exp.DataType]) -> Iterator[Mutation]:
    template = "case when cast(_d as date) = last_day(_d) then cast(_d + interval 1 day as date) else _d end"
    for name, kind in types.items():
        if type_kind(kind).is_temporal:
            late = {name: sql(template, "duckdb", d=column(name))}
            yield Mutation(f"{name} slips over a month's end", partial(_replacing, model, late))


def _replacing(model: exp.Query, values: Mapping[str, exp.Expr]) -> exp.Query:
    star = exp.Star(replace=[exp.alias_(value, name, quoted=True) for name, value in values.items()])
    return exp.select(star).from_(model.subquery("model"))


def _with(node: exp.Expr, **args: None) -> exp.Expr:
    changed = node.copy()
    for key, value in args.items():
        changed.set(key, value)
    return changed


def _name(table: exp.Expr) -> str:
    return table.alias_or_name or "a subquery"


def _within(node: exp.Expr) -> str:
    named = node.find_ancestor(exp.Alias)
    return f" in {named.alias}" if named else ""


def _quoted(node: exp.Expr) -> str:
    return f"`{shorten(node.sql('duckdb', comments=False, normalize_functions='lower'), 80, placeholder=' ...')}`"
