"""A Stop wakes somebody, whatever else has gone wrong."""

import json
import sqlite3
import threading
from datetime import UTC, datetime, timedelta

import pytest

from mac_agent.tools.store.database import Store
from mac_agent.tools.store.outbox import Outbox
from support.http import Response
from support.shop import Shop, run_cli
from support.slack import shown

STOP, PAUSE = "unique_fct_orders_order_id", "revenue_ties_to_ledger"


def corrupt_store(shop):
    state = shop.folder / ".mac-agent" / "state.db"
    saved = state.read_bytes()
    state.write_bytes(b"not a database" * 100)
    return lambda: state.write_bytes(saved)


def locked_store(shop):
    other = sqlite3.connect(shop.state, isolation_level=None)
    other.execute("begin exclusive")
    return other.close


def typo_in_settings(shop):
    shop.configure(max_pagse=3)
    return shop.configure


def unparsable_settings(shop):
    (shop.folder / "mac-agent.yaml").write_text("layers: [")
    return shop.configure


def cut_sources(shop):
    (shop.target_path / "sources.json").write_text('{"metadata": {"gener')
    return (shop.target_path / "sources.json").unlink


@pytest.mark.parametrize("is_triaged_again", [True, False])
@pytest.mark.parametrize(
    "harm", [corrupt_store, locked_store, typo_in_settings, unparsable_settings, cut_sources]
)
def test_a_run_that_cannot_be_recorded_pages_once_and_resolves_later(
    shop, pager_api, monkeypatch, harm, is_triaged_again
):
    monkeypatch.setattr("mac_agent.tools.store.database._BUSY_SECONDS", 0.05)
    shop.record()
    shop.build({STOP: "fail"})
    repair = harm(shop)

    done = shop.cli("triage")
    assert done.exit_code in (2, 3) and STOP in done.err and "The page has gone out" in done.err
    assert len(pager_api.open) == 1

    repair()
    if is_triaged_again:
        shop.triage()
    shop.record(select=["dim_customers", "unique_dim_customers_customer_id"])
    assert len(pager_api.open) == 1 and shop.cli("gate", "fct_orders").exit_code == 1
    shop.record()
    assert (len(pager_api.pages), pager_api.open, shop.cli("gate").exit_code) == (1, {}, 0)
    assert not list((shop.folder / ".mac-agent").glob("unrecorded/*"))


@pytest.mark.parametrize("command", ["triage", "publish"])
def test_a_store_that_is_down_pages(tmp_path, pager_api, postgres, command):
    shop = Shop(tmp_path / "shop", state=postgres.url("no_such_database"))
    shop.build({STOP: "fail"})

    assert (shop.cli(command).exit_code, len(pager_api.pages)) == (3, 1)


def test_the_sound_settings_beside_a_typo_still_choose_the_tier(shop, pager_api):
    shop.configure(layers={"gold": ["stg_orders"]}, max_pagse=3)
    shop.build({"not_null_stg_orders_amount": "fail"})

    assert (shop.cli("triage").exit_code, len(pager_api.pages)) == (2, 1)


def test_results_that_are_cut_short_after_dbt_has_failed_page(shop, pager_api):
    shop.record()
    (shop.target_path / "run_results.json").write_text('{"results": [')

    assert (shop.cli("triage", "--dbt-exit-code", 1).exit_code, len(pager_api.open)) == (2, 1)
    shop.record()
    assert pager_api.open == {}


def test_a_dry_run_that_fails_pages_nobody(shop, pager_api):
    shop.configure(max_pagse=3)
    shop.build({STOP: "fail"})

    assert (shop.cli("triage", "--dry-run").exit_code, pager_api.requests) == (2, [])


@pytest.mark.parametrize("worse", ["grows", "another test"])
def test_an_overridden_stop_pages_again_when_it_gets_worse(shop, pager_api, worse):
    other = shop.generic("not_null", "fct_orders", "amount")
    [report] = shop.record({STOP: ("fail", 1)}).reports
    shop.cli("accept", report.incident, "--override", "--reason", "One row")
    shop.record({STOP: ("fail", 1)})
    assert len(pager_api.pages) == 1

    for _ in range(2):
        shop.record({STOP: ("fail", 200)} if worse == "grows" else {STOP: ("fail", 1), other: "fail"})
        assert (len(pager_api.pages), len(pager_api.open)) == (2, 1)
    shop.record()
    assert pager_api.open == {}


def profile(folder, default, **schemas):
    outputs = {
        name: {"type": "duckdb", "path": "shop.duckdb", "schema": each} for name, each in schemas.items()
    }
    folder.mkdir(exist_ok=True)
    (folder / "profiles.yml").write_text(json.dumps({"shop": {"target": default, "outputs": outputs}}))


def test_a_run_is_of_the_profile_that_it_names_and_not_of_the_one_beside_it(shop, pager_api):
    profile(shop.folder, "dev", dev="main", ci="ci")
    profile(shop.folder / "deploy", "prod", prod="main", dev="scratch")
    shop.build({STOP: "fail"}, target=None, profiles_dir=str(shop.folder / "deploy"))

    assert shop.cli("triage", "--format", "json").json["run"]["target"] == "prod"
    assert len(pager_api.pages) == 1
    assert shop.cli("gate", "--format", "json").json["target"] == "prod"


@pytest.mark.parametrize(
    ("schemas", "flags", "target", "pages"),
    [
        ({"dev": "scratch", "prod": "main"}, [], "prod", 1),
        ({"dev": "scratch", "prod": "main"}, ["--target", "dev"], "prod", 1),
        ({"dev": "main", "prod": "main"}, [], "prod", 1),
        ({"dev": "main", "prod": "analytics"}, [], "dev", 0),
    ],
)
def test_a_run_that_names_no_target_is_known_by_its_schemas(shop, pager_api, schemas, flags, target, pages):
    profile(shop.folder, "dev", **schemas)
    shop.build({STOP: "fail"}, target=None)

    assert shop.cli("triage", "--format", "json", *flags).json["run"]["target"] == target
    assert len(pager_api.pages) == pages


def test_a_run_of_a_profile_that_is_not_here_is_not_taken_for_dev(shop, pager_api):
    profile(shop.folder, "dev", dev="main", ci="ci")

    shop.record({STOP: "fail"}, target=None, profiles_dir="/no/such/folder")

    assert len(pager_api.pages) == 1


def test_a_quiet_target_in_the_shell_does_not_silence_a_run_of_production(shop, pager_api, monkeypatch):
    monkeypatch.setenv("DBT_TARGET", "dev")
    shop.build({STOP: "fail"})
    shop.cli("triage")

    assert len(pager_api.pages) == 1


@pytest.mark.parametrize(("settings", "pages"), [({}, 1), ({"quiet_targets": ["dev"]}, 0)])
def test_a_profiles_only_target_is_quiet_only_by_a_setting(shop, pager_api, slack_api, settings, pages):
    profile(shop.folder, "dev", dev="main")
    shop.configure(**settings)
    shop.record({STOP: "fail"}, target="dev")

    assert len(pager_api.pages) == len(slack_api.messages) == pages


@pytest.mark.parametrize("ahead", [timedelta(hours=1), timedelta(days=4000)])
def test_a_stamp_from_the_future_hides_nothing(shop, pager_api, ahead):
    shop.now = datetime.now(UTC) - timedelta(days=1) + ahead
    shop.record()
    shop.now = datetime.now(UTC) - timedelta(minutes=1)
    shop.build({STOP: "fail"}, after=timedelta(0))
    assert shop.cli("gate", "fct_orders").exit_code == 1

    assert "in the future" in " ".join(shop.triage().notices)
    assert len(pager_api.open) == 1 and shop.cli("gate", "fct_orders").exit_code == 1
    shop.record(after=timedelta(seconds=30))
    assert pager_api.open == {} and shop.cli("gate").exit_code == 0


def test_a_stop_stamped_in_the_future_is_resolved_by_the_next_green_run(shop, pager_api):
    shop.now = datetime.now(UTC)
    shop.record({STOP: "fail"}, after=timedelta(hours=1))
    shop.now = datetime.now(UTC)
    shop.record(after=timedelta(0))

    assert pager_api.open == {} and shop.cli("gate").exit_code == 0


def test_a_page_is_said_to_be_undelivered_until_it_is_delivered(shop, pager_api, slack_api):
    pager_api.faults += [Response({}, 500)] * 50
    shop.build({STOP: "fail"})
    assert shop.cli("triage").exit_code == 3
    [incident] = shop.incidents()

    def told():
        texts = (
            shown(slack_api.messages[0]),
            shop.cli("incidents").out,
            shop.cli("incidents", incident.id).out,
        )
        return ["undelivered" in text for text in texts]

    assert told() == [True] * 3
    pager_api.faults.clear()
    assert shop.cli("triage").exit_code == 0
    assert told() == [False] * 3 and len(pager_api.pages) == 1


@pytest.mark.parametrize("is_sender_alive", [False, True])
def test_a_page_that_another_sender_holds_is_waited_for(shop, pager_api, is_sender_alive):
    pager_api.faults += [Response({}, 500)] * 50
    shop.record({STOP: "fail"})
    pager_api.faults.clear()
    with Store(shop.state) as store:
        outbox = Outbox(store, hold_seconds=20 if is_sender_alive else 1)
        letter = outbox.take("pager", patient=False)
        sender = threading.Timer(0.5, outbox.sent if is_sender_alive else print, [letter])
        sender.start()
        done = run_cli("triage", "--project-dir", shop.folder)
        sender.join()

    assert (done.exit_code, len(pager_api.pages)) == (0, 0 if is_sender_alive else 1)
