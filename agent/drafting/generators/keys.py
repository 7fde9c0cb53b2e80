"""Which columns must hold the same keys for joins to find a match."""

from collections.abc import Iterable

import networkx as nx

from ....lineage.columns.steps import Column

KeyGroup = tuple[Column, ...]


def key_groups(joined: Iterable[tuple[Column, Column]], keys: Iterable[Column] = ()) -> list[KeyGroup]:
    """Groups the columns that are joined, directly or through others. A key that nothing joins is a group of one."""
    graph: nx.Graph[Column] = nx.Graph()
    graph.add_nodes_from(keys)
    graph.add_edges_from(joined)
    return [tuple(sorted(group)) for group in nx.connected_components(graph)]
