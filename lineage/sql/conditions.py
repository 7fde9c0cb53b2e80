"""The parts of a condition."""

from sqlglot import exp


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """The terms that must all hold, through any parentheses. They are the tree's own nodes."""
    while isinstance(condition, exp.Paren):
        condition = condition.this
    if isinstance(condition, exp.And):
        return [term for side in condition.flatten(unnest=False) for term in conjuncts(side)]
    return [condition] if condition else []
