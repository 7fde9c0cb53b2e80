"""Pages for a run that cannot be recorded, and remembers it beside the project until the store is back."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from ...errors import MacError
from ...lineage.dbt.artifacts import Artifacts
from ...lineage.dbt.manifest import read_manifest
from ...lineage.dbt.project import Project
from ...lineage.dbt.results import Outcome, read_results
from ...matrix.terms import Tier
from ...own_folder import OWN_FOLDER, make_folder
from ...tools.run_target import identify_target
from ...tools.store.database import Store
from ...tools.store.environments import environment_of_run, open_environment
from ...tools.store.project_state import DbtEnvironment, ProjectState
from ...tools.workspace import Workspace
from ...wording import counted
from ..incidents.delivery import OutboxSender
from ..incidents.incident import open_incidents
from ..incidents.lookup import existing_store
from ..incidents.notifying import PAGER, Notifier
from ..incidents.paging import open_pages, page_stops, resolve_pages
from .reading import check_match, prepared
from .record import record


class UnrecordedRun(BaseModel, frozen=True, defer_build=True):
    """Ids and keys alone: dbt's own files can quote rows."""

    project: str
    target: str
    schemas: list[str]
    invocation: str | None
    at: datetime
    ran: list[str]
    # The checks that each page is for.
    pages: dict[str, list[str]]


def read_build_alone(workspace: Workspace, exit_code: int | None) -> Artifacts | None:
    """The manifest and the results, for when another file cannot be read. None if they need no page."""
    try:
        folder = workspace.target_path
    except MacError:
        folder = workspace.project_dir / (workspace.target_path_flag or "target")
    with suppress(MacError, OSError):
        project, run = read_manifest(folder / "manifest.json"), read_results(folder / "run_results.json")
        if run.executed:
            check_match(project, run)
            is_done = not exit_code and _is_recorded(workspace, run.id)
            return None if is_done else prepared(Artifacts(project, run, None), workspace)
    # dbt has said that something failed, and nothing can be read of what.
    with suppress(MacError):
        if exit_code and workspace.project_name:
            return Artifacts(Project(workspace.project_name, "", {}), None, None)
    return None


def page_without_store(workspace: Workspace, artifacts: Artifacts, exit_code: int | None) -> str:
    """Records the run in memory, so that its pages get their usual keys. Returns what became of its Stops."""
    project, run = artifacts.project, artifacts.run if artifacts.run and artifacts.run.executed else None
    workspace.follow(artifacts.run)
    notifier = Notifier(workspace.readable_settings(), workspace.env)
    target = identify_target(workspace, notifier.settings, project, artifacts.run)
    with Store(":memory:") as store:
        environment = open_environment(store, project, target.name, target.schemas)
        with store.writing(environment) as project_state:
            record(project_state, artifacts, notifier, exit_code, is_quiet=target.is_quiet)
            page_stops(project_state, project, notifier)
            tracked_failures = [
                tracked for incident in open_incidents(project_state) for tracked in incident.failing.values()
            ]
        pages: dict[str, list[str]] = {}
        for tracked in (each for each in tracked_failures if each.page):
            pages.setdefault(str(tracked.page), []).append(tracked.failure.check)
        ran = (
            [node for node, each in run.results.items() if each.outcome is not Outcome.SKIPPED] if run else []
        )
        _remember(
            workspace,
            UnrecordedRun(
                project=project.name,
                target=target.name,
                schemas=list(environment.schemas),
                invocation=run and run.id,
                at=min(run.at, datetime.now(UTC)) if run else datetime.now(UTC),
                ran=ran,
                pages=pages,
            ),
        )
        undelivered = OutboxSender(store, notifier).drain(only=PAGER)
    if not (
        stops := [tracked.failure.label for tracked in tracked_failures if tracked.failure.tier is Tier.STOP]
    ):
        return "The run is not recorded."
    if not pages:
        told = f"Nobody was paged: {f'{target.name} is a quiet target' if target.is_quiet else 'no pager is configured'}."
    else:
        told = (
            f"The page is undelivered: {' '.join(undelivered)}" if undelivered else "The page has gone out."
        )
    return (
        f"The run is not recorded, and it has {counted(len(stops), 'Stop')}: {', '.join(stops[:3])}. {told}"
    )


@dataclass(frozen=True)
class UnrecordedRuns:
    """Those of one environment, by their files."""

    runs: dict[Path, UnrecordedRun]

    @classmethod
    def read(cls, workspace: Workspace, environment: DbtEnvironment) -> "UnrecordedRuns":
        runs: dict[Path, UnrecordedRun] = {}
        for path in sorted(_folder(workspace).glob("*.json")):
            with suppress(OSError, ValueError):
                run = UnrecordedRun.model_validate_json(path.read_bytes())
                is_here = not run.schemas or run.schemas[0] in environment.schemas
                if (run.project, run.target) == (environment.project, environment.target) and is_here:
                    runs[path] = run
        return cls(runs)

    def settle(self, project_state: ProjectState, cleared: set[str]) -> list[Path]:
        """Holds what they ran, and resolves pages whose checks have passed. Returns the files that are done with."""
        if not self.runs:
            return []
        states, ringing, done = project_state.nodes(), open_pages(open_incidents(project_state)), list[Path]()
        for path, run in self.runs.items():
            if not (run.invocation and project_state.run(run.invocation)):
                lost = (states[node] for node in run.ran if node in states)
                project_state.save(
                    replace(each, unrecorded_at=run.at) for each in lost if not _since(each.ran_at, run)
                )
            # A key that an incident has taken over is resolved with that incident.
            own = {key: checks for key, checks in run.pages.items() if key not in ringing}
            over = [
                key
                for key, checks in own.items()
                if all(
                    each in cleared or (each in states and _since(states[each].passed_at, run))
                    for each in checks
                )
            ]
            resolve_pages(project_state, over)
            done += [path] * (len(over) == len(own))
        return done


def _is_recorded(workspace: Workspace, invocation: str) -> bool:
    with suppress(MacError), existing_store(workspace) as store:
        return environment_of_run(store, invocation) is not None
    return False


def _since(at: datetime | None, run: UnrecordedRun) -> bool:
    return at is not None and at >= run.at


def _remember(workspace: Workspace, run: UnrecordedRun) -> None:
    path = (
        _folder(workspace)
        / f"{hashlib.sha256(repr((run.invocation, *run.pages)).encode()).hexdigest()[:16]}.json"
    )
    if not (run.ran or run.pages):
        return
    # The disk may be what is full, and the page matters more.
    with suppress(OSError, MacError):
        make_folder(path.parent.parent)
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(run.model_dump_json(), encoding="utf-8")
        draft.replace(path)


def _folder(workspace: Workspace) -> Path:
    return workspace.project_dir / OWN_FOLDER / "unrecorded"
