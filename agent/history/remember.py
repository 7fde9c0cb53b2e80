"""Keeps each node's code and compiled SQL, since a partial run leaves most nodes uncompiled."""

import hashlib
from collections.abc import Collection
from datetime import datetime
from typing import Any

from ...lineage.passing import passes_rows_of
from ...lineage.project import Node, Project
from ...lineage.queries import Queries
from ...lineage.results import Invocation, Outcome
from ...tools.store.ledger import Code, Ledger

# Worked out when the code is stored, and kept beside its config.
FAMILY, SAME_ROWS, VARS = "family", "same_rows_as", "vars"


def remember_code(ledger: Ledger, project: Project, run: Invocation) -> None:
    ran = {result.node for result in run.results.values() if result.outcome is not Outcome.SKIPPED}
    nodes = [project.nodes[node] for node in project.upstream(ran) if project.nodes[node].kind != "source"]
    known = ledger.code_marks([node.id for node in nodes], until=run.at)
    with_vars = ledger.code([node.id for node in nodes if node.vars], until=run.at)
    changed: list[Code] = []
    queries = Queries(project)
    for node in nodes:
        was = known.get(node.id)
        digest = hashlib.sha256((node.sql or "").encode()).hexdigest()[:16]
        had = with_vars[node.id].config.get(VARS, {}) if node.id in with_vars else {}
        edited = was is None or was.fingerprint != node.fingerprint or bool(_moved(had, node.vars))
        # `dbt test` overwrites the results of the `dbt run` before it, so there an edit counts as built.
        live = node.id in ran or node.is_ephemeral or (edited and run.command == "test")
        if was is None or (
            live and (edited or node.vars.keys() - had.keys() or (node.sql and was.digest != digest))
        ):
            # A unit test compiles to its fixture rows.
            sql = None if node.kind == "unit_test" else node.sql
            changed.append(Code(node.id, run.at, node.fingerprint, digest, sql, _config(node, queries)))
    ledger.save(changed)


def edited_between(ledger: Ledger, nodes: Collection[str], after: datetime, until: datetime) -> set[str]:
    """The nodes whose code, macros, config or vars at `until` are not what they ran with at `after`.

    A node that first ran in between is not among them: whatever has begun to read it is.
    """
    before, now = ledger.code(nodes, after), ledger.code(nodes, until)
    return {node for node, was in before.items() if is_edited(was, now.get(node, was))}


def is_edited(was: Code, now: Code) -> bool:
    return was.fingerprint != now.fingerprint or bool(edited_vars(was, now))


def edited_vars(was: Code, now: Code) -> list[str]:
    return _moved(was.config.get(VARS, {}), now.config.get(VARS, {}))


def _moved(was: dict[str, str], now: dict[str, str]) -> list[str]:
    """A var that is missing on one side was passed with --vars, or not recorded, so it shows no edit."""
    return sorted(name for name in was.keys() & now.keys() if was[name] != now[name])


def recall_sql(project: Project, code: dict[str, Code]) -> None:
    """Gives each node the SQL that it last ran, which is what its table holds."""
    for node, last in code.items():
        project.nodes[node].sql = last.sql


def family(test: Node) -> str | None:
    """What stays the same when a generic test's arguments are edited, which gives it a new id."""
    if not test.test or not test.test.generic:
        return None
    return f"{test.test.generic} {test.test.arguments.get('model')} {test.test.column}"


def changed_settings(was: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return sorted(key for key in {*was, *now} - {FAMILY, SAME_ROWS, VARS} if was.get(key) != now.get(key))


def _config(node: Node, queries: Queries) -> dict[str, Any]:
    is_plain_view = node.materialized == "view" and "post-hook" not in node.config
    table = passes_rows_of(node, queries) if is_plain_view else None
    found = {FAMILY: family(node), SAME_ROWS: table and table.id, VARS: node.vars}
    return node.config | {key: value for key, value in found.items() if value}
