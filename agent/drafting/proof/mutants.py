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

MAX_MUTANTS = 80


class _PassingTest(NamedTuple):
    sql: str
    columns: frozenset[str]


def run_mutants(tests: Sequence[CompiledTest], sandbox: FixtureSandbox) -> Mutants:
    """Only a test that passes on the clean fixtures can catch a mutant."""
    passing = [
        _PassingTest(test.sql, frozenset(sandbox.columns(sandbox.model, test.tree)))
        for test in tests
        if sandbox.passes(test.sql)
    ]
    clean = _digest(sandbox, list(sandbox.types(sandbox.model)))
    with sandbox.rolled_back():
        sandbox.fixtures.rebuild()
        # A column such as `loaded_at` differs in every build, and would make every mutant look like a bug.
        deterministic = [
            name
            for name, value in _digest(sandbox, list(sandbox.types(sandbox.model))).items()
            if name and value == clean[name]
        ]
    clean = _digest(sandbox, deterministic)
    candidates = islice(mutations(sandbox.fixtures.model_query, sandbox.types(sandbox.model)), MAX_MUTANTS)
    results = [(each.description, _is_killed(each, passing, clean, sandbox)) for each in candidates]
    survivors = tuple(description for description, killed in results if killed is False)
    killed = sum(killed is True for _, killed in results)
    return Mutants(killed + len(survivors), killed, survivors)


def _is_killed(
    mutation: Mutation, passing: Sequence[_PassingTest], clean: dict[str, object], sandbox: FixtureSandbox
) -> bool | None:
    """None for a mutant that does not run or that changes no output."""
    with sandbox.rolled_back():
        try:
            sandbox.fixtures.rebuild(mutation.build())
            digest = _digest(sandbox, list(filter(None, clean)))
        except duckdb.Error:
            return None
        changed = {name for name in clean if digest[name] != clean[name]}
        if not changed:
            return None
        try:
            return any(
                sandbox.fails(each.sql)
                for each in sorted(passing, key=lambda each: not each.columns & changed)
            )
        except duckdb.Error:
            # A test that errors fails a build too.
            return True


def _digest(sandbox: FixtureSandbox, names: list[str]) -> dict[str, object]:
    """A hash of each column, and under "" of the whole rows, whatever their order, type or rounding noise."""
    types = sandbox.types(sandbox.model)

    def plain(name: str) -> exp.Expr:
        if type_kind(types[name]) in (TypeKind.DECIMAL, TypeKind.FLOAT):
            return sql("round(cast(_x as double), 6) + 0", x=column(name))
        return exp.cast(column(name), types[name])

    values = [plain(name) for name in names]
    sums = [
        sql("sum(hash(_values))", values=each)
        for each in ([*values, exp.true()], *([each] for each in values))
    ]
    [row] = sandbox.run("select _sums from _model", sums=sums, model=sandbox.model)
    return dict(zip(["", *names], row, strict=True))
