"""The model's parents, cut down to the fewest rows on which a test still fails."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import duckdb
from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import column, sql
from ..suite import Rows, Subject
from .parents import ModelParents, RowSelection
from .sandbox import DUCKDB, FixtureSandbox

# Each costs a build of the model.
_MAX_ATTEMPTS = 120
# By row id.
_Rows = dict[int, dict[str, Any]]


def smallest_failure(
    test: str,
    parents: ModelParents,
    excluded: Sequence[RowSelection] = (),
    *,
    needed: Collection[str],
    inject: Callable[[], object] | None = None,
) -> "Counterexample | None":
    """The rows that remain still pass the parents' tests, and keep their matches in the `needed` parents.

    `inject` changes the fixtures before each attempt.
    """
    sandbox = parents.sandbox
    tables = {node: sandbox.fixtures.table(node) for node in parents.nodes}
    joined = parents.pairs_both_ways
    links = [*parents.references, *(pair for pair in joined if all(each.node in needed for each in pair))]
    orphans = [
        deleting_orphans(child, parent, sandbox, nulls_too=parent.node in needed)
        for child, parent in dict.fromkeys(links)
    ]

    def attempt(losing: Sequence[RowSelection], *, checked: bool = False) -> Counterexample | None:
        with suppress(duckdb.Error), sandbox.rolled_back():
            if inject:
                inject()
            remove(losing, sandbox, orphans)
            sandbox.fixtures.rebuild()
            if not sandbox.fails(test):
                return None
            kept = {node: _rows(table, sandbox) for node, table in tables.items()}
            if all(kept[node] for node in needed) and not (
                checked and any(map(sandbox.fails, parents.constraint_queries))
            ):
                return Counterexample(kept, list(_rows(sandbox.model, sandbox).values()))
        return None

    counterexample = whole = attempt(excluded, checked=True)
    attempts = 1
    for node in tables:
        size = counterexample.count(node) // (2 if node in needed else 1) if counterexample else 0
        while counterexample and size and attempts < _MAX_ATTEMPTS:
            ids = list(counterexample.parents[node])
            for start in range(0, len(ids), size):
                attempts += 1
                if smaller := attempt(counterexample.others(node, ids[start : start + size])):
                    counterexample = smaller
                    size = min(size, counterexample.count(node) // 2)
                    break
            else:
                size //= 2
    # Losing rows seldom breaks a parent's test, and running them all is the slow part.
    return counterexample and (attempt(counterexample.others(), checked=True) or whole)


def deleting_orphans(
    child: Column, parent: Column, sandbox: FixtureSandbox, *, nulls_too: bool = False
) -> str:
    key = column(child.name, "child")
    return sql(
        "delete from _child as child where _among and not exists "
        "(select 1 from _parent as parent where cast(_key as text) = cast(_match as text))",
        child=sandbox.fixtures.table(child.node),
        parent=sandbox.fixtures.table(parent.node),
        key=key,
        match=column(parent.name, "parent"),
        among=exp.true() if nulls_too else sql("_x is not null", x=key),
    ).sql(DUCKDB)


def remove(excluded: Sequence[RowSelection], sandbox: FixtureSandbox, orphans: Sequence[str] = ()) -> None:
    """The statements that delete `orphans` are then run until they find none."""
    for node in dict.fromkeys(node for node, _ in excluded):
        rows = exp.or_(*(rows for each, rows in excluded if each == node))
        sandbox.run("delete from _t where _rows", t=sandbox.fixtures.table(node), rows=rows)
    while sum(sandbox.fetch(statement)[0][0] for statement in orphans):
        pass


@dataclass(frozen=True)
class Counterexample:
    """A small set of parent rows on which a test fails, and the model's output for them."""

    parents: dict[str, _Rows]
    output: list[dict[str, Any]]

    @property
    def repeated(self) -> set[str]:
        return {node for node in self.parents if self.count(node) > 1}

    def shown(self, subject: Subject) -> dict[str, Rows]:
        """By the label of their relation."""
        parents = {subject.project.label(node): [*rows.values()] for node, rows in self.parents.items()}
        return {**parents, subject.model.label: self.output}

    def count(self, node: str) -> int:
        return len(self.parents[node])

    def cells(self, each: Column) -> dict[int, Any]:
        rows = self.parents[each.node].items()
        return {at: value for at, row in rows for name, value in row.items() if name.lower() == each.name}

    def others(self, node: str = "", ids: Sequence[int] = ()) -> list[RowSelection]:
        """The rows to remove so that only these remain, less `ids` of one parent."""
        return [
            (each, exp.not_(exp.column("rowid").isin(-1, *(set(rows) - set(ids if each == node else ())))))
            for each, rows in self.parents.items()
        ]


@dataclass(frozen=True)
class ModelFault:
    """Evidence that the model itself makes a test fail."""

    counterexample: Counterexample
    # What the failure needs and nothing says can happen, as a clause. With none, it is a finding.
    assumption: str = ""


def _rows(table: exp.Table, sandbox: FixtureSandbox) -> _Rows:
    rows = sandbox.rows(f"select rowid as mac_row, * from {table.sql(DUCKDB)} order by 1")
    return {row.pop("mac_row"): row for row in rows}
