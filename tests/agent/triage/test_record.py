import json
import random
import shutil
from datetime import timedelta

import pytest

from mac_agent.lineage.dbt.artifacts import read_artifacts
from support.shop import Shop, run_cli

STOP, PAUSE = "unique_fct_orders_order_id", "revenue_ties_to_ledger"
OTHER_STOP = "unique_dim_customers_customer_id"
DEAD = "the dbt run of shop"


def failures(triaged):
    return [failure for report in triaged.reports for failure in report.finding.failures]


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_the_same_artifacts_twice_give_the_same_answer_and_change_nothing(shop):
    first = shop.record({STOP: "fail"})
    stored = shop.stored()

    again = shop.triage(exit_code=1)

    assert (again.reports, again.is_new) == (first.reports, False)
    assert shop.stored() == stored


def test_a_stop_in_two_runs_is_one_incident_and_two_rows_of_history(shop):
    first = shop.record({STOP: "fail"})
    second = shop.record({STOP: "fail"}, after=timedelta(minutes=10))

    assert [report.incident for report in second.reports] == [first.reports[0].incident]
    assert len(shop.stored()["mac_runs"]) == 2


@pytest.mark.parametrize("typed", ["dbt retry", "dbt --no-use-colors retry", "dbt tasks run nightly"])
def test_a_retry_resolves_only_what_it_passes_and_takes_no_slot(shop, typed):
    shop.record({"stg_orders": "error", "stg_customers": "error"})
    shop.retry({"stg_customers": "error"}, invocation_command=typed)

    assert len(shop.triage().resolved) == 1
    assert shop.failing() == [["stg_customers"]]
    assert shop.record().runs_of_history == 1


def test_a_retry_of_a_retry_takes_no_slot(shop):
    shop.record({"stg_orders": "error"})
    for _ in range(2):
        shop.retry({"stg_orders": "error"}, invocation_command="dbt --quiet retry")
        assert shop.triage().runs_of_history == 0


def test_a_staging_error_is_one_incident_and_the_skips_are_its_impact(shop):
    triaged = shop.record({"stg_orders": "error"})

    [failure] = failures(triaged)
    assert (failure.label, failure.tier) == ("stg_orders", "stop")
    assert {shop.id(name) for name in ("fct_orders", "fct_revenue", STOP, PAUSE)} <= set(failure.skipped)
    affected = [each.label for each in triaged.reports[0].finding.affected]
    assert affected == ["stg_orders", "fct_orders", "fct_revenue", "board_deck"]


def test_old_green_results_are_never_all_clear(shop):
    shop.record()

    done = shop.cli("triage")

    assert done.exit_code == 0
    assert done.out.startswith("No new run was found") and "failures" not in done.out


@pytest.mark.parametrize("exit_code", [1, 2, 137])
def test_a_run_that_died_is_one_stop_until_a_run_finishes(shop, exit_code):
    shop.record()
    for _ in range(2):
        [incident] = shop.cli("triage", "--dbt-exit-code", exit_code, "--format", "json").json["incidents"]

    assert incident["tier"] == "stop" and "model.shop.fct_revenue" in incident["affected"]
    assert f"status {exit_code}" in incident["note"]["text"] and "dbt's log" in incident["note"]["text"]
    assert shop.failing() == [[DEAD]]
    shop.record()
    assert shop.failing() == []


@pytest.mark.parametrize("left", ["nothing", "half a file"])
def test_a_run_that_left_no_manifest_holds_the_models_known_from_before(shop, left):
    shop.record({PAUSE: "fail"})
    (shop.target_path / "manifest.json").write_text('{"metadata": {')
    if left == "nothing":
        shutil.rmtree(shop.target_path)

    [report] = shop.cli("triage", "--dbt-exit-code", 2, "--format", "json").json["incidents"]

    assert "model.shop.fct_revenue" in report["affected"]
    assert shop.failing() == [[PAUSE], [DEAD]]


def test_a_parse_error_before_any_run_is_reported(shop):
    assert [failure.label for failure in failures(shop.triage(exit_code=2))] == [DEAD]


@pytest.mark.parametrize(
    "options",
    [
        {"command": "compile"},
        {"command": "generate"},
        {"command": "show"},
        {"command": "run-operation"},
        {"select": []},
        {"select": ["dim_customers"]},
        {"empty": True},
        {"statuses": {PAUSE: "skipped"}},
        {"statuses": {PAUSE: "reused"}},
        {"statuses": {PAUSE: "quarantined"}},
    ],
    ids=str,
)
def test_only_an_explicit_pass_resolves(shop, options):
    shop.record({PAUSE: "fail"})

    triaged = shop.record(**options)

    assert (triaged.reports, len(triaged.still_open)) == ([], 1)
    assert shop.failing() == [[PAUSE]]


def test_an_unseen_status_is_reported_and_not_paged(shop):
    shop.build({STOP: "quarantined"})
    triaged = shop.triage(exit_code=1)

    assert triaged.reports == []
    assert any("'quarantined'" in notice for notice in triaged.notices)
    assert [each.label for each in failures(shop.record({STOP: "quarantined", PAUSE: "fail"}))] == [PAUSE]


def test_a_pass_resolves_and_a_later_failure_is_a_new_incident(shop):
    [first] = shop.record({PAUSE: "fail"}).reports
    shop.build()

    assert f"Resolved: Pause {first.incident}" in shop.cli("triage").out
    assert shop.record({PAUSE: "fail"}).reports[0].incident != first.incident


def test_a_check_that_can_never_run_again_resolves(shop):
    shop.freshness({"raw.customers": "error", "raw.orders": "pass"})
    shop.record({STOP: "fail", "countries": "error"})
    shop.record({"stg_orders": "error"}, select=["stg_orders"])
    assert len([name for names in shop.failing() for name in names]) == 4
    shop.remove(STOP)
    shop.nodes["countries"]["config"]["enabled"] = False
    shop.source("raw.customers")
    shop.model("stg_orders", shop.nodes["stg_orders"]["raw_code"], materialized="ephemeral")

    shop.record(select=["fct_revenue"])

    assert shop.failing() == []


def test_a_source_missing_from_sources_json_is_unknown_and_neither_fine_nor_a_stop(shop):
    shop.freshness({"raw.orders": "pass", "raw.customers": "error"})
    shop.triage()
    shop.freshness({"raw.orders": "pass"})

    triaged = shop.triage(exit_code=1)

    assert "Freshness is unknown for raw.customers: not in sources.json." in triaged.notices
    assert shop.failing() == [["raw.customers"]]


def test_sources_json_counts_only_when_it_is_newer_than_the_last_run(shop):
    shop.record()
    shop.freshness({"raw.orders": "error", "raw.customers": "pass"})
    for _ in range(2):
        assert [failure.check for failure in failures(shop.triage())] == ["source.shop.raw.orders"]

    later = shop.record()

    assert (later.reports, len(later.still_open), later.runs_of_history) == ([], 1, 1)


@pytest.mark.parametrize(
    ("hours", "says"),
    [(0.5, "30 minutes old"), (50, "50 hours old"), (240, "10 days old"), (17_000_000, "it is empty")],
)
def test_a_stale_source_says_how_stale(shop, hours, says):
    shop.freshness({"raw.orders": "warn"}, hours_old=hours)
    assert says in shop.triage().reports[0].finding.note.headline.text


def test_tests_on_a_seed_a_source_no_ref_and_two_refs_each_get_a_tier_and_a_report(shop):
    shop.test("no_ref", "select 1")
    to = {"to": "ref('dim_customers')", "field": "customer_id"}
    expected = {
        shop.generic("unique", "countries", "code"): ("go", ("seed.shop.countries",)),
        shop.generic("unique", "raw.orders", "order_id"): ("go", ("source.shop.raw.orders",)),
        "no_ref": ("pause", ()),
        shop.generic("relationships", "fct_orders", "customer_id", to): ("stop", ("model.shop.fct_orders",)),
    }

    triaged = shop.record(dict.fromkeys(expected, "fail"), command="test")

    assert {each.label: (each.tier, each.subjects) for each in failures(triaged)} == expected
    assert all(each["note"]["text"] for each in triaged.as_json()["incidents"])


def test_history_belongs_to_the_project_and_target_and_not_to_a_folder(shop, tmp_path):
    for _ in range(8):
        shop.record()
    shop.record({STOP: "fail"})
    other = Shop(tmp_path / "other", "other", shop.state)
    clone = Shop(tmp_path / "clone", "shop", shop.state)
    clone.now, clone.target = shop.now, "dev"

    for elsewhere in (other, clone):
        triaged = elsewhere.record()
        assert (triaged.runs_of_history, triaged.still_open, triaged.resolved) == (0, [], [])
    clone.target = "prod"
    triaged = clone.record()
    assert (triaged.runs_of_history, len(triaged.resolved)) == (7, 1)


def test_an_instant_is_the_same_in_any_zone(shop):
    shop.configure(timezone="Asia/Tokyo")
    shop.build({STOP: "fail"})
    path = shop.target_path / "run_results.json"
    edit(path, lambda raw: raw["metadata"].update(generated_at="2025-03-04T08:30:00+09:00"))

    triaged = shop.triage()

    assert triaged.as_json()["run"]["generated_at"] == "2025-03-03T23:30:00Z"
    assert f"{triaged.reports[0].at:%a %H:%M}" == "Tue 08:30"


def test_a_late_failure_is_not_a_dead_run_and_says_why_it_is_not_held(shop):
    shop.record()
    shop.build({STOP: "fail"}, after=timedelta(hours=-1))

    triaged = shop.triage(exit_code=1)

    assert shop.failing() == []
    assert f"{STOP} failed, but a later run has overtaken that." in triaged.notices


def test_a_late_run_does_not_bring_back_a_removed_test_or_clear_a_dead_run(shop):
    removed = shop.nodes.pop(STOP)
    shop.record()
    shop.triage(exit_code=2)
    shop.nodes[STOP] = removed

    shop.record({STOP: "fail"}, after=timedelta(hours=-1))

    assert shop.failing() == [[DEAD]]
    with shop.ledger() as project_state:
        assert removed["unique_id"] not in project_state.nodes()


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_of_arrival_each_checks_newest_result_stands(shop, seed):
    rng, start = random.Random(seed), shop.now
    checks = [STOP, OTHER_STOP, PAUSE]
    runs = [{check: rng.choice(["pass", "fail", "skipped"]) for check in checks} for _ in range(5)]
    newest = {check: status for run in runs for check, status in run.items() if status != "skipped"}

    for day in rng.sample(range(5), 5):
        shop.now = start
        shop.record(runs[day], command="test", after=timedelta(days=day))

    held = sorted(name for names in shop.failing() for name in names)
    assert held == sorted(check for check, status in newest.items() if status == "fail")


DAMAGE = {
    "cut short": lambda text: text[: len(text) // 2],
    "empty": lambda _: "",
    "a list": lambda _: "[]",
    "another file": lambda _: '{"metadata": {"generated_at": "2025-01-01T00:00:00Z"}}',
    "wrong types": lambda _: '{"metadata": 1, "nodes": 1, "results": 1}',
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["manifest.json", "run_results.json", "sources.json"])
def test_a_damaged_file_is_named_and_changes_no_state(shop, name, damage):
    shop.record()
    stored = shop.stored()
    shop.build({STOP: "fail"})
    shop.freshness({"raw.orders": "error"})
    path = shop.target_path / name
    path.write_text(DAMAGE[damage](path.read_text()))

    done = shop.cli("triage")

    assert (done.exit_code, done.out) == (2, "")
    assert name in done.err and "`dbt " in done.err
    assert shop.stored() == stored


@pytest.mark.parametrize("name", ["manifest.json", "run_results.json"])
def test_a_missing_file_is_named_and_no_store_is_made(shop, name):
    shop.build()
    (shop.target_path / name).unlink()

    done = shop.cli("triage")

    assert done.exit_code == 2 and name in done.err
    assert not (shop.folder / ".mac-agent").exists()


@pytest.mark.parametrize("share_a_package", [False, True])
def test_another_projects_results_are_refused(shop, tmp_path, share_a_package):
    other = Shop(tmp_path / "other", "other")
    for project in (shop, other):
        if share_a_package:
            project.model("audit_log", "select 1")
            project.nodes["audit_log"].update(unique_id="model.kit.audit_log", package_name="kit")
        project.build()
    shutil.copy(other.target_path / "run_results.json", shop.target_path)

    done = shop.cli("triage")

    assert done.exit_code == 2 and "not from this manifest of shop" in done.err
    assert not (shop.folder / ".mac-agent").exists()


def test_a_failure_that_the_manifest_no_longer_lists_is_mentioned(shop):
    shop.build({STOP: "fail"})
    edit(shop.target_path / "manifest.json", lambda raw: raw["nodes"].pop(shop.id(STOP)))

    assert f"{shop.id(STOP)} failed, but manifest.json does not list it." in shop.triage().notices


def test_a_dry_run_creates_no_file_and_sends_nothing(shop, slack_api):
    shop.build({STOP: "fail"})
    files = set(shop.folder.rglob("*"))

    done = shop.cli("triage", "--dry-run")

    assert STOP in done.out and "nothing was stored or sent" in done.out
    assert (set(shop.folder.rglob("*")), slack_api.requests) == (files, [])


def test_a_dry_run_sees_the_history_and_foretells_the_real_run(shop):
    shop.record({PAUSE: "fail"})
    shop.build({OTHER_STOP: "fail"})
    stored = shop.stored()

    dry = shop.triage(dry_run=True)

    assert shop.stored() == stored
    real = shop.triage()
    assert (dry.reports, dry.resolved, dry.runs_of_history) == (real.reports, real.resolved, 1)


def test_the_target_path_alone_is_enough(shop, tmp_path, monkeypatch):
    shop.build({PAUSE: "fail"})
    monkeypatch.chdir(tmp_path)

    done = run_cli("triage", "--target-path", "shop/target", "--format", "json")

    [incident] = done.json["incidents"]
    assert (incident["tier"], incident["action"], incident["failures"]) == ("pause", "note", [shop.id(PAUSE)])
    assert incident["note"]["author"] == "evidence"
    assert (tmp_path / ".mac-agent" / "state.db").exists()


def test_a_value_in_an_error_reaches_no_output_message_or_store(shop, slack_api):
    shop.build(
        {"stg_orders": ("error", "Conversion Error: Could not convert string 'ann@x.example' to INT32")}
    )

    done = shop.cli("triage", "--format", "json")

    assert "Could not convert" in done.out and slack_api.messages
    assert "ann@" not in f"{done} {slack_api.messages} {shop.stored()}"


PUBLIC = {
    "bikes-snowflake-v12": None,
    "constraints-fusion-v20": None,
    "jaffle-bigquery-v7": None,
    "jaffle-duckdb-v11": None,
    "nba-duckdb-v10": None,
    "netsuite-postgres-v12": None,
    "sagerx-postgres-v8": [],
    "minilake-error-v12": [("stop", 1)],
    "openlineage-failures-v2": [("pause", 4)],
    "sm2-freshness-v12": [("pause", 1)],
}


@pytest.mark.parametrize(("name", "expected"), PUBLIC.items(), ids=PUBLIC)
def test_public_artifacts_are_triaged_with_no_warehouse(shared_artifacts, tmp_path, name, expected):
    folder = shared_artifacts / name
    args = ("triage", "--project-dir", tmp_path, "--target-path", folder, "--format", "json")
    assert read_artifacts(folder).project.nodes

    done = run_cli(*args)

    if expected is None:
        assert done.exit_code == 2 and "has no run_results.json" in done.err
        done, expected = run_cli(*args, "--dbt-exit-code", 2), [("stop", 1)]
    assert done.exit_code == 0
    assert [(each["tier"], len(each["failures"])) for each in done.json["incidents"]] == expected
