"""Awkward SQL is traced rightly or marked, by stated cases and by DuckDB as an independent oracle."""

import random
import re
from pathlib import Path

import duckdb
import pytest
from ruamel.yaml import YAML

from mac_agent.lineage.columns.lineage import Column, ColumnLineage
from support.lineage import names, project_of

CASES = YAML(typ="safe").load(Path(__file__).with_name("constructs.yaml"))
SOURCES = {"a": "id x y", "b": "id x z", "c": "k s l", "u": "", "v": ""}
RUNNABLE = [
    name
    for name, case in CASES.items()
    if "dialect" not in case
    and "gives" in case
    and not re.search(r"main\.[uv]|elsewhere|read_csv", case["sql"])
]


def lineage_of(models, dialect="duckdb"):
    sources = {
        name: columns.upper() if dialect == "snowflake" else columns for name, columns in SOURCES.items()
    }
    return ColumnLineage(project_of(models, sources, dialect))


def described(output):
    return {*names(output.sources), *(["="] if output.copied else []), *(["?"] if output.gap else [])}


def described_join(join):
    pairs = (f"{left.node}.{left.name}={right.node}.{right.name}" for left, right in join.pairs)
    return " ".join([join.kind, *(["semi"] if join.semi else []), *pairs])


@pytest.mark.parametrize("name", CASES)
def test_a_construct_is_traced_or_marked(name):
    case = CASES[name]
    lineage = lineage_of({"m": case["sql"]}, case.get("dialect", "duckdb"))
    step = lineage.step("m")

    expected = case.get("gives") or case["asks"]
    assert {column: described(lineage.output(Column("m", column))) for column in expected} == {
        column: set(words.split()) for column, words in expected.items()
    }
    if "gives" in case:
        assert (list(step.outputs), step.gap) == (list(expected), None)
    else:
        assert step.gap
    if "filters" in case:
        assert (names(step.filters), step.filter_gap) == (set(case["filters"].split()), None)
    if "joins" in case:
        assert sorted(map(described_join, step.joins)) == sorted(case["joins"])


@pytest.fixture(scope="module")
def warehouses():
    """One DuckDB as it is, under None, and for each input column one where only that column differs."""
    rng = random.Random(7)

    def cell(column):
        if column == "s":
            return {"p": rng.randrange(4), "q": rng.randrange(4)}
        return [rng.randrange(4) for _ in range(rng.randint(1, 3))] if column == "l" else rng.randrange(5)

    inputs = [Column(table, name) for table, columns in SOURCES.items() for name in columns.split()]
    data = {column: [cell(column.name) for _ in range(8)] for column in inputs}
    opened = {}
    for changed in (None, *inputs):
        cells = data | ({changed: [cell(changed.name) for _ in range(8)]} if changed else {})
        opened[changed] = duckdb.connect(config={"threads": 1})
        for table in "abc":
            own = [column for column in inputs if column.node == table]
            listed = ", ".join(f"unnest({cells[column]}) as {column.name}" for column in own)
            opened[changed].execute(f"create table {table} as select {listed}")
    yield opened
    for connection in opened.values():
        connection.close()


def check_against_duckdb(warehouses, models, *, lists_outputs=True):
    """Builds the models in each warehouse, and compares each column of the last with what lineage says."""
    *_, last = models
    results = {}
    for changed, connection in warehouses.items():
        for name, sql in models.items():
            connection.execute(f"create or replace table {name} as {sql}")
        cursor = connection.execute(f"select * from {last}")
        rows = cursor.fetchall()
        results[changed] = {
            column[0]: sorted(repr(row[index]) for row in rows)
            for index, column in enumerate(cursor.description)
        }
    lineage = lineage_of(models)
    usual = results.pop(None)
    assert list(lineage.step(last).outputs) == list(usual) or not lists_outputs, models
    for column, values in usual.items():
        trace = lineage.upstream(last, column, indirect=True)
        causes = {changed for changed, result in results.items() if result.get(column) != values}
        assert trace.complete, (models, trace.reasons)
        assert causes <= set(trace.columns), (models, column)
        for cause in causes:
            below = lineage.downstream(*cause, indirect=True)
            assert Column(last, column) in below.columns or not (lists_outputs or below.complete), models


@pytest.mark.parametrize("name", RUNNABLE)
def test_what_changes_a_constructs_output_is_in_its_lineage(warehouses, name):
    check_against_duckdb(warehouses, {"m": CASES[name]["sql"]})


def test_what_changes_a_dynamic_pivots_output_is_in_its_lineage(warehouses):
    check_against_duckdb(warehouses, {"m": CASES["dynamic pivot"]["sql"]}, lists_outputs=False)


# Each reads relations {t} and {r} and gives three integer columns. {a}, {b}, {c} are t's; {d}, {e} are r's.
SHAPES = [
    "select {a} as p, {b} + {c} as q, q * 2 as w from {t}",
    "select {b} as p, case when {a} > 1 then {c} else 0 end as q, 1 as w from {t} where {c} < 4",
    "select {a} as p, sum({b}) as q, count(*) as w from {t} group by all",
    "select distinct {a} as p, {b} % 2 as q, 0 as w from {t}",
    "select t.{a} as p, r.{d} as q, t.{b} as w from {t} t left join {r} r on t.{c} = r.{e}",
    "from (select {a} as p, {b} as q from {t}) full join (select {d} as p, {e} as w from {r}) using (p)",
    "select {a} as p, {b} as q, {c} as w from {t} union all select {d}, 1, {e} from {r}",
    "select {a} as p, {b} as q from {t} union by name select {d} as w, {e} as p from {r}",
    "select {a} as p, {b} as q, 1 as w from {t} except select {d}, {e}, 1 from {r}",
    "select {a} as p, sum({b}) over x as q, 2 as w from {t} window x as (partition by {c})",
    "select {a} as p, {a} as q, 3 as w from {t} qualify rank() over (partition by {b} order by {c}) = 1",
    "select t.{a} as p, (select max(r.{d}) from {r} r where r.{e} = t.{b}) as q, 4 as w from {t} t",
    "select {a} as p, {a} + 1 as q, 5 as w from {t} where {b} in (select r.{d} from {r} r)",
    "select * exclude (o) replace (p + o as p) from (select {a} as p, {b} as o, {c} as q, 6 as w from {t})",
    "select * from (select {a} as p, {b} as k, {c} as v from {t}) pivot (sum(v) for k in (1 as q, 2 as w))",
    "select p, q, 7 as w from (select {a} as p, {b} as m, {c} as n from {t}) unpivot (q for k in (m, n))",
]


@pytest.mark.parametrize("seed", range(25))
def test_what_changes_a_random_pipelines_output_is_in_its_lineage(warehouses, seed):
    rng = random.Random(seed)
    relations = {"main.a": ["id", "x", "y"], "main.b": ["id", "x", "z"]}
    latest = "main.a"
    models = {}
    for model in ("m0", "m1"):
        ctes = []
        for cte in ("first_step", "second_step"):
            other = rng.choice(list(relations))
            columns = [*rng.sample(relations[latest], 3), *rng.sample(relations[other], 2)]
            sql = rng.choice(SHAPES).format(t=latest, r=other, **dict(zip("abcde", columns, strict=True)))
            ctes.append(f"{cte} as ({sql})")
            relations[latest := cte] = ["p", "q", "w"]
        models[model] = f"with {', '.join(ctes)} select * from {latest}"
        relations = {name: columns for name, columns in relations.items() if name.startswith("main.")}
        relations[latest := f"main.{model}"] = ["p", "q", "w"]

    check_against_duckdb(warehouses, models)
