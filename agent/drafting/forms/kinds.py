"""What kind of value an expression gives, as far as the project can tell."""

from enum import Enum, auto

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from ....lineage.dbt.project import Node
from ..suite import Subject
from .parsing import own_nodes


class Kind(Enum):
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
        return self in (Kind.EXACT, Kind.FLOAT, Kind.NUMBER)


def kind_of(tree: exp.Expr, node: Node, subject: Subject) -> Kind:
    dialect = subject.project.dialect
    typed = exp.Paren(this=tree.copy())
    columns = [each for each in own_nodes(typed) if isinstance(each, exp.Column)]
    types = [_type_of(column, node, subject) for column in columns]
    for column, found in zip(columns, types, strict=True):
        if found:
            column.replace(exp.Cast(this=exp.Null(), to=found))
    kind = _kind(annotate_types(typed, dialect=dialect).type)
    if isinstance(tree.unnest(), exp.Count):
        return Kind.EXACT
    if kind is Kind.UNKNOWN and isinstance(tree.unnest(), exp.Sum | exp.Avg | exp.Mul | exp.Div | exp.Round):
        return Kind.NUMBER
    if kind.is_number and (None in types or (kind is Kind.EXACT and tree.find(exp.Div, exp.Avg))):
        return Kind.NUMBER
    return kind if None not in types or kind is Kind.BOOLEAN else Kind.UNKNOWN


def _type_of(column: exp.Column, node: Node, subject: Subject) -> exp.DataType | None:
    found = subject.lineage.column(node.id, column.this.sql(subject.project.dialect))
    written = found and {name.lower(): each for name, each in node.columns.items()}.get(found.name.lower())
    if not found or not written or column.table.lower() not in ("", node.name.lower()):
        return None
    return exp.DataType.build(node.columns.get(found.name, written), subject.project.dialect, udt=True)


def _kind(found: exp.DataType | None) -> Kind:
    if not found or found.is_type("unknown", "null") or found.this is exp.DataType.Type.USERDEFINED:
        return Kind.UNKNOWN
    for kind, types in (
        (Kind.BOOLEAN, [exp.DataType.Type.BOOLEAN]),
        (Kind.FLOAT, exp.DataType.FLOAT_TYPES),
        (Kind.EXACT, exp.DataType.NUMERIC_TYPES),
        (Kind.TEXT, exp.DataType.TEXT_TYPES),
    ):
        if found.this in types:
            return kind
    return Kind.OTHER
