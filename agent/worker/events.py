"""The failure event: a pointer to a job in the store, small enough to lose and send again."""

from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from ...errors import MacError
from ...tools.clients.queue import Queue
from ...tools.store.database import Store
from ...tools.store.jobs import Job, Jobs

MAX_EVENT_BYTES = 8192


def send_waiting(store: Store, queue: Queue) -> None:
    """Sends an event for each job that has none on its way: Redis never took it, or has lost it."""
    jobs = Jobs(store)
    unattended = jobs.unattended()
    lost = queue.lost([job.entry for job in unattended if job.entry]) if unattended else set()
    for job in unattended:
        if job.entry is None or job.entry in lost:
            jobs.sent(job, queue.send(FailureEvent.of(job, store).model_dump_json().encode()))


class FailureEvent(BaseModel, frozen=True):
    """The message on Redis that tells a worker to look at a job."""

    version: Literal[1]
    job: str = Field(pattern=r"^[0-9a-f]{32}$")
    # The rest is for people who read a dead letter.
    project: str
    target: str
    # Without its password.
    store: str

    @classmethod
    def of(cls, job: Job, store: Store) -> Self:
        return cls(
            version=1,
            job=job.id,
            project=job.environment.project,
            target=job.environment.target,
            store=store.name,
        )

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """The error never quotes the body, which could be anything."""
        if len(body) > MAX_EVENT_BYTES:
            raise MacError(f"The event has {len(body):,} bytes, over the limit of {MAX_EVENT_BYTES:,}.")
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
        if (first["loc"], first["type"]) == (("version",), "literal_error"):
            raise MacError("The event's version is not 1. Upgrade the worker to the publisher's mac-agent.")
        where = "".join(f"{part}: " for part in first["loc"])
        raise MacError(
            f"The event is malformed ({where}{first['msg']}). Only `publish` may write to the stream."
        )
