"""Rules about how raw tables are declared."""

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.queries import table_name
from .context import AuditContext
from .verdicts import RuleVerdict, unless

_CATALOGS = ("information_schema", "pg_catalog")


def registered_sources(context: AuditContext, node: Node) -> RuleVerdict:
    declared = {each.id for each in (node, *context.parents(node))}
    bypassed = [each.label for each in context.reads(node) if each.id not in declared]
    return unless([*unregistered(context, node), *bypassed], "hard-codes")


def unregistered(context: AuditContext, node: Node) -> list[str]:
    """The tables and files that a model reads and the project does not know."""
    tree = context.logic(node).tree
    # With dbt-duckdb a source can be any expression, which no name will match.
    declared = " ".join(each.relation or "" for each in context.parents(node))
    names = []
    for table in tree.find_all(exp.Table):
        name = table_name(table)
        if not name.name or context.queries.node_for(table) or name.db.lower() in _CATALOGS:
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
