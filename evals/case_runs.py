"""One example's good days, and one case after them: built or taken from the cache, then triaged."""

import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from ..agent.incidents.findings import Report
from ..agent.triage.run import triage
from ..errors import MacError
from ..settings import EnvSettings
from ..tools.clients.claude import Claude, Usage
from ..tools.workspace import Workspace
from .cache import Day, DayCache, rows_changed
from .facts import DayFacts, read_facts, sample_values
from .faults import EvalCase, Fault
from .recording import CaseRecording
from .results import CaseOutcome, InvalidCase, PlantedFault, RowCount
from .sandbox import claude_only, inside
from .scorers.baselines import guess_origins

_STATE = ".mac-agent"


@dataclass(frozen=True)
class GoodDay:
    """A day on which every test passed, as triage recorded it."""

    facts: DayFacts
    # A folder with triage's state as it stood after this day.
    state: Path


class _InvalidCase(Exception):
    pass


def record_history(cache: DayCache, days: int, scratch: Path) -> list[GoodDay]:
    """Never cached, since what triage remembers of a green run changes with its code."""
    history: list[GoodDay] = []
    for number in range(days):
        with cache.open(Day(number)) as folder:
            facts = read_facts(folder, cache.example.database)
            if facts.failed:
                raise MacError(
                    f"{facts.failed[0]} fails on {facts.at:%a %d %b %Y}, a good day of the {cache.example.name} "
                    "example. Fix the test or the example's data."
                )
            _triage(folder, history, EnvSettings.model_construct(), Usage())
            state = shutil.copytree(folder / _STATE, scratch / cache.example.name / str(number))
        history.append(GoodDay(facts, state))
    return history


def run_case(
    cache: DayCache,
    case: EvalCase,
    history: list[GoodDay],
    env: EnvSettings,
    case_recording: CaseRecording | None = None,
) -> CaseOutcome | InvalidCase:
    example, day = cache.example, Day.of(case)
    history = history[: day.number]
    try:
        with cache.open(day) as folder:
            facts = read_facts(folder, example.database)
            counts = rows_changed(folder)[len(case.decoys) :]
            truths = [_truth(fault, rows, facts) for fault, rows in zip(case.faults, counts, strict=True)]
            _check_failures(cache, case, facts)
            nodes = facts.project.nodes
            values = sample_values(folder / example.database, [nodes[truth.origin] for truth in truths])
            usage, reports, error = Usage(), [], None
            started = time.monotonic()
            try:
                reports = _triage(folder, history, env, usage, case_recording)
            except Exception as crash:
                # A miss like any other, which must not cost the rest of the suite.
                error = f"{type(crash).__name__}: {crash}"
            seconds = time.monotonic() - started
    except (_InvalidCase, MacError, duckdb.Error) as reason:
        return InvalidCase(example=example.name, case=case.name, reason=str(reason))
    before = history[-1].facts
    return CaseOutcome(
        example=example.name,
        case=case.name,
        tags=case.tags,
        truths=tuple(truths),
        reports=reports,
        error=error,
        names=facts.columns.union(before.columns, *((node.name, node.label) for node in nodes.values())),
        row_values=values,
        test_sql={check: sql for check in facts.failed if check in nodes and (sql := nodes[check].sql)},
        row_counts={
            node.label: RowCount(before.rows.get(node.id), facts.rows.get(node.id))
            for node in nodes.values()
            if node.relation
        },
        baselines=guess_origins(facts, [each.facts for each in history], len(truths)),
        seconds=seconds,
        usage=usage,
        exchanges=tuple(case_recording.exchanges) if case_recording else (),
    )


def _triage(
    folder: Path,
    history: list[GoodDay],
    env: EnvSettings,
    usage: Usage,
    case_recording: CaseRecording | None = None,
) -> list[Report]:
    """With nowhere to deliver. What Claude spends is added to `usage`, even if triage breaks."""
    if history:
        shutil.copytree(history[-1].state, folder / _STATE)
    with inside(folder):
        workspace = Workspace.locate(project_dir=folder, profiles_dir=folder, env=claude_only(env))
        claude = Claude(workspace.env, workspace.settings.claude, case_recording)
        claude.usage = usage
        return triage(workspace, claude=claude).reports


def _truth(fault: Fault, rows: int | None, facts: DayFacts) -> PlantedFault:
    project = facts.project
    named = [node.id for node in project.nodes.values() if node.label == fault.origin]
    if len(named) != 1:
        raise _InvalidCase(f"{len(named)} nodes are labelled {fault.origin}. An origin must name one.")
    checks = sorted(project.downstream(named).intersection(facts.failed))
    if not checks:
        raise _InvalidCase(f"The fault in {fault.origin} fails no test.")
    return PlantedFault(
        origin=named[0],
        label=fault.origin,
        kind=fault.kind,
        column=fault.column,
        rows_changed=rows,
        checks=tuple(checks),
    )


def _check_failures(cache: DayCache, case: EvalCase, facts: DayFacts) -> None:
    if facts.failed and not case.faults:
        raise _InvalidCase(f"It plants no fault, yet {facts.project.label(facts.failed[0])} fails.")
    if len(case.faults) < 2:
        return
    # One fault's failures could pass for another's, so each must also show when it is alone.
    for fault in case.faults:
        with cache.open(Day.of(replace(case, faults=(fault,), decoys=()))) as folder:
            if set(facts.failed).isdisjoint(read_facts(folder, cache.example.database).failed):
                raise _InvalidCase(f"The fault in {fault.origin} fails no test of its own.")
