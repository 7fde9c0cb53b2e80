"""Investigates the incidents that are due, and stores what was found."""

from datetime import datetime
from zoneinfo import ZoneInfo

from ...lineage.columns import ColumnLineage
from ...lineage.project import Project
from ...lineage.queries import Queries
from ...tools.claude import Claude
from ...tools.store.database import Store
from ...tools.warehouse.base import Warehouse, WarehouseError
from ...tools.workspace import Workspace
from ..findings import Kind
from ..history.past import History, Spoiled
from ..history.profiling import is_entry, learn_columns
from ..history.reads import learn_reads
from ..history.remember import recall_sql
from ..incidents.announce import Announcer
from ..incidents.lifecycle import conclude
from ..incidents.model import closed_incidents, open_incidents
from ..incidents.paging import page_stops
from ..investigate.investigator import Investigator
from ..investigate.probes import Probes
from ..investigate.replay import Replay
from ..investigate.scene import Question, Scene
from .graph import explain


def inquire(
    workspace: Workspace,
    store: Store,
    warehouse: Warehouse,
    project: Project,
    target: str,
    claude: Claude,
    until: datetime | None = None,
) -> None:
    """`until` leaves out the failures of runs that are newer than `project`."""
    with store.reading(project.name, target) as ledger:
        watches = [
            watch
            for incident in open_incidents(ledger)
            if incident.due and not (until and incident.seen_at > until)
            for watch in incident.failing.values()
        ]
        declared = project.upstream(watch.failure.check for watch in watches)
        recall_sql(project, ledger.code(declared))
        # Of every model, since one that reads bad data without declaring it is affected too.
        learn_reads(project, [*declared, *(node.id for node in project.nodes.values() if node.is_data)])
        upstream = project.upstream(declared)
        recall_sql(project, ledger.code(upstream - declared))
        spoiled = [
            Spoiled(cause.origin, past.opened_at, past.closed_at)
            for past in closed_incidents(ledger)
            if past.state == "resolved"
            and past.closed_at
            and (cause := past.finding.cause).origin
            and cause.kind is not Kind.UNKNOWN
        ]
    # The failure nearest the sources first: its cause is the cheapest to prove, and may clear the rest.
    watches.sort(key=lambda watch: (project.depth.get(watch.failure.check, 0), watch.failure.check))
    probes = Probes(warehouse, project.dialect)
    try:
        learn_columns(
            [node for each in upstream if is_entry(node := project.nodes[each], project)], warehouse
        )
    except WarehouseError as error:
        probes.lost = str(error)
    queries = Queries(project)
    scene = Scene(
        project,
        queries,
        ColumnLineage(project, queries),
        Replay(queries),
        probes,
        History(store, project, target, spoiled),
        ZoneInfo(workspace.settings.timezone),
        workspace.settings.show_values,
    )
    questions = [Question(watch.failure, watch.at, watch.good_until) for watch in watches]
    findings = explain(questions, Investigator(scene), claude)
    with store.writing(project.name, target) as ledger:
        announcer = Announcer(workspace.settings, workspace.env)
        # For a publisher that has no pager of its own.
        page_stops(ledger, project, announcer)
        conclude(ledger, findings, announcer)
