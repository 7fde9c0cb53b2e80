"""Finds the stored state that a command is about, without reading more of the project than it must."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...errors import MacError
from ...lineage.results import read_freshness, read_results
from ...tools.store.database import Store
from ...tools.workspace import Workspace
from .gate import Ruling, gate
from .model import Incident, closed_incidents, open_incidents


@contextmanager
def existing_store(workspace: Workspace) -> Iterator[Store]:
    """Asking must not create a store: with none there, the answers come from an empty one."""
    exists = "://" in workspace.state or Path(workspace.state).exists()
    with Store(workspace.state if exists else ":memory:") as store:
        store.name = store.name if exists else workspace.state
        yield store


def find_incident(store: Store, incident_id: str) -> Incident:
    """By its id or the start of it. One that was merged leads to the incident that took its checks."""
    found = [
        Incident.model_validate_json(body) for body in store.incidents_named(incident_id.strip().lower())
    ]
    if not found or not incident_id.strip():
        raise MacError(f"{store.name} has no incident {incident_id}. `mac-agent incidents` lists them.")
    if found[1:]:
        raise MacError(f"{incident_id} could be {found[0].id} or {found[1].id}. Give more of the id.")
    return find_incident(store, found[0].merged_into) if found[0].merged_into else found[0]


def list_incidents(workspace: Workspace, store: Store, *, closed: bool) -> list[Incident]:
    """Of every target, unless one was named; of every project, outside one."""
    found: list[Incident] = []
    for project, target in store.ledgers():
        if workspace.project_name in (None, project) and workspace.target_flag in (None, target):
            with store.reading(project, target) as ledger:
                found += open_incidents(ledger)
                found += (
                    [each for each in closed_incidents(ledger) if each.state == "resolved"] if closed else []
                )
    return sorted(found, key=lambda each: (each.state != "open", -each.tier.rank, -each.seen_at.timestamp()))


def ask_gate(workspace: Workspace, names: Sequence[str]) -> list[Ruling]:
    # An orchestrator may ask from a machine that has never run dbt.
    results, sources = (workspace.target_path / name for name in ("run_results.json", "sources.json"))
    run = read_results(results) if results.exists() else None
    freshness = read_freshness(sources) if sources.exists() else None
    target = workspace.target_name(run and run.target)
    # sources.json names no target, and is taken to share that of the results beside it.
    if run and target != (run.target or workspace.default_target()):
        run = freshness = None
    with existing_store(workspace) as store:
        project = workspace.project_name or _only_project(workspace, store, target)
        if project is None:
            return gate(None, names)
        with store.reading(project, target) as ledger:
            return gate(ledger, names, run, freshness)


def _only_project(workspace: Workspace, store: Store, target: str) -> str | None:
    if (manifest := workspace.target_path / "manifest.json").exists():
        from ...lineage.manifest import read_manifest

        return read_manifest(manifest).name
    projects = [project for project, each in store.ledgers() if each == target]
    if projects[1:]:
        raise MacError(f"{store.name} holds {' and '.join(projects)}. Say which with --project-dir.")
    return next(iter(projects), None)
