"""Runs every six hours, over sources that are upserted or hold documents, and tests with a `where`."""

import json

import pytest

from support.lab import day, first_line, sources

IS_SIZED = {"accepted_values": {"arguments": {"values": ["s"]}, "config": {"where": "state = 'open'"}}}


def _tests(warn_if):
    tested = {
        "crates": {"size": IS_SIZED},
        "priced": {"id": "unique"},
        "people": {"email": "unique"},
        "plugs": {"plug": "not_null"},
        "notes": {"body": {"not_null": {"config": {"warn_if": warn_if}}}},
    }
    models = [
        {"name": model, "columns": [{"name": name, "data_tests": [test]} for name, test in columns.items()]}
        for model, columns in tested.items()
    ]
    return {"models/tests.yml": json.dumps({"models": models})}


FILES = {
    "dbt_project.yml": "name: lab\nprofile: lab\ndata_tests: {+severity: warn}\n",
    "models/sources.yml": sources("crates", "sites", "prices", "people", "plugs", "visits", "trips"),
    "models/crates.sql": """select "Size" as size, "Crate State" as state from {{ source('raw', 'crates') }}""",
    "models/priced.sql": """select c.id, price from {{ source('raw', 'crates') }} as c
        join {{ source('raw', 'sites') }} as s on s.id = c.id
        join {{ source('raw', 'prices') }} as p on p.region = s.region and p.size = c."Size" """,
    "models/people.sql": "select lower(email) as email from {{ source('raw', 'people') }}",
    "models/plugs.sql": "select payload ->> 'plug' as plug from {{ source('raw', 'plugs') }}",
    "models/notes.sql": """select cast(null as text) as body from {{ source('raw', 'people') }}
        where email like 'p_@x' """,
    "tests/mostly_real.sql": """select 1 as short
        where (select count(*) from {{ source('raw', 'visits') }} where is_test) > 50
        and exists (select 1 from {{ source('raw', 'people') }})""",
    "tests/in_order.sql": "select id from {{ source('raw', 'trips') }} where stop <= start",
    **_tests("> 20"),
}
TABLES = """
    create table raw.crates as from (values (1, 's', 'open'), (2, 'm', 'open'), (3, 'l', 'shut'))
        as c(id, "Size", "Crate State");
    create table raw.sites as from (values (1, 'north'), (2, 'north'), (3, 'south')) as s(id, region);
    create table raw.prices as select *, 1.0 as price
        from (values ('north'), ('south')) as r(region), (values ('s'), ('m')) as s(size);
    create table raw.people (email text, updated_at timestamp);
    create table raw.plugs (id int, payload json);
    create table raw.visits (id int, is_test boolean);
    create table raw.trips (id int, start timestamp, stop timestamp)"""
FAULTS = """
    insert into raw.prices values ('north', 's', 2);
    update raw.people set email = 'P1@X' where email = 'p620@x';
    update raw.plugs set payload = '{"socket": "a"}' where id > 600;
    update raw.visits set is_test = true where id > 600;
    update raw.trips set stop = stop - interval 3 hour where id > 600"""


def load(lab, number):
    at = f"timestamp '{day(number / 4):%F %T}'"
    rows = f"from generate_series({100 * number + 1}, {100 * number + 100}) as g(n)"
    lab.sql(f"""
        update raw.people set updated_at = {at} where email like 'p_@x';
        insert into raw.people select 'p' || n || '@x', {at} {rows};
        insert into raw.plugs select n, '{{"plug": "a"}}' {rows};
        insert into raw.visits select n, n % 50 = 0 {rows};
        insert into raw.trips select n, {at} - interval 1 hour, {at} {rows}""")


def by_origin(run):
    return {each["cause"]["origin"].split(".", 2)[2]: each for each in run["incidents"]}


@pytest.fixture(scope="module")
def runs(labs):
    lab = labs(FILES)
    lab.sql(TABLES)
    load(lab, 0)
    first = by_origin(lab.run(at=day(0)))
    for number in range(1, 6):
        load(lab, number)
        lab.redate(day(number / 4))
        lab.triage()
    load(lab, 6)
    lab.sql(FAULTS)
    lab.write(_tests("> 0"))
    return first, by_origin(lab.run(at=day(1.5)))


@pytest.fixture
def found(runs):
    return runs[1]


def test_a_test_with_a_where_is_followed_upstream_with_the_columns_that_it_reads(runs):
    assert first_line(runs[0]["raw.crates"]) == "Size of raw.crates has 1 new value, in 1 row."


def test_a_lookup_whose_key_is_matched_to_two_tables_has_duplicates(found):
    cause = found["raw.prices"]["cause"]

    assert (cause["kind"], cause["confidence"]) == ("duplicate_rows", "confirmed")


def test_a_fault_inside_a_document_or_in_a_computed_key_is_found(found):
    assert found["raw.plugs"]["cause"]["kind"] == "null_spike"
    assert found["raw.people"]["cause"]["kind"] == "duplicate_rows"


def test_a_flag_that_a_whole_load_flips_is_found(found):
    assert "is_test is true in 100 rows" in first_line(found["raw.visits"])


def test_rows_that_were_upserted_are_not_called_lost(found):
    assert "lost" not in json.dumps(found["raw.visits"]["evidence"])
    assert "Usual volume and values: raw.people" in json.dumps(found["raw.visits"]["evidence"])


def test_a_clock_is_put_right_in_the_direction_that_the_note_gives(found):
    assert "With stop moved 3 hours later, in_order passes" in found["raw.trips"]["note"]["text"]


def test_a_new_threshold_is_not_called_new_sql(found):
    (incident,) = (each for each in found.values() if each["cause"]["kind"] == "test_changed")

    assert first_line(incident) == "The test not_null_notes_body was changed: warn_if."
    # As many rows fail as each load updates.
    assert "whole gap" not in json.dumps(incident)
