"""The SQL of every profile statistic and detector: run on DuckDB and Postgres, and written for the rest."""

import math
from dataclasses import dataclass, field
from itertools import product
from unittest import mock

import pytest
import sqlglot
from sqlglot import ErrorLevel, exp

from mac_agent.agent.diagnose.baseline.lenses import ColumnSql
from mac_agent.agent.diagnose.baseline.profile import ColumnProfile, TableProfile
from mac_agent.agent.diagnose.baseline.scans import MAX_LONG_ROWS, take_profiles
from mac_agent.agent.diagnose.baseline.survey import Survey
from mac_agent.agent.diagnose.investigator import Investigator
from mac_agent.agent.diagnose.probes import Probes
from mac_agent.agent.incidents.findings import Claim, Evidence
from mac_agent.agent.triage.grounding import ungrounded
from mac_agent.lineage.dbt.project import Node
from mac_agent.tools.warehouse.base import QueryFailed
from mac_agent.tools.warehouse.connect import open_warehouse
from support.lab import day, sources

OTHERS = ["snowflake", "bigquery", "redshift", "databricks"]
# Each column of a four-row table: its type, and its values but for a null.
COLUMNS = {
    "small": ("smallint", "-2", "0", "8"),
    "big": ("bigint", "9223372036854775807", "-9223372036854775807", "1"),
    "netAmt": ("numeric(12, 2)", "1.5", "2.5", "4"),
    "single": ("real", "1.5", "2.5", "4"),
    "wild": ("double precision", "'NaN'", "'-Infinity'", "3"),
    "extreme": ("double precision", "1e-200", "1e200", "3"),
    "flag": ("boolean", "true", "false", "true"),
    "words": ("varchar(20)", "'it''s'", "''", "'é'"),
    "padded": ("char(4)", "'1'", "'2'", "'x'"),
    "figures": ("text", "'1.5'", "'-2'", "'1e999'"),
    "dates": ("text", "'2026-03-01'", "'2026-03-02 10:30:00'", "'2026-13-45'"),
    "day": ("date", "'2026-03-01'", "'2026-03-02'", "'2026-03-02'"),
    "stamp": ("timestamp", "'2026-03-01 10:00:00.5'", "'infinity'", "'-infinity'"),
    "zoned": ("timestamptz", "'2026-03-01 10:00+09'", "'2026-03-02 10:00+09'", "'2026-03-03 10:00+09'"),
    "birth_date": ("date", "'1980-03-01'", "'1990-03-02'", "'2000-03-02'"),
    "clock": ("time", "'10:00'", "'11:00'", "'12:00'"),
    "span": ("interval", "'1 day'", "'2 days'", "'3 days'"),
    # Named so as to hold "date" and "int".
    "state": ("update_hint", "'new'", "'old'", "'old'"),
    "token": ("uuid", *(f"'00000000-0000-0000-0000-00000000000{n}'" for n in range(3))),
    "doc": ("json", "'{}'", "'[1]'", "'2'"),
    "tags": ("integer[]", "array[1]", "array[2]", "array[1, 2]"),
    "raw": ("bytea", "'a'", "'b'", "'c'"),
}


@pytest.fixture(
    scope="module", params=[("duckdb", 4), ("duckdb", MAX_LONG_ROWS + 1), ("postgres", 4)], ids=str
)
def profiles(request, labs):
    """Of a table with every common type, and of an empty one like it. The size chooses the scan."""
    dialect, size = request.param
    lab = labs({}, dialect)
    lab.sql("create type update_hint as enum ('new', 'old')")
    declared = ", ".join(f'"{name}" {kind}' for name, (kind, *_) in COLUMNS.items())
    rows = [*zip(*(values for _, *values in COLUMNS.values()), strict=True), ["null"] * len(COLUMNS)]
    lab.sql(f"create table raw.typed ({declared}); create table raw.empty ({declared})")
    lab.sql("; ".join(f"insert into raw.typed values ({', '.join(row)})" for row in rows))
    nodes = [Node(name, "source", name, relation=f"raw.{name}") for name in ("typed", "empty")]
    with lab.workspace() as workspace, open_warehouse(workspace, "prod") as warehouse:
        for node, columns in zip(nodes, warehouse.columns(nodes).values(), strict=True):
            node.columns = columns
        return take_profiles([Survey(node, dialect, size) for node in nodes], warehouse.query)


def test_every_common_type_is_profiled_and_can_be_stored(profiles):
    typed, empty = profiles

    assert {name: column.filled for name, column in typed.columns.items()} == dict.fromkeys(COLUMNS, 3)
    assert TableProfile.model_validate_json(typed.model_dump_json()) == typed
    assert empty.rows == 0
    assert all(column == ColumnProfile(type=column.type) for column in empty.columns.values())


def test_the_statistics_are_the_same_on_each_warehouse(profiles):
    columns = profiles[0].columns
    small, amount, dates = columns["small"], columns["netAmt"], columns["dates"]

    assert (small.total, small.squares, small.negatives, small.zeros) == (6, 68, 1, 1)
    assert (amount.total, amount.floor, amount.ceiling, amount.is_number) == (8, 0, 2, True)
    assert (columns["wild"].total, columns["extreme"].total, columns["figures"].total) == (3, 3, -0.5)
    assert [columns[name].distinct for name in ("state", "token", "flag", "words")] == [2, 3, 2, 3]
    assert (dates.times, dates.first_year) == (2, 56)
    assert dates.latest == day(0).replace(hour=10, minute=30).timestamp()
    assert columns["day"].latest == day(0).replace(hour=0).timestamp()
    assert math.isclose(columns["stamp"].latest, day(-1).replace(hour=10).timestamp() + 0.5, rel_tol=1e-12)
    assert columns["birth_date"].latest is None


@pytest.mark.parametrize(
    ("dialect", "families"),
    [
        ("snowflake", {"NUMBER": "number", "TEXT": "text", "TIMESTAMP_TZ": "time", "VARIANT": "other"}),
        ("bigquery", {"INT64": "number", "STRING": "text", "DATETIME": "time", "ARRAY<INT64>": "other"}),
        (
            "redshift",
            {"double precision": "number", "character varying": "text", "date": "time", "super": "other"},
        ),
        ("databricks", {"LONG": "number", "STRING": "text", "TIMESTAMP_NTZ": "time", "MAP": "other"}),
    ],
)
def test_a_profile_is_written_in_each_dialect_and_parses_again(dialect, families):
    columns = {f"c{n}{end}": kind for n, kind in enumerate([*families, "boolean"]) for end in ("", "_id")}
    scans = []

    def run(scan):
        scans.append(scan)
        return [(0,) * len(scan.selects)]

    take_profiles([Survey(Node("t", "source", "t", relation="raw.t", columns=columns), dialect, 0)], run)

    assert {kind: ColumnSql("c", kind, dialect).family for kind in families} == families
    assert len(reparsed(scans[0], dialect).selects) == len(scans[0].selects) > 50


def reparsed(tree, dialect):
    return sqlglot.parse_one(tree.sql(dialect, unsupported_level=ErrorLevel.RAISE), dialect=dialect)


BATCH = """select n as id, 'INV-' || n as invoice_no, n % 10 + 1 as shop_id,
    cast(20 + n % 7 as numeric(12, 2)) as "netAmt", cast(30 + n % 5 as text) as fee,
    cast(case when n % 2 = 0 then 'new' else 'old' end as update_hint) as state,
    timestamp '2026-03-02' + (n - 1) * interval '72 minutes' as sold_at,
    cast(date '2026-03-02' + cast((n - 1 - (n - 1) % 20) / 20 as integer) as text) as booked
    from generate_series({0} * 20 + 1, {0} * 20 + 20) as g(n)"""
NEW = "where id > 60"
# A table for each fault, which comes with the fourth batch of 20 rows; and what its detector must say.
FAULTS = {
    "short": ("delete from {} where id between 11 and 15", "lost 5 of the 60 rows"),
    "skipped": ("delete from {} where id = 70", "skips 1 number"),
    "stale": (f"delete from {{}} {NEW}", "got no new rows"),
    "extra": (f"insert into {{}} {BATCH.format(4)}", "grew by 40 rows"),
    "twice": (f"insert into {{0}} select * from {{0}} {NEW}", "20 duplicated id values"),
    "blank": (f'update {{}} set "netAmt" = null {NEW}', "netAmt is null in 20 of 80 rows"),
    "code": ("update {} set state = 'odd' where id > 77", "has 1 new value ('odd'), in 3 rows"),
    "garbled": ("update {} set fee = 'n/a', booked = 'soon' where id = 80", "fee is not a number in 1 row"),
    "cents": (f'update {{}} set "netAmt" = "netAmt" * 100 {NEW}', "times as much"),
    "scaled": ("update {} set fee = fee || '00'", "times what it was"),
    "sign": ('update {} set "netAmt" = -"netAmt" where id > 78', "is negative in 2 rows"),
    "zero": ('update {} set "netAmt" = 0 where id > 78', "is zero in 2 rows"),
    "huge": ('update {} set "netAmt" = 900 where id = 80', "far larger"),
    "drift": (f'update {{}} set "netAmt" = "netAmt" + 15 {NEW}', "netAmt averages 37.95"),
    "restated": ('update {} set "netAmt" = "netAmt" + 1 where id = 3', "their sum rose by about 0.07%"),
    "future": ("update {} set sold_at = '2031-01-01' where id = 80", "later than any before"),
    "zone": ("update {} set sold_at = sold_at - interval '9 hours'", "moved 9 hours earlier"),
    "late": (f"update {{}} set booked = '2026-03-08' {NEW}", "3 days later than usual"),
    "backdated": ("update {} set sold_at = '2026-02-01' where id > 78", "periods that were already loaded"),
    "renamed": ("alter table {} rename column fee to charge", "was renamed to charge"),
    "retyped": ("alter table {} alter column shop_id type text", "changed type"),
    "orphans": ("update {} set shop_id = 99 where id > 77", "nothing in raw.shops for 3 rows"),
}
EDITED = """select s.id, s.state from {{ source('raw', 'code') }} as s
    left join {{ source('raw', 'shops') }} as p on p.id = s.shop_id"""
PROJECT = {
    "mac-agent.yaml": "{warehouse: {max_queries: 5000}, show_values: [code.state]}",
    "models/sources.yml": sources(*FAULTS, "shops"),
    "models/edited.sql": "{{ config(materialized='table') }}" + EDITED,
    "models/schema.yml": "models: [{name: edited, columns: [{name: id, data_tests: [unique]}]}]",
    # It reads every table, and breaks on the renamed column, which puts every column under suspicion.
    "tests/all_is_well.sql": " union all ".join(
        f"select fee from {{{{ source('raw', '{table}') }}}} where id < 0" for table in FAULTS
    )
    + """ union all select fee from {{ source('raw', 'orphans') }} as s
        left join {{ source('raw', 'shops') }} as p on p.id = s.shop_id where p.id is null""",
}


@dataclass
class Seen:
    suspects: list = field(default_factory=list)
    queries: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    incidents: list = field(default_factory=list)


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def seen(request, labs):
    """Three good days and a bad one, on which every suspect's query and every undo is run."""
    lab, seen = labs(PROJECT, request.param), Seen()
    lab.sql("create type update_hint as enum ('new', 'old', 'odd')")
    lab.sql("create table raw.shops as select n as id from generate_series(1, 10) as g(n)")
    for number in range(4):
        verb = "insert into raw.{}" if number else "create table raw.{} as"
        lab.sql("; ".join(f"{verb.format(table)} {BATCH.format(number)}" for table in FAULTS))
        if number == 0:
            lab.dbt("build")
        if number < 3:
            lab.redate(day(number))
            assert lab.triage()["notices"] == []
    lab.sql("; ".join(fault.format(f"raw.{table}") for table, (fault, _) in FAULTS.items()))
    lab.write({"models/edited.sql": PROJECT["models/edited.sql"].replace("p.id =", "p.id <=")})
    find, ask = Investigator.suspects, Probes.rows

    def suspects(self, case):
        found = find(self, case)
        seen.suspects += found
        for suspect in found:
            for query in filter(None, [suspect.shown_by, *(undo.query for undo in suspect.undos)]):
                self.scene.probes.row(query)
        return found

    def rows(self, query):
        seen.queries.append(query)
        try:
            return ask(self, query)
        except QueryFailed as error:
            # The test itself is meant to break, wherever it is run again.
            if '"fee"' not in str(error):
                seen.errors.append((str(error), self.text(query)[:600]))
            raise

    with mock.patch.object(Investigator, "suspects", suspects), mock.patch.object(Probes, "rows", rows):
        seen.incidents = lab.run(at=day(3))["incidents"]
    return seen


def test_each_detector_finds_its_fault(seen):
    said = {table: [s.says for s in seen.suspects if s.node == f"source.lab.raw.{table}"] for table in FAULTS}

    missed = {table: said[table] for table, (_, says) in FAULTS.items() if says not in " ".join(said[table])}

    assert missed == {}
    assert "join_fanout" in [incident["cause"]["kind"] for incident in seen.incidents]


def test_every_probe_and_undo_runs(seen):
    assert seen.errors == []
    assert len(seen.queries) > 100


def test_every_probe_is_written_in_each_dialect_and_parses_again(seen):
    # The long ones are profiles, which have a test of their own; and the others have no named types.
    probes = {
        query
        for query in seen.queries
        if len(query.selects) < 20
        and not query.find(exp.Union)
        and not any(kind.this is exp.DataType.Type.USERDEFINED for kind in query.find_all(exp.DataType))
    }

    assert len(probes) > 50
    for query, dialect in product(probes, OTHERS):
        assert isinstance(sqlglot.parse_one(query.sql(dialect), dialect=dialect), exp.Query)


def test_the_investigators_own_sentences_pass_the_grounding_check(seen):
    sentences = [f"{suspect.says}." for suspect in seen.suspects]
    sentences += [each["says"] for incident in seen.incidents for each in incident["evidence"]]
    names = {*FAULTS, "id", "fee", "state", "booked", "netAmt", "edited"}

    for says in sentences:
        assert ungrounded(Claim(text=says, evidence=("E1",)), [Evidence(id="E1", says=says)], names) == []
