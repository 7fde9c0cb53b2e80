"""One fault fails many tests: each is tried against the proven cause, at little cost."""

import json
from unittest import mock

import pytest

from mac_agent.tools.warehouse.duck import DuckSession
from support.lab import day, sources

MARTS = list("abcdefg")
STORED = "{{ config(materialized='table') }} select * from {{ ref('stg_orders') }}"
APPENDED = """{{ config(materialized='incremental') }} select * from {{ ref('stg_orders') }}
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""
TWICE = "insert into raw.orders select * from raw.orders where id < 5"
BLANK = "update raw.orders set region = null where id < 5"


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def green(request, labs):
    tests = [{"name": "id", "data_tests": ["unique"]}, {"name": "region", "data_tests": ["not_null"]}]
    tested = [{"name": name, "columns": tests} for name in (*MARTS, "z")]
    lab = labs(
        {
            "models/sources.yml": sources("orders"),
            "models/tests.yml": json.dumps({"models": tested}),
            "models/stg_orders.sql": "select id, region from {{ source('raw', 'orders') }}",
            **{f"models/{name}.sql": STORED for name in MARTS},
            "models/z.sql": APPENDED,
        },
        request.param,
    )
    lab.sql(
        "create table raw.orders as select n as id, 'r' || n % 3 as region from generate_series(0, 99) as g(n)"
    )
    lab.run(at=day(0))
    return lab


def causes(incidents):
    return {(each["cause"]["origin"], each["cause"]["kind"]): len(each["failures"]) for each in incidents}


def test_a_failure_that_any_rebuild_would_mend_is_not_put_down_to_the_proven_cause(green):
    lab = green.copy()
    schema = lab.server.output(lab.database)["schema"] if lab.server else "main"
    lab.sql(f"{TWICE}; update {schema}.z set region = null where id = 50")

    source, table = sorted(lab.run(at=day(1))["incidents"], key=lambda each: -len(each["failures"]))

    assert causes([source]) == {("source.lab.raw.orders", "duplicate_rows"): len(MARTS)}
    assert "So do 6 other checks" in source["note"]["text"]
    assert (table["cause"]["origin"], len(table["failures"])) == ("model.lab.z", 1)


@pytest.mark.parametrize("green", ["duckdb"], indirect=True)
@pytest.mark.parametrize(("fault", "undos"), [(TWICE, 1), (BLANK, 2)])
def test_what_this_run_built_is_replayed_once_and_a_renaming_view_is_never_counted(green, fault, undos):
    lab = green.copy()
    lab.sql(fault)
    lab.dbt("build", at=day(1))

    with mock.patch.object(DuckSession, "run", autospec=True, side_effect=DuckSession.run) as run:
        (incident,) = lab.triage()["incidents"]

    asked = [call.args[1] for call in run.call_args_list]
    assert (len(incident["failures"]), incident["cause"]["confidence"]) == (len(MARTS), "confirmed")
    assert [sum(f"_{name} AS (" in sql for sql in asked) for name in MARTS] == [undos, 1, 1, 1, 1, 1, 1]
    assert sum("_stg_orders AS (" in sql for sql in asked) == undos + 2
    assert lab.counts("model.lab.stg_orders") == lab.counts("source.lab.raw.orders")
    assert not any('"main"."stg_orders"' in sql and "row_count" in sql for sql in asked)
