"""What one row holds reaches neither Slack, Claude, the JSON, the log nor the store."""

import json
import logging
import re
from datetime import UTC, datetime
from itertools import combinations

import pytest

from support.claude import refuses
from support.lab import day, first_line, sources

AMOUNT = 187_654.32
PAID_AT = datetime(2026, 3, 2, 4, 17, 43, tzinfo=UTC)
TABLES = ("added", "edited", "tiny", "quiet", "timed")
FILES = {
    "models/sources.yml": sources(*TABLES, "people"),
    **{
        f"models/fct_{name}.sql": f"select * from {{{{ source('raw', '{name}') }}}}"
        for name in (*TABLES, "people")
    },
    **{
        f"tests/{name}_is_sane.sql": f"select id from {{{{ ref('fct_{name}') }}}} where amount > 100000"
        for name in ("added", "edited", "timed")
    },
    "models/schema.yml": """
models:
  - name: fct_people
    columns:
      - {name: status, data_tests: [{accepted_values: {arguments: {values: [active, closed]}}}]}
      - {name: plan, data_tests: [{accepted_values: {arguments: {values: [free, paid]}}}]}
""",
}
ROWS = "select n as id, cast(40 + n % 23 as decimal(12, 2)) as amount from generate_series(1, 200) as g(n)"
GOOD = f"""
    create table raw.added as {ROWS};
    create table raw.quiet as {ROWS};
    create table raw.edited as select id, case when id = 7 then 0 else amount end as amount from ({ROWS}) as r;
    alter table raw.edited alter amount type decimal(12, 2);
    create table raw.tiny as select 1 as id, {AMOUNT} as amount;
    create table raw.timed as select md5(cast(id as text)) as id, amount,
        timestamp '{PAID_AT:%F %T}' - (id - 1) * (id + 400) * interval '1 second' as paid_at from ({ROWS}) as r;
    create table raw.people as select id, case when id % 2 = 0 then 'active' else 'closed' end as status,
        case when id % 3 = 0 then 'free' else 'paid' end as plan from ({ROWS}) as r;
"""
BAD = f"""
    insert into raw.added values (201, {AMOUNT});
    insert into raw.quiet values (201, {AMOUNT});
    update raw.edited set amount = {AMOUNT} where id = 7;
    insert into raw.timed select md5('new' || id), amount * 10000,
        timestamp '{PAID_AT:%F %T}' + id * interval '1 second' from ({ROWS}) as r where id <= 20;
    update raw.people set status = '12 Elm Street' where id <= 6;
    update raw.people set status = '078-05-1120' where id between 7 and 12;
    update raw.people set status = 'okafor' where id = 13;
    update raw.people set plan = 'trial' where id <= 5;
"""


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def built(labs, request):
    lab = labs(FILES, request.param)
    lab.sql(GOOD)
    assert lab.run(at=day(0))["incidents"] == []
    lab.sql(BAD)
    lab.dbt("build", at=day(1))
    return lab


@pytest.fixture
def triaged(built, claude_api, slack_api, caplog, capfd):
    """The lab, its incidents by origin, and all the text that left the warehouse."""
    caplog.set_level(logging.DEBUG, logger="mac_agent")
    claude_api.script(refuses())
    lab = built.copy()
    # The artifacts name the database that dbt built, and triage only reads it.
    lab.write({"profiles.yml": built.profile()})
    found = lab.triage()
    assert claude_api.bodies and slack_api.messages
    sent = json.dumps([found, claude_api.bodies, slack_api.messages])
    text = "\n".join([sent, caplog.text, *capfd.readouterr(), lab.stored().decode(errors="replace")])
    causes = {
        (each["cause"]["origin"].split(".")[-1], each["cause"]["column"]): each for each in found["incidents"]
    }
    return built, causes, text


def numbers(text):
    return {
        float(each.replace(",", "")) for each in re.findall(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?\b", text)
    }


def test_one_rows_amount_is_in_no_figure_and_no_difference_of_two(triaged):
    _, incidents, text = triaged

    assert "in 1 row of raw.added" in first_line(incidents["added", "amount"])
    assert ("edited", "amount") in incidents
    figures = {0, *(each for each in numbers(text) if 1000 < each < 10 * AMOUNT)}
    assert not [pair for pair in combinations(sorted(figures), 2) if abs(pair[1] - pair[0] - AMOUNT) < 0.5]


def test_a_watermark_is_neither_stored_nor_shown_and_still_tells_the_new_rows(triaged):
    lab, incidents, text = triaged
    timed, added = incidents["timed", "amount"], incidents["added", "amount"]

    assert not [each for each in numbers(text) if abs(each - PAID_AT.timestamp()) < 1]
    assert "in 20 rows of raw.timed" in first_line(timed)
    assert len(lab.sql(timed["evidence"][0]["sql"])) == 20
    assert "<= 200" not in added["evidence"][0]["sql"]
    assert len(lab.sql(added["evidence"][0]["sql"])) == 1


def test_a_categorical_column_shows_only_codes_that_five_rows_share(triaged):
    _, incidents, text = triaged

    assert "has 3 new values, in 13 rows" in first_line(incidents["people", "status"])
    assert "('trial')" in first_line(incidents["people", "plan"])
    assert not [value for value in ("Elm Street", "078-05", "okafor") if value in text]
