"""What waits in the store, across every project and target."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from .database import Store
from .schema import environments, incidents, outbox


@dataclass(frozen=True)
class Unsent:
    """How many of a service's messages are undelivered, and since when."""

    messages: int
    oldest: datetime


def unsent_by_service(store: Store) -> dict[str, Unsent]:
    query = sa.select(outbox.c.service, sa.func.count(), sa.func.min(outbox.c.queued_at))
    with store.transaction(write=False) as connection:
        rows = connection.execute(query.where(outbox.c.sent_at.is_(None)).group_by(outbox.c.service))
        return {service: Unsent(messages, oldest) for service, messages, oldest in rows}


def open_by_target(store: Store) -> dict[tuple[str, str], int]:
    """How many incidents are open for each project and target, those with none included."""
    still_open = (incidents.c.environment == environments.c.id) & incidents.c.closed_at.is_(None)
    query = sa.select(environments.c.project, environments.c.target, sa.func.count(incidents.c.id))
    query = query.outerjoin_from(environments, incidents, still_open).group_by(
        environments.c.project, environments.c.target
    )
    with store.transaction(write=False) as connection:
        return {(project, target): count for project, target, count in connection.execute(query)}
