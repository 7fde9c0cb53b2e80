"""Accepting and rejecting an incident. The command line and the Slack buttons both come through here."""

from datetime import UTC, datetime

from ...errors import MacError
from ...matrix.terms import Tier
from ...tools.store.database import Store
from ...tools.store.outbox import Outbox
from .announce import Announcer, SlackLetter
from .growth import outgrown
from .model import Decision, Incident, Verdict

_REASON_LENGTH = 2000


def decide(
    store: Store,
    announcer: Announcer,
    incident_id: str,
    verdict: Verdict,
    by: str,
    reason: str | None = None,
    *,
    override: bool = False,
    letter: int | None = None,
) -> Incident:
    """An acceptance that answers a `letter` covers only what that message showed."""
    found = find_incident(store, incident_id)
    reason = (reason or "").strip()[:_REASON_LENGTH] or None
    shown = None if letter is None else Outbox(store).body(found.id, letter)
    with store.writing(found.project, found.target) as ledger:
        # Read again under the lock: a run may have changed it.
        incident = Incident.model_validate_json(ledger.incident(found.id))
        _check(incident, verdict, reason, override)
        last = incident.decision
        # Slack can deliver one click twice.
        is_repeat = (
            last and last.verdict == verdict and reason in (None, last.reason) and last.override >= override
        )
        if is_repeat and not incident.may_have_grown:
            return incident
        change = _change_since(shown, incident) if letter is not None and verdict == "accepted" else None
        if not change:
            covers = {check: watch.failure for check, watch in incident.failing.items()}
            at = datetime.now(UTC)
            incident.decisions.append(
                Decision(verdict=verdict, by=by, reason=reason, override=override, at=at, covers=covers)
            )
            incident.save(ledger)
        # After a refusal too: a failure can grow by up to half before its note is edited.
        announcer.changed(ledger, incident)
    if change:
        raise MacError(
            f"That press accepted nothing: since the note on incident {incident.id} was written, {change}. "
            f"Read the note again once it is updated, or run `mac-agent incidents {incident.id}`."
        )
    return incident


def find_incident(store: Store, incident_id: str) -> Incident:
    """By its id or the start of it. One that was merged leads to the incident that took its checks."""
    found = [
        Incident.model_validate_json(body) for body in store.incidents_named(incident_id.strip().lower())
    ]
    if not found or not incident_id.strip():
        raise MacError(f"{store.name} has no incident {incident_id}. `mac-agent incidents` lists them.")
    if found[1:]:
        raise MacError(f"{incident_id} could be {found[0].id} or {found[1].id}. Give more of the id.")
    return find_incident(store, found[0].merged_into) if found[0].merged_into else found[0]


def _check(incident: Incident, verdict: Verdict, reason: str | None, override: bool) -> None:
    if incident.state != "open":
        raise MacError(f"Incident {incident.id} is already {incident.state}, so there is nothing to decide.")
    if verdict == "accepted" and incident.tier is Tier.STOP and not (override and reason):
        raise MacError(
            f"Incident {incident.id} is a Stop. To serve its data anyway, run "
            f"`mac-agent accept {incident.id} --override --reason TEXT`."
        )
    if override and not reason:
        raise MacError("--override needs a reason. Add --reason TEXT.")


def _change_since(letter_body: str | None, incident: Incident) -> str | None:
    if letter_body is None:
        return "it may have changed"
    letter = SlackLetter.model_validate_json(letter_body)
    shown = {failure.check: failure for failure in letter.report.finding.failures}
    if grown := outgrown(incident, shown):
        return grown
    if letter.decisions != len(incident.decisions):
        return "a decision has been made on it"
    return "it has failed again, by a gap that is not yet measured" if incident.has_lost_gap(shown) else None
