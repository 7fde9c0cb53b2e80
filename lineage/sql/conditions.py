"""The parts of a condition."""

from collections.abc import Iterable

from sqlglot import exp


def conditions_of(
    select: exp.Select, clauses: Iterable[str] = ("where", "having", "qualify")
) -> list[exp.Expr]:
    """The terms that a row must meet to stay in the select."""
    return [term for key in clauses if (clause := select.args.get(key)) for term in conjuncts(clause.this)]


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """The terms that must all hold, through any parentheses. They are the tree's own nodes."""
    while isinstance(condition, exp.Paren):
        condition = condition.this
    if isinstance(condition, exp.And):
        return [term for side in condition.flatten(unnest=False) for term in conjuncts(side)]
    return [condition] if condition else []
