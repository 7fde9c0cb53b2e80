"""The rows of a known-answer check: its input sums to the answers, and the model's joins find a match."""

import re
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from random import Random
from typing import Any, NamedTuple

import networkx as nx
from sqlglot import exp

from ....errors import MacError
from ....lineage.columns.steps import Column
from ....lineage.dbt.generic_tests import read_generic
from ....matrix.checks import KnownAnswer
from ....matrix.yamlfile import suggest
from ..generators.amounts import CENT, Bounds, rows_for, split
from ..generators.dates import days_in
from ..suite import Subject

_ROWS_A_PERIOD = 4
_KEY_NAME = re.compile(r"(^|_)(id|key|number|code)$", re.IGNORECASE)

Row = dict[str, Any]


class KnownAnswerRows(NamedTuple):
    # For each direct parent, by node id. A parent that the model never joins has no rows.
    rows: dict[str, list[Row]]
    # Columns that decide which rows the model keeps, and whose values were made up.
    guessed: list[Column]


def given_rows(form: KnownAnswer, subject: Subject) -> KnownAnswerRows:
    parents = [each for each in subject.model.depends_on if subject.project.nodes[each].is_data]
    table = _parent(form.input.table, parents, subject)
    amount, time = (_column(table, name, subject) for name in (form.input.column, form.input.time_column))
    pins = {_pinned(name, table, parents, subject): value for name, value in form.input.set.items()}
    if amount in pins or time in pins:
        raise MacError("`set` pins the input's `column` or `time_column`, which are generated. Remove it.")
    step = subject.lineage.step(subject.model.id)
    joins = nx.Graph([pair for join in step.joins for pair in join.pairs])
    keys = [sorted(group) for group in nx.connected_components(joins)]
    columns = [Column(node, name) for node in parents for name in subject.lineage.step(node).outputs]
    declared = _declared(subject)

    rows: dict[str, dict[object, Row]] = {node: {} for node in parents}
    for number, (day, value) in enumerate(_entries(form, type_of(amount, subject)), 1):
        fixed = {**pins, amount: value, time: day}
        for group in keys:
            shared = next((fixed[each] for each in group if each in fixed), None)
            made = _filler(group[0], subject, declared, number, day, is_key=True) or number
            fixed = dict.fromkeys(group, made if shared is None else shared) | fixed
        fillers = {each: _filler(each, subject, declared, number, day) for each in columns}
        cells = {each: value for each, value in fillers.items() if value is not None} | fixed
        for node in parents:
            row = {each.name: value for each, value in cells.items() if each.node == node}
            # One row to a join key, or the fixture itself would fan the model out.
            key = tuple(cells[each] for each in joins if each.node == node)
            if node == table or key or any(each.node == node for each in pins):
                rows[node].setdefault(number if node == table else key, row)
    guessed = sorted(step.filters - {*pins, amount, time, *joins})
    return KnownAnswerRows({node: list(made.values()) for node, made in rows.items()}, guessed)


def type_of(column: Column, subject: Subject) -> exp.DataType | None:
    types = {name.lower(): kind for name, kind in subject.project.nodes[column.node].columns.items()}
    kind = types.get(column.name.lower())
    return exp.DataType.build(kind, dialect=subject.project.dialect, udt=True) if kind else None


def _entries(form: KnownAnswer, kind: exp.DataType | None) -> Iterator[tuple[date, Decimal]]:
    unit, most = CENT, Decimal(10**15)
    if kind and kind.is_type(*exp.DataType.INTEGER_TYPES):
        unit = Decimal(1)
    elif kind and kind.is_type("decimal") and len(kind.expressions) == 2:
        digits, scale = (int(each.name) for each in kind.expressions)
        unit = max(CENT, Decimal(1).scaleb(-scale))
        most = min(most, 10 ** (digits - scale) - unit)
    for start, total in sorted(form.answers.items()):
        if abs(total) > most * 100:
            raise MacError(f"the answer for {start} is too large for `{form.input.column}`. Make it smaller.")
        bounds, random = Bounds(-most if total < 0 else Decimal(0), most, unit), Random(start.toordinal())
        count = rows_for(total, bounds, _ROWS_A_PERIOD)
        yield from zip(
            days_in(start, form.period, count, random), split(total, count, bounds, random), strict=True
        )


def _filler(
    column: Column,
    subject: Subject,
    declared: Mapping[Column, Any],
    number: int,
    day: date,
    *,
    is_key: bool = False,
) -> Any:
    """A value that disturbs the sum as little as any can: a factor is 1, and a key differs in each row."""
    kind = type_of(column, subject)
    if not is_key and column in declared:
        return declared[column]
    if not kind:
        return number if _KEY_NAME.search(column.name) else None
    if kind.is_type("boolean"):
        return False
    if kind.is_type(*exp.DataType.TEMPORAL_TYPES) and not kind.is_type("time", "timetz"):
        return day
    if kind.is_type(*exp.DataType.NUMERIC_TYPES):
        if kind.is_type("decimal") and len({each.name for each in kind.expressions}) < len(kind.expressions):
            # decimal(2, 2) cannot hold a 1.
            return 0
        return number if is_key or _KEY_NAME.search(column.name) else 1
    if kind.is_type("uuid"):
        return f"00000000-0000-0000-0000-{number:012}"
    return str(number) if kind.is_type(*exp.DataType.TEXT_TYPES) else None


def _declared(subject: Subject) -> dict[Column, Any]:
    """The first value that each `accepted_values` test allows."""
    found = {}
    for parent in subject.model.depends_on:
        for test in map(subject.project.nodes.__getitem__, sorted(subject.project.children(parent))):
            said = read_generic(test)
            column = said and said.columns and subject.lineage.column(parent, said.columns[0])
            if said and said.values and column:
                found[column] = said.values[0]
    return found


def _parent(name: str, parents: list[str], subject: Subject) -> str:
    if (node := subject.project.find(name).id) not in parents:
        choices = ", ".join(map(subject.project.label, parents))
        raise MacError(f"{subject.model.label} does not read {name} directly. Use one of: {choices}.")
    return node


def _pinned(name: str, table: str, parents: list[str], subject: Subject) -> Column:
    other, _, column = name.rpartition(".")
    return _column(_parent(other, parents, subject) if other else table, column, subject)


def _column(node: str, name: str, subject: Subject) -> Column:
    if not (column := subject.lineage.column(node, name)):
        hint = suggest(name, subject.lineage.step(node).outputs)
        raise MacError(f"{subject.project.label(node)} has no column `{name}`. {hint}")
    return column
