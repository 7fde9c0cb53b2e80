"""What kind of value an expression gives, as far as the project can tell."""

from enum import Enum, auto

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from ....lineage.dbt.project import Node
from ..suite import Subject
from .parsing import own_nodes


class ExpressionKind(Enum):
    # Whole or decimal, so free of floating-point noise.
    EXACT = auto()
    FLOAT = auto()
    # One of the two.
    NUMBER = auto()
    TEXT = auto()
    BOOLEAN = auto()
    OTHER = auto()
    UNKNOWN = auto()

    @property
    def is_number(self) -> bool:
        return self in (ExpressionKind.EXACT, ExpressionKind.FLOAT, ExpressionKind.NUMBER)


def kind_of(tree: exp.Expr, node: Node, subject: Subject) -> ExpressionKind:
    dialect = subject.project.dialect
    typed = exp.Paren(this=tree.copy())
    columns = [each for each in own_nodes(typed) if isinstance(each, exp.Column)]
    types = [_type_of(column, node, subject) for column in columns]
    for column, found in zip(columns, types, strict=True):
        if found:
            column.replace(exp.Cast(this=exp.Null(), to=found))
    kind = _kind(annotate_types(typed, dialect=dialect).type)
    if isinstance(tree.unnest(), exp.Count):
        return ExpressionKind.EXACT
    if kind is ExpressionKind.UNKNOWN and isinstance(
        tree.unnest(), exp.Sum | exp.Avg | exp.Mul | exp.Div | exp.Round
    ):
        return ExpressionKind.NUMBER
    if kind.is_number and (None in types or (kind is ExpressionKind.EXACT and tree.find(exp.Div, exp.Avg))):
        return ExpressionKind.NUMBER
    return kind if None not in types or kind is ExpressionKind.BOOLEAN else ExpressionKind.UNKNOWN


def _type_of(column: exp.Column, node: Node, subject: Subject) -> exp.DataType | None:
    found = subject.lineage.column(node.id, column.this.sql(subject.project.dialect))
    written = found and {name.lower(): each for name, each in node.columns.items()}.get(found.name.lower())
    if not found or not written or column.table.lower() not in ("", node.name.lower()):
        return None
    return exp.DataType.build(node.columns.get(found.name, written), subject.project.dialect, udt=True)


def _kind(found: exp.DataType | None) -> ExpressionKind:
    if not found or found.is_type("unknown", "null") or found.this is exp.DataType.Type.USERDEFINED:
        return ExpressionKind.UNKNOWN
    for kind, types in (
        (ExpressionKind.BOOLEAN, [exp.DataType.Type.BOOLEAN]),
        (ExpressionKind.FLOAT, exp.DataType.FLOAT_TYPES),
        (ExpressionKind.EXACT, exp.DataType.NUMERIC_TYPES),
        (ExpressionKind.TEXT, exp.DataType.TEXT_TYPES),
    ):
        if found.this in types:
            return kind
    return ExpressionKind.OTHER
