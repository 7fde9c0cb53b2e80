"""Profiles the tables where data enters, but for those that are as they were."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ....lineage.dbt.project import Node, Project
from ....tools.warehouse.base import COUNTS_PER_QUERY, QueryFailed, Warehouse
from .latest import concealed, recovered
from .lenses import CHECKSUMS, hashes_types
from .profile import TableProfile
from .scans import batches, take_checksums, take_profiles
from .sums import storable
from .survey import Survey


def profile_tables(
    nodes: Sequence[Node],
    counts: Mapping[str, int],
    previous: Mapping[str, TableProfile],
    warehouse: Warehouse,
    dialect: str,
) -> Iterator[tuple[Node, TableProfile | QueryFailed]]:
    """As they may be stored. What is yielded stands if the warehouse is lost part of the way."""
    steady = [node for node in nodes if (was := previous.get(node.id)) and was.rows == counts[node.id]]
    same = _unchanged(steady, previous, warehouse, dialect)
    settled = same if hashes_types(dialect) else set()
    learn_columns([node for node in nodes if node.id not in settled], warehouse)
    changed: list[Node] = []
    for node in nodes:
        if node.id in settled or (node.id in same and node.columns == previous[node.id].types):
            was = previous[node.id]
            yield node, was if was.churn == () else was.model_copy(update={"churn": ()})
        else:
            changed.append(node)
    run = partial(warehouse.query, copy=False)
    known = {node.id: (node, previous[node.id]) for node in changed if node.id in previous}
    exact = recovered(known, dialect, run)
    surveys = [Survey(node, dialect, counts[node.id], previous=exact.get(node.id)) for node in changed]
    # Taken off the list as they are done, since each holds its SQL.
    waiting = list(batches(surveys))[::-1]
    del surveys
    while waiting:
        batch = waiting.pop()
        try:
            taken = {
                survey.node.id: (survey.node, storable(profile, previous.get(survey.node.id)))
                for survey, profile in zip(batch, take_profiles(batch, run), strict=True)
            }
            for node_id, profile in concealed(taken, dialect, run).items():
                yield taken[node_id][0], profile
        except QueryFailed as error:
            if batch[1:]:
                waiting += [[survey] for survey in batch]
            else:
                yield batch[0].node, error
        warehouse.drop_cache()


def is_entry(node: Node, project: Project) -> bool:
    """Whether data enters the project here. Any other model can be recomputed, so needs no profile."""
    return bool(node.relation) and (
        node.kind in ("source", "seed")
        or node.language != "sql"
        or not any(project.nodes[parent].is_data for parent in project.parents(node.id))
    )


def learn_columns(nodes: Collection[Node], warehouse: Warehouse) -> None:
    """The warehouse knows the columns better than a catalog, which may be months old."""
    found = warehouse.columns(list(nodes))
    for node in nodes:
        node.columns = found.get(node.id, node.columns)


def _unchanged(
    nodes: Sequence[Node], previous: Mapping[str, TableProfile], warehouse: Warehouse, dialect: str
) -> set[str]:
    found: dict[str, int] = {}
    for start in range(0, len(nodes) if dialect in CHECKSUMS else 0, COUNTS_PER_QUERY):
        with suppress(QueryFailed):
            batch = nodes[start : start + COUNTS_PER_QUERY]
            found |= take_checksums(batch, dialect, partial(warehouse.query, copy=False))
        warehouse.drop_cache()
    return {node for node, checksum in found.items() if checksum == previous[node].checksum}
