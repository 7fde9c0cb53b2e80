"""Hashes of a small table's rows and cells. Two sets of them say which rows and columns changed, and not to what."""

import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.templates import column, relation, union_all
from ..column_sql import ColumnSql, columns_of, row_hash
from ..thresholds import MOST
from .profile import RowChanges, TableProfile

# A changed cell keeps its hash once in 4,095 times. Zero stands for null.
_CELL_BITS = 12
_CELL_MASK = (1 << _CELL_BITS) - 1
_CELLS_PER_WORD = 4
_LONGEST_KEY = 4


@dataclass(frozen=True)
class RowHashes:
    """For each row, the hash of its key and then its cells' hashes, a few to a word."""

    profile: TableProfile
    rows: list[tuple[int, ...]]

    def pack(self) -> bytes:
        return zlib.compress(array("q", chain.from_iterable(self.rows)).tobytes(), level=1)

    @classmethod
    def unpack(cls, profile: TableProfile, packed: bytes, dialect: str) -> "RowHashes":
        words = iter(array("q", zlib.decompress(packed)))
        width = 1 + -(-len(_hashed(profile.types, dialect)) // _CELLS_PER_WORD)
        return cls(profile, list(zip(*[words] * width, strict=True)))


@dataclass
class TableDiff:
    """The rows that differ between two builds, by the hashes of their keys."""

    added: set[int] = field(default_factory=set)
    removed: set[int] = field(default_factory=set)
    # Keys that occur more often than they did.
    repeated: set[int] = field(default_factory=set)
    changed: dict[str, set[int]] = field(default_factory=dict)
    added_rows: int = 0
    removed_rows: int = 0

    @property
    def counts(self) -> RowChanges:
        changed = {name: len(keys) for name, keys in self.changed.items()}
        return RowChanges(added=self.added_rows, removed=self.removed_rows, changed=changed)


def compare(was: RowHashes, now: RowHashes, dialect: str) -> TableDiff | None:
    """None if they were taken in ways that cannot be compared."""
    if (was.profile.key, was.profile.hash_version) != (now.profile.key, now.profile.hash_version):
        return None
    before, after = (_hashed(each.profile.types, dialect) for each in (was, now))
    if not now.profile.key and before != after:
        return None
    places = [(name, before.index(name), place) for place, name in enumerate(after) if name in before]
    old_rows = Counter(was.rows)
    new_rows = Counter(now.rows)
    gone, come = (old_rows - new_rows, new_rows - old_rows) if before == after else (old_rows, new_rows)
    replaced = {row[0]: row for row in gone}
    known = {row[0] for row in was.rows} if come else set[int]()
    diff = TableDiff()
    for row, copies in come.items():
        if old := replaced.pop(row[0], None):
            copies -= 1
            for name, old_place, place in places:
                if _cell(old, old_place) != _cell(row, place):
                    diff.changed.setdefault(name, set()).add(row[0])
        if copies:
            (diff.repeated if row[0] in known else diff.added).add(row[0])
            diff.added_rows += copies
    diff.removed = set(replaced)
    diff.removed_rows = len(was.rows) + diff.added_rows - len(now.rows)
    return diff


def key_hash(profile: TableProfile, dialect: str) -> exp.Expr:
    return row_hash([column(name) for name in profile.key or _hashed(profile.types, dialect)], dialect)


def take_hashes(
    tables: Sequence[tuple[Node, TableProfile | None]],
    dialect: str,
    run: Callable[[exp.Query], list[tuple[Any, ...]]],
    *,
    keep_key: bool = False,
) -> list[RowHashes]:
    """In one query. A table keeps the key of its earlier profile while that holds, or always with `keep_key`."""
    candidates = [list(_keys(node, was, dialect)) for node, was in tables]
    if keep_key:
        candidates = [
            [was.key] if was and was.key in keys else keys
            for keys, (_, was) in zip(candidates, tables, strict=True)
        ]
    selects = [
        [
            *(key_hash(TableProfile(types=node.columns, key=key), dialect) for key in keys),
            *_words(_hashed(node.columns, dialect), dialect),
        ]
        for (node, _), keys in zip(tables, candidates, strict=True)
    ]
    width = max(map(len, selects))
    branches = [_select(-1, [row_hash([exp.convert("mac")], dialect)], width)]
    for place, ((node, _), outputs) in enumerate(zip(tables, selects, strict=True)):
        branches.append(_select(place, outputs, width).from_(relation(node, dialect), copy=False))
    found: dict[int, list[tuple[Any, ...]]] = {place: [] for place in range(-1, len(tables))}
    for row in run(union_all(branches)):
        found[row[0]].append(row)
    version, taken = int(found[-1][0][1]), list[RowHashes]()
    for place, ((node, _), keys) in enumerate(zip(tables, candidates, strict=True)):
        rows, end = found[place], 1 + len(selects[place])
        distinct = [len({row[n] for row in rows}) for n in range(1, len(keys) + 1)]
        # A key that held before is kept through some duplicates, since those are what it is there to show.
        needed = [MOST * len(rows) if len(keys) == 2 and tables[place][1] else len(rows)] * len(keys)
        chosen = next((n for n, count in enumerate(distinct) if count >= needed[n]), len(keys) - 1)
        profile = TableProfile(types=node.columns, key=keys[chosen], hash_version=version)
        taken.append(RowHashes(profile, sorted((row[1 + chosen], *row[1 + len(keys) : end]) for row in rows)))
    return taken


def _keys(node: Node, was: TableProfile | None, dialect: str) -> Iterator[tuple[str, ...]]:
    """The keys to try, the best first and the whole row last."""
    names = _hashed(node.columns, dialect)
    if was and was.key and set(was.key) <= set(names):
        yield was.key
    else:
        # Loaders put their own columns first as often as last.
        own = [name for name in names if not name.startswith("_")] or names
        columns = columns_of(node, dialect)
        ids = [name for name in own if columns[name].is_key]
        first_id = ids[:1] if ids[:1] == own[:1] or "id" in map(str.lower, ids[:1]) else []
        leading = [own[:length] for length in range(1, min(_LONGEST_KEY + 1, len(own)))]
        yield from dict.fromkeys(
            tuple(each) for each in (first_id, *leading[:1], ids[:1], *leading[1:]) if each
        )
    yield ()


def _hashed(types: dict[str, str], dialect: str) -> list[str]:
    return [
        name
        for name, type in types.items()
        if dialect in ("duckdb", "postgres") or ColumnSql(name, type, dialect).can_compare
    ]


def _words(names: Sequence[str], dialect: str) -> Iterator[exp.Expr]:
    for start in range(0, len(names), _CELLS_PER_WORD):
        cells = [
            exp.Case(
                ifs=[exp.If(this=exp.Is(this=column(name), expression=exp.Null()), true=exp.convert(0))],
                default=exp.Mul(
                    this=exp.Paren(
                        this=exp.Add(
                            this=row_hash([column(name)], dialect, _CELL_MASK), expression=exp.convert(1)
                        )
                    ),
                    expression=exp.convert(1 << _CELL_BITS * place),
                ),
            )
            for place, name in enumerate(names[start : start + _CELLS_PER_WORD])
        ]
        word: exp.Expr = cells[0]
        for each in cells[1:]:
            word = exp.Add(this=word, expression=each)
        yield word


def _cell(row: tuple[int, ...], place: int) -> int:
    return row[1 + place // _CELLS_PER_WORD] >> _CELL_BITS * (place % _CELLS_PER_WORD) & _CELL_MASK


def _select(place: int, outputs: list[exp.Expr], width: int) -> exp.Select:
    padded = [exp.convert(place), *outputs, *(exp.convert(0) for _ in range(width - len(outputs)))]
    return exp.Select(expressions=[each.as_(f"h{n}", copy=False) for n, each in enumerate(padded)])
