"""The half of triage that cannot wait: record the run, hold its data, page, and measure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...lineage.project import Project
from ...tools.store.database import Store
from ...tools.store.ledger import Ledger, Run
from ...tools.warehouse.base import Warehouse
from ...tools.workspace import Workspace
from ..classify.failures import run_check
from ..history.past import SHOWN_BUILDS
from ..history.retention import prune_daily
from ..incidents.announce import PAGER, Announcer
from ..incidents.delivery import Courier
from ..incidents.model import Incident, any_due, open_incidents
from ..incidents.paging import page_stops
from .measuring import measure_run
from .reading import read_run
from .record import Recorded, record
from .summary import Triaged


@dataclass
class Intake:
    store: Store
    project: Project
    target: str
    _workspace: Workspace
    _recorded: Recorded
    _were_open: list[Incident]
    _unseen: list[str] = field(default_factory=list)

    def measure(self, warehouse: Warehouse) -> bool:
        """Returns whether some incident then waits for an investigation."""
        workspace, run, news = self._workspace, self._recorded.run, self._recorded.news
        # A dbt that died has left an earlier run's results, and may have changed any table since.
        if run and (news or run_check(self.project) not in self._recorded.failed):
            self._unseen = measure_run(workspace, self.store, warehouse, self.project, self.target, run, news)
        with self.store.writing(self.project.name, self.target) as ledger:
            prune_daily(ledger, workspace.settings)
            return any_due(ledger)

    def summary(self, undelivered: list[str]) -> Triaged:
        recorded, run = self._recorded, self._recorded.run
        with self.store.reading(self.project.name, self.target) as ledger:
            incidents = sorted(open_incidents(ledger), key=lambda incident: -incident.tier.rank)
            history = min(ledger.slots_before(run.slot), SHOWN_BUILDS) if run else 0
        report = Announcer(self._workspace.settings, self._workspace.env).report
        reports = [report(each) for each in incidents if recorded.failed & each.failing.keys()]
        others = [report(each) for each in incidents if not recorded.failed & each.failing.keys()]
        failing = {check for each in incidents for check in each.failing}
        resolved = [report(each) for each in self._were_open if failing.isdisjoint(each.failing)]
        # A note has its own list of what could not be seen.
        spots = " ".join(spot for each in reports for spot in each.finding.blind_spots)
        notices = [
            *recorded.notices,
            *(each for each in self._unseen if each.partition(": ")[2] not in spots),
        ]
        is_new = recorded.news is not None
        return Triaged(
            self.project.name,
            self.target,
            run,
            is_new,
            history,
            reports,
            others,
            resolved,
            notices,
            undelivered,
        )


@contextmanager
def take_in(
    workspace: Workspace,
    *,
    dry_run: bool = False,
    exit_code: int | None = None,
    with_record: Callable[[Ledger, Project, Run | None], None] | None = None,
) -> Iterator[Intake]:
    """`with_record` is called in the transaction that records the run."""
    artifacts = read_run(workspace, exit_code)
    project = artifacts.project
    target = workspace.target_name(artifacts.run and artifacts.run.target)
    announcer = Announcer(workspace.settings, workspace.env)
    with Store.scratch(workspace.state, project.name, target) if dry_run else Store(workspace.state) as store:
        with store.writing(project.name, target) as ledger:
            were_open = open_incidents(ledger)
            recorded = record(ledger, artifacts, announcer, exit_code)
            page_stops(ledger, project, announcer)
            if with_record:
                with_record(ledger, project, recorded.run)
        if dry_run:
            recorded.notices.append("This was a dry run: nothing was stored or sent.")
        else:
            Courier(store, workspace.env).drain(only=PAGER)
        yield Intake(store, project, target, workspace, recorded, were_open)
