import json
import random
from datetime import timedelta

import pytest

from support.http import DROP, Response
from support.slack import shown

STOP, OTHER_STOP = "unique_fct_orders_order_id", "unique_dim_customers_customer_id"
PAUSE, GO = "revenue_ties_to_ledger", "source_not_null_raw_customers_email"


def test_only_a_stop_pages(shop, pager_api):
    shop.record({PAUSE: "fail", GO: "warn"})
    assert pager_api.requests == []

    shop.record({PAUSE: "fail", OTHER_STOP: "fail"})
    [page] = pager_api.events
    assert OTHER_STOP in page["payload"]["summary"]


def test_the_same_stop_fed_twice_and_run_again_is_one_page(shop, pager_api):
    shop.record({STOP: "fail"})
    shop.triage()
    shop.record({STOP: ("fail", 300)}, after=timedelta(minutes=10))

    assert len(pager_api.requests) == len(shop.incidents()) == 1


def test_a_page_resolves_on_a_pass_and_on_nothing_less(shop, pager_api):
    shop.record({STOP: "fail"})
    shop.record({STOP: "skipped"})
    shop.record({STOP: "error"})
    shop.record(select=["dim_customers"])
    assert len(pager_api.open) == 1

    shop.record()
    assert not pager_api.open


def test_a_recurrence_pages_again_under_the_same_key(shop, pager_api):
    for statuses in ({STOP: "fail"}, {}, {STOP: "fail"}):
        shop.record(statuses)

    first, second = pager_api.pages
    assert first["dedup_key"] == second["dedup_key"]


def test_one_broken_model_is_one_page_until_its_last_check_passes(shop, pager_api):
    shop.generic("not_null", "fct_orders", "amount")
    shop.generic("not_null", "fct_revenue", "revenue")
    shop.record({STOP: "fail", "not_null_fct_orders_amount": "fail", "not_null_fct_revenue_revenue": "fail"})
    assert len(pager_api.events) == 1

    shop.record({"not_null_fct_orders_amount": "fail"})
    assert len(pager_api.events) == len(pager_api.open) == 1


def test_a_retry_resolves_the_page_of_the_model_that_it_mends(shop, pager_api):
    shop.record({"stg_orders": "error", "stg_customers": "error"})
    shop.retry({"stg_customers": "error"})
    shop.triage()

    [page] = pager_api.open.values()
    assert len(pager_api.pages) == 2
    assert "stg_customers" in page["payload"]["summary"]


def test_stops_past_the_cap_share_a_summary_page(shop, pager_api):
    for number in range(9):
        shop.model(f"marts/fct_{number}", "select 1 as id")
    shop.record({f"fct_{number}": "error" for number in range(9)})

    assert len(pager_api.pages) == 6
    assert "4 more broken" in pager_api.pages[-1]["payload"]["summary"]
    shop.record({"fct_8": "error"})
    assert list(pager_api.open.values()) == pager_api.pages[-1:]
    shop.record()
    assert not pager_api.open


@pytest.mark.parametrize("fault", [Response({}, 429), Response({}, 500), DROP])
def test_a_passing_fault_is_retried_at_once(shop, pager_api, fault):
    pager_api.faults += [fault, fault]

    assert shop.record({STOP: "fail"}).undelivered == []
    assert len(pager_api.pages) == 1


def test_a_page_outlives_an_outage_and_its_resolve_never_overtakes_it(shop, pager_api):
    pager_api.faults += [Response({}, 503)] * 100
    shop.build({STOP: "fail"})
    assert shop.cli("triage").exit_code == 3
    assert shop.record().undelivered

    pager_api.faults.clear()
    assert shop.record().undelivered == []
    assert [event["event_action"] for event in pager_api.events] == ["trigger", "resolve"]


def test_a_wrong_key_is_named_and_never_printed(shop, pager_api, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_ROUTING_KEY", "W" * 32)
    shop.build({STOP: "fail"})

    done = shop.cli("triage")

    assert done.exit_code == 3
    assert "PAGERDUTY_ROUTING_KEY" in done.err and "WWWW" not in done.out + done.err


def test_the_page_goes_out_before_the_warehouse_is_opened(shop, pager_api, monkeypatch):
    def open_warehouse(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mac_agent.agent.triage.run.open_warehouse", open_warehouse)
    with pytest.raises(KeyboardInterrupt):
        shop.record({STOP: "fail"})

    assert len(pager_api.pages) == 1
    assert shop.cli("gate", "fct_orders").exit_code == 1


def test_a_quiet_target_and_a_dry_run_page_nobody(shop, pager_api):
    shop.build({STOP: "fail"})
    shop.triage(dry_run=True)
    shop.record({STOP: "fail"}, target="dev")

    assert pager_api.requests == []


def test_with_no_pager_a_stop_says_that_nobody_was_paged(shop, slack_api):
    shop.record({STOP: "fail"})

    assert "Nobody was paged" in shown(slack_api.messages[0])


def test_the_diagnosis_follows_the_page_in_slack(shop, slack_api, pager_api):
    shop.record({STOP: "fail"})

    assert len(pager_api.pages) == 1
    assert "Nobody was paged" not in shown(slack_api.messages[0])


def test_a_value_in_an_error_stays_out_of_the_page(shop, pager_api):
    shop.record(
        {"stg_orders": ("error", "Conversion Error: Could not convert string 'kim@example.com' to INT32")}
    )

    assert "kim@" not in json.dumps(pager_api.pages[0])


@pytest.mark.parametrize("seed", range(4))
def test_over_any_runs_an_alert_is_open_exactly_while_a_stop_fails(shop, pager_api, seed):
    chance, failing = random.Random(seed), set()
    for _ in range(10):
        statuses = {check: chance.choice(["pass", "fail", "skipped"]) for check in (STOP, OTHER_STOP, PAUSE)}
        shop.record(statuses)
        failing = {
            c
            for c in (STOP, OTHER_STOP)
            if statuses[c] == "fail" or (statuses[c] == "skipped" and c in failing)
        }

        assert len(pager_api.open) == len(failing)
