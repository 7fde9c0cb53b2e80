"""What becomes of a failing row when one of its inputs is given another value."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, auto
from itertools import product
from math import isclose
from typing import Any, NamedTuple

import duckdb
from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import column, query
from ..fixtures.conditions import constant
from .counterexample import Counterexample, remove
from .parents import ModelParents, RowSelection
from .row_exclusions import named_values
from .sandbox import DUCKDB, CompiledTest

_NUMBERS = (int, float, Decimal)
_HUGE = 10**6
_MAX_CONSTANTS = 8
_MANY_ROWS = 200
_NO_CHANGE = "select 1"


class ChangeSize(Enum):
    """How far an experiment moves an input value."""

    # Enough to show in a rounded result, and seldom enough to change the branch.
    NEAR = auto()
    # Any other ordinary value: of another size, or one that stands in the row, the test or the model.
    FAR = auto()
    ZERO = auto()
    NEGATIVE = auto()


@dataclass(frozen=True)
class InputChange:
    """The result of giving one input cell of a counterexample another value."""

    column: Column
    # 1 for a larger value, -1 for a smaller, 0 for one of no order.
    direction: int
    # The test now passes, and the rows still meet everything that is stated.
    is_fix: bool
    # Whether as many rows are checked as before.
    keeps_row_count: bool
    # Whether each of the two watched values changed, and whether some comparison now goes the other way.
    moves: tuple[bool, bool]
    crosses: bool


class _Result(NamedTuple):
    passes: bool
    watched: list[tuple[Any, ...]]


class InputExperiment:
    """Changes a counterexample's inputs one at a time, and records the effect on the test."""

    def __init__(
        self,
        counterexample: Counterexample,
        test: CompiledTest,
        watched: exp.Query,
        parents: ModelParents,
        forbidden: Sequence[RowSelection],
    ) -> None:
        """`watched` selects two values and then the sign of each comparison."""
        self._counterexample, self._test, self._parents, self._sandbox = (
            counterexample,
            test,
            parents,
            parents.sandbox,
        )
        self._watched = watched.sql(DUCKDB)
        table = self._sandbox.fixtures.table
        stated = (query("select 1 from _t where _x", t=table(node), x=rows) for node, rows in forbidden)
        broken = (*parents.constraint_queries, *(each.sql(DUCKDB) for each in stated), "select 1 where false")
        self._stated = " union all ".join(f"select 1 from ({each})" for each in broken)
        self._results: dict[str, _Result | None] = {}

    def changes(self, columns: Sequence[Column], *change_sizes: ChangeSize) -> Iterator[InputChange]:
        before = self._result(_NO_CHANGE)
        for change_size, each in ((change_size, each) for change_size in change_sizes for each in columns):
            for row, old in self._counterexample.cells(each).items():
                for new in dict.fromkeys(self._others(each, old, change_size)):
                    if before and new != old and (after := self._result(self._setting(each, row, new))):
                        moves, crosses = _compared(before.watched, after.watched)
                        direction = (1 if new > old else -1) if isinstance(old, (*_NUMBERS, date)) else 0
                        is_fix = after.passes and not self._breaks_a_constraint(each, row, new)
                        keeps_row_count = len(before.watched) == len(after.watched)
                        yield InputChange(each, direction, is_fix, keeps_row_count, moves, crosses)

    def sides_share_inputs(self, columns: Sequence[Column]) -> bool:
        """Whether both watched values are worked out from the same inputs, so that no data could reconcile them."""
        changes = list(self.changes(columns, ChangeSize.NEAR))
        left, right = ({each.column for each in changes if each.moves[side]} for side in (0, 1))
        return bool(left) and left == right

    def can_search(self, each: Column) -> bool:
        """Free text has too many values for a few to stand for all."""
        return not any(
            isinstance(old, str | list | dict) for old in self._counterexample.cells(each).values()
        )

    def is_rounding_noise(self) -> bool:
        """Floats that were added in another order."""
        before = self._result(_NO_CHANGE)
        sides = [row[:2] for row in before.watched] if before else []
        return any(float in (type(a), type(b)) for a, b in sides) and all(
            isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS) and isclose(a, b, rel_tol=1e-9, abs_tol=1e-9)
            for a, b in sides
        )

    def passes_without(self, node: str) -> bool:
        """Whether the row is right, and not merely gone, once a parent has no rows."""
        emptied = exp.delete(self._sandbox.fixtures.table(node)).sql(DUCKDB)
        before, after = self._result(_NO_CHANGE), self._counterexample.count(node) and self._result(emptied)
        return bool(before and after and after.passes and len(after.watched) == len(before.watched))

    def is_helped_by_more_rows(self, inputs: Sequence[Column]) -> bool:
        """Whether a group could come right with further rows, of the same category or of another."""
        before = self._result(_NO_CHANGE)
        if not before or not self._sandbox.fixtures.model_query.find(exp.AggFunc):
            return False
        for statement in self._further_rows(inputs):
            if after := self._result(statement):
                moves, crosses = _compared(before.watched, after.watched)
                # Where the first row's own result is gone from among the others, it is a share of some total.
                is_share = (
                    len(after.watched) > len(before.watched) > 0 and before.watched[0] not in after.watched
                )
                if is_share or (any(moves) and (after.passes or crosses)):
                    return True
        return False

    def is_within_bounds(self, each: Column) -> bool:
        """Whether the tests bound the column on both sides, or the value is one of their bounds."""
        for row, old in self._counterexample.cells(each).items():
            if not isinstance(old, _NUMBERS):
                return False
            step = 1 if isinstance(old, int) else 0.01
            near, far = ([float(old) - size, float(old) + size] for size in (step, _HUGE))
            if any(self._breaks_a_constraint(each, row, new) for new in near):
                return True
            return all(self._breaks_a_constraint(each, row, new) for new in far)
        return False

    def shown(self, each: Column) -> str:
        values = ("null" if old is None else str(old) for old in self._counterexample.cells(each).values())
        return " or ".join(dict.fromkeys(values))

    def _further_rows(self, inputs: Sequence[Column]) -> Iterator[str]:
        for node in filter(self._counterexample.count, self._counterexample.parents):
            others = [
                exp.Star(replace=[exp.alias_(exp.convert(new), each.name, quoted=True)])
                for each in inputs
                if each.node == node
                for old in self._counterexample.cells(each).values()
                if isinstance(old, str | bool)
                for new in self._others(each, old, ChangeSize.FAR)
            ]
            table = self._sandbox.fixtures.table(node)
            for star, copies in product([exp.Star(), *others], (1, _MANY_ROWS)):
                row = exp.select(star).from_(table)
                rows = query("select t.* from _row as t, range(_n)", row=row, n=copies)
                yield exp.insert(rows, table).sql(DUCKDB)

    def _others(self, each: Column, old: Any, change_size: ChangeSize) -> list[Any]:
        if isinstance(old, _NUMBERS) and not isinstance(old, bool) and each not in self._parents.listed:
            return self._numbers(each, old, change_size)
        if isinstance(old, date):
            return self._dates(old, change_size)
        if change_size is not ChangeSize.FAR:
            return []
        table, name = self._sandbox.fixtures.table(each.node), column(each.name)
        held = self._sandbox.run(
            "select distinct _x from _t where _x is not null order by 1 limit 12", x=name, t=table
        )
        named = named_values(each.name, self._sandbox.fixtures.model_query)
        return [*(value for (value,) in held if not isinstance(value, list | dict)), *map(constant, named)]

    def _numbers(self, each: Column, old: Any, change_size: ChangeSize) -> list[float]:
        size = float(old)
        if change_size is ChangeSize.ZERO:
            return [0]
        if change_size is ChangeSize.NEGATIVE:
            return [-size, -1, -_HUGE] if size > 0 else []
        if change_size is ChangeSize.NEAR:
            return [size + 1, size * 1.1, size * 0.9]
        trees = (self._test.tree, self._sandbox.fixtures.model_query)
        named = [float(n.to_py()) for tree in trees for n in tree.find_all(exp.Literal) if n.is_number]
        edges = [edge + step for edge in list(dict.fromkeys(named))[:_MAX_CONSTANTS] for step in (0, 1)]
        peers = [float(value) for value in self._peers() if type(value) in _NUMBERS]
        sizes = [size * factor for factor in (0.001, 0.1, 10, 1000, _HUGE)]
        # A whole number as small as a thousandth would be zero.
        least = 1 if isinstance(old, int) else 0.01
        return [new for new in (least, size - 1, *sizes, *peers, *edges) if new >= least or size <= 0]

    def _dates(self, old: date, change_size: ChangeSize) -> list[date]:
        steps = {ChangeSize.NEAR: [1, -1, 40, -40], ChangeSize.FAR: [4000, -4000]}.get(change_size, [])
        if change_size is ChangeSize.FAR:
            peers = [value for value in (*self._peers(), datetime.now(UTC)) if isinstance(value, date)]
            steps += [peer.toordinal() - old.toordinal() + days for peer in peers for days in (0, 1, -1)]
        # 9999-12-31 often stands for no end.
        return [old + timedelta(step) for step in steps if 0 < old.toordinal() + step <= date.max.toordinal()]

    def _peers(self) -> list[Any]:
        """The values that the test or the failing row holds, which an equation may be waiting for."""
        tables = [
            *(rows.values() for rows in self._counterexample.parents.values()),
            self._counterexample.output,
        ]
        named = {each.name.lower() for each in self._test.tree.find_all(exp.Column)}
        return [
            value for rows in tables for row in rows for name, value in row.items() if name.lower() in named
        ]

    def _setting(self, each: Column, row: int, new: Any) -> str:
        value = column(each.name).eq(exp.convert(new if isinstance(new, (*_NUMBERS, str)) else str(new)))
        where = exp.Where(this=exp.column("rowid").eq(row))
        return exp.Update(this=self._sandbox.fixtures.table(each.node), expressions=[value], where=where).sql(
            DUCKDB
        )

    def _breaks_a_constraint(self, each: Column, row: int, new: Any) -> bool:
        with suppress(duckdb.Error), self._sandbox.rolled_back():
            remove(self._counterexample.others(), self._sandbox)
            self._sandbox.fetch(self._setting(each, row, new))
            return self._sandbox.fails(self._stated)
        return False

    def _result(self, statement: str) -> _Result | None:
        """None if the value does not fit, or the model errors on it."""
        sandbox = self._sandbox
        if statement not in self._results:
            self._results[statement] = None
            with suppress(duckdb.Error), sandbox.rolled_back():
                remove(self._counterexample.others(), sandbox)
                sandbox.fetch(statement)
                sandbox.fixtures.rebuild()
                self._results[statement] = _Result(
                    not sandbox.fails(self._test.sql), sandbox.fetch(self._watched)
                )
        return self._results[statement]


def _compared(
    before: Sequence[tuple[Any, ...]], after: Sequence[tuple[Any, ...]]
) -> tuple[tuple[bool, bool], bool]:
    """Nothing can be compared if the number of rows has changed."""
    if len(before) != len(after):
        return (False, False), False
    pairs = list(zip(before, after, strict=True))
    left, right = (any(repr(old[side]) != repr(new[side]) for old, new in pairs) for side in (0, 1))
    return (left, right), any(a * b < 0 for old, new in pairs for a, b in zip(old[2:], new[2:], strict=True))
