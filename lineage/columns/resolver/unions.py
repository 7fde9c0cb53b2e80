"""The columns of UNION, INTERSECT and EXCEPT."""

from sqlglot import exp

from ..steps import Wildcard
from .context import ResolverContext
from .relations import Entry, Named, Relation, Value, either


def combined(
    operation: exp.SetOperation, left: Relation, right: Relation, context: ResolverContext
) -> Relation:
    if isinstance(operation, exp.Except):
        return left
    if operation.args.get("by_name"):
        return _by_name(operation, left, right, context)
    return _by_position(left, right, context)


def _by_position(left: Relation, right: Relation, context: ResolverContext) -> Relation:
    # Stars over the same table line up, however many columns it has.
    aligned = _shape(left) == _shape(right)
    entries: list[Entry] = []
    for index, entry in enumerate(left.entries):
        if isinstance(entry, Wildcard):
            entries.append(entry if aligned else _doubted(entry, left, right, context))
            continue
        if aligned and isinstance(twin := right.entries[index], Named):
            other = twin.value
        elif index < len(left.placed):
            other = context.at(right, index)
        else:
            other = Value(gap=context.unlisted(left.wildcards))
        entries.append(Named(entry.name, either([entry.value, other])))
    return Relation(entries)


def _by_name(
    operation: exp.SetOperation, left: Relation, right: Relation, context: ResolverContext
) -> Relation:
    names = list(left.named | right.named)
    # BigQuery can keep fewer than all the columns.
    if listed := operation.args.get("on"):
        names = [context.spelling.written(name) for name in listed]
    elif operation.kind == "INNER":
        names = [name for name in left.named if name in right.named or right.wildcards]
    elif operation.side == "LEFT":
        names = list(left.named)

    def side(relation: Relation, name: str) -> list[Value]:
        if name in relation.named:
            return [relation.named[name]]
        if any(name not in wildcard.hidden for wildcard in relation.wildcards):
            return [Value(gap=context.unlisted(relation.wildcards))]
        return []

    entries: list[Entry] = [Named(name, either(side(left, name) + side(right, name))) for name in names]
    wildcards = list(dict.fromkeys(left.wildcards + right.wildcards))
    # A star on the left holds places that the names after it cannot be counted past.
    at = len(left.placed) if left.wildcards else len(left.named)
    entries[at:at] = wildcards
    return Relation(entries)


def _shape(relation: Relation) -> list[Wildcard | None]:
    return [entry if isinstance(entry, Wildcard) else None for entry in relation.entries]


def _doubted(wildcard: Wildcard, left: Relation, right: Relation, context: ResolverContext) -> Wildcard:
    return wildcard._replace(gap=context.unlisted(left.wildcards + right.wildcards))
