"""Dead letters: what people hear when a job is given up, and how it is tried again."""

from collections.abc import Sequence

from ...errors import MacError
from ...lineage.dbt.project import Node, Project
from ...tools.clients.queue import DeadLetter, Queue
from ...tools.store.database import Store
from ...tools.store.jobs import Job, Jobs
from ...tools.workspace import Workspace
from ..incidents.impact import unexplained
from ..incidents.incident import open_incidents
from ..incidents.notifying import Notifier
from .events import FailureEvent, send_waiting

_GAVE_UP = "the investigation failed (see mac-agent dead-letters)"


def announce_unexplained(store: Store, job: Job, notifier: Notifier) -> None:
    """The incidents stay due, so a replay or the next publish investigates them."""
    with store.writing(job.environment) as project_state:
        # The snapshot may be what is broken, and the words need only the nodes' labels.
        nodes = {
            id: Node(id, id.partition(".")[0], state.label) for id, state in project_state.nodes().items()
        }
        project = Project(job.environment.project, "", nodes)
        for incident in open_incidents(project_state):
            if incident.due and not (incident.posted and incident.finding.note.fallback == _GAVE_UP):
                note = unexplained(incident.finding.failures, project).note
                note = note.model_copy(update={"fallback": _GAVE_UP})
                incident.finding = incident.finding.model_copy(update={"note": note})
                incident.save(project_state)
                notifier.concluded(project_state, incident)


def list_dead(workspace: Workspace) -> list[dict[str, str | None]]:
    with Queue(workspace.env, workspace.settings.queue) as queue:
        return [_described(letter) for letter in queue.dead_letters()]


def replay(workspace: Workspace, ids: Sequence[str]) -> None:
    """Queues each letter's job again, with its attempts reset."""
    with Queue(workspace.env, workspace.settings.queue) as queue, Store(workspace.state) as store:
        letters = {letter.id: letter for letter in queue.dead_letters()}
        owed = [_job_of(id, letters.get(id), store) for id in ids]
        for job in owed:
            Jobs(store).revive(job)
        send_waiting(store, queue)
        for id in ids:
            queue.forget(letters[id])


def discard(workspace: Workspace, ids: Sequence[str]) -> None:
    with Queue(workspace.env, workspace.settings.queue) as queue:
        letters = {letter.id: letter for letter in queue.dead_letters()}
        for letter in [_known(id, letters.get(id)) for id in ids]:
            queue.forget(letter)


def _job_of(id: str, letter: DeadLetter | None, store: Store) -> Job:
    if not (body := _known(id, letter).body):
        raise MacError(f"{id} was not a valid event, so it has no job to replay. Remove it with --discard.")
    event = FailureEvent.parse(body)
    if not (job := Jobs(store).get(event.job)):
        raise MacError(f"The job of {id} is not in {store.name}. Pass --state for {event.store}.")
    return job


def _known(id: str, letter: DeadLetter | None) -> DeadLetter:
    if letter is None:
        raise MacError(f"There is no dead letter {id}. `mac-agent dead-letters` lists them.")
    return letter


def _described(letter: DeadLetter) -> dict[str, str | None]:
    event = FailureEvent.parse(letter.body) if letter.body else None
    return {
        "id": letter.id,
        "at": f"{letter.at:%Y-%m-%dT%H:%M:%SZ}",
        "project": event.project if event else None,
        "target": event.target if event else None,
        "reason": letter.reason,
    }
