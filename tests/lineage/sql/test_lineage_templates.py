import random

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from mac_agent.lineage.sql.templates import column, query, sql

PIECES = [*"'\"`\\;()%$é \n.", "--", "/*", "*/", "{{ x }}", "_x", "_v", "_t", "select", " or 1=1", "Ab"]


def awkward(seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(PIECES, k=rng.randint(1, 6))) for _ in range(2)]


def test_any_name_and_value_reach_duckdb_as_they_are():
    with duckdb.connect() as connection:
        for seed in range(200):
            name, value = awkward(seed)
            table = query("select _v", v=exp.convert(value).as_(name, quoted=True))
            built = query("select _x from _t as t where _x = _v", x=column(name), t=table, v=value)

            cursor = connection.execute(built.sql("duckdb"))

            assert (cursor.description[0][0], cursor.fetchall()) == (name, [(value,)]), seed


@pytest.mark.parametrize("dialect", ["postgres", "snowflake", "bigquery", "redshift", "databricks"])
def test_any_name_and_value_are_read_back_as_one_name_and_one_value(dialect):
    for seed in range(200):
        name, value = awkward(seed)
        # BigQuery allows no dot in a column's name, and reads one as a path.
        name = name.replace(".", "_") if dialect == "bigquery" else name

        (read,) = sqlglot.parse(sql("_x = _v", x=column(name), v=value).sql(dialect), dialect=dialect)

        assert (read.this.name, read.expression.name, read.expression.is_string) == (name, value, True), seed


def test_a_filled_part_keeps_its_meaning_whatever_stands_around_it():
    def grow(rng, depth):
        if not depth:
            number = rng.randint(-5, 5)
            return sql("_n", n=number), number
        (a, x), (b, y) = grow(rng, depth - 1), grow(rng, rng.randrange(depth))
        template, value = rng.choice(
            [("_a + _b", x + y), ("_a - _b", x - y), ("_a * _b", x * y), ("-_a", -x)]
        )
        return sql(template, a=a, b=b), value

    with duckdb.connect() as connection:
        for seed in range(200):
            tree, value = grow(random.Random(seed), 3)

            assert connection.execute(query("select _e", e=tree).sql("duckdb")).fetchall() == [(value,)], seed


def test_filling_changes_neither_the_template_nor_the_parts():
    part = query("select 1 as a")
    first = query("select * from _t as one", t=part)
    first.where("a > 0", copy=False)

    assert (part.sql(), part.parent) == ("SELECT 1 AS a", None)
    assert query("select * from _t as one", t=part).sql() == "SELECT * FROM (SELECT 1 AS a) AS one"
