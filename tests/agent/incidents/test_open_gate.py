"""The gate does not serve data that nobody has cleared. Real dbt, where the fault depends on what dbt does."""

import json
from datetime import timedelta

import pytest

from support.lab import sources
from support.shop import Shop, run_cli

STOP = "unique_fct_orders_order_id"
STAGING = "select id, amount from {{ source('raw', 'orders') }}"


def project(labs, test, *, on="fct_orders", **files):
    models = {"models": [{"name": on, "columns": [{"name": "amount", "data_tests": [test]}]}]}
    lab = labs(
        {
            "models/sources.yml": sources("orders"),
            "models/stg_orders.sql": STAGING,
            "models/fct_orders.sql": "{{ config(materialized='table') }} select * from {{ ref('stg_orders') }}",
            "models/dim_days.sql": "{{ config(materialized='table') }} select 1 as day",
            "models/schema.yml": json.dumps(models),
            **files,
        }
    )
    lab.sql("create table raw.orders as select range as id, range + 10 as amount from range(300)")
    return lab


def holds(where, *arguments):
    done = run_cli("gate", *arguments, "--project-dir", where.folder, "--format", "json")
    found = {hold["why"] for model in done.json["models"] for hold in model["holds"]}
    assert done.exit_code == bool(found)
    return found


def accept(lab, triaged):
    [incident] = triaged["incidents"]
    assert run_cli("accept", incident["id"], "--project-dir", lab.folder).exit_code == 0
    assert not holds(lab)
    return incident


@pytest.fixture(scope="module")
def accepted_nulls(labs):
    files = {"models/stg_orders.sql": "select id, amount * rate as amount from {{ source('raw', 'orders') }}"}
    lab = project(labs, {"not_null": {"config": {"severity": "warn"}}}, **files)
    lab.sql("alter table raw.orders add column rate int default 1")
    lab.run()
    lab.sql("insert into raw.orders select range, null, 1 from range(300, 330)")
    incident = accept(lab, lab.run())
    assert (incident["cause"]["origin"], incident["cause"]["column"]) == ("source.lab.raw.orders", "amount")
    return lab


def test_an_acceptance_stands_with_its_cause_and_old_evidence_is_dated(accepted_nulls):
    lab = accepted_nulls.copy()

    [incident] = lab.run()["incidents"]

    assert not holds(lab) and "The evidence is from" in incident["note"]["text"]


def test_an_acceptance_does_not_pass_to_an_edit(accepted_nulls):
    lab = accepted_nulls.copy()
    lab.sql("update raw.orders set amount = 7 where amount is null")
    edited = (
        "select id, case when id >= 28 then amount * rate end as amount from {{ source('raw', 'orders') }}"
    )
    lab.write({"models/stg_orders.sql": edited})

    [incident] = lab.run()["incidents"]

    assert incident["cause"]["origin"] == "model.lab.stg_orders"
    assert holds(lab, "fct_orders") == {"pause"} and "No SQL changed in 2" not in incident["note"]["text"]


def test_an_acceptance_does_not_pass_to_another_fault_in_the_data(accepted_nulls):
    lab = accepted_nulls.copy()
    lab.sql(
        "update raw.orders set amount = 7 where amount is null; update raw.orders set rate = null where id < 28"
    )

    [incident] = lab.run()["incidents"]

    assert incident["cause"]["column"] == "rate" and holds(lab, "fct_orders") == {"pause"}


def test_an_acceptance_outlasts_a_harmless_edit(accepted_nulls):
    lab = accepted_nulls.copy()
    lab.write(
        {
            "models/fct_orders.sql": "{{ config(materialized='table') }} select id, amount from {{ ref('stg_orders') }}"
        }
    )

    [incident] = lab.run()["incidents"]

    assert not holds(lab) and "The evidence is from" not in incident["note"]["text"]


NULL = "update raw.orders set amount = null where id < {}"
SAME = "update raw.orders set amount = 10 where id < {}"
COUNTED = "select count(*) from {{ model }} where {{ column_name }} is null having count(*) > 0"
REPEATED = "with r as (select amount from {{ model }} group by amount having count(*) > 1) select * from r"


@pytest.mark.parametrize(
    ("name", "config", "fault"),
    [
        ("not_null", {"limit": 5}, NULL),
        ("unique", {}, SAME),
        (COUNTED, {}, NULL),
        (REPEATED, {}, SAME),
        ("select * from {{ model }} where {{ column_name }} is null limit 3", {}, NULL),
    ],
)
def test_size_is_the_rows_affected_whatever_dbt_counts(labs, name, config, fault):
    files = {"tests/generic/own.sql": f"{{% test own(model, column_name) %}}{name}{{% endtest %}}"}
    lab = project(labs, {"own" if " " in name else name: {"config": {"severity": "warn", **config}}}, **files)
    lab.sql(fault.format(6))
    before = accept(lab, lab.run())
    lab.sql(fault.format(300))

    [after] = lab.run()["incidents"]

    assert before["checks"][0]["size"] == after["checks"][0]["size"]
    assert (before["checks"][0]["rows"], after["checks"][0]["rows"]) == (6, 300)
    assert holds(lab, "fct_orders") == {"pause"}


def test_a_capped_count_that_cannot_be_measured_is_accepted_for_one_run(shop):
    capped = shop.generic("not_null", "stg_customers", "code", limit=5)
    [report] = shop.record({capped: ("warn", 5)}).reports
    shop.cli("accept", report.incident)
    assert not holds(shop)

    shop.record({capped: ("warn", 5)})
    assert holds(shop, "stg_customers") == {"pause"}


@pytest.fixture(scope="module")
def guarded_view(labs):
    files = {
        "models/fct_log.sql": "{{ config(materialized='incremental') }} select * from {{ ref('stg_orders') }}",
        "models/rpt_orders.sql": "select * from {{ ref('fct_orders') }}",
    }
    lab = project(labs, {"not_null": {"config": {"tags": ["mac_stop"]}}}, on="stg_orders", **files)
    lab.run()
    return lab


def test_a_table_built_from_untested_or_bad_rows_is_held_until_it_is_rebuilt(guarded_view):
    lab = guarded_view.copy()
    lab.sql(NULL.format(1))
    lab.run("run")
    assert holds(lab, "fct_orders") == holds(lab, "rpt_orders") == {"not_tested"}
    [incident] = lab.run("test")["incidents"]
    lab.sql("update raw.orders set amount = 1 where amount is null")

    lab.run("test")
    assert holds(lab, "fct_orders") == holds(lab, "rpt_orders") == {"not_rebuilt"}
    assert not holds(lab, "stg_orders", "dim_days")

    lab.run("build")
    assert not holds(lab, "fct_orders", "rpt_orders") and holds(lab, "fct_log") == {"not_rebuilt"}
    released = lab.copy()
    flags = ("--override", "--reason", "Deleted by hand", "--project-dir", released.folder)
    assert run_cli("accept", incident["id"], *flags).exit_code == 0 and not holds(released)
    lab.run("build", "--full-refresh")
    assert not holds(lab)


def test_a_table_that_dbt_skipped_took_in_no_bad_rows(shop):
    shop.record()
    shop.record({STOP: "fail"})
    shop.record(command="test")

    assert not holds(shop)


def test_a_table_rebuilt_from_one_with_bad_rows_has_them_too(shop):
    shop.model("marts/rpt_board", "select * from {{ ref('fct_revenue') }}")
    shop.record()
    shop.record(command="run")
    shop.record({STOP: "fail"}, command="test")
    shop.record(command="test")
    shop.record(select=["rpt_board"])

    assert holds(shop, "rpt_board") == holds(shop, "board_deck") == {"not_rebuilt"}


def test_a_build_that_was_overwritten_holds_what_it_built(guarded_view):
    lab = guarded_view.copy()
    lab.run("build")
    lab.run("docs", "generate")
    assert not holds(lab)

    lab.sql(NULL.format(1))
    lab.dbt("build")
    lab.dbt("docs", "generate")
    assert holds(lab, "stg_orders") == {"not_recorded"}
    assert "overwritten" in " ".join(lab.triage()["notices"])
    lab.run("build", "-s", "dim_days")
    # dbt skipped the mart, so it has the rows of the last good build.
    assert holds(lab, "stg_orders") == {"not_recorded"} and not holds(lab, "fct_orders")
    assert "never recorded" in run_cli("gate", "stg_orders", "--project-dir", lab.folder).out

    lab.sql("update raw.orders set amount = 1 where amount is null")
    lab.run("build")
    assert not holds(lab)


def test_an_unrecorded_build_of_another_target_holds_nothing(guarded_view):
    lab = guarded_view.copy()
    profile = json.loads(lab.profile())
    profile["lab"]["outputs"]["dev"] = profile["lab"]["outputs"]["prod"] | {"schema": "scratch"}
    lab.write({"profiles.yml": json.dumps(profile)})
    lab.run("build")

    lab.dbt("build", "-t", "dev")
    lab.run("build", "-s", "dim_days")

    assert not holds(lab)


def in_schema(folder, schema, state):
    shop = Shop(folder, state=state)
    shop.target = "default"
    for node in shop.nodes.values():
        if node.get("schema") == "main":
            node["schema"] = schema
            node["relation_name"] = node["relation_name"] and node["relation_name"].replace("main", schema)
    output = {"type": "duckdb", "path": "shop.duckdb", "schema": schema}
    (folder / "profiles.yml").write_text(json.dumps({"shop": {"outputs": {"default": output}}}))
    return shop


def test_two_schemas_under_one_target_name_are_two_environments(tmp_path, pager_api):
    state = tmp_path / "state.db"
    production, ci = in_schema(tmp_path / "a", "analytics", state), in_schema(tmp_path / "b", "pr_7", state)
    production.record({STOP: "fail"})
    ci.now += timedelta(days=1)
    ci.record()

    assert len(pager_api.open) == 1
    assert (production.cli("gate").exit_code, ci.cli("gate").exit_code) == (1, 0)
    elsewhere = ("gate", "--project-dir", tmp_path, "--state", state)
    assert [run_cli(*elsewhere, *flags).exit_code for flags in ([], ["--schema", "pr_7"])] == [1, 0]

    (ci.target_path / "manifest.json").unlink()
    ci.triage(exit_code=2)
    production.record()
    assert production.cli("gate").exit_code == 0 and len(pager_api.open) == 1


def test_a_folder_that_moves_to_a_custom_schema_stays_in_its_environment(shop, pager_api):
    shop.record({STOP: "fail"})
    for node in (each for each in shop.nodes.values() if each["resource_type"] == "model"):
        node["config"]["schema"], node["schema"] = "marts", "main_marts"

    assert shop.record().runs_of_history == 1 and pager_api.open == {}


def test_the_gate_names_its_target_and_the_age_of_its_run(shop):
    shop.record({STOP: "fail"})
    shop.record(target="ci")

    done, asked = shop.cli("gate"), shop.cli("gate", "--target", "prod", "--format", "json")

    assert "Target ci, in shop.main: its last recorded run was" in done.out and "days ago" in done.out
    assert (asked.exit_code, asked.json["target"]) == (1, "prod") and asked.json["run"][
        "age_seconds"
    ] > 86_400
