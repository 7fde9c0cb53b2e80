"""Keeps the store from growing for ever, without losing what a diagnosis or a delivery still needs."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from ...settings import Settings
from ...tools.store import retention
from ...tools.store.project_state import Ledger
from ...tools.store.retention import Newest
from ..diagnose.baseline.past import MAX_BUILDS, SHOWN_BUILDS
from ..incidents.incident import open_incidents


def prune_daily(ledger: Ledger, settings: Settings) -> Counter[str]:
    """For after every run. It prunes on a day's first build, and on the others costs two small queries."""
    last = ledger.last_build_run()
    before = last and ledger.last_build_run(before=last.at)
    return prune(ledger, settings) if last and before and before.at.date() != last.at.date() else Counter()


def prune(ledger: Ledger, settings: Settings) -> Counter[str]:
    if (newest := ledger.last_run()) is None:
        return Counter()
    # A paused project keeps its history, and one run stamped years ahead does not wipe it.
    cutoff = min(newest.at, datetime.now(UTC)) - timedelta(days=settings.retention_days)
    baselines = {watch.good_until for each in open_incidents(ledger) for watch in each.failing.values()}
    builds = [
        Newest(MAX_BUILDS if baselines else SHOWN_BUILDS),
        *(Newest(MAX_BUILDS, at) for at in baselines),
    ]
    # Should a check fail next, its baseline ends where it last passed: for a weekly test, many builds back.
    passes = {
        node.passed_at for node in ledger.nodes().values() if node.passed_at and node.passed_at >= cutoff
    }
    profiles = [Newest(MAX_BUILDS, at) for at in (None, *baselines, *passes)]
    # Code is stored only when it changes, so what was running at the cutoff is older than it.
    code = [Newest(1, at) for at in (cutoff, *baselines)]
    # In this order: builds keep incidents, and incidents keep letters.
    return +Counter(
        builds=retention.drop_builds(ledger, cutoff, builds),
        profiles=retention.drop_profiles(ledger, profiles),
        code=retention.drop_code(ledger, cutoff, code),
        runs=retention.drop_runs(ledger, cutoff, keep_slots=SHOWN_BUILDS + 1),
        incidents=retention.drop_incidents(ledger, cutoff),
        letters=retention.drop_letters(ledger, cutoff),
        jobs=retention.drop_job(ledger, cutoff),
    )
