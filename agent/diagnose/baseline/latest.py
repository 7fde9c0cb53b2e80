"""A column's latest time is one row's value, so the store has a way to find it again and not the time itself.

What is stored is the mean of the five latest times, and how many of them lie past it.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from statistics import fmean
from typing import TypeVar

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.templates import query, relation, sql, union_all
from ....tools.disclosure import MIN_ROWS, is_aggregate
from ....tools.warehouse.base import COUNTS_PER_QUERY, QueryFailed
from .lenses import ColumnSql
from .profile import TableProfile
from .scans import Run
from .survey import SUMMABLE

Key = TypeVar("Key", bound=Hashable)

# Evenly spaced times have one of themselves as their mean, and a float could put it on either side.
_OFF_THE_SECOND = 0.2507


def concealed(
    profiles: Mapping[Key, tuple[Node, TableProfile]], dialect: str, run: Run
) -> dict[Key, TableProfile]:
    """As they may be stored."""
    template = "select mark from _times as times where mark is not null order by mark desc limit _n"
    asked = {
        (key, name): query(template, times=_times(node, name, column.type, dialect), n=MIN_ROWS)
        for key, (node, profile) in profiles.items()
        for name, column in profile.columns.items()
        if column.latest is not None and column.later is None
    }
    changes = {}
    for place, times in _answers(asked, run).items():
        if not is_aggregate(len(times)):
            changes[place] = {"latest": None}
        elif min(times) == max(times):
            changes[place] = {"later": 0}
        else:
            mean = fmean(times) - _OFF_THE_SECOND
            changes[place] = {"latest": mean, "later": sum(time > mean for time in times)}
    return _changed(profiles, changes)


def recovered(
    profiles: Mapping[Key, tuple[Node, TableProfile]], dialect: str, run: Run
) -> dict[Key, TableProfile]:
    """With each latest time as it was, so long as the last few rows still are."""
    template = "select mark from _times as times where mark > _mean order by mark limit _n"
    asked = {
        (key, name): query(
            template, times=_times(node, name, column.type, dialect), mean=column.latest, n=column.later
        )
        for key, (node, profile) in profiles.items()
        for name, column in profile.columns.items()
        if column.latest is not None and column.later and node.columns.get(name) == column.type
    }
    found = _answers(asked, run)
    return _changed(profiles, {place: {"latest": max(times)} for place, times in found.items() if times})


def _times(node: Node, name: str, type: str, dialect: str) -> exp.Query:
    seconds = ColumnSql(name, type, dialect).seconds
    assert seconds
    return query("select _x as mark from _t", x=sql(SUMMABLE["t"], x=seconds), t=relation(node, dialect))


def _answers(asked: Mapping[tuple[Key, str], exp.Query], run: Run) -> dict[tuple[Key, str], list[float]]:
    """Empty where a query failed."""
    places = list(asked)
    found: dict[tuple[Key, str], list[float]] = {place: [] for place in places}
    numbered = [
        query("select _n as place, cast(mark as double) as mark from _q as marks", n=number, q=each)
        for number, each in enumerate(asked.values())
    ]
    for start in range(0, len(numbered), COUNTS_PER_QUERY):
        with suppress(QueryFailed):
            for number, time in run(union_all(numbered[start : start + COUNTS_PER_QUERY])):
                found[places[number]].append(time)
    return found


def _changed(
    profiles: Mapping[Key, tuple[Node, TableProfile]], changes: Mapping[tuple[Key, str], Mapping[str, object]]
) -> dict[Key, TableProfile]:
    result = {key: profile for key, (_, profile) in profiles.items()}
    for (key, name), change in changes.items():
        columns = result[key].columns
        result[key] = result[key].model_copy(
            update={"columns": columns | {name: columns[name].model_copy(update=change)}}
        )
    return result
