"""Takes a run's row counts and profiles."""

from collections.abc import Mapping, Sequence

from ....lineage.dbt.project import Node, Project
from ....lineage.dbt.results import Invocation, Outcome
from ....settings import WarehouseSettings
from ....tools.store.code_history import SAME_ROWS
from ....tools.store.database import Store
from ....tools.store.project_state import Build, DbtEnvironment, Run
from ....tools.warehouse.base import Warehouse, WarehouseError
from .lenses import can_profile
from .profile import MAX_ROWS, TableProfile
from .profiling import is_entry, profile_tables
from .reads import learn_reads


def measure(
    project: Project,
    environment: DbtEnvironment,
    invocation: Invocation,
    run: Run,
    warehouse: Warehouse,
    store: Store,
    settings: WarehouseSettings,
) -> list[str]:
    """Stores what it can, and returns what it could not see."""
    ran = {result.node for result in invocation.results.values() if result.outcome is not Outcome.SKIPPED}
    built = {result.node for result in invocation.results.values() if result.outcome is Outcome.PASSED}
    scan = settings.scan if settings.scan is not None else not warehouse.bills_by_scan
    read = map(project.nodes.__getitem__, project.in_order(learn_reads(project, ran)))
    nodes = [node for node in read if node.relation]
    with store.reading(environment) as project_state:
        before = project_state.last_builds([node.id for node in nodes], run.slot)
        # Of a view that this run did not build, the warehouse may hold other SQL.
        views = project_state.code(
            [node.id for node in nodes if node.materialized == "view" and node.id in built], run.at
        )
    alike = {view: code.config[SAME_ROWS] for view, code in views.items() if SAME_ROWS in code.config}
    previous = {
        node: TableProfile.model_validate_json(was.profile) for node, was in before.items() if was.profile
    }
    counts: dict[str, int] = {}
    profiles: dict[str, TableProfile] = {}
    unseen: list[str] = []
    try:
        counts = _row_counts(nodes, alike, warehouse, views=scan)
        if scan and can_profile(project.dialect):
            entries = [
                node for node in nodes if counts.get(node.id, MAX_ROWS) < MAX_ROWS and is_entry(node, project)
            ]
            for node, found in profile_tables(entries, counts, previous, warehouse, project.dialect):
                if isinstance(found, TableProfile):
                    profiles[node.id] = found
                else:
                    unseen.append(f"{node.label} was counted but not profiled: {found}")
    except WarehouseError as error:
        unseen.append(f"This run was not fully measured: {error}")

    def is_news(node: Node) -> bool:
        # A partial run leaves most relations alone; counting it would flatten their history.
        if node.id in built or node.id not in before:
            return True
        if node.kind == "source" and any(
            project.nodes[each].is_data for each in _readers(node, project) & ran
        ):
            return True
        if node.id in profiles and node.id in previous:
            return not profiles[node.id].same_content(previous[node.id])
        return counts[node.id] != before[node.id].rows

    def stored(node: Node) -> str | None:
        if (profile := profiles.get(node.id)) is None:
            return None
        is_same = profile is previous.get(node.id)
        return before[node.id].profile if is_same else profile.model_dump_json(exclude_defaults=True)

    builds = [
        Build(node.id, run.slot, run.at, counts[node.id], stored(node))
        for node in nodes
        if node.id in counts and is_news(node)
    ]
    with store.writing(environment) as project_state:
        project_state.save(builds)
    return unseen


def _row_counts(
    nodes: Sequence[Node], alike: Mapping[str, str], warehouse: Warehouse, *, views: bool
) -> dict[str, int]:
    """`nodes` has parents first. A view that only renames and casts takes its table's count, and no query."""
    known = {node.id for node in nodes}
    counts = warehouse.row_counts(
        [node for node in nodes if alike.get(node.id) not in known and (views or node.materialized != "view")]
    )
    for node in nodes:
        if (table := alike.get(node.id)) in counts:
            counts[node.id] = counts[table]
    return counts


def _readers(node: Node, project: Project) -> set[str]:
    """What reads the node when it runs: a view or an ephemeral model passes the reading on."""
    readers: set[str] = set()
    waiting = [node.id]
    while waiting:
        for child in set(project.children(waiting.pop())) - readers:
            readers.add(child)
            if project.nodes[child].materialized in ("view", "ephemeral"):
                waiting.append(child)
    return readers
