import duckdb
import pytest

from mac_agent.lineage.dbt.project import Node, Project
from mac_agent.lineage.sql.passing import passes_rows_of
from mac_agent.lineage.sql.queries import Queries

PASSES = [
    "select * from raw.a",
    "select id as key, lower(trim(name)), cast(id as text), round(id / 100.0, 2) from raw.a as t",
    "with s as (select * from raw.a), r as (select id, coalesce(name, '') as name from s) select * from r",
    "with a as (select * from raw.a), unused as (select * from raw.b) select id from (select * from a)",
    "select case when id > 1 and name is null then 1 end, row_number() over (order by id) from raw.a",
]
MAY_NOT = [
    "select * from raw.a WHERE id > 1",
    "select * from raw.a limit 1",
    "select * from raw.a offset 1",
    "select * from raw.a, raw.b",
    "select max(id) from raw.a",
    "select my_aggregate(id) from raw.a",
    "select 1 from raw.a order by count(*)",
    "select 1 from raw.a having true",
    "select unnest([1, 2]) from raw.a",
    "select * from raw.a using sample 1",
    "select * from raw.a tablesample 50%",
    "select * from raw.a unpivot (v for k in (id))",
    "select id from raw.a except select id from raw.b",
    "with s as (select * from raw.a limit 1) select * from s",
    "with s as (select * from raw.a) select * from (with s as (select 1) select * from s)",
    "select * from range(3)",
    "select 1",
    "select * from",
]


def table_passed(sql):
    tables = [
        Node(name, "source", name, schema="raw", identifier=name, relation=f"raw.{name}") for name in "ab"
    ]
    view = Node("view", "model", "view", sql=sql)
    found = passes_rows_of(view, Queries(Project("p", "duckdb", {each.id: each for each in (*tables, view)})))
    return found and found.id


@pytest.mark.parametrize("sql", PASSES)
def test_sql_that_only_renames_and_casts_has_its_tables_rows(sql):
    connection = duckdb.connect()
    connection.execute("create schema raw; create table raw.b as select 1 as id")
    connection.execute("create table raw.a as select n % 2 as id, 'x' as name from range(7) as g(n)")

    assert (table_passed(sql), len(connection.execute(sql).fetchall())) == ("a", 7)


@pytest.mark.parametrize("sql", MAY_NOT)
def test_sql_that_may_add_or_drop_a_row_is_left_to_be_counted(sql):
    assert table_passed(sql) is None
