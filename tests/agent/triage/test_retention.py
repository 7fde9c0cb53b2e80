import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from mac_agent.agent.diagnose.baseline.past import MAX_BUILDS
from mac_agent.agent.incidents.incident import Incident, TrackedFailure
from mac_agent.agent.triage.retention import prune, prune_daily
from mac_agent.settings import Settings
from mac_agent.tools.store import schema
from mac_agent.tools.store.database import Store
from mac_agent.tools.store.environments import list_environments
from mac_agent.tools.store.jobs import save_job
from mac_agent.tools.store.outbox import Outbox
from mac_agent.tools.store.project_state import Build, NodeCode, NodeState, Run
from support.shop import Shop
from support.store import environment

START = datetime(2023, 1, 1, 6, tzinfo=UTC)
MONTH = Settings(retention_days=30)


def day(number):
    return START + timedelta(days=number)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    state = str(tmp_path / "state.db")
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        state = server.url(server.create_database())
    with Store(state) as opened:
        yield opened


@pytest.fixture(scope="module")
def finding(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("retention") / "shop")
    shop.record({"revenue_ties_to_ledger": "fail"})
    return shop.incidents()[0].finding


def built(store, days, node="orders", target="prod"):
    with store.writing(environment(store, "shop", target)) as project_state:
        project_state.save(Run(str(each), day(each), "build", day(each), 1, []) for each in days)
        project_state.save(Build(node, day(each), day(each), 10, "{}") for each in days)


def opened(store, finding, good_until, target="prod"):
    at, failure = day(good_until + 1), finding.failures[0]
    failing = {failure.check: TrackedFailure(failure=failure, at=at, good_until=day(good_until))}
    with store.writing(environment(store, "shop", target)) as project_state:
        where = {"id": f"{target}-{good_until}", "project": "shop", "target": target}
        Incident(**where, opened_at=at, seen_at=at, failing=failing, finding=finding).save(project_state)


def column(store, wanted, *conditions):
    with store.transaction(write=False) as connection:
        found = connection.scalars(wanted.table.select().with_only_columns(wanted).where(*conditions))
        return sorted((each - START).days if isinstance(each, datetime) else each for each in found)


def prune_all(store, settings):
    removed = Counter()
    for each in list_environments(store):
        with store.writing(each) as project_state:
            removed += prune(project_state, settings)
    return removed


def test_age_is_counted_from_each_ledgers_own_newest_run(store):
    built(store, range(100))
    built(store, range(20), node="paused", target="old")

    prune_all(store, MONTH)

    assert column(store, schema.builds.c.at, schema.builds.c.node == "orders") == list(range(69, 100))
    assert column(store, schema.builds.c.at, schema.builds.c.node == "paused") == list(range(20))
    assert column(store, schema.runs.c.at) == [*range(20), *range(69, 100)]
    assert not prune_all(store, MONTH)


def test_a_run_stamped_in_the_future_does_not_wipe_history(store):
    today = (datetime.now(UTC) - START).days
    built(store, [*range(today - 20, today), today + 5000])

    assert not prune_all(store, MONTH)


def test_a_rarely_built_node_keeps_seven_builds_and_its_code(store):
    built(store, range(10), node="yearly")
    built(store, [400])
    with store.writing(environment(store)) as project_state:
        project_state.save(NodeCode("yearly", day(each), str(each), "", None, {}) for each in (0, 5, 9))

    prune_all(store, MONTH)

    assert column(store, schema.builds.c.at) == [*range(3, 10), 400]
    assert column(store, schema.code.c.at) == [9]


def test_profiles_go_sooner_but_a_weekly_check_keeps_its_baseline(store):
    built(store, range(80))
    with store.writing(environment(store)) as project_state:
        project_state.save([NodeState("test.weekly", "weekly", [], day(73), day(73))])

    prune_all(store, Settings())

    assert column(store, schema.builds.c.at) == list(range(80))
    assert column(store, schema.builds.c.at, schema.builds.c.profile.is_not(None)) == list(range(39, 80))


def hashed_run(store, at, passing):
    """Gives the times of the builds that still have hashes after it."""
    with store.writing(environment(store)) as project_state:
        project_state.save([Run(str(at), at, "build", at, 1, [])])
        project_state.save_builds([Build("orders", at, at, 10, "{}")], {"orders": b"hashes"})
        project_state.save(NodeState(test, test, [], at, at) for test in passing)
        prune_daily(project_state, MONTH)
        return [each.at for each in project_state.builds("orders", 999) if project_state.hashes(each)]


def test_hourly_runs_keep_hashes_only_for_the_last_two_and_where_a_rarer_test_last_passed(store):
    every, times, passed = {"hourly": 1, "daily": 24, "weekly": 168}, [], {}
    for hour in range(172):
        times.append(START + timedelta(hours=hour))
        passing = [test for test, hours in every.items() if hour % hours == 0]
        passed |= dict.fromkeys(passing, times[-1])

        assert hashed_run(store, times[-1], passing) == sorted({*times[-2:], *passed.values()})


def test_a_test_that_passed_between_builds_keeps_the_hashes_of_the_build_before(store):
    hashed_run(store, day(0), [])
    with store.writing(environment(store)) as project_state:
        project_state.save([NodeState("weekly", "weekly", [], day(0.5), day(0.5))])

    *_, left = (hashed_run(store, day(number), []) for number in range(1, 6))

    assert left == [day(0), day(4), day(5)]


def test_an_open_incident_keeps_the_hashes_of_its_last_good_build_until_it_closes(store, finding):
    hashed_run(store, day(0), [])
    opened(store, finding, 0)

    left = {number: hashed_run(store, day(number), []) for number in range(1, 45)}
    assert left[9] == [day(0), day(1), day(8), day(9)]
    # Past retention_days, only the baseline itself outlives the other builds.
    assert left[44] == [day(0), day(43), day(44)]

    with store.writing(environment(store)) as project_state:
        project_state.save_incident("prod-0", day(1), day(45), "{}")
    assert hashed_run(store, day(45), []) == [day(44), day(45)]


def test_what_an_open_incident_reads_is_the_same_after_pruning(store, finding):
    chance, nodes = random.Random(3), ["a", "b", "c"]
    baselines = {f"target{number}": chance.sample(range(250), 2) for number in range(5)}
    for target, days in baselines.items():
        for node in nodes:
            built(store, chance.sample(range(300), chance.choice([3, 40, 250])), node, target)
            with store.writing(environment(store, "shop", target)) as project_state:
                project_state.save(
                    NodeCode(node, day(each), "", "", None, {}) for each in chance.sample(range(300), 9)
                )
        for good_until in days:
            opened(store, finding, good_until, target)

    def read():
        for target, days in baselines.items():
            with store.reading(environment(store, "shop", target)) as project_state:
                yield project_state.open_incidents(), project_state.code(nodes)
                for at in map(day, days):
                    yield project_state.code(nodes, at)
                    yield [project_state.builds(node, MAX_BUILDS, until=at) for node in nodes]
                    yield [project_state.builds(node, MAX_BUILDS, after=at) for node in nodes]

    before = list(read())
    removed = prune_all(store, MONTH)

    assert removed["builds"] and removed["code"]
    assert list(read()) == before


def test_unsent_messages_and_the_receipt_of_an_open_incident_stay(store, finding):
    built(store, range(100, 200))
    opened(store, finding, 0)
    with store.writing(environment(store)) as project_state:
        for id in ("done", "untold"):
            project_state.save_incident(id, day(1), day(2), "{}")
        for lane in ("prod-0", "done", "untold", "page"):
            project_state.enqueue("slack", lane, "")
        project_state.connection.execute(schema.outbox.update().values(sent_at=day(1), receipt="ts"))
        project_state.enqueue("slack", "untold", "")
        project_state.connection.execute(schema.outbox.update().values(queued_at=day(1)))

    prune_all(store, MONTH)

    assert column(store, schema.incidents.c.id) == ["prod-0", "untold"]
    assert column(store, schema.outbox.c.lane) == ["prod-0", "untold", "untold"]
    assert Outbox(store).receipt("prod-0") == "ts"


def test_a_closed_incident_stays_while_it_marks_a_kept_build_as_bad(store):
    built(store, [1, 2, 3, 200])
    with store.writing(environment(store)) as project_state:
        project_state.save_incident("spoils", day(2), day(3), "{}")
        project_state.save_incident("past", day(10), day(11), "{}")

    prune_all(store, MONTH)

    assert column(store, schema.incidents.c.id) == ["spoils"]


@pytest.mark.parametrize(
    ("waiting", "is_open", "left"), [(False, False, 0), (True, False, 1), (False, True, 1)]
)
def test_only_a_job_that_nobody_can_need_goes(store, finding, waiting, is_open, left):
    built(store, [200])
    if is_open:
        opened(store, finding, 0)
    with store.writing(environment(store)) as project_state:
        save_job(project_state, b"", day(1), day(1))
        project_state.connection.execute(schema.jobs.update().values(published_at=day(1), waiting=waiting))

    prune_all(store, MONTH)

    assert len(column(store, schema.jobs.c.id)) == left


def test_only_the_first_build_of_a_day_prunes(store):
    built(store, [*range(100), 99.25])
    with store.writing(environment(store)) as project_state:
        assert not prune_daily(project_state, MONTH)
    built(store, [100])
    with store.writing(environment(store)) as project_state:
        assert prune_daily(project_state, MONTH)["builds"] == 70


def test_triage_alone_prunes_and_still_has_seven_runs_of_history(shop):
    shop.configure(retention_days=2)

    for _ in range(12):
        triaged = shop.record()

    assert len(shop.stored()["mac_runs"]) == 8
    assert triaged.runs_of_history == 7
