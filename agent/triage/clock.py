"""Takes back the stamp of a run whose clock was ahead, which would make every later run look late."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from ...lineage.dbt.results import Invocation
from ...tools.store.project_state import ProjectState
from ..incidents.incident import closed_incidents, open_incidents

_INSTANT = timedelta(microseconds=1)


def correct_future_stamps(project_state: ProjectState, arriving: Sequence[Invocation]) -> list[str]:
    """Returns a notice for each run that was moved."""
    notices: list[str] = []
    for invocation in arriving:
        ahead = project_state.runs_after(invocation.at)
        # Behind a run with a true stamp, this one is late whatever else is wrong.
        if not all(run.is_from_the_future for run in ahead):
            continue
        # Where the true order is in doubt, it is the failure that must not be hidden.
        has_failure = any(result.outcome.is_failure for result in invocation.results.values())
        for place, run in enumerate(ahead, -len(ahead)):
            at = invocation.at + place * _INSTANT
            if run.written_at and not has_failure and invocation.at < run.written_at < datetime.now(UTC):
                continue
            _restamp(project_state, run.at, at)
            notices.append(
                f"An earlier run was stamped {run.at:%Y-%m-%d %H:%M} UTC, which was in the future. "
                "Check the clock of the machine that ran it."
            )
    return notices


def _restamp(project_state: ProjectState, was: datetime, at: datetime) -> None:
    project_state.restamp(was, at)
    # A check that has never passed is good until the instant before it failed.
    moved = {was: at, was - _INSTANT: at - _INSTANT}
    for incident in (*open_incidents(project_state), *closed_incidents(project_state)):
        for part in (incident, *incident.failing.values(), *incident.decisions):
            for name, value in part:
                if isinstance(value, datetime) and value in moved:
                    setattr(part, name, moved[value])
        incident.save(project_state)
