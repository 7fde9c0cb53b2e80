"""A store that commit 710d5d9 wrote, at revision 0001, opens whole.

store_0001.json holds its rows after `a_week`, below, and an `accept` of the Pause.
"""

import json
from datetime import datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from mac_agent.tools.store.database import Store, upgrade
from support.lab import day, sources
from support.shop import run_cli

ROWS = Path(__file__).with_name("store_0001.json")
TESTS = [
    {"name": "fct_orders", "columns": [{"name": "amount", "data_tests": ["not_null"]}]},
    {
        "name": "dim_stores",
        "columns": [{"name": "id", "data_tests": [{"unique": {"config": {"severity": "warn"}}}]}],
    },
]
FILES = {
    "models/sources.yml": sources("orders", "stores"),
    "models/fct_orders.sql": "{{ config(materialized='table') }} select * from {{ source('raw', 'orders') }}",
    "models/dim_stores.sql": "{{ config(materialized='table') }} select * from {{ source('raw', 'stores') }}",
    "models/schema.yml": json.dumps({"models": TESTS}),
}


def a_week(lab, after_each_load):
    lab.sql(
        "create table raw.orders (id int, amount int); create table raw.stores as select range as id from range(40)"
    )
    for number in range(8):
        amount = "null" if number == 7 else "range % 9"
        lab.sql(
            f"insert into raw.orders select range, {amount} from range({number * 30}, {number * 30 + 30})"
        )
        if number == 7:
            lab.sql("insert into raw.stores select range from range(6)")
        after_each_load(number)


def restore(state):
    with Store(state, migrate=False) as store, store.transaction() as connection:
        assert upgrade(connection, "0001")
        tables, stored = sa.MetaData(), json.loads(ROWS.read_bytes())
        tables.reflect(connection)
        for table in (each for each in tables.sorted_tables if stored.get(each.name)):
            readers = {sa.DateTime: datetime.fromisoformat, sa.JSON: json.loads}
            for column in table.c:
                read = next((each for kind, each in readers.items() if isinstance(column.type, kind)), None)
                for row in stored[table.name] if read else ():
                    row[column.name] = row[column.name] and read(row[column.name])
            connection.execute(table.insert(), stored[table.name])
            if "id" in table.c and isinstance(table.c.id.type, sa.Integer) and "://" in state:
                connection.exec_driver_sql(f"select setval('{table.name}_id_seq', max(id)) from {table.name}")
    return next(json.loads(row["body"])["key"] for row in stored["mac_outbox"] if row["service"] == "pager")


@pytest.fixture(scope="module")
def bad_day(labs):
    lab = labs(FILES)
    a_week(lab, lambda _: None)
    lab.dbt("build", at=day(8))
    return lab


@pytest.fixture(params=["sqlite", "postgres"])
def state(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "state.db")
    server = request.getfixturevalue("postgres")
    return server.url(server.create_database())


def test_nothing_pages_twice_the_acceptance_stands_and_the_old_page_resolves(
    bad_day, state, pager_api, monkeypatch
):
    lab, key = bad_day.copy(), restore(state)
    monkeypatch.chdir(lab.folder)

    def cli(*arguments):
        return run_cli(*arguments, "--state", state, "--format", "json")

    dry = cli("triage", "--dry-run").json
    with Store(state, migrate=False) as store:
        assert store.revision() == "0001"
    triaged = cli("triage").json

    assert triaged["run"]["runs_of_history"] == dry["run"]["runs_of_history"] == 7
    assert [(each["tier"], each["state"]) for each in triaged["incidents"]] == [
        ("stop", "open"),
        ("pause", "accepted"),
    ]
    assert pager_api.requests == []
    assert (cli("gate", "fct_orders").exit_code, cli("gate", "dim_stores").exit_code) == (1, 0)

    lab.sql("update raw.orders set amount = 1 where amount is null")
    lab.dbt("build", at=day(9))
    cli("triage")
    assert [(each["event_action"], each["dedup_key"]) for each in pager_api.events] == [("resolve", key)]
    assert cli("gate").exit_code == 0


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("insert into raw.orders select range, null from range(240, 270)", "null_spike"),
        ("alter table raw.orders rename amount to total", "schema_change"),
    ],
)
def test_the_first_bad_run_after_the_upgrade_is_compared_with_the_old_profiles(
    bad_day, state, pager_api, monkeypatch, fault, kind
):
    lab = bad_day.copy()
    restore(state)
    # As the store was before its last run: seven green days.
    with Store(state, migrate=False) as store, store.transaction() as connection:
        for statement in (
            "delete from mac_outbox",
            "delete from mac_incidents",
            "delete from mac_builds where slot > '2026-03-09'",
            "delete from mac_runs where slot > '2026-03-09'",
            "update mac_nodes set ran_at = '2026-03-08 06:00:00.000000', passed_at = '2026-03-08 06:00:00.000000'",
        ):
            connection.exec_driver_sql(statement)
    monkeypatch.chdir(lab.folder)
    lab.sql(
        "delete from raw.orders where id >= 210; create or replace table raw.stores as select range as id from range(40)"
    )
    lab.sql(fault)
    lab.dbt("build", at=day(7))

    (incident,) = run_cli("triage", "--state", state, "--format", "json").json["incidents"]

    assert (incident["cause"]["origin"], incident["cause"]["kind"]) == ("source.lab.raw.orders", kind)
    assert incident["cause"]["confidence"] == "confirmed"
    assert "changed type" not in json.dumps(incident)


def test_a_green_run_in_another_schema_does_not_take_the_store_over(bad_day, state, pager_api, monkeypatch):
    lab = bad_day.copy()
    restore(state)
    monkeypatch.chdir(lab.folder)
    lab.sql("update raw.orders set amount = 1 where amount is null")
    lab.write({"profiles.yml": lab.profile().replace('"type"', '"schema": "pr_7", "type"')})
    lab.dbt("build", at=day(9))

    triaged = run_cli("triage", "--state", state, "--format", "json").json

    assert (triaged["run"]["runs_of_history"], triaged["resolved"], pager_api.events) == (0, [], [])
