"""What is left to ask when nothing that changed accounts for the failure."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.dbt.project import Node
from ....lineage.sql.queries import Unreadable
from ....lineage.sql.templates import column, query, relation, sql
from ....wording import counted, rows_of
from ...incidents.findings import CauseKind
from ..scene import FailureCase
from ..shift import TableDiff
from ..suspects import Hypothesis, Intervention, Precision

_KIND_OF_TEST = {
    "not_null": CauseKind.NULL_SPIKE,
    "accepted_values": CauseKind.NEW_VALUE,
    "unique": CauseKind.DUPLICATE_ROWS,
}


def drift_suspects(case: FailureCase, clears: Callable[[Intervention], bool]) -> Iterator[Hypothesis]:
    """A stored table that is not what its own SQL gives: an incremental model that missed rows, say."""
    scene = case.scene
    stored = [
        node
        for node in case.ancestors
        if node.kind == "model" and node.materialized not in ("view", "ephemeral")
    ]
    # Recomputing a table recomputes all below it, so the lowest one that helps is the one that is off.
    for node in reversed(stored):
        recipe = scene.replay.recipe(node.id)
        if recipe is None or node.id == case.check.id or not _may_have_drifted(case, node):
            continue
        undo = Intervention(f"{node.label} built afresh", node.id, recipe, Precision.EXACT)
        if not clears(undo):
            continue
        counting = query("select count(*) from _t as t", t=relation(node, scene.project.dialect))
        has = scene.probes.count(counting)
        should = scene.probes.count(query("select count(*) from _t as t", t=scene.replay.over(recipe, {})))
        kind, says = (
            CauseKind.LOGIC_CHANGE,
            f"{node.label} holds other values than its SQL gives when built afresh",
        )
        if has is not None and should is not None and has != should:
            says = f"{node.label} holds {rows_of(has)}, where its SQL gives {should:,} when built afresh"
            incremental = node.materialized == "incremental"
            fewer, more = (
                (CauseKind.ROWS_FILTERED, CauseKind.LOGIC_CHANGE)
                if incremental
                else (CauseKind.MISSING_ROWS, CauseKind.EXTRA_ROWS)
            )
            kind = fewer if has < should else CauseKind.DUPLICATE_ROWS if case.generic == "unique" else more
        yield Hypothesis(
            node.id,
            kind,
            says,
            0.75,
            shown_by=counting,
            undos=(undo,),
            whole_rows=True,
            is_symptom=True,
            next_step=f"Build {node.label} afresh, and find out why it differs: late rows, a past fault or a stray write.",
        )
        return


def batch_suspects(case: FailureCase, shift: TableDiff) -> Iterator[Hypothesis]:
    """New rows in which each column looks usual, and only their combination is wrong."""
    if not shift.latest_load:
        return
    latest, count = shift.latest_load
    read = [
        lens
        for lens in shift.lenses.values()
        if not lens.is_key and case.weight(shift.node.id, lens.name) == 1
    ]
    if not read:
        return
    known = [shift.was.columns[lens.name] for lens in read if shift.was and lens.name in shift.was.columns]
    codes = not any(each.is_number or each.is_time for each in known)
    kind = CauseKind.NEW_VALUE if codes else CauseKind.VALUE_SHIFT
    # No profile sees inside a document, nor keys that repeat only once they are recased or trimmed.
    if case.generic == "unique" or all(lens.family == "other" for lens in read):
        kind = _KIND_OF_TEST.get(case.generic or "", kind)
    names = " or ".join(lens.name for lens in read[:3])
    yield Hypothesis(
        shift.node.id,
        kind,
        f"The failures involve {names} in the latest load of {shift.label}, {rows_of(count)}",
        0.2,
        column=read[0].name if len(read) == 1 else None,
        shown_by=shift.counting(latest),
        undos=(shift.without(latest, "the latest load", Precision.BATCH),),
        next_step=f"Compare the failing rows with the latest load of {shift.label}.",
    )


def carried_suspects(case: FailureCase, failing: Callable[[exp.Query], int | None]) -> Iterator[Hypothesis]:
    """Puts a column's test to each column that it is a copy of, to see where it is first wrong."""
    scene = case.scene
    if len(case.failure.subjects) != 1 or case.generic == "relationships":
        return
    subject = case.failure.subjects[0]
    if not (tested := scene.tested_column(case.check, subject)):
        return
    wrong, count = tested, case.failure.size
    # A test's `where` reads other columns, which have to be followed too.
    read = {
        each.name: each for each in sorted(scene.lineage.step(case.check.id).filters) if each.node == subject
    }
    while (output := scene.lineage.output(wrong)).copied:
        copies = {each: _copied_from(case, read, each, tested.name) for each in sorted(output.sources)}
        counts = {source: failing(_as_subject(case, source.node, copies[source])) for source in copies}
        if None in counts.values():
            return
        if not any(counts.values()):
            break
        source = max(counts, key=lambda each: counts[each] or 0)
        if case.generic == "unique" and counts[source] != count:
            # A model that groups or deduplicates is meant to have a parent with repeats.
            break
        wrong, count, read = source, counts[source], copies[source]
    node = scene.project.nodes[wrong.node]
    size = f" ({counted(count, 'failure')})" if count else ""
    if not scene.lineage.output(wrong).sources:
        kind = _KIND_OF_TEST.get(case.generic or "", CauseKind.VALUE_SHIFT)
        says = f"{wrong.name} already fails this check in {node.label}{size}"
        yield Hypothesis(node.id, kind, says, 0.45, wrong.name, _listing(case, wrong), whole_rows=True)
    elif (
        scene.lineage.output(wrong).copied and case.generic == "unique" and scene.lineage.step(node.id).joins
    ):
        says = f"A join in {node.label} multiplies rows: {wrong.name} is first duplicated there{size}"
        yield Hypothesis(
            node.id, CauseKind.JOIN_FANOUT, says, 0.4, wrong.name, _listing(case, wrong), whole_rows=True
        )


def _may_have_drifted(case: FailureCase, node: Node) -> bool:
    """A table that dbt has built since the check passed is what its SQL gives, unless it is incremental."""
    since = case.scene.history.of(node.id, case.question.good_until).since
    return node.materialized == "incremental" or not since or since[-1].at < case.question.at


def _copied_from(
    case: FailureCase, read: dict[str, Column], source: Column, tested: str
) -> dict[str, Column]:
    """The columns that the test reads, a step upstream, in the node that has `source`."""
    found = {tested: source}
    for name in sorted(read.keys() - {tested}):
        output = case.scene.lineage.output(read[name])
        beside = [each for each in output.sources if each.node == source.node]
        if not output.copied or len(beside) != 1:
            raise Unreadable(f"{name} is not copied from the same relation as {tested}")
        found[name] = beside[0]
    return found


def _as_subject(case: FailureCase, node_id: str, columns: dict[str, Column]) -> exp.Query:
    node = case.scene.project.nodes[node_id]
    stored = case.scene.replay.stored(node)
    if stored is None:
        raise Unreadable(f"{node.label} has no SQL that can be run again")
    renamed = [column(each.name).as_(name, quoted=True) for name, each in columns.items()]
    return query("select _c from _t as t", c=renamed, t=stored)


def _listing(case: FailureCase, wrong: Column) -> exp.Query | None:
    node = case.scene.project.nodes[wrong.node]
    if not node.relation:
        return None
    table = relation(node, case.scene.project.dialect)
    listing = query(
        "select _x, count(*) as n from _t group by _x order by n desc", x=column(wrong.name), t=table
    )
    return listing.where(sql("_x is null", x=column(wrong.name))) if case.generic == "not_null" else listing
