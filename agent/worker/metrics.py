"""Gauges read from the queue and the store at each scrape, so that every worker reports the same ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ...errors import MacError
from ...tools.store.backlog import open_by_target, unsent_by_service
from ...tools.store.database import Store


@dataclass(eq=False)
class Backlog(Collector):
    """A Prometheus collector of what waits in the queue and the store."""

    store: Store
    lag: Callable[[], dict[str, int]]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """What cannot be read is left out: a zero would say that nothing waits."""
        queue, stored = self.of_queue(), self.of_store()
        up = GaugeMetricFamily("mac_up", "1 if the part answered this scrape.", labels=["part"])
        up.add_metric(["redis"], queue is not None)
        up.add_metric(["store"], stored is not None)
        yield from (up, *(queue or ()), *(stored or ()))

    def of_queue(self) -> list[GaugeMetricFamily] | None:
        try:
            figures = self.lag()
        except Exception:
            return None
        return [
            GaugeMetricFamily(f"mac_queue_{name}", f"Events in the queue: {name}.", value=figure)
            for name, figure in figures.items()
        ]

    def of_store(self) -> list[GaugeMetricFamily] | None:
        try:
            unsent, still_open = unsent_by_service(self.store), open_by_target(self.store)
        except MacError:
            return None
        messages = GaugeMetricFamily("mac_outbox_backlog", "Messages not yet delivered.", labels=["service"])
        for service, waiting in unsent.items():
            messages.add_metric([service], waiting.messages)
        now = datetime.now(UTC)
        waited = now - min((waiting.oldest for waiting in unsent.values()), default=now)
        age = GaugeMetricFamily(
            "mac_outbox_age_seconds", "The longest wait of an undelivered message.", waited.total_seconds()
        )
        incidents = GaugeMetricFamily("mac_open_incidents", "Open incidents.", labels=["project", "target"])
        for project_state, count in still_open.items():
            incidents.add_metric(project_state, count)
        return [messages, age, incidents]
