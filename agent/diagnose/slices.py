"""Follows the failing keys, dates and segments upstream: do they fall among a suspect's rows?"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from ...lineage.columns.lineage import Column
from ...lineage.sql.templates import column, query, relation, sql
from .baseline.lenses import ColumnSql
from .scene import FailureCase

_MAX_COLUMNS = 3
_PERIODS = ("day", "week", "month")
# The odds that rows picked at random would cover the failures as well.
_CHANCE = 0.02


@dataclass(frozen=True)
class Overlap:
    says: str
    query: exp.Query
    # The failing slice is the suspect's slice, beyond chance.
    matches: bool
    # Not one failure is among the suspect's rows.
    is_disjoint: bool


def overlap(case: FailureCase, failing: exp.Query, node_id: str, rows: exp.Expr) -> Overlap | None:
    """None if nothing that the check reports can be found in the node."""
    scene = case.scene
    node = scene.project.nodes[node_id]
    found: list[Overlap] = []
    for output, lens in list(dict.fromkeys(_shared_columns(case, node_id)))[:_MAX_COLUMNS]:
        for unit, theirs, ours in _readings(output, lens):
            asked = query(
                "with slices as (select _ours as slice, max(case when _rows then 1 else 0 end) as odd from _t group by 1) "
                "select count(distinct failing.slice) as failed, "
                "count(distinct case when odd = 1 then failing.slice end) as inside, "
                "count(distinct slices.slice) as known, (select avg(odd * 1.0) from slices) as share "
                "from (select _theirs as slice from _failing as f) as failing left join slices on failing.slice = slices.slice",
                ours=ours,
                theirs=theirs,
                rows=rows,
                t=relation(node, scene.project.dialect),
                failing=failing,
            )
            failed, inside, known, share = scene.probes.row(asked) or (0, 0, 0, 0)
            # Where the values are not found at all, the two columns were not the same thing after all.
            if failed and known >= 0.9 * failed:
                says = f"{inside:,} of the {failed:,} failing {unit} fall among those rows of {node.label}"
                matches = inside >= 0.9 * failed and float(share or 0) ** inside < _CHANCE
                found.append(
                    Overlap(f"{says}, which hold {share or 0:.0%} of its {unit}", asked, matches, not inside)
                )
    if not found:
        return None
    # A coarser reading that overlaps overrules a finer one that does not: the check may report by month.
    return max(found, key=lambda each: (each.matches, not each.is_disjoint))


def _shared_columns(case: FailureCase, node_id: str) -> Iterator[tuple[str, ColumnSql]]:
    """Each of the check's outputs that is, or is joined to, a key, date or code of the node."""
    scene = case.scene
    node, lineage = scene.project.nodes[node_id], scene.lineage
    for output in lineage.step(case.check.id).outputs:
        ends = {
            each
            for each in lineage.upstream(case.check.id, output).columns
            if not lineage.output(each).sources
        }
        if len(ends) > 2:
            continue
        partners = {b for join in case.joined for pair in join for a, b in (pair, pair[::-1]) if a in ends}
        for each in sorted(ends | partners):
            if lens := _lens(each, node_id, node.columns, scene.project.dialect):
                yield output, lens


def _lens(found: Column, node_id: str, types: dict[str, str], dialect: str) -> ColumnSql | None:
    if found.node != node_id or found.name not in types:
        return None
    lens = ColumnSql(found.name, types[found.name], dialect)
    return lens if lens.is_key or lens.family in ("time", "text") else None


def _readings(output: str, lens: ColumnSql) -> Iterator[tuple[str, exp.Expr, exp.Expr]]:
    if lens.family != "time":
        yield f"{lens.name} values", exp.cast(column(output), "text"), exp.cast(lens.value, "text")
        return
    for period in _PERIODS:
        start = exp.DateTrunc(this=exp.cast(lens.value, "date"), unit=exp.Literal.string(period))
        yield f"{period}s", exp.cast(column(output), "date"), sql("cast(_start as date)", start=start)
