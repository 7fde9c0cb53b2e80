"""Has real dbt compile and run the drafted files, in a project whose relations are the fixtures."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from ....errors import MacError
from ....lineage.dbt.project import Node, Project
from ....lineage.dbt.results import Outcome, Result, read_results
from ....lineage.sql.queries import Queries
from ....tools.clients.dbt import Dbt
from ..files.render import render, with_refs
from ..suite import Draft, FolderSetting, Subject
from .sandbox import DUCKDB, FixtureSandbox

_FOLDERS: dict[FolderSetting, str] = {"test-paths": "tests", "snapshot-paths": "snapshots"}


def run_suite(drafts: Sequence[Draft], sandbox: FixtureSandbox, dbt: Dbt, folder: Path) -> dict[str, Result]:
    """Results by test name. A test that dbt did not run has none."""
    duckdb_subject = _on_duckdb(sandbox)
    files = {draft.check.id: _files(draft, sandbox, duckdb_subject) for draft in drafts}
    _write(folder, _project(drafts, sandbox, duckdb_subject))
    # A copy, since dbt cannot open a file that this process holds.
    sandbox.fetch("checkpoint")
    shutil.copyfile(sandbox.fixtures.path, folder / sandbox.fixtures.path.name)
    results: dict[str, Result] = {}
    for texts in files.values():
        _write(folder, texts)
    while files:
        # Not `build`, in which a failing test would skip the snapshots that read the model.
        if any((folder / "snapshots").glob("*")):
            dbt.run("snapshot", "--select", "path:snapshots")
        done = dbt.run("test")
        if done.exit_code < 2:
            ran = read_results(folder / "target" / "run_results.json").results
            return results | {node.rpartition(".")[2]: result for node, result in ran.items()}
        # One file that does not parse stops dbt, and must not take the other checks with it.
        error = done.output.rpartition("Encountered an error:")[2].strip()
        broken = [
            each for each in drafts if any(Path(name).name in error for name in files.get(each.check.id, ()))
        ]
        if not broken:
            raise MacError(
                f"dbt could not run the drafted suite on its fixtures, so nothing was written. {error}"
            )
        for draft in broken:
            results |= {
                test.name: Result(test.name, "error", Outcome.ERRORED, message=error) for test in draft.tests
            }
            for name in files.pop(draft.check.id):
                (folder / name).unlink(missing_ok=True)
    return results


def _on_duckdb(sandbox: FixtureSandbox) -> Subject:
    """The subject as a DuckDB project whose relations are the fixtures' tables."""
    subject = sandbox.subject

    def moved(node: Node) -> Node:
        table = sandbox.transpiler.table(node.id)
        place = {
            "database": None,
            "schema": table.db,
            "identifier": table.name,
            "relation": table.sql(DUCKDB),
        }
        return replace(node, **place, materialized="table")

    nodes = {node.id: moved(node) for node in subject.project.nodes.values() if node.is_data}
    project = Project(subject.project.name, DUCKDB, nodes, subject.project.dbt_version)
    return replace(subject, project=project, model=nodes[subject.model.id], queries=Queries(project))


def _files(draft: Draft, sandbox: FixtureSandbox, duckdb_subject: Subject) -> dict[str, str]:
    subject = sandbox.subject
    if subject.project.dialect == DUCKDB:
        files = render(draft, subject)
    else:
        tests = (
            replace(test, query=test.query and sandbox.fixtures.to_duckdb(test.query)) for test in draft.tests
        )
        files = render(replace(draft, tests=tuple(tests)), duckdb_subject)
    # The user's own folders may be nested in each other, or lie outside their project.
    scratch_folders = {PurePosixPath(subject.folder(key)): name for key, name in _FOLDERS.items()}

    def moved(path: PurePosixPath) -> str:
        return f"{next(scratch_folders[parent] for parent in path.parents if parent in scratch_folders)}/{path.name}"

    return {moved(PurePosixPath(path)): text for path, text in files.items()}


def _project(drafts: Sequence[Draft], sandbox: FixtureSandbox, duckdb_subject: Subject) -> dict[str, str]:
    """Each relation has a stand-in that ref() or source() resolves to its fixture, and that is never run."""
    subject, model = sandbox.subject, sandbox.fixtures.model_query
    queries = (test.query for draft in drafts for test in draft.tests if test.query)
    read = {node.id for query in queries for _, node in subject.queries.tables(query)}
    nodes = [
        duckdb_subject.project.nodes[each]
        for each in sorted({*read, *sandbox.transpiler.reads(model), duckdb_subject.model.id})
    ]
    output = {
        "type": DUCKDB,
        "path": sandbox.fixtures.path.name,
        "config_options": {"enable_external_access": False},
        "settings": {"TimeZone": "UTC"},
    }
    files = {"profiles.yml": json.dumps({"scratch": {"target": "scratch", "outputs": {"scratch": output}}})}
    own = subject.project.name
    for package in {own, *(node.package or own for node in nodes)}:
        root = "" if package == own else f"dbt_packages/{package}/"
        members = [node for node in nodes if (node.package or own) == package]
        paths = {f"{kind}-paths": [f"{kind}s", f"fixture_{kind}s"] for kind in ("model", "seed", "snapshot")}
        files[f"{root}dbt_project.yml"] = json.dumps({"name": package, "profile": "scratch", **paths})
        files[f"{root}fixture_models/fixtures.yml"] = json.dumps(_declared(members))
        for node in members:
            # A known answer runs the model's own SQL.
            query = with_refs(model, duckdb_subject) if node is duckdb_subject.model else "select 1"
            files |= {
                f"{root}fixture_{node.kind}s/{name}": text
                for name, text in _placeholder_files(node, query).items()
            }
    return files


def _placeholder_files(node: Node, query: str) -> dict[str, str]:
    """Of the node's own kind, so that it has the same unique id."""
    match node.kind:
        case "model":
            return {f"{node.name}_v{node.version}.sql" if node.version else f"{node.name}.sql": query}
        case "seed":
            return {f"{node.name}.csv": "id\n"}
        case "snapshot":
            config = "{{ config(strategy='check', unique_key='id', check_cols='all') }}"
            return {f"{node.name}.sql": f"{{% snapshot {node.name} %}}{config}{query}{{% endsnapshot %}}"}
    return {}


def _declared(nodes: Iterable[Node]) -> dict[str, list[dict[str, Any]]]:
    entries: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for node in nodes:
        name = node.source_name or node.name
        entry = entries[f"{node.kind}s"].setdefault(name, {"name": name})
        if node.source_name:
            entry["schema"] = node.schema
            entry.setdefault("tables", []).append({"name": node.name, "identifier": node.identifier})
        elif node.version:
            entry.setdefault("versions", []).append({"v": node.version, "config": {"alias": node.identifier}})
        else:
            entry["config"] = {"alias": node.identifier}
    return {kind: list(named.values()) for kind, named in entries.items()}


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
