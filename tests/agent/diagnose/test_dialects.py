"""Whole diagnoses in the dialects of warehouses that are not here. Each query is parsed, and run on DuckDB."""

import json
import re
from unittest import mock

import pytest
import sqlglot
from sqlglot import exp

from mac_agent.lineage.dbt.project import Project
from mac_agent.tools.warehouse.base import SessionError
from mac_agent.tools.warehouse.duck import DuckSession
from support.lab import day, sources

HASHES = {
    "snowflake": "hash",
    "bigquery": "farm_fingerprint",
    "redshift": "fnv_hash",
    "databricks": "xxhash64",
}
# In capitals, as Snowflake holds them.
BATCH = """select n as ID, n % 10 + 1 as SHOP_ID, cast(20 + n % 7 as numeric(12, 2)) as AMOUNT,
    cast(30 + n % 5 as text) as FEE, case when n % 2 = 0 then 'new' else 'old' end as STATE, n % 3 = 0 as IS_PAID,
    timestamp '2026-03-01' + (n - 1) * interval '72 minutes' as SOLD_AT
    from generate_series({0} * 20 + 1, {0} * 20 + 20) as g(n)"""
NEW = "where id > 60"
# A table for each fault, which comes with the fourth batch of 20 rows; and the test that it fails.
FAULTS = {
    "short": (
        "delete from {} where id between 11 and 40",
        "select count(*) as n from {} having count(*) < 55",
    ),
    "twice": (
        f"insert into {{0}} select * from {{0}} {NEW}",
        "select id from {} group by id having count(*) > 1",
    ),
    "blank": (f"update {{}} set amount = null {NEW}", "select id from {} where amount is null"),
    "code": (
        "update {} set state = 'odd' where id > 74",
        "select id from {} where state not in ('new', 'old')",
    ),
    "cents": (f"update {{}} set amount = amount * 100 {NEW}", "select id from {} where amount > 99"),
    "restated": ("update {} set fee = '0' where id < 9", "select id from {} where cast(fee as int) < 9"),
    "future": (
        f"update {{}} set sold_at = sold_at + interval '900 days' {NEW}",
        "select id from {} where sold_at > cast('2027-01-01' as timestamp)",
    ),
    "orphans": (
        "update {} set shop_id = 99 where id > 74",
        "select s.id from {} as s left join {{{{ source('raw', 'shops') }}}} as p on p.id = s.shop_id where p.id is null",
    ),
}
PROJECT = {"models/sources.yml": sources(*FAULTS, "shops")}
for name, (_, test) in FAULTS.items():
    PROJECT[f"models/stg_{name}.sql"] = f"select * from {{{{ source('raw', '{name}') }}}}"
    PROJECT[f"tests/is_not_{name}.sql"] = test.format(f"{{{{ ref('stg_{name}') }}}}")
PLANT = "; ".join(fault.format(f"raw.{name}") for name, (fault, _) in FAULTS.items())


def load(lab, number):
    verb = "insert into raw.{}" if number else "create table raw.{} as"
    lab.sql("; ".join(f"{verb.format(name)} {BATCH.format(number)}" for name in FAULTS))


def artifacts(lab):
    return {
        f"target/{name}": (lab.folder / "target" / name).read_text()
        for name in ("manifest.json", "run_results.json")
    }


@pytest.fixture(scope="module")
def days(labs):
    """The lab after three batches, and dbt's artifacts of a good day and of the bad one."""
    lab = labs(PROJECT)
    lab.sql("create table raw.shops as select n as ID from generate_series(1, 10) as g(n)")
    for number in range(3):
        load(lab, number)
    lab.dbt("build")
    bad = lab.copy()
    load(bad, 3)
    bad.sql(PLANT)
    bad.dbt("build")
    return lab, artifacts(lab), artifacts(bad)


def as_duckdb(text, dialect):
    def for_duckdb(part):
        if isinstance(part, exp.Func) and part.sql(dialect).lower().startswith(f"{HASHES[dialect]}("):
            return exp.Anonymous(this="hash", expressions=list(part.iter_expressions()))
        return part

    written = sqlglot.parse_one(text, dialect=dialect).transform(for_duckdb, copy=False).sql("duckdb")
    # sqlglot leaves in Redshift's longest length, and BigQuery's one name for these two parts.
    return written.replace("TEXT(MAX)", "TEXT").replace(
        '"information_schema.columns"', "information_schema.columns"
    )


@pytest.mark.parametrize("dialect", HASHES)
def test_every_query_of_a_diagnosis_parses_and_each_origin_is_found(days, dialect):
    lab, good, bad = days
    lab, run, asked, refused = lab.copy(), DuckSession.run, [], []

    def translated(session, text, seconds):
        asked.append(text)
        try:
            return run(session, as_duckdb(text, dialect), seconds)
        except SessionError as error:
            refused.append((str(error)[:300], text[:600]))
            raise

    def triage(files, at):
        quote = "`" if dialect in ("bigquery", "databricks") else json.dumps('"')[1:-1]
        lab.write(
            {
                name: re.sub(r'\\"(\w+)\\"', lambda m: quote + m[1] + quote, text)
                for name, text in files.items()
            }
        )
        lab.redate(at)
        with (
            mock.patch.object(Project, "dialect", dialect),
            mock.patch.object(DuckSession, "run", translated),
        ):
            return lab.triage()

    assert triage(good, day(2))["notices"] == []
    load(lab, 3)
    lab.sql(PLANT)
    incidents = triage(bad, day(3))["incidents"]

    assert refused == []
    assert len(asked) > 50
    assert sorted(str(each["cause"]["origin"]) for each in incidents) == sorted(
        f"source.lab.raw.{name}" for name in FAULTS
    )
    for evidence in (each for incident in incidents for each in incident["evidence"] if each["sql"]):
        assert isinstance(sqlglot.parse_one(evidence["sql"], dialect=dialect), exp.Query)
