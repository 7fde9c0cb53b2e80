"""Runs the suite against wrong versions of the model, to find the bugs that it would miss."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import duckdb
from sqlglot import exp

from ....lineage.sql.templates import column, sql
from ....lineage.sql.types import TypeKind, type_kind
from ..suite import Mutants
from .mutations import Mutation, mutations
from .sandbox import CompiledTest, FixtureSandbox

MOST_MUTANTS = 80


class _Guard(NamedTuple):
    sql: str
    columns: frozenset[str]


def hunt(tests: Sequence[CompiledTest], bench: FixtureSandbox) -> Mutants:
    """Only a test that passes on the clean fixtures can kill."""
    guards = [
        _Guard(test.sql, frozenset(bench.columns(bench.model, test.tree)))
        for test in tests
        if bench.passes(test.sql)
    ]
    clean = _digest(bench, list(bench.types(bench.model)))
    with bench.trial():
        bench.fixtures.rebuild()
        # A column such as `loaded_at` differs in every build, and would make every mutant look like a bug.
        steady = [
            name
            for name, value in _digest(bench, list(bench.types(bench.model))).items()
            if name and value == clean[name]
        ]
    clean = _digest(bench, steady)
    candidates = islice(mutations(bench.fixtures.model_query, bench.types(bench.model)), MOST_MUTANTS)
    verdicts = [(each.words, _is_killed(each, guards, clean, bench)) for each in candidates]
    survivors = tuple(words for words, killed in verdicts if killed is False)
    killed = sum(killed is True for _, killed in verdicts)
    return Mutants(killed + len(survivors), killed, survivors)


def _is_killed(
    mutation: Mutation, guards: Sequence[_Guard], clean: dict[str, object], bench: FixtureSandbox
) -> bool | None:
    """None for a mutant that does not run or that changes no output."""
    with bench.trial():
        try:
            bench.fixtures.rebuild(mutation.build())
            digest = _digest(bench, list(filter(None, clean)))
        except duckdb.Error:
            return None
        changed = {name for name in clean if digest[name] != clean[name]}
        if not changed:
            return None
        try:
            return any(
                bench.fails(each.sql) for each in sorted(guards, key=lambda each: not each.columns & changed)
            )
        except duckdb.Error:
            # A test that errors turns a build red too.
            return True


def _digest(bench: FixtureSandbox, names: list[str]) -> dict[str, object]:
    """A hash of each column, and under "" of the whole rows, whatever their order, type or rounding noise."""
    types = bench.types(bench.model)

    def plain(name: str) -> exp.Expr:
        if type_kind(types[name]) in (TypeKind.DECIMAL, TypeKind.FLOAT):
            return sql("round(cast(_x as double), 6) + 0", x=column(name))
        return exp.cast(column(name), types[name])

    values = [plain(name) for name in names]
    sums = [
        sql("sum(hash(_values))", values=each)
        for each in ([*values, exp.true()], *([each] for each in values))
    ]
    [row] = bench.run("select _sums from _model", sums=sums, model=bench.model)
    return dict(zip(["", *names], row, strict=True))
