"""One fault fails many tests: each is tried against the proven cause, at little cost."""

import json
from unittest import mock

from mac_agent.tools.warehouse.duck import DuckSession
from support.lab import day, sources

MARTS = ["a", "b", "c"]
ORDERS = "select id, region from {{ source('raw', 'orders') }}"
APPENDED = """{{ config(materialized='incremental') }} select * from {{ ref('stg_orders') }}
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""


def project(labs, **models):
    marts = dict.fromkeys(MARTS, "{{ config(materialized='table') }} select * from {{ ref('stg_orders') }}")
    tested = [{"name": name, "columns": [{"name": "region", "data_tests": ["not_null"]}]} for name in marts]
    tested += [{"name": name, "columns": [{"name": "id", "data_tests": ["unique"]}]} for name in models]
    lab = labs(
        {
            "models/sources.yml": sources("orders"),
            "models/tests.yml": json.dumps({"models": tested}),
            "models/stg_orders.sql": ORDERS,
            **{f"models/{name}.sql": text for name, text in (marts | models).items()},
        }
    )
    lab.sql("create table raw.orders as select n as id, 'r' || n % 3 as region from range(100) as g(n)")
    lab.run(at=day(0))
    return lab


def queries_of(lab):
    with mock.patch.object(DuckSession, "run", autospec=True, side_effect=DuckSession.run) as run:
        triaged = lab.triage()
    return triaged["incidents"], [call.args[1] for call in run.call_args_list]


def test_a_table_that_this_run_built_is_replayed_once_and_a_renaming_view_is_never_counted(labs):
    lab = project(labs)
    lab.sql("update raw.orders set region = null where id < 5")
    lab.dbt("build", at=day(1))

    (incident,), asked = queries_of(lab)

    assert (len(incident["failures"]), incident["cause"]["confidence"]) == (3, "confirmed")
    assert [sum(f"_{name} AS (" in sql for sql in asked) for name in MARTS[1:]] == [1, 1]
    assert lab.counts("model.lab.stg_orders") == [100, 100]
    assert not any('"main"."stg_orders"' in sql for sql in asked)


def test_an_incremental_table_that_any_rebuild_would_mend_is_not_put_down_to_the_proven_cause(labs):
    lab = project(labs, z=APPENDED)
    lab.sql("insert into z select * from z where id = 50; update raw.orders set region = null where id < 5")

    incidents = lab.run(at=day(1))["incidents"]

    assert {each["cause"]["origin"]: len(each["failures"]) for each in incidents} == {
        "source.lab.raw.orders": 3,
        "model.lab.z": 1,
    }
