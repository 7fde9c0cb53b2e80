"""Evaluates a check over the lineage with one node changed, as a single read-only query."""

from collections.abc import Iterable, Mapping

from sqlglot import exp

from ...lineage.dbt.project import Node
from ...lineage.sql.incremental import from_scratch
from ...lineage.sql.queries import Queries, Unreadable
from ...lineage.sql.templates import query, relation, select_from


class Replay:
    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._project = queries.project
        self._recipes: dict[str, exp.Query | None] = {}
        self._reached: dict[frozenset[str], frozenset[str]] = {}

    def over(self, asked: exp.Query, replaced: Mapping[str, exp.Query]) -> exp.Query:
        """`asked`, with the replaced nodes and every model between them and it computed afresh."""
        changed = self.reached(replaced)
        ctes: dict[str, exp.Query] = {}
        names: dict[str, str] = {}

        def link(tree: exp.Query, own: str | None) -> exp.Query:
            tree = tree.copy()
            for table, node in list(self._queries.tables(tree)):
                if node.id == own or not (node.id in changed or node.is_ephemeral):
                    continue
                if node.id not in names:
                    body = replaced.get(node.id) or self.recipe(node.id)
                    if body is None:
                        raise Unreadable(f"{node.label} has no SQL that can be run again")
                    names[node.id] = f"mac_{len(names)}_{''.join(filter(_is_plain, node.name))[:40]}"
                    ctes[names[node.id]] = link(body, node.id)
                _rename(tree, table, names[node.id])
            return tree

        body = link(asked, None)
        if not ctes:
            return body
        whole = select_from(body, "checked", exp.Star())
        for name, cte in ctes.items():
            whole.with_(name, as_=cte, copy=False)
        return whole

    def reached(self, replaced: Iterable[str]) -> frozenset[str]:
        """The nodes that a change reaches in a replay. A snapshot or a Python model keeps what it has stored."""
        key = frozenset(replaced)
        if key in self._reached:
            return self._reached[key]
        reached, waiting = set(key), list(key)
        while waiting:
            for child in self._project.children(waiting.pop()):
                node = self._project.nodes[child]
                if (
                    child not in reached
                    and node.kind == "model"
                    and node.language == "sql"
                    and self._queries.text(child)
                ):
                    reached.add(child)
                    waiting.append(child)
        return self._reached.setdefault(key, frozenset(reached))

    def between(self, changed: str, check: str) -> frozenset[str]:
        """The nodes that a replay of the check computes afresh below the changed one."""
        return (self.reached([changed]) & self._project.upstream([check])) - {changed}

    def recipe(self, node_id: str) -> exp.Query | None:
        """The query that would build the model from nothing."""
        if node_id not in self._recipes:
            try:
                self._recipes[node_id] = from_scratch(self._queries.of(node_id), node_id, self._queries)
            except Unreadable:
                self._recipes[node_id] = None
        return self._recipes[node_id]

    def stored(self, node: Node) -> exp.Query | None:
        """The node as it is now: the control for any undo."""
        if node.is_ephemeral:
            return self.recipe(node.id)
        return query("select * from _t", t=relation(node, self._project.dialect))


def _rename(tree: exp.Query, table: exp.Table, name: str) -> None:
    if not table.alias and isinstance(table.this, exp.Identifier):
        table.set("alias", exp.TableAlias(this=table.this.copy()))
        for column in tree.find_all(exp.Column):
            if column.db and column.table == table.name:
                column.set("db", None)
                column.set("catalog", None)
    table.set("this", exp.to_identifier(name))
    table.set("db", None)
    table.set("catalog", None)


def _is_plain(character: str) -> bool:
    return character.isascii() and (character.isalnum() or character == "_")
