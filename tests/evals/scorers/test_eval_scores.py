import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from mac_agent.agent.incidents.findings import Cause
from mac_agent.cli.scores import print_diagnosis
from mac_agent.errors import MacError
from mac_agent.evals.facts import DayFacts
from mac_agent.evals.floor import as_json, decide, read_baseline
from mac_agent.evals.results import CaseOutcome, EvalResults, InvalidCase, PlantedFault
from mac_agent.evals.scorers.baselines import guess_origins
from mac_agent.evals.scorers.diagnosis import Rate, score_diagnosis
from mac_agent.lineage.dbt.project import Node, Project
from support.findings import failure, report


def truth(name, kind="null_spike", column=None, test="total"):
    return PlantedFault(
        origin=f"model.shop.{name}", label=name, kind=kind, column=column, checks=[f"test.shop.{test}"]
    )


def blames(name, kind="null_spike", column=None, confidence="confirmed", tests=("total",)):
    cause = Cause(origin=f"model.shop.{name}", kind=kind, column=column, confidence=confidence)
    return report(cause=cause, failures=[failure(test) for test in tests])


def outcome(truths, reports, case="a_case", **fields):
    return CaseOutcome(example="shop", case=case, truths=truths, reports=reports, **fields)


def totals(*outcomes):
    return score_diagnosis(outcomes).overall


def verdict(*outcomes, earlier=None, invalid=()):
    results = EvalResults(outcomes=outcomes, invalid=invalid)
    return decide(results, score_diagnosis(outcomes), earlier and score_diagnosis(earlier))


RIGHT = outcome([truth("orders", column="amount")], [blames("orders", column="amount")])


@pytest.mark.parametrize(
    ("answer", "origin_kind_column", "wrongly_confirmed"),
    [
        (blames("orders", column="AMOUNT"), (1, 1, 1), (0, 0)),
        (blames("orders", "unknown", "amount", "unknown"), (0, 0, 0), (0, 0)),
        (blames("orders"), (1, 1, 0), (0, 0)),
        (blames("orders", "value_shift", "amount"), (1, 0, 1), (0, 1)),
        (blames("refunds", column="amount"), (0, 0, 0), (1, 0)),
        (blames("refunds", column="amount", confidence="likely"), (0, 0, 0), (0, 0)),
    ],
)
def test_kind_and_column_count_only_at_the_right_origin(answer, origin_kind_column, wrongly_confirmed):
    scored = totals(outcome(RIGHT.truths, [answer]))

    assert (scored.origin.count, scored.kind.count, scored.column.count) == origin_kind_column
    assert (scored.wrong_confirmed.count, scored.wrong_kind_confirmed.count) == wrongly_confirmed


def test_a_truth_without_a_column_is_left_out_of_that_score():
    assert totals(outcome([truth("orders")], [blames("orders", column="id")])).column.of == 0


def test_the_true_origin_in_second_place_is_a_miss():
    scored = totals(outcome([truth("orders")], [blames("refunds"), blames("orders", tests=["other"])]))

    assert (scored.origin.count, scored.incidents_per_fault, scored.wrong_confirmed.count) == (0, 2, 1)


def test_each_of_two_faults_gets_its_own_report():
    faults = [truth("orders"), truth("refunds", test="other")]
    reports = [blames("refunds", tests=["other"]), blames("orders")]

    assert [outcome(faults, reports).report_for(each) for each in faults] == reports[::-1]


def test_two_faults_merged_into_one_incident_lose_one():
    faults = [truth("orders"), truth("refunds", test="other")]

    assert totals(outcome(faults, [blames("orders", tests=["total", "other"])])).origin == Rate(count=1, of=2)


def test_a_crash_is_a_miss_that_keeps_its_reason():
    [case] = score_diagnosis([outcome([truth("orders")], [], error="KeyError: 'x'")]).cases

    assert not case.faults[0].origin.ok
    assert "KeyError: 'x'" in case.faults[0].origin.reason


def test_an_incident_on_a_fault_free_day_is_a_false_alarm():
    scored = totals(outcome([], [blames("orders")]), outcome([], []), RIGHT)

    assert (scored.false_alarms, scored.incidents_per_fault) == (Rate(count=1, of=2), 1)


def test_a_fault_counts_under_its_kind_and_each_of_its_tags():
    missed = outcome([truth("orders", "new_value")], [], tags=("weekend", "decoy"))

    scored = score_diagnosis([RIGHT.model_copy(update={"tags": ("decoy",)}), missed])

    assert {tag: each.origin.share for tag, each in scored.by_tag.items()} == {"decoy": 0.5, "weekend": 0}
    assert {kind: each.origin.share for kind, each in scored.by_kind.items()} == {
        "null_spike": 1,
        "new_value": 0,
    }


@pytest.mark.parametrize(
    ("count", "of", "interval"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (0, 0, None)]
)
def test_intervals_match_those_that_newcombe_published(count, of, interval):
    assert Rate(count=count, of=of).interval == interval


def test_an_interval_holds_its_share_and_stays_within_bounds():
    chance = random.Random(4)
    for of in range(1, 200):
        rate = Rate(count=chance.choice([0, of, chance.randint(0, of)]), of=of)

        assert 0 <= rate.interval[0] <= rate.share <= rate.interval[1] <= 1


@pytest.mark.parametrize(
    ("spoiled", "allowed", "complaint"),
    [
        (
            outcome([truth("orders")], [blames("refunds", confidence="likely")]),
            1,
            "the origin is right for 18",
        ),
        (outcome([truth("orders")], [blames("orders", "new_value")]), 2, "the kind is right for 17"),
        (outcome([truth("orders")], [blames("orders")] * 2), 2, "1.15 incidents per fault"),
        (outcome([truth("orders")], [blames("refunds")]), 0, "marked confirmed"),
        (outcome([], [blames("orders")]), 0, "false alarms"),
    ],
)
def test_the_floor_is_held_to_the_case(spoiled, allowed, complaint):
    def among_twenty(count):
        return verdict(*[spoiled] * count, *[RIGHT] * (20 - count))

    assert among_twenty(allowed).passed
    [shortfall] = among_twenty(allowed + 1).under_floor
    assert complaint in shortfall


def test_an_invalid_case_fails_the_eval():
    assert not verdict(
        RIGHT, invalid=[InvalidCase(example="shop", case="idle", reason="It fails no test.")]
    ).passed


def test_a_regression_is_named_even_when_another_case_makes_up_for_it():
    def suite(lost):
        return [outcome(RIGHT.truths, [] if case == lost else RIGHT.reports, case) for case in "ab"]

    [regression] = verdict(*suite(lost="a"), earlier=suite(lost="b")).regressions

    assert regression.startswith("shop/a: the origin was right")


def test_a_miss_that_becomes_confident_is_a_regression():
    def wrong(confidence):
        return outcome(RIGHT.truths, [blames("refunds", confidence=confidence)])

    assert verdict(wrong("likely"), earlier=[wrong("likely")]).regressions == ()
    assert (
        "a wrong origin is confirmed" in verdict(wrong("confirmed"), earlier=[wrong("likely")]).regressions[0]
    )


def test_a_baseline_of_other_cases_is_refused():
    with pytest.raises(MacError, match="none of these cases"):
        verdict(RIGHT, earlier=[outcome([], [], "another")])


def test_the_json_serves_as_a_baseline_and_holds_no_row_values(tmp_path):
    results = EvalResults(outcomes=[RIGHT.model_copy(update={"row_values": ("ana@example.com",)})])
    diagnosis = score_diagnosis(results.outcomes)
    file = tmp_path / "eval.json"

    file.write_text(json.dumps(as_json(results, diagnosis, decide(results, diagnosis))))

    assert read_baseline(file) == diagnosis
    assert "ana@example.com" not in file.read_text()


def test_the_terminal_lists_each_miss_with_its_truth_and_answer(capsys):
    missed = outcome(RIGHT.truths, [blames("refunds", "new_value")])

    print_diagnosis(EvalResults(outcomes=[missed]), score_diagnosis([missed]), verdict(missed))

    printed = capsys.readouterr().out
    assert "truth:  null_spike in orders (amount)" in printed
    assert "answer: new_value in refunds, confirmed [wrong origin]" in printed


PARENTS = {
    **{"raw": (), "staged": ("raw",), "mart": ("staged", "rates"), "rates": (), "check": ("mart", "rates")},
    **{"apart": (), "check_apart": ("apart",)},
}
WEDNESDAY, SUNDAY = 7, 11


def day(number, failed=(), edited=(), **surplus):
    """Each table but `rates` gains 100 rows on a weekday and 10 on a weekend."""
    days = [datetime(2025, 3, 5, tzinfo=UTC) + timedelta(ago) for ago in range(number + 1)]
    grown = sum(10 if each.weekday() > 4 else 100 for each in days)
    nodes = {
        name: Node(
            name,
            "test" if "check" in name else "model",
            name,
            depends_on=parents,
            fingerprint=str(name in edited),
        )
        for name, parents in PARENTS.items()
    }
    rows = {
        name: (4 if name == "rates" else grown) + surplus.get(name, 0)
        for name in nodes
        if "check" not in name
    }
    return DayFacts(days[-1], Project("shop", "duckdb", nodes), tuple(failed), rows, frozenset())


def guesses(number, failed=("check",), answers=1, **changes):
    history = [day(each) for each in range(number)]
    return list(guess_origins(day(number, failed, **changes), history, answers).values())


def test_a_short_load_is_traced_to_the_first_table_that_shows_it():
    assert guesses(WEDNESDAY, raw=-60, staged=-60, mart=-60) == [("mart",), ("raw",), ("raw",)]


def test_a_weekend_dip_is_not_odd():
    assert guesses(SUNDAY, rates=1)[1] == ("rates",)


def test_an_edit_comes_before_a_row_count():
    assert guesses(WEDNESDAY, raw=-60, edited=["staged"]) == [("mart",), ("raw",), ("staged",)]


def test_baselines_look_only_above_the_failure():
    assert guesses(WEDNESDAY, apart=5000, edited=["apart"]) == [("mart",)] * 3


def test_a_baselines_second_answer_is_for_the_failures_left_over():
    blamed = guesses(WEDNESDAY, ("check", "check_apart"), answers=2, raw=-60, staged=-60, apart=20)

    assert blamed[1] == ("raw", "apart")
