"""The key pairs of a SELECT's joins, from ON, USING, WHERE and IN."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from sqlglot import exp

from ..steps import Column, Join, JoinKind
from .expressions import Expressions
from .relations import Value
from .scopes import ScopeSource

Pair = tuple[Column, Column]
_SIDES: dict[str, JoinKind] = {"LEFT": "left", "RIGHT": "right", "FULL": "full"}


@dataclass
class JoinCondition:
    """A join whose conditions wait for the select list, whose aliases some warehouses let them use."""

    join: exp.Join
    right: list[ScopeSource]
    pairs: list[Pair] = field(default_factory=list)

    @property
    def semi(self) -> bool:
        return self.join.kind in ("SEMI", "ANTI")


def joins_of(select: exp.Expr, links: list[JoinCondition], reader: Expressions) -> Iterator[Join]:
    where = list(_equalities(select.args.get("where"), reader)) if links or reader.scope.outer else []
    for link in links:
        right = set(link.right)
        before = set(reader.scope.sources[: reader.scope.sources.index(link.right[0])])
        equalities = list(_equalities(link.join.args.get("on"), reader))
        if not link.join.side and not link.semi:
            equalities += where
        found = link.pairs + _between(equalities, before, right)
        if not all(source.generated for source in right):
            yield Join(tuple(dict.fromkeys(found)), _kind(link.join, bool(found)), link.semi)
    own = set(reader.scope.sources)
    outside = {source for _, sources, _, _ in where for source in sources} - own
    if correlated := _between(where, outside, own):
        yield Join(
            tuple(correlated), lookup_kind(select), not isinstance(_holder(select), exp.Lateral | exp.Join)
        )


def pairs(left: Value, right: Value) -> list[Pair]:
    """A key computed from several columns equals none of them, so it gives no pair."""
    sides = [
        sorted(value.sources) if value.copied or len(value.sources) == 1 else [] for value in (left, right)
    ]
    return list(product(*sides))  # pyright: ignore[reportReturnType]


def lookup_kind(query: exp.Expr) -> JoinKind:
    """Inner if rows with no match in the subquery are dropped."""
    holder = _holder(query)
    if isinstance(holder, exp.Lateral | exp.Join):
        join = holder.parent if isinstance(holder, exp.Lateral) else holder
        return "left" if join and join.args.get("side") else "inner"
    if not isinstance(holder, exp.In | exp.Exists):
        return "left"
    above = holder.parent
    while isinstance(above, exp.And | exp.Paren):
        above = above.parent
    return "inner" if isinstance(above, exp.Where | exp.Having | exp.Qualify | exp.Join) else "left"


def _holder(query: exp.Expr) -> exp.Expr | None:
    holder = query if isinstance(query, exp.Exists) else query.parent
    while isinstance(holder, exp.Subquery):
        holder = holder.parent
    return holder


def _kind(join: exp.Join, has_pairs: bool) -> JoinKind:
    if join.kind == "ANTI":
        return "left"
    if join.side in _SIDES:
        return _SIDES[join.side]
    return "inner" if has_pairs or any(map(join.args.get, ("on", "using", "method"))) else "cross"


_Equality = tuple[Value, set[ScopeSource], Value, set[ScopeSource]]


def _equalities(condition: exp.Expr | None, reader: Expressions) -> Iterator[_Equality]:
    """Each equality that the condition insists on, both ways round, with the sources of its sides."""
    waiting = [condition]
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.And | exp.Paren | exp.Where):
            waiting += node.iter_expressions(reverse=True)
        elif isinstance(node, exp.EQ | exp.NullSafeEQ):
            if isinstance(node.this, exp.Tuple) and isinstance(node.expression, exp.Tuple):
                sides = zip(node.this.expressions, node.expression.expressions, strict=False)
            else:
                sides = [(node.this, node.expression)]
            for one, other in sides:
                if not one.find(exp.Query) and not other.find(exp.Query):
                    first, second = _side(one, reader), _side(other, reader)
                    yield (*first, *second)
                    yield (*second, *first)


def _side(node: exp.Expr, reader: Expressions) -> tuple[Value, set[ScopeSource]]:
    reader.scope.touched.clear()
    return reader.value(node), set(reader.scope.touched)


def _between(equalities: list[_Equality], left: set[ScopeSource], right: set[ScopeSource]) -> list[Pair]:
    return [
        pair
        for one, one_reads, other, other_reads in equalities
        if one_reads and other_reads and one_reads <= left and other_reads <= right
        for pair in pairs(one, other)
    ]
