"""Small projects made of SQL strings, for tests of column lineage."""

import re

from mac_agent.lineage.dbt.project import Node, Project


def project_of(models, sources, adapter="duckdb"):
    """Models have their SQL and sources their columns ("" if unknown). Tables are in `db.main`."""
    nodes = [
        _node("source", name, columns=dict.fromkeys(names.split(), "")) for name, names in sources.items()
    ]
    nodes += [_node("model", name, sql=sql) for name, sql in models.items()]
    known = {node.name for node in nodes}
    for node in nodes:
        named = re.findall(r"(?:main\.|__dbt__cte__)(\w+)", node.sql or "")
        node.depends_on = tuple(dict.fromkeys(name for name in named if name in known and name != node.name))
    return Project("shop", adapter, {node.id: node for node in nodes})


def names(columns):
    return {f"{column.node}.{column.name}" for column in columns}


def _node(kind, name, **fields):
    return Node(
        name, kind, name, database="db", schema="main", identifier=name, relation=f"db.main.{name}", **fields
    )
