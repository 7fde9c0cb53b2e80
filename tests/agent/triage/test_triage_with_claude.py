import json
import os
import re
import subprocess
import sys

import pytest

from support.claude import answers, calls, cut_off, fails, last_text, refuses, tool_results
from support.http import HANG, Response, StandIn
from support.lab import day, first_line, sources
from support.slack import shown

PLAIN = "raw.payments fell from 113 rows to 90"
PAYMENTS = {"relation": "raw.payments"}
# Each call, and what its answer must say.
PROBES = [
    ("describe", {"relation": "stg_payments"}, "reads raw.payments; its columns are payment_id, order_id"),
    ("row_counts", PAYMENTS, "has 90 rows; its last good builds had 113"),
    ("profile_column", {"relation": "fct_orders", "column": "AMOUNT"}, "10 nulls and 90 distinct values"),
    ("repeated_keys", {"relation": "raw.orders", "columns": ["channel"]}, "2 repeated values of channel"),
    (
        "unmatched_keys",
        {
            "relation": "raw.orders",
            "column": "id",
            "other_relation": "raw.payments",
            "other_column": "order_id",
        },
        "10 rows of raw.orders",
    ),
    ("code_change", {"relation": "fct_orders"}, "has not changed"),
    ("what_if", PAYMENTS | {"change": "deduplicate", "columns": ["id"]}, "still fails"),
    ("what_if", {"relation": "fct_orders", "change": "drop_nulls", "columns": ["amount"]}, "passes"),
    ("what_if", {"relation": "stg_payments", "change": "rebuild", "columns": []}, "still fails"),
]


def draft(headline="raw.payments lost rows: it has 90, down from 113.", cites="E1", **changes):
    return answers(
        {
            "origin": "raw.payments",
            "kind": "missing_rows",
            "column": None,
            "headline": {"text": headline, "evidence": [cites]},
            "explanation": [],
            "next_step": "Reload the table.",
        }
        | changes
    )


def results(claude_api):
    return [result for body in claude_api.bodies for result in tool_results(body)]


def test_an_investigation_with_every_tool_ends_in_a_post_by_the_model(short_lab, claude_api, slack_api):
    def conclude(_):
        cited, _, said = results(claude_api)[4]["content"].partition(": ")
        return draft(explanation=[{"text": said, "evidence": [cited]}])

    uses = [probe[:2] for probe in PROBES]
    claude_api.script(calls(*uses[:3]), calls(*uses[3:]), conclude)

    (incident,) = short_lab.copy().triage()["incidents"]

    assert {tool["name"] for tool in claude_api.bodies[0]["tools"]} == {"failing_slice", *dict(uses)}
    for result, (*_, says) in zip(results(claude_api), PROBES, strict=True):
        assert says in result["content"]
        assert result["content"] in [f"{each['id']}: {each['says']}" for each in incident["evidence"]]
    assert incident["note"]["author"] == "claude-sonnet-5-6"
    (message,) = slack_api.messages
    assert shown(message).startswith("raw.payments lost rows")
    assert "10 rows of raw.orders" in shown(message)


def test_a_probe_that_cannot_run_is_refused_and_the_note_is_still_written(short_lab, claude_api):
    mistakes = [
        ("row_counts", {"relation": "raw.paymnts"}),
        ("row_counts", {"relation": "test.lab.every_order_is_paid"}),
        ("profile_column", PAYMENTS | {"column": 'id" from raw.orders --'}),
        ("repeated_keys", PAYMENTS | {"columns": []}),
        ("code_change", PAYMENTS),
        ("what_if", PAYMENTS | {"change": "rebuild", "columns": []}),
        ("what_if", {"relation": "raw.orders", "change": "drop_new_rows", "columns": []}),
    ]
    claude_api.script(calls(*mistakes), draft())

    (incident,) = short_lab.copy().triage()["incidents"]

    assert [result.get("is_error") for result in results(claude_api)] == [True] * len(mistakes)
    assert "ephemeral" not in json.dumps(results(claude_api))
    assert incident["note"]["author"] == "claude-sonnet-5-6"


@pytest.mark.parametrize(
    ("headline", "invented"),
    [
        ("raw.payments lost 4,471 rows.", "4,471"),
        ("raw.payments is short, as is raw_refunds.", "raw_refunds"),
    ],
)
def test_an_invention_goes_back_once_and_never_reaches_slack(
    short_lab, claude_api, slack_api, headline, invented
):
    claude_api.script(draft(headline))

    (incident,) = short_lab.copy().triage()["incidents"]

    assert len(claude_api.bodies) == 2 and invented in last_text(claude_api.bodies[1])
    assert invented not in json.dumps([incident, slack_api.messages])
    assert shown(slack_api.messages[0]).startswith(PLAIN)
    assert "did not match the evidence" in shown(slack_api.messages[0])


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (fails(429), "rate limited"),
        (fails(529), "overloaded"),
        (refuses(), "declined"),
        (cut_off(), "cut off"),
        (HANG, "did not answer in time"),
    ],
)
def test_without_an_answer_the_plain_note_goes_out_and_says_why(
    short_lab, claude_api, slack_api, reply, says
):
    claude_api.script(reply)
    lab = short_lab.copy()
    if reply == HANG:
        lab.write({"mac-agent.yaml": "claude: {max_seconds: 0.3}"})

    (incident,) = lab.triage()["incidents"]

    assert incident["note"]["author"] == "evidence"
    (message,) = slack_api.messages
    assert shown(message).startswith(PLAIN) and says in shown(message)


def test_the_duckdb_file_is_free_whenever_claude_is_waited_for(short_lab, claude_api):
    lab, written = short_lab.copy(), []

    def after_writing(reply):
        # DuckDB refuses to open a file for writing while any connection reads it.
        return lambda _: written.append(lab.sql("create or replace table raw.other as select 1")) or reply

    probe = calls(("profile_column", PAYMENTS | {"column": "cents"}))
    claude_api.script(*map(after_writing, (probe, draft("raw.payments lost 4,471 rows."), draft())))

    lab.triage()

    assert len(written) == 3


class Collector(StandIn):
    def respond(self, request):
        return Response({})


def test_langsmith_tracing_exports_nothing(short_lab):
    lab = short_lab.copy()
    with Collector() as langsmith:
        tracing = {
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_ENDPOINT": langsmith.url,
            "LANGSMITH_API_KEY": "key",
        }
        # Its own process: LangSmith reads the environment once, and sends what it holds on exit.
        done = subprocess.run(
            [sys.executable, "-m", "mac_agent", "triage"],
            cwd=lab.folder,
            env=os.environ | tracing,
            capture_output=True,
            text=True,
        )

    assert (done.returncode, done.stderr) == (0, "")
    assert PLAIN in done.stdout
    assert langsmith.requests == []


@pytest.fixture(scope="module")
def margin_lab(labs):
    """Most sales went missing, which is ranked first. Without one nameless cost, the margin would hold."""

    def owned(name):
        return f"{{{{ config(meta={{'owner': '@{name}_team'}}) }}}} select * from {{{{ source('raw', '{name}') }}}}"

    lab = labs(
        {
            "models/sources.yml": sources("sales", "costs"),
            "models/sales.sql": owned("sales"),
            "models/costs.sql": owned("costs"),
            "models/sales_report.sql": "select * from {{ ref('sales') }}",
            "models/cost_report.sql": "select * from {{ ref('costs') }}",
            "models/margin.sql": """select (select coalesce(sum(amount), 0) from {{ ref('sales') }})
                - (select sum(amount) from {{ ref('costs') }}) as amount""",
            "tests/margin_is_positive.sql": "select * from {{ ref('margin') }} where amount < -100",
        }
    )
    lab.sql("create table raw.sales as select 10 as amount from range(100)")
    lab.sql("""create table raw.costs as select if(n = 0, 700, 7) as amount, if(n = 0, null, 'a') as name,
        if(n = 0, 187654.32, 0) as fee, cast(null as text) as memo from range(12) as t(n)""")
    assert lab.run(at=day(0))["incidents"] == []
    lab.sql("delete from raw.sales where rowid >= 20")
    lab.dbt("build", at=day(1))
    return lab


def overturning(relation, kind):
    def reply(body):
        cited = re.search(r"E\d+", json.dumps(body["messages"][2]))[0]
        return draft(f"The fault is in {relation}.", cited, origin=relation, kind=kind)

    return reply


def test_a_cause_that_claude_ties_to_the_failure_adds_to_what_is_held(margin_lab, claude_api):
    probe = ("what_if", {"relation": "raw.costs", "change": "drop_nulls", "columns": ["name"]})
    claude_api.script(calls(probe), overturning("raw.costs", "null_spike"))

    (incident,) = margin_lab.copy().triage()["incidents"]

    assert json.loads(last_text(claude_api.bodies[0]))["ranked_cause"]["origin"] == "raw.sales"
    assert (first_line(incident), incident["cause"]["confidence"]) == ("The fault is in raw.costs.", "likely")
    assert {"model.lab.costs", "model.lab.sales", "model.lab.sales_report"} <= set(incident["affected"])
    assert "costs → margin" in incident["note"]["text"]


@pytest.mark.parametrize(
    ("tool", "relation", "arguments", "kind"),
    [
        ("describe", "raw.costs", {}, "extra_rows"),
        ("row_counts", "raw.costs", {}, "extra_rows"),
        # Leaving out a model's rows, or most of a source, would hide any fault.
        ("what_if", "costs", {"change": "drop_nulls", "columns": ["name"]}, "null_spike"),
        ("what_if", "raw.costs", {"change": "drop_nulls", "columns": ["memo"]}, "null_spike"),
        ("what_if", "raw.costs", {"change": "drop_nulls", "columns": ["amount"]}, "null_spike"),
    ],
)
def test_a_cause_that_no_probe_ties_to_the_failure_is_refused(
    margin_lab, claude_api, tool, relation, arguments, kind
):
    claude_api.script(calls((tool, {"relation": relation} | arguments)), overturning(relation, kind))

    (incident,) = margin_lab.copy().triage()["incidents"]

    assert "ties" in last_text(claude_api.bodies[-1])
    assert (incident["cause"]["origin"], incident["note"]["author"]) == ("source.lab.raw.sales", "evidence")
    assert "model.lab.sales_report" in incident["affected"]


def test_a_probe_gives_no_sum_that_is_one_rows_value(margin_lab, claude_api):
    profiles = [("profile_column", {"relation": "raw.costs", "column": name}) for name in ("fee", "amount")]
    claude_api.script(calls(*profiles), refuses())

    margin_lab.copy().triage()

    fee, amount = (result["content"] for result in results(claude_api))
    assert "187" not in fee and "summing to 777" in amount
