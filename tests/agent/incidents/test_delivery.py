from concurrent.futures import ThreadPoolExecutor

import pytest

from support.http import DROP
from support.slack import CHANNEL_ID, error, live_markup, rate_limited, server_error, shown

STOP, PAUSE, GO = (
    "unique_fct_orders_order_id",
    "revenue_ties_to_ledger",
    "source_not_null_raw_customers_email",
)


@pytest.mark.parametrize("check", [STOP, PAUSE])
def test_a_failure_is_posted_once_however_often_it_repeats(shop, slack_api, check):
    shop.record({check: ("fail", 10)})
    shop.triage()
    shop.record({check: ("fail", 11)})

    [message] = slack_api.messages
    assert check in shown(message)
    assert len(slack_api.requests) == 1


def test_a_failure_that_grows_is_a_reply_in_its_thread(shop, slack_api):
    for size in (10, 40, 40):
        shop.record({PAUSE: ("fail", size)})

    note, reply = slack_api.messages
    assert reply["thread_ts"] == note["ts"]
    assert "40" in shown(reply) and "40" in shown(note)


def test_a_resolved_note_says_so_in_place(shop, slack_api):
    shop.record({PAUSE: "fail"})
    shop.record()

    [message] = slack_api.messages
    assert "Resolved" in shown(message)


def test_a_go_is_not_posted_until_it_becomes_a_pause(shop, slack_api):
    assert [each["action"] for each in shop.record({GO: "warn"}).as_json()["incidents"]] == ["log"]
    assert slack_api.requests == []

    shop.record({GO: "fail"})

    assert len(slack_api.messages) == 1


@pytest.mark.parametrize("target", ["dev", "ci"])
def test_dev_and_ci_do_not_post_unless_configured_to(shop, slack_api, target):
    shop.target = target
    assert shop.record({STOP: "fail"}).reports
    shop.record()
    assert slack_api.requests == []

    shop.configure(quiet_targets=[])
    shop.record({STOP: "fail"})

    assert len(slack_api.messages) == 1


def test_refused_blocks_go_out_as_plain_text(shop, slack_api):
    slack_api.fail(error("invalid_blocks"))

    assert shop.record({PAUSE: "fail"}).undelivered == []

    [message] = slack_api.messages
    assert not message["blocks"] and PAUSE in message["text"]


@pytest.mark.parametrize(
    "fault",
    [error("invalid_blocks"), error("invalid_auth"), rate_limited(), rate_limited(60), server_error(), DROP],
    ids=["invalid_blocks", "invalid_auth", "429", "a long 429", "500", "dropped"],
)
def test_an_undelivered_note_exits_3_and_goes_out_once_on_the_next_run(shop, slack_api, fault):
    slack_api.fail(fault, times=20)
    shop.build({PAUSE: "fail"})

    done = shop.cli("triage", "--format", "json")

    assert (done.exit_code, slack_api.messages) == (3, [])
    assert len(done.json["incidents"]) == 1 and "Still undelivered" in done.err
    slack_api.recover()
    for _ in range(2):
        shop.build({PAUSE: "fail"})
        assert shop.cli("triage").exit_code == 0
    assert len(slack_api.messages) == 1


def test_a_post_whose_answer_was_lost_is_found_on_the_next_run(shop, slack_api):
    slack_api.fail(DROP, stored=True)
    slack_api.fail(server_error(), times=20, method="conversations.history")
    assert shop.record({PAUSE: "fail"}).undelivered
    slack_api.recover()

    assert shop.record().undelivered == []

    [message] = slack_api.messages
    assert "Resolved" in shown(message)


def test_a_dry_run_leaves_waiting_notes_alone(shop, slack_api):
    slack_api.fail(rate_limited(60))
    shop.record({PAUSE: "fail"})

    assert (shop.cli("triage", "--dry-run").exit_code, slack_api.messages) == (0, [])


def test_a_note_waits_until_there_is_a_channel(shop, slack_api, monkeypatch):
    monkeypatch.delenv("MAC_SLACK_CHANNEL")
    assert "Set MAC_SLACK_CHANNEL" in shop.record({PAUSE: "fail"}).undelivered[0]

    monkeypatch.setenv("MAC_SLACK_CHANNEL", "#general")

    assert (shop.triage().undelivered, len(slack_api.messages)) == ([], 1)


@pytest.mark.parametrize(("channel", "lands_in"), [("general", "C0000000002"), ("genral", CHANNEL_ID)])
def test_a_models_own_channel_is_used_if_it_exists(shop, slack_api, channel, lands_in):
    shop.meta("fct_revenue", channel=channel)

    assert shop.record({PAUSE: "fail"}).undelivered == []
    assert [message["channel"] for message in slack_api.messages] == [lands_in]


def test_a_deleted_note_does_not_fail_later_runs(shop, slack_api):
    shop.record({PAUSE: "fail"})
    slack_api.messages.clear()

    assert shop.record().undelivered == []


@pytest.mark.parametrize("code", ["cant_update_message", "edit_window_closed"])
def test_a_note_that_can_no_longer_be_edited_does_not_hold_up_its_thread(shop, slack_api, code):
    slack_api.fail(error(code), times=20, method="chat.update")
    for size in (10, 40):
        shop.record({PAUSE: ("fail", size)})

    assert shop.record({PAUSE: ("fail", 90)}).undelivered == []
    assert "90 found" in shown(slack_api.messages[-1])


def test_a_message_that_slack_keeps_refusing_does_not_hold_up_other_incidents(shop, slack_api):
    shop.record({PAUSE: "fail"})
    slack_api.fail(error("a_code_nobody_has_seen"), times=20, method="chat.update")
    shop.record()

    assert shop.record({STOP: "fail"}).undelivered
    assert STOP in shown(slack_api.messages[-1])


def test_sixty_failures_with_markup_in_their_names_are_one_inert_message(shop, slack_api):
    names = [f"<!channel> <https://x.example|rule {n}>".replace("/", "") for n in range(60)]
    for name in names:
        shop.test(name, "select * from {{ ref('stg_orders') }} where amount < 0")

    shop.record(dict.fromkeys(names, ("warn", 500)))

    [message] = slack_api.messages
    assert message["blocks"] and live_markup(message) == []
    assert "60 failed checks" in shown(message)


def test_triages_of_one_run_at_the_same_time_post_once(shop, slack_api):
    shop.record()
    shop.build({STOP: "fail"})

    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: shop.triage(), range(4)))

    assert sum(each.is_new for each in done) == 1
    assert (shop.failing(), len(slack_api.messages)) == ([[STOP]], 1)
