"""The generated rows that a finding must not depend on, since real data may have no such rows."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import column
from .counterexample import ModelFault
from .parents import ModelParents, RowSelection


class CounterexampleSearch(NamedTuple):
    """A search for parent rows which show that the model itself makes a test fail."""

    # The parents' columns that decide whether the test fails.
    used: set[Column]
    # Looks among the parents' rows, without the excluded ones.
    find: Callable[[ModelParents, list[RowSelection]], ModelFault | None]


def null_rows(
    used: Collection[Column], parents: ModelParents, but: Collection[Column] = ()
) -> list[RowSelection]:
    model = parents.sandbox.fixtures.model_query
    return [
        (each.node, column(each.name).is_(exp.null()))
        for each in sorted({*used, *parents.filters, *parents.keys})
        if each not in but and not _is_meant_to_be_null(each.name, model)
    ]


def unlisted_categories(used: Collection[Column], parents: ModelParents) -> dict[Column, RowSelection]:
    """By column, the rows of a category that neither the model names nor a test lists."""
    model = parents.sandbox.fixtures.model_query
    unlisted = sorted(set(used) - parents.listed - parents.filters)
    return {
        each: (each.node, exp.not_(column(each.name).isin(*named)))
        for each in unlisted
        if (named := named_values(each.name, model)) and not _has_a_branch_for_the_rest(each.name, model)
    }


def named_values(name: str, model: exp.Query) -> list[exp.Expr]:
    """The texts that the model compares a column with."""
    sides: list[exp.Expr] = []
    for use in _uses(name, model):
        while isinstance(use.parent, exp.Lower | exp.Upper | exp.Trim):
            use = use.parent
        if isinstance(use.parent, exp.EQ | exp.NEQ | exp.In):
            sides += use.parent.iter_expressions()
        elif isinstance(use.parent, exp.Case) and use.arg_key == "this":
            sides += (branch.this for branch in use.parent.args["ifs"])
    return [side for side in sides if side.is_string]


def choices_on(name: str, model: exp.Query) -> list[exp.Expr]:
    """The CASEs, IFs and FILTERs in which a column picks the branch."""
    found = []
    for use in _uses(name, model):
        while use.parent and not isinstance(use, exp.Query):
            if (isinstance(use.parent, exp.If | exp.Case) and use.arg_key == "this") or (
                isinstance(use.parent, exp.Filter) and use.arg_key == "expression"
            ):
                found.append(use.parent.parent if use.parent.arg_key == "ifs" else use.parent)
            use = use.parent
    return found


def _has_a_branch_for_the_rest(name: str, model: exp.Query) -> bool:
    """An ELSE that works something out expects other values. One that gives a constant may only be a fallback."""
    rests = [each.args.get("default") or each.args.get("false") for each in choices_on(name, model)]
    return bool(rests) and all(rest and rest.find(exp.Column) for rest in rests)


def _is_meant_to_be_null(name: str, model: exp.Query) -> bool:
    """As `deleted_at` is, in a model that keeps the rows where it is null, or has a branch for them."""
    return any(
        isinstance(test := use.parent, exp.Is)
        and isinstance(test.expression, exp.Null)
        and not (test.args.get("negate") or isinstance(test.parent, exp.Not))
        and test.find_ancestor(exp.Where, exp.If)
        for use in _uses(name, model)
    )


def _uses(name: str, model: exp.Query) -> list[exp.Expr]:
    return [each for each in model.find_all(exp.Column) if each.name.lower() == name]
