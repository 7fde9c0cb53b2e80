"""Judges of how raw tables are declared."""

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.queries import table_name
from .context import AuditContext
from .verdicts import RuleVerdict, unless

_CATALOGS = ("information_schema", "pg_catalog")


def registered_sources(scene: AuditContext, node: Node) -> RuleVerdict:
    declared = {each.id for each in (node, *scene.parents(node))}
    bypassed = [each.label for each in scene.reads(node) if each.id not in declared]
    return unless([*unregistered(scene, node), *bypassed], "hard-codes")


def unregistered(scene: AuditContext, node: Node) -> list[str]:
    """The tables and files that a model reads and the project does not know."""
    tree = scene.logic(node).tree
    # With dbt-duckdb a source can be any expression, which no name will match.
    declared = " ".join(each.relation or "" for each in scene.parents(node))
    names = []
    for table in tree.find_all(exp.Table):
        name = table_name(table)
        if not name.name or scene.queries.node_for(table) or name.db.lower() in _CATALOGS:
            continue
        if isinstance(table.this, exp.Func) or "/" in name.name:
            # A file's address can hold a key, so it is not shown.
            if "." in name.name and not name.name[0].isdigit() and name.name not in declared:
                names.append("a file")
        elif not _is_nested(table, tree):
            names.append(".".join(filter(None, name)))
    return list(dict.fromkeys(names))


def _is_nested(table: exp.Table, tree: exp.Expr) -> bool:
    """`from orders as o, o.items` reads a column."""
    aliases = {each.alias.lower() for each in tree.find_all(exp.Table) if each.alias}
    return not table.catalog and table.db.lower() in aliases
