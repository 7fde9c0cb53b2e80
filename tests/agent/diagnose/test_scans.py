"""The long scan of small DuckDB tables gives the profiles that the wide one does."""

from random import Random

import duckdb
import pytest

from mac_agent.agent.diagnose.baseline.scans import MAX_LONG_ROWS, batches, take_profiles
from mac_agent.agent.diagnose.baseline.survey import Survey
from mac_agent.lineage.dbt.project import Node
from mac_agent.lineage.sql.templates import sql

VALUES = {
    "id": "n",
    "invoice_no": "'INV-' || n",
    "shop_id": "n % 7",
    "amount": "cast(n * 3 % 11 - 4 as decimal(12, 2))",
    "rate": "case when n % 9 = 0 then cast('nan' as double) else n / 4 end",
    "fee": "cast(n % 5 as text)",
    "state": "['new', 'old', ''][n % 3 + 1]",
    "flag": "n % 2 = 0",
    "sold_at": "timestamp '2026-03-02' + to_hours(n)",
    "sold_text": "cast(date '2026-03-02' + cast(n as int) as text)",
    "birth_date": "date '1980-01-01' + cast(n as int)",
    "tags": "[n]",
    "odd \"name'); --": "n",
    # Names that the scan uses itself.
    "v": "n % 4",
    "place": "'p' || n % 3",
    "is_old": "n % 3 = 0",
}


@pytest.mark.parametrize("seed", range(12))
def test_both_scans_agree_on_tables_that_grow_and_change(seed):
    rng, connection = Random(seed), duckdb.connect()
    asked = []

    def run(tree):
        asked.append(connection.execute(tree.sql("duckdb")).fetchall())
        return asked[-1]

    shapes = [rng.sample(sorted(VALUES), rng.randint(1, len(VALUES))) for _ in range(3)]
    previous = [None] * len(shapes)
    for rows in (rng.choice((0, 1, 12)), 20, rng.choice((20, 30))):
        nodes = [table(connection, f"t{n}", names, rows, rng) for n, names in enumerate(shapes)]
        where = sql("_n = 1", n=rng.randint(0, 1)) if rng.random() < 0.2 else None
        long, wide = (
            take_profiles(
                [
                    Survey(node, "duckdb", size, previous=was, where=where)
                    for node, was in zip(nodes, previous, strict=True)
                ],
                run,
            )
            for size in (rows, MAX_LONG_ROWS + 1)
        )

        assert long == wide
        previous = long
    assert len(asked) == 3 * (1 + len(shapes))


def table(connection, name, columns, rows, rng):
    listed = ", ".join(
        f"case when n <> {rng.choice((-1, -1, -1, 3))} then {VALUES[each]} end "
        f'as "{each.replace(chr(34), chr(34) * 2)}"'
        for each in columns
    )
    connection.execute(f"create or replace table {name} as select {listed} from range({rows}) as g(n)")
    types = {column: kind for column, kind, *_ in connection.execute(f"describe {name}").fetchall()}
    return Node(name, "source", name, relation=name, columns=types)


def test_the_latest_birth_date_never_leaves_the_warehouse():
    connection, answers = duckdb.connect(), []
    node = table(connection, "people", ["birth_date"], 5, Random(0))
    [(latest,)] = connection.execute("select epoch(max(birth_date)) from people").fetchall()

    def run(tree):
        answers.extend(connection.execute(tree.sql("duckdb")).fetchall())
        return answers

    take_profiles([Survey(node, "duckdb", 5)], run)

    assert answers and latest not in answers[0]


def test_only_small_duckdb_tables_share_a_scan():
    def sizes(dialect, *rows):
        node = Node("t", "source", "t", relation="t", columns={"id": "int"})
        return [[each.rows for each in batch] for batch in batches([Survey(node, dialect, n) for n in rows])]

    assert sizes("duckdb", 5, 10**6, 7) == [[10**6], [5, 7]]
    assert sizes("postgres", 5, 7) == [[5], [7]]
