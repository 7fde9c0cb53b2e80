import json
import shutil

import pytest

from mac_agent.agent.worker.job_payload import JobPayload
from mac_agent.lineage.columns.lineage import ColumnLineage
from mac_agent.lineage.columns.views import view
from mac_agent.lineage.dbt.artifacts import read_artifacts, read_sql
from mac_agent.lineage.dbt.schemas import written_schemas
from mac_agent.tools.store.database import Store
from mac_agent.tools.store.environments import list_environments
from support.lab import day, sources
from support.shop import run_cli

TARGETS = {name: {"type": "duckdb", "path": "lab.duckdb", "schema": name} for name in ("prod", "ci")}
FILES = {
    "profiles.yml": json.dumps({"lab": {"target": "prod", "outputs": TARGETS}}),
    "models/sources.yml": sources("orders"),
    "models/stg.sql": "select id, amount from {{ source('raw', 'orders') }}",
    "models/kept.sql": "select id, amount from {{ ref('stg') }} where id >= 0",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select id, amount from {{ ref('kept') }}",
    "models/mart.sql": "{{ config(materialized='table') }} select id, amount from {{ ref('inlined') }}",
    "models/other.sql": "select id from {{ ref('stg') }}",
    "models/schema.yml": "models: [{name: mart, columns: [{name: amount, data_tests: [not_null]}]}]",
}
CI = ("build", "--select", "mart", "--target", "ci", "--defer", "--state", "prod")


@pytest.fixture(scope="module")
def deferred(labs):
    """Production is green. CI passes once, and then meets nulls in the source."""
    lab = labs(FILES)
    lab.sql("create table raw.orders as select n as id, 5 as amount from range(100) t(n)")
    lab.run(at=day(0))
    (lab.folder / "prod").mkdir()
    shutil.copy(lab.folder / "target" / "manifest.json", lab.folder / "prod")
    shutil.rmtree(lab.folder / "target")
    lab.run(*CI, at=day(1))
    lab.sql("insert into raw.orders select n, null from range(100, 130) t(n)")
    return lab, lab.run(*CI, at=day(2))


def cli(lab, *args):
    done = run_cli(*args, "--project-dir", lab.folder, "--profiles-dir", lab.folder, "--format", "json")
    assert done.exit_code == 0, done.err
    return done.json


def schemas(lab):
    nodes = read_artifacts(lab.folder / "target").project.nodes.values()
    return {node.name: node.schema for node in nodes if node.kind == "model" and node.relation}


def test_column_lineage_passes_through_deferred_models(deferred):
    project = read_sql(deferred[0].folder / "target")

    found = view(ColumnLineage(project), "mart.amount").as_json()

    assert found["complete"] and "source.lab.raw.orders" in str(found)


def test_the_cause_is_found_above_the_deferred_models(deferred):
    (incident,) = deferred[1]["incidents"]

    cause = incident["cause"]
    assert (cause["origin"], cause["kind"], cause["confidence"]) == (
        "source.lab.raw.orders",
        "null_spike",
        "confirmed",
    )


def test_ci_counts_what_it_read_and_keeps_its_history_to_itself(deferred):
    lab = deferred[0]

    with lab.workspace() as workspace, Store(workspace.state) as store:
        found = {each.target: each for each in list_environments(store)}
        with store.reading(found["ci"]) as ci:
            assert [build.rows for build in ci.builds("model.lab.kept", 9)] == [100, 130]
    assert {name: each.schemas for name, each in found.items()} == {"prod": ("lab.prod",), "ci": ("lab.ci",)}
    assert lab.counts("model.lab.kept") == [100]
    assert cli(lab, "incidents", "--target", "prod") == {"incidents": []}


def test_a_worker_gets_both_places_of_a_deferred_node(deferred):
    lab = deferred[0]
    with lab.workspace() as workspace:
        payload = JobPayload.of(read_artifacts(workspace.target_path).project, workspace, measured=True)

    project = JobPayload.unpack(payload.pack()).project

    assert project.nodes["model.lab.kept"].schema == "prod" and set(written_schemas(project)) == {"lab.ci"}


def test_trace_reads_the_deferred_tables(deferred, monkeypatch):
    monkeypatch.chdir(deferred[0].folder)

    steps = cli(deferred[0], "trace", "mart", "id=7", "--target", "ci")["steps"]

    assert {step["label"]: step["rows"] for step in steps} == dict.fromkeys(
        ("raw.orders", "stg", "kept", "inlined", "mart"), 1
    )


def test_without_the_state_the_sql_of_the_run_still_names_the_parent(deferred):
    lab = deferred[0].copy()
    with lab.results() as results:
        results["args"]["state"] = "gone"

    assert schemas(lab) == {"mart": "ci", "kept": "prod", "stg": "ci", "other": "ci"}


def test_a_parent_that_ci_has_built_is_deferred_only_if_the_state_is_favored(deferred):
    lab = deferred[0].copy()
    lab.sql("create table ci.kept as select 1 as id, 5 as amount")

    lab.dbt(*CI)
    assert schemas(lab)["kept"] == "ci"
    lab.dbt(*CI, "--favor-state")
    assert schemas(lab) == {"mart": "ci", "kept": "prod", "stg": "prod", "other": "ci"}


def test_a_change_in_what_is_deferred_is_no_edit(deferred):
    lab = deferred[0].copy()
    load = "insert into raw.orders select n, null from range(100, 130) t(n)"
    repair = "delete from raw.orders where amount is null"
    whole = (*CI[:2], "+mart", *CI[3:])
    causes = []
    for number, (good, bad) in enumerate([(CI, whole), (whole, CI)]):
        lab.sql(repair)
        lab.run(*good, at=day(3 + 2 * number))
        lab.sql(f"{load}; drop schema ci cascade")
        causes += [each["cause"] for each in lab.run(*bad, at=day(4 + 2 * number))["incidents"]]

    assert [(each["origin"], each["kind"]) for each in causes] == [
        ("source.lab.raw.orders", "null_spike")
    ] * 2
