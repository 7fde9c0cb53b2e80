import json

import pytest

from mac_agent.evals.export import read_cases
from support.shop import run_cli

PAUSE, STOP = "revenue_ties_to_ledger", "unique_fct_orders_order_id"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "cases.jsonl"


def decided(shop, check, *command):
    (report,) = shop.record({check: "fail"}).reports
    assert shop.cli(command[0], report.incident, *command[1:]).exit_code == 0
    return report


def test_decided_incidents_become_cases_that_eval_scores_even_once_resolved(shop, file, tmp_path):
    accepted = decided(shop, PAUSE, "accept")
    shop.record()
    decided(shop, STOP, "reject", "--reason", "Not the cause.")

    exported = shop.cli("incidents", "--export", file, "--format", "json")
    scores = run_cli("eval", "--cases", file, "--format", "json", "--html", tmp_path / "report.html").json

    cases = {case.verdict: case for case in read_cases(file)}
    assert exported.json == {"exported": 2, "of": 2}
    assert cases["rejected"].reason == "Not the cause."
    assert cases["accepted"].report.finding.note == accepted.finding.note
    assert [each.says for each in cases["accepted"].report.finding.evidence] == [
        each.says for each in accepted.finding.evidence
    ]
    assert scores["acceptance"]["overall"]["share"] == 0.5
    assert "Their reason: Not the cause." in (tmp_path / "report.html").read_text()


def test_a_case_holds_no_people_no_sql_and_no_values_pasted_into_the_reason(shop, file):
    shop.meta("fct_revenue", owner="@ana")
    reason = "It is bo@example.com, order INV-0042 and 'Acme Ltd', in fct_revenue; it's known."
    decided(shop, PAUSE, "accept", "--by", "dana", "--reason", reason)

    shop.cli("incidents", "--export", file)

    assert (
        read_cases(file)[0].reason == "It is ‹value›, order ‹value› and ‹value›, in fct_revenue; it's known."
    )
    assert not any(word in file.read_text().lower() for word in ("@ana", "dana", "select "))


def test_an_override_passes_no_verdict_on_the_note(shop, file):
    decided(shop, STOP, "accept", "--override", "--reason", "Month end.")

    exported = shop.cli("incidents", "--export", file)

    assert exported.exit_code == 2
    assert "No note has been accepted or rejected" in exported.err
    assert not file.exists()


def test_a_rejection_is_not_held_against_a_note_that_was_written_later(shop, file):
    decided(shop, PAUSE, "reject")
    shop.record({PAUSE: "error"})

    assert shop.cli("incidents", "--export", file).exit_code == 2


def test_a_case_whose_failures_were_edited_out_is_refused_by_its_line(shop, file):
    decided(shop, PAUSE, "accept")
    shop.cli("incidents", "--export", file)
    case = json.loads(file.read_text())
    case["report"]["finding"]["failures"] = []
    file.write_text(json.dumps(case))

    done = run_cli("eval", "--cases", file)

    assert done.exit_code == 2 and "line 1" in done.err
