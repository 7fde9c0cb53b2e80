import json
from contextlib import chdir

import pytest

from support.lab import sources
from support.shop import run_cli

FILES = {
    "models/sources.yml": sources("orders", "customers"),
    "models/stg_orders.sql": """
        select cast(id as integer) as order_id, upper(trim(ref)) as ref, md5(id) as order_key, customer, status
        from {{ source('raw', 'orders') }}""",
    "models/int_live.sql": """
        {{ config(materialized='ephemeral') }}
        with kept as (select * from {{ ref('stg_orders') }} where order_id > 0 and status <> 'void')
        select order_id as sale_id, ref, customer from kept""",
    "models/fct_sales.sql": """
        {{ config(materialized='table') }}
        select sale_id, ref, city from {{ ref('int_live') }} as s
        join {{ source('raw', 'customers') }} as c on s.customer = c.name""",
}
TOTALS = {
    **FILES,
    "models/by_city.sql": """
        {{ config(materialized='table') }}
        select city, count(*) as sales from {{ ref('fct_sales') }} where sale_id <> 5 group by city""",
    "models/latest.sql": """
        select name, (select max(order_id) from {{ ref('stg_orders') }}) as newest
        from {{ source('raw', 'customers') }}""",
}


@pytest.fixture(scope="module")
def lab(labs, request):
    return built(labs(FILES, getattr(request, "param", "duckdb")))


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def totals(labs, request):
    more = """
        insert into raw.orders values ('005', 'a5', 'north', 'paid'), ('006', 'a6', 'north', 'paid')"""
    return built(labs(TOTALS, request.param), more)


def built(lab, *statements):
    lab.sql("""
        create table raw.orders as select * from (values
            ('001', ' a1', 'north', 'paid'), ('002', 'a2', 'north', 'void'),
            ('003', 'a3', 'south', 'paid'), ('004', 'a4', 'west', 'paid')) as t (id, ref, customer, status);
        create table raw.customers as select * from (values
            ('north', 'Oslo'), ('south', 'Rome'), ('south', 'Bari')) as t (name, city)""")
    for each in statements:
        lab.sql(each)
    lab.dbt("build")
    return lab


@pytest.fixture(autouse=True)
def inside(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)


def whole_trace(lab, *args):
    with chdir(lab.folder):
        done = run_cli("trace", *args, "--format", "json")
    assert done.exit_code == 0, done.err
    return {part: {each["label"]: each for each in found} for part, found in done.json.items()}


def traced(lab, *args):
    return whole_trace(lab, *args)["steps"]


def fates(steps):
    return [step["fate"] for step in steps.values()]


@pytest.mark.parametrize("lab", ["duckdb", "postgres"], indirect=True)
def test_a_record_is_followed_through_casts_renames_and_an_ephemeral_model(lab):
    steps = traced(lab, "fct_sales", "sale_id=1")

    assert [step["column"] for step in steps.values()] == ["id", "order_id", "sale_id", "sale_id"]
    assert fates(steps) == ["found", "carried", "carried", "carried"]
    assert not (lab.folder / ".mac-agent").exists()


@pytest.mark.parametrize(
    ("start", "model", "fate", "why"),
    [
        (("raw.orders", "id=002"), "int_live", "dropped", "status <> 'void'"),
        (("fct_sales", "sale_id=4"), "fct_sales", "dropped", "inner join to customers"),
        (("stg_orders", "order_id=3"), "fct_sales", "multiplied", "raw.customers on name"),
    ],
)
def test_it_names_the_clause_that_drops_or_multiplies(lab, start, model, fate, why):
    step = traced(lab, *start)[model]

    assert step["fate"] == fate and why in step["why"]


def test_a_total_is_followed_through_its_grouping_and_a_join_to_the_rows_that_it_counts(totals):
    found = whole_trace(totals, "by_city", "city=Oslo")

    # Order 2 is void, and by_city leaves out order 5.
    orders = found["made_from"]["raw.orders"]
    assert sorted(row["id"] for row in orders["sample"]) == ["001", "006"]
    assert found["stops"] == {}
    for each in found["made_from"].values():
        assert len(totals.sql(each["sql"])) == each["rows"] == 2
        assert "hash" not in each["sql"].lower() and "md5(coalesce" not in each["sql"].lower()


def test_it_shows_the_joined_rows_downstream_and_says_where_the_key_ends(totals):
    with chdir(totals.folder):
        done = run_cli("trace", "raw.orders", "id=003")

    assert "In fct_sales, the record is also made from:" in done.out
    assert "name=south, city=Bari" in done.out and "Oslo" not in done.out
    assert """WHERE "name" IN ('south')""" in done.out
    assert "Stopped at by_city: it reads fct_sales and does not keep sale_id." in done.out


def test_rows_that_cannot_be_told_apart_are_not_guessed(totals):
    found = whole_trace(totals, "latest", "name=north")["made_from"]["stg_orders"]

    assert found["rows"] is None and "not known" in found["why"]


def test_it_says_where_sql_could_not_be_followed(lab, monkeypatch):
    monkeypatch.setattr("mac_agent.agent.diagnose.provenance.walk.MAX_STEPS", 1)

    assert "over 1 steps" in whole_trace(lab, "fct_sales", "sale_id=1")["stops"]["fct_sales"]["why"]


def test_a_recased_key_and_a_surrogate_key_lead_back_to_the_source(lab):
    key = "dc5c7986daef50c1e02ab09b442ee34f"

    assert traced(lab, "fct_sales", "ref=A1")["raw.orders"]["rows"] == 1
    assert traced(lab, "stg_orders", f"order_key={key}")["raw.orders"]["rows"] == 1


@pytest.fixture
def budget(lab):
    path = lab.folder / "mac-agent.yaml"
    yield lambda queries: path.write_text(f"warehouse: {{max_queries: {queries}}}")
    path.unlink()


def test_whatever_the_budget_what_was_found_is_shown_and_the_rest_is_owned_up_to(lab, budget):
    whole = {label: step["rows"] for label, step in traced(lab, "raw.orders", "id=002").items()}
    seen = set()
    for queries in range(20):
        budget(queries)

        steps = traced(lab, "raw.orders", "id=002")

        for label, step in steps.items():
            assert step["rows"] == whole[label] or (step["rows"] is None and "max_queries" in step["why"])
        why = steps["int_live"]["why"]
        seen.add((steps["int_live"]["fate"], "max_queries" in why, "status <> 'void'" in why))
    assert seen == {("unknown", True, False), ("dropped", True, False), ("dropped", False, True)}


def test_a_record_that_was_not_looked_for_is_not_called_missing(lab, budget):
    budget(0)

    done = run_cli("trace", "fct_sales", "sale_id=1", "--project-dir", lab.folder)

    assert "Could not look in 4 of 4 places" in done.out and "not found" not in done.out


def test_filters_that_were_not_tried_are_not_cleared(lab, monkeypatch):
    monkeypatch.setattr("mac_agent.agent.reports.trace.reasons._MAX_TRIES", 2)

    assert "the rest were not tried" in traced(lab, "raw.orders", "id=002")["int_live"]["why"]


def test_a_value_stays_text_and_mistakes_name_the_mend(lab):
    here = ("--project-dir", lab.folder)

    assert set(fates(traced(lab, "fct_sales", "ref=x' or '1'='1"))) == {"absent"}
    assert "Did you mean sale_id?" in run_cli("trace", "fct_sales", "sale=1", *here).err
    assert run_cli("trace", "fct_sales", "1", *here).exit_code == 2


def test_a_seed_that_loads_a_source_is_followed_as_that_source(labs):
    declared = {"sources": [{"name": "till", "schema": "main", "tables": [{"name": "raw_sales"}]}]}
    lab = labs(
        {
            "seeds/raw_sales.csv": "id\n1\n",
            "models/sources.yml": json.dumps(declared),
            "models/sales.sql": "select id from {{ source('till', 'raw_sales') }}",
        }
    )
    lab.dbt("seed")
    lab.dbt("run")

    assert list(traced(lab, "raw_sales", "id=1")) == ["till.raw_sales", "sales"]
    for name in ("raw_sales", "seeds/raw_sales.csv"):
        assert "└── sales" in run_cli("lineage", name, "--project-dir", lab.folder).out
