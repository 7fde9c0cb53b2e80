"""A column or a row count worked out again from the parents, where no one relation can be compared with."""

from collections.abc import Mapping

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.queries import Unreadable
from ..forms.binding import identifier
from ..suite import Subject
from .facts import RowFacts
from .flat_query import UNKNOWN, FlatQuery, inputs_of, is_known
from .wording import all_of, table_of


def restated(
    block: FlatQuery,
    values: Mapping[str, exp.Expr],
    facts: RowFacts,
    subject: Subject,
    *,
    counted: bool = True,
) -> exp.Select:
    """The block's rows with only these values, and only the joins that bear on them. Raises Unreadable.

    Unless the rows are `counted`, a left join that could only repeat them is left out.
    """
    counted = counted or block.group is not None
    used = [*values.values(), *block.where, *(block.group or ())]
    kept = []
    for name, each in reversed(block.inputs.items()):
        if not each.outer or name in inputs_of(*used) or (counted and not facts.is_lookup(block, name)):
            kept.insert(0, name)
            used += each.on
    if not is_known(*used):
        raise Unreadable(
            "it depends on a window, a subquery, the current time or a function whose result may vary"
        )

    def table(name: str) -> exp.Expr:
        source = block.inputs[name].source
        if isinstance(source, Node):
            return table_of(source, subject, name)
        if not source:
            raise Unreadable("it comes through a set operation or a join that cannot be followed")
        read = sorted({c.name for tree in used for c in tree.find_all(exp.Column) if c.table == name})
        inner = {
            each: source.columns.get(each) or (exp.column(each, source.rest) if source.rest else UNKNOWN)
            for each in read
        }
        first = source.inputs[source.first].source
        is_bare = len(source.inputs) == 1 and not source.where and source.group is None
        if (
            is_bare
            and isinstance(first, Node)
            and all(value == exp.column(each, source.first) for each, value in inner.items())
        ):
            return table_of(first, subject, name)
        return restated(source, inner, facts, subject, counted=counted).subquery(name)

    dialect = subject.project.dialect
    shown = [exp.alias_(value, identifier(name, dialect)) for name, value in values.items()]
    anything = exp.alias_(exp.convert(1) if block.group is None else exp.Count(this=exp.Star()), "one")
    query = exp.select(*shown or [anything]).from_(table(kept[0]))
    for name in kept[1:]:
        joined = block.inputs[name]
        kind = "left" if joined.outer else "inner" if joined.on else "cross"
        query = query.join(table(name), on=all_of(joined.on), join_type=kind)
    # A number in GROUP BY would be read as a position.
    group = [each for each in block.group or () if inputs_of(each)]
    if block.group and not group:
        raise Unreadable("it is grouped by constants alone")
    query = query.where(all_of(block.where))
    return query.group_by(*group) if group else query
