"""Whether a fault ever reached an incremental table. A replay builds it from nothing, so cannot tell."""

from collections.abc import Iterator

import networkx as nx
from sqlglot import exp

from ...lineage.dbt.project import Node
from ...lineage.sql.templates import column, query
from .scene import DiagnosisContext, FailureCase
from .suspects import Intervention

# Each distinct row, with its copies in the table as rebuilt, as rebuilt with the undo, and as stored.
_COPIES = (
    "select sum(mac_rebuilt) as rebuilt, sum(mac_undone) as undone, sum(mac_kept) as kept from ("
    "select _c, 1 as mac_rebuilt, 0 as mac_undone, 0 as mac_kept from _rebuilt as r "
    "union all select _c, 0, 1, 0 from _undone as u union all select _c, 0, 0, 1 from _kept as k"
    ") as versions group by _c"
)
# A fault arrived if the table holds a row that it made or, where it only takes rows away, lacks one. That
# shows nothing where most other rows differ from their rebuilt selves too, as when a column reads the clock.
_STAYED_AWAY = (
    "select case when made + lost > 0 and made_kept = 0 and (made > 0 or lost_kept = 0) and 2 * agreed > same "
    "then 1 else 0 end as stayed_away, made + lost as changed from (select "
    "count(case when rebuilt > undone then 1 end) as made, "
    "count(case when rebuilt > undone and kept > undone then 1 end) as made_kept, "
    "count(case when rebuilt < undone then 1 end) as lost, "
    "count(case when rebuilt < undone and kept < undone then 1 end) as lost_kept, "
    "count(case when rebuilt = undone and rebuilt > 0 then 1 end) as same, "
    "count(case when rebuilt = undone and rebuilt > 0 and kept = rebuilt then 1 end) as agreed "
    "from _copies as copies) as tally"
)


def control_of(scene: DiagnosisContext, undo: Intervention) -> exp.Query | None:
    """The undone node, without the undo."""
    return undo.control or scene.replay.stored(scene.project.nodes[undo.node])


def stayed_away(scene: DiagnosisContext, undo: Intervention, node: Node) -> exp.Query | None:
    """Gives 1 if the stored table has no trace of what the undo takes back, and how many rows that is.

    Raises Unreadable.
    """
    columns = [column(name) for name, made in scene.lineage.step(node.id).outputs.items() if made.sources]
    table = scene.replay.stored(node)
    control = control_of(scene, undo)
    if not (columns and table and control):
        return None
    copies = query(
        _COPIES,
        c=columns,
        rebuilt=scene.replay.over(table, {undo.node: control}),
        undone=scene.replay.over(table, {undo.node: undo.query}),
        kept=table,
    )
    return query(_STAYED_AWAY, copies=copies)


def gateways(case: FailureCase, undo: Intervention) -> Iterator[Node]:
    """The incremental tables that lie on every way to the check from the undone node, itself included."""
    project = case.scene.project
    if undo.control:
        yield project.nodes[undo.node]
    between = case.scene.replay.between(undo.node, case.check.id)
    for node in map(project.nodes.__getitem__, sorted(between - {case.check.id})):
        if node.materialized == "incremental":
            around = project.graph.subgraph({undo.node, *between, case.check.id} - {node.id})
            if not nx.has_path(around, undo.node, case.check.id):
                yield node
