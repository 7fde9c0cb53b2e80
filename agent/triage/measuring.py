"""Measures a recorded run: how far off its failing totals are, and the rows of what it built."""

from datetime import timedelta

from ...lineage.project import Project
from ...lineage.results import Invocation, Outcome, Result
from ...matrix.terms import Scope
from ...tools.store.database import Store
from ...tools.store.ledger import Ledger, Run
from ...tools.warehouse.base import Warehouse
from ...tools.workspace import Workspace
from ..incidents.announce import Announcer
from ..incidents.lifecycle import gauge
from ..incidents.model import open_incidents


def measure_run(
    workspace: Workspace,
    store: Store,
    warehouse: Warehouse,
    project: Project,
    target: str,
    run: Run,
    news: Invocation | None,
) -> list[str]:
    """Returns what could not be seen. With no `news`, it does only what an earlier process left undone."""
    with store.reading(project.name, target) as ledger:
        # What a later run has rebuilt would be counted as it is now, not as this run left it.
        if not news and ledger.last_build_run() != run:
            return []
        totals = [project.nodes[check] for check in ungauged(ledger, run) if check in project.nodes]
        news = news or _uncounted(ledger, project, run)
    if not (totals or news):
        return []
    # Imported here so that the pages do not wait for it.
    from ..history.gaps import measure_gap
    from ..history.measure import measure

    settings = workspace.settings
    gaps = {test.id: gap for test in totals if (gap := measure_gap(test, project.dialect, warehouse))}
    unseen = measure(project, target, news, run, warehouse, store, settings.warehouse) if news else []
    if gaps:
        with store.writing(project.name, target) as ledger:
            gauge(ledger, gaps, Announcer(settings, workspace.env))
    return unseen


def ungauged(ledger: Ledger, run: Run) -> list[str]:
    """The totals that failed in the run, and whose gap is not known."""
    return [
        check
        for incident in open_incidents(ledger)
        for check, watch in incident.failing.items()
        if watch.at == run.at and watch.failure.size and watch.failure.scope is Scope.AGGREGATE
        if watch.failure.gap is None
    ]


def _uncounted(ledger: Ledger, project: Project, run: Run) -> Invocation | None:
    """The newest run's outcomes as the store has them, unless its counts are there: they are saved all at once."""
    if ledger.built_after(run.at - timedelta(microseconds=1)):
        return None
    ran = [
        state for state in ledger.nodes().values() if state.ran_at == run.at and state.node in project.nodes
    ]
    built = any(state.passed_at == run.at and project.nodes[state.node].is_data for state in ran)
    # A stale source that was reported since is no sign that this run was left unfinished.
    is_due = any(
        incident.due and any(watch.at == run.at for watch in incident.failing.values())
        for incident in open_incidents(ledger)
    )
    # Tests alone may leave no count even when measured, and a load since then must not pass for theirs.
    if not (built or is_due):
        return None
    outcomes = {state.node: Outcome.PASSED if state.passed_at == run.at else Outcome.FAILED for state in ran}
    results = {node: Result(node, outcome, outcome) for node, outcome in outcomes.items()}
    return Invocation(run.invocation, run.at, run.command, results)
