"""Takes profiles, reading each table once.

A wide scan has an aggregate for each statistic of each column. DuckDB takes longer to plan those hundreds than
to run them on a small table, so there a long scan stacks the columns of several tables and groups by column.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlglot
from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.templates import relation, select_from, sql, union_all
from .lenses import CHECKSUMS, HASH_RANGE, ROW, row_hash
from .profile import TableProfile
from .survey import STATS, SUMMABLE, TELLING, Survey

Run = Callable[[exp.Query], list[tuple[Any, ...]]]

# Postgres returns at most 1,664 expressions, so a very wide table takes more than one scan.
STATS_PER_SCAN = 1500
# About where the two cost the same.
MAX_LONG_ROWS = 40_000
_TABLES_PER_SCAN = 16
_CELLS_PER_SCAN = 1_000_000

_LONG_STATS = {
    stat: template.replace("#", "") for stats in STATS.values() for stat, template in stats.items()
}
# A value's full hash stands in for it, since a list holds one type.
_LONG_READINGS = f"""select surveyed, place, is_old, whole, v, cast(v % {HASH_RANGE} as bigint) as h,
    cast(k as double) as k, _n as n, _t as t, cast(o as boolean) as o
    from (select * replace (nullif(v, hash(null)) as v) from _cells as cells) as cells"""


def batches(surveys: Sequence[Survey]) -> Iterator[list[Survey]]:
    """Those that one query can answer."""
    batch: list[Survey] = []
    cells = 0
    for survey in surveys:
        if not _is_long(survey):
            yield [survey]
            continue
        cells += survey.rows * len(survey.lenses)
        batch.append(survey)
        if len(batch) == _TABLES_PER_SCAN or cells >= _CELLS_PER_SCAN:
            yield batch
            batch, cells = [], 0
    if batch:
        yield batch


def take_profiles(batch: Sequence[Survey], run: Run) -> list[TableProfile]:
    """`batch` is one of `batches`, or a single survey."""
    return _long(batch, run) if _is_long(batch[0]) else [_wide(survey, run) for survey in batch]


def take_checksums(nodes: Sequence[Node], dialect: str, run: Run) -> dict[str, int]:
    """One cheap sum says whether a table needs profiling again. An empty table has none."""
    whole = row_hash(dialect)
    assert whole
    hashes = [
        _select(node, dialect, {"place": exp.Literal.number(place), "whole": whole.copy()})
        for place, node in enumerate(nodes)
    ]
    sums = select_from(union_all(hashes), "hashes", *_aggregates(["place", CHECKSUMS[dialect]]))
    return {nodes[place].id: checksum for place, checksum in run(sums.group_by("place", copy=False))}


def _is_long(survey: Survey) -> bool:
    return survey.dialect == "duckdb" and survey.rows <= MAX_LONG_ROWS and bool(survey.lenses)


def _wide(survey: Survey, run: Run) -> TableProfile:
    # Each reading of a column is written once, in an inner select.
    readings: dict[str, exp.Expr | None] = {"is_old": survey.is_old(), "whole": survey.row_hash()}
    asked = [("", "checksum", CHECKSUMS[survey.dialect])] if readings["whole"] else []
    for place, (name, wanted) in enumerate(survey.wanted.items()):
        for letter, stats in wanted.items():
            readings[f"{letter}{place}"] = _summable(letter, survey.reading(name, letter))
            asked += [(name, stat, STATS[letter][stat].replace("#", str(place))) for stat in stats]
    inner = _select(
        survey.node,
        survey.dialect,
        {"one": exp.convert(1)} | {name: each for name, each in readings.items() if each},
        survey.where,
    )
    rows = 0
    answers: dict[str, dict[str, Any]] = {"": {}}
    for start in range(0, len(asked) or 1, STATS_PER_SCAN):
        some = asked[start : start + STATS_PER_SCAN]
        stats = _aggregates(["count(*)", *(template for *_, template in some)])
        source = inner.copy() if len(asked) > STATS_PER_SCAN else inner
        rows, *values = run(select_from(source, "readings", *stats))[0]
        for (name, stat, _), value in zip(some, values, strict=True):
            answers.setdefault(name, {})[stat] = value
    return survey.profile(rows, answers[""].get("checksum"), answers)


def _long(surveys: Sequence[Survey], run: Run) -> list[TableProfile]:
    columns = [list(survey.wanted) for survey in surveys]
    withheld = " or ".join(
        f"(surveyed = {number} and place = {place})"
        for number, survey in enumerate(surveys)
        for place, wanted in enumerate(survey.wanted.values())
        if "t" in wanted and TELLING[0] not in wanted["t"]
    )
    stats = [
        f"case when not ({withheld}) then {template} end" if withheld and stat in TELLING else template
        for stat, template in _LONG_STATS.items()
    ]
    readings = sql(
        _LONG_READINGS,
        "duckdb",
        **{letter: _summable(letter, exp.cast(exp.column(letter), "double")) for letter in SUMMABLE},
    )
    assert isinstance(readings, exp.Select)
    cells = union_all([_stacked(survey, number) for number, survey in enumerate(surveys)])
    next(readings.find_all(exp.Table)).replace(cells.subquery("cells", copy=False))
    listed = _aggregates(["surveyed", "place", "count(*)", CHECKSUMS["duckdb"], *stats])
    scan = select_from(readings, "readings", *listed).group_by("surveyed", "place", copy=False)
    # An empty table has no group.
    totals: list[tuple[int, int | None]] = [(0, None)] * len(surveys)
    answers: list[dict[str, dict[str, Any]]] = [{} for _ in surveys]
    for number, place, rows, checksum, *values in run(scan):
        totals[number] = rows, checksum
        answers[number][columns[number][place]] = dict(zip(_LONG_STATS, values, strict=True))
    return [survey.profile(*totals[number], answers[number]) for number, survey in enumerate(surveys)]


def _stacked(survey: Survey, number: int) -> exp.Select:
    """A row for each cell of the table. Lists that are unnested side by side are padded with nulls."""
    wanted = survey.wanted
    lists: dict[str, list[exp.Expr]] = {
        "v": [
            exp.Anonymous(this="hash", expressions=[lens.value])
            if "h" in wanted[name]
            else sql("hash(case when _x is not null then 1 end)", x=lens.value)
            for name, lens in survey.lenses.items()
        ]
    }
    for letter in "knto":
        places = {place: name for place, name in enumerate(wanted) if letter in wanted[name]}
        lists[letter] = [
            survey.reading(places[place], letter) if place in places else exp.Null()
            for place in range(max(places, default=-1) + 1)
        ]
    readings = {
        "surveyed": exp.convert(number),
        "place": sql("unnest(range(_n))", "duckdb", n=len(wanted)),
        "is_old": survey.is_old() or exp.false(),
        "whole": survey.row_hash() or exp.cast(exp.Null(), "ubigint", dialect="duckdb"),
    }
    for letter, cells in lists.items():
        readings[letter] = exp.Explode(this=exp.Array(expressions=cells)) if cells else exp.Null()
    return _select(survey.node, survey.dialect, readings, survey.where)


def _select(
    node: Node, dialect: str, readings: dict[str, exp.Expr], where: exp.Expr | None = None
) -> exp.Select:
    table = relation(node, dialect)
    table.set("alias", exp.TableAlias(this=exp.Identifier(this=ROW)))
    return exp.Select(
        expressions=[
            exp.Alias(this=each, alias=exp.Identifier(this=name)) for name, each in readings.items()
        ],
        from_=exp.From(this=table),
        where=where and exp.Where(this=where.copy()),
    )


def _aggregates(templates: Sequence[str]) -> list[exp.Expr]:
    """Only this package's own text is parsed: every name of the user's is in the inner select."""
    # Named, since some adapters key a row by its column names.
    listed = ", ".join(f"{template} as s{n}" for n, template in enumerate(templates))
    return sqlglot.parse_one(f"select {listed}", into=exp.Select).expressions


def _summable(letter: str, reading: exp.Expr) -> exp.Expr:
    return sql(SUMMABLE[letter], x=reading) if letter in SUMMABLE else reading
