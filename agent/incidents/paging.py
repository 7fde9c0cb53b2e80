"""Pages for Stops: one for each broken node, up to a cap, and a resolve when its checks pass."""

import hashlib
from collections.abc import Collection, Iterable, Sequence

from ...lineage.project import Project
from ...matrix.terms import Tier
from ...tools.pager import Event
from ...tools.store.ledger import Ledger
from ..classify.failures import by_broken_node
from ..findings import Failure
from ..triage.impact import in_words
from .announce import PAGER, Announcer
from .model import Incident, open_incidents

_LISTED = 20
_LINE_LENGTH = 500


def page_stops(ledger: Ledger, project: Project, announcer: Announcer) -> None:
    """Queues a page for each Stop that has none. It reads the artifacts' facts alone, so nothing can delay it."""
    if not announcer.env.pagerduty_routing_key or announcer.is_quiet(ledger.target):
        return
    incidents = open_incidents(ledger)
    unpaged = {
        check: incident
        for incident in incidents
        for check, watch in incident.failing.items()
        if watch.failure.tier is Tier.STOP and not watch.page
    }
    groups = by_broken_node([incident.failing[check].failure for check, incident in unpaged.items()], project)
    ringing = open_pages(incidents)
    room = announcer.settings.max_pages
    rest: dict[str, list[Failure]] = {}
    for node, failures in groups.items():
        key = _key(ledger, node)
        if key not in ringing and room:
            room -= 1
            more = f" (and {len(failures) - 1} more)" if failures[1:] else ""
            _trigger(ledger, key, f"{in_words(failures[0], project)}{more}", failures, unpaged, project)
        elif key not in ringing:
            key, rest[node] = _key(ledger, "the rest"), failures
        for failure in failures:
            unpaged[failure.check].failing[failure.check].page = key
    if rest:
        summary = f"{len(rest)} more broken: {', '.join(map(project.label, rest))}"
        failures = [failure for group in rest.values() for failure in group]
        _trigger(ledger, _key(ledger, "the rest"), summary, failures, unpaged, project)
    for incident in {incident.id: incident for incident in unpaged.values()}.values():
        incident.save(ledger)


def open_pages(incidents: Iterable[Incident]) -> set[str]:
    return {watch.page for incident in incidents for watch in incident.failing.values() if watch.page}


def resolve_pages(ledger: Ledger, keys: Collection[str]) -> None:
    for key in sorted(keys):
        ledger.enqueue(PAGER, key, Event(action="resolve", key=key).model_dump_json())


def _trigger(
    ledger: Ledger,
    key: str,
    summary: str,
    failures: Sequence[Failure],
    holders: dict[str, Incident],
    project: Project,
) -> None:
    incidents = list({holders[failure.check].id: holders[failure.check] for failure in failures}.values())
    blocked = list(dict.fromkeys(each.label for incident in incidents for each in incident.finding.affected))
    where = f"{ledger.project} ({ledger.target})"
    details = {
        "failed": [
            f"{in_words(failure, project)[:_LINE_LENGTH]} [{failure.rule}]" for failure in failures[:_LISTED]
        ],
        "failed_in_all": len(failures),
        "blocked": [label[:_LINE_LENGTH] for label in blocked[:_LISTED]],
        "owners": [owner[:_LINE_LENGTH] for owner in incidents[0].finding.owners[:_LISTED]],
        "diagnosis": f"It follows in Slack, or run: mac-agent incidents {incidents[0].id}",
    }
    event = Event(
        action="trigger", key=key, summary=f"Stop in {where}: {summary}", source=where, details=details
    )
    ledger.enqueue(PAGER, key, event.model_dump_json())


def _key(ledger: Ledger, node: str) -> str:
    """No run id goes in: the same broken thing must keep its key from run to run."""
    return f"mac-{hashlib.sha256(repr((ledger.project, ledger.target, node)).encode()).hexdigest()[:32]}"
