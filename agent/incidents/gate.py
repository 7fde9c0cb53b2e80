"""May this data be served? When in doubt, no."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from ...lineage.results import Invocation, Outcome, Result
from ...matrix.terms import Tier
from ...tools.store.ledger import Ledger, NodeState, Run
from .model import Incident, open_incidents

_SERVED = ("model.", "snapshot.", "seed.")
_NAMED = (*_SERVED, "source.", "exposure.")


@dataclass(frozen=True)
class Hold:
    why: Literal["stop", "pause", "not_recorded", "not_tested"]
    says: str
    incident: str | None = None
    checks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ruling:
    model: str
    node: str | None
    holds: tuple[Hold, ...]


def gate(
    ledger: Ledger | None,
    names: Sequence[str],
    last_run: Invocation | None = None,
    freshness: Invocation | None = None,
) -> list[Ruling]:
    """With no names, every model. The invocations are what lies in dbt's target folder, recorded or not."""
    states = ledger.nodes() if ledger else {}
    incidents = open_incidents(ledger) if ledger else []
    guards: dict[str, list[NodeState]] = {}
    for state in states.values():
        for node in () if state.node.startswith("exposure.") else state.guards:
            guards.setdefault(node, []).append(state)
    overridden = {check for each in incidents if each.is_overridden for check in each.failing}
    holding = [
        (each, {node.id for node in each.finding.affected}) for each in incidents if _holds(each, states)
    ]
    unrecorded = _unrecorded(ledger, last_run, freshness, states) if ledger else set[str]()

    def holds(state: NodeState) -> Iterator[Hold]:
        held = [each for each, affected in holding if state.node in affected or state.node in each.subjects]
        yield from map(_hold, held)
        # An exposure is as good as what it reads.
        reads = state.guards if state.node.startswith("exposure.") else ()
        served = [state, *(states[node] for node in reads if node in states)]
        tests = [(test, each) for each in served for test in guards.get(each.node, ())]
        if any(each.node in unrecorded for each in (*served, *(test for test, _ in tests))):
            yield Hold("not_recorded", "dbt's latest run has not been recorded. Run `mac-agent triage`.")
        elif not held and any(each.node.startswith(_SERVED) and not each.passed_at for each in served):
            yield Hold("not_recorded", "It has no recorded run. Build it, then run `mac-agent triage`.")
        explained = overridden | {check for each in held for check in each.failing}
        waiting = [test for test, each in tests if test.node not in explained and not _cleared(test, each)]
        if waiting:
            names = ", ".join(test.label for test in waiting[:3]) + (
                f" and {len(waiting) - 3} more" if waiting[3:] else ""
            )
            says = f"Stop tests have not passed since it was last built: {names}."
            yield Hold("not_tested", says, checks=tuple(test.node for test in waiting))

    rulings: list[Ruling] = []
    for name in names or [None]:
        found = _named(name, states.values())
        rulings += [Ruling(state.label, state.node, tuple(holds(state))) for state in found]
        if not found:
            rulings.append(Ruling(name or "the project", None, (_never_seen(name, states.values()),)))
    return rulings


def _holds(incident: Incident, states: dict[str, NodeState]) -> bool:
    if incident.tier is Tier.GO:
        return False
    if incident.is_overridden:
        return incident.may_have_grown
    # A Stop test that could not run is only a Pause, but accepting that does not clear its data.
    unchecked = any(
        watch.failure.status == "error" and check in states and states[check].guards
        for check, watch in incident.failing.items()
    )
    return unchecked or incident.may_have_grown or not incident.is_accepted


def _hold(incident: Incident) -> Hold:
    why = "stop" if incident.tier is Tier.STOP else "pause"
    doubt = "its gap has not been measured since" if incident.may_have_grown else "a Stop test could not run"
    standing = {"accepted": f" (accepted, but {doubt})", "rejected": " (rejected)"}
    says = f"{incident.tier.title()} {incident.id}{standing.get(incident.standing, '')}: {incident.finding.note.headline.text}"
    return Hold(why, says, incident.id, tuple(incident.failing))


def _cleared(test: NodeState, model: NodeState) -> bool:
    if test.passed_at is None or test.passed_at != test.ran_at:
        return False
    # A source's own times are those of its freshness checks.
    return not model.node.startswith(_SERVED) or model.ran_at is None or test.passed_at >= model.ran_at


def _unrecorded(
    ledger: Ledger, build: Invocation | None, freshness: Invocation | None, nodes: Collection[str]
) -> set[str]:
    """What the invocations that have not been triaged may have spoilt."""
    ran = _newer(build, ledger.last_build_run()) if build and build.executed else []
    # The store has no graph, so it cannot say what a failure reaches.
    if any(result.outcome.is_failure for result in (*ran, *_newer(freshness, ledger.last_run()))):
        return set(nodes)
    return {result.node for result in ran if result.outcome is not Outcome.SKIPPED}


def _newer(invocation: Invocation | None, recorded: Run | None) -> list[Result]:
    """Its results, if it came after the recorded run."""
    return [*invocation.results.values()] if invocation and recorded and invocation.at > recorded.at else []


def _named(name: str | None, states: Collection[NodeState]) -> list[NodeState]:
    if name is None:
        return sorted(
            (state for state in states if state.node.startswith(_SERVED)), key=lambda state: state.label
        )
    wanted = name.lower()
    # A versioned model's bare name means all of its versions.
    return [
        state
        for state in states
        if state.node.startswith(_NAMED)
        and (
            wanted in (state.node.lower(), state.label.lower())
            or state.node.lower().split(".")[:3:2] == ["model", wanted]
        )
    ]


def _never_seen(name: str | None, states: Collection[NodeState]) -> Hold:
    close = get_close_matches(
        name or "", [state.label for state in states if state.node.startswith(_NAMED)], n=1
    )
    mend = (
        f"Did you mean {close[0]}?"
        if close
        else "Run `mac-agent triage` after dbt, with this state and target."
    )
    return Hold("not_recorded", f"It has no recorded run. {mend}")
