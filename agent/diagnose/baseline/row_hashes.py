"""Hashes of a small table's rows and cells. Two sets of them say which rows and columns changed, and not to what."""

import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import shake_128
from itertools import chain
from typing import Any

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.templates import relation, select_from, union_all
from ..column_sql import ColumnSql, columns_of, row_hash, whole_hash
from ..thresholds import MOST
from .profile import RowChanges, TableProfile

# A changed cell keeps its hash once in 4,096 times.
_CELL_BITS = 12
_CELL_MASK = (1 << _CELL_BITS) - 1
_CELLS_PER_WORD = 4
_WORD_BYTES = 8
_LONGEST_KEY = 4
# A sum of these over the largest hashed table stays under 53 bits.
_SUMMED_RANGE = 2**36
# A key can have thousands of rows, such as a null one.
_PAIRS_TRIED = 8

Row = tuple[int, ...]
Key = tuple[str, ...]
RunQuery = Callable[[exp.Query], list[tuple[Any, ...]]]


@dataclass(frozen=True)
class RowHashes:
    """For each row, the hash of its key and then its cells' hashes, a few to a word.

    Bare hashes of cells would show which rows share a value and which are null, and a list of codes would name
    the values. So each row's are masked with a second hash of its key, its salt, which is never stored.
    """

    profile: TableProfile
    rows: list[Row]
    # By the hash of the key. Known only for hashes that were just taken.
    salts: dict[int, int] = field(default_factory=dict)

    def pack(self) -> bytes:
        # Masked hashes do not compress. The checksum is of use all the same.
        return zlib.compress(array("q", chain.from_iterable(self.rows)).tobytes(), level=0)

    @classmethod
    def unpack(cls, profile: TableProfile, packed: bytes, dialect: str) -> "RowHashes":
        width = 1 + _word_count(len(_hashed(profile.types, dialect)))
        return cls(profile, _rows_from(zlib.decompress(packed), width))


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
    """`now` must have just been taken. None if they were taken in ways that cannot be compared."""
    if (was.profile.key, was.profile.hash_version) != (now.profile.key, now.profile.hash_version):
        return None
    before, after = (_hashed(each.profile.types, dialect) for each in (was, now))
    if not now.profile.key and before != after:
        return None
    names = [name for name in after if name in before]
    old, new = Counter(was.rows), Counter(now.rows)
    if before != after:
        old, new = (_only(names, *each, now.salts) for each in ((before, was.rows), (after, now.rows)))
    gone: dict[int, list[Row]] = {}
    for row in (old - new).elements():
        gone.setdefault(row[0], []).append(row)
    known, diff = {row[0] for row in was.rows}, TableDiff()
    for row in (new - old).elements():
        if replaced := gone.get(row[0]):
            # Of several rows with one key, the nearest is taken to be the one that changed.
            tried = [_differing(each, row, len(names)) for each in replaced[: -_PAIRS_TRIED - 1 : -1]]
            places = min(tried, key=len)
            del replaced[-1 - tried.index(places)]
            for place in places:
                diff.changed.setdefault(names[place], set()).add(row[0])
        else:
            (diff.repeated if row[0] in known else diff.added).add(row[0])
            diff.added_rows += 1
    diff.removed = {key for key, rows in gone.items() if rows}
    diff.removed_rows = sum(map(len, gone.values()))
    return diff


def key_hash(profile: TableProfile, dialect: str) -> exp.Expr:
    return row_hash(_values(profile.key or _hashed(profile.types, dialect), profile.types, dialect), dialect)


def take_hashes(
    tables: Sequence[tuple[Node, TableProfile | None]], dialect: str, run: RunQuery, *, keep_key: bool = False
) -> list[RowHashes]:
    """A table keeps the key of its earlier profile while that holds, or always with `keep_key`.

    It takes one query, and another to choose the keys that are not known.
    """
    known = {
        node.id: was.key
        for node, was in tables
        if was and (was.key or keep_key) and set(was.key) <= set(_hashed(node.columns, dialect))
    }
    keys = known | _choose_keys([node for node, _ in tables if node.id not in known], dialect, run)
    taken = _take([(node, keys[node.id]) for node, _ in tables], dialect, run)
    # A key that held before is kept through some duplicates, since those are what it is there to show.
    lapsed = [
        node
        for node, _ in tables
        if node.id in known and not keep_key and len(taken[node.id].salts) < MOST * len(taken[node.id].rows)
    ]
    if lapsed:
        keys = _choose_keys(lapsed, dialect, run)
        taken |= _take([(node, keys[node.id]) for node in lapsed], dialect, run)
    return [taken[node.id] for node, _ in tables]


def content_hashes(nodes: Sequence[Node], dialect: str, run: RunQuery) -> dict[str, int]:
    """One number for each table, which changes when any row does. It costs far less than fetching every hash."""
    branches: list[exp.Query] = []
    for place, node in enumerate(nodes):
        names = _hashed(node.columns, dialect)
        branches.append(_select(place, [_content_sql(len(names), dialect)], 1, node, names, dialect))
    return {nodes[place].id: int(total or 0) for place, total in run(union_all(branches))} if nodes else {}


def _choose_keys(nodes: Sequence[Node], dialect: str, run: RunQuery) -> dict[str, Key]:
    """The best key that tells all of a table's rows apart. With none, the whole row is its own."""
    chosen: dict[str, Key] = {node.id: () for node in nodes}
    tried = [(node, keys) for node in nodes if (keys := _likely_keys(node, dialect))]
    if not tried:
        return chosen
    width, branches = 1 + max(len(keys) for _, keys in tried), list[exp.Query]()
    for place, (node, keys) in enumerate(tried):
        names = list(dict.fromkeys(chain.from_iterable(keys)))
        distinct = (f"count(distinct {_hash_sql(tuple(map(names.index, key)), dialect)})" for key in keys)
        branches.append(_select(place, ["count(*)", *distinct], width, node, names, dialect))
    for place, rows, *distinct in run(union_all(branches)):
        node, keys = tried[place]
        chosen[node.id] = next((key for key, n in zip(keys, distinct, strict=False) if n == rows), ())
    return chosen


def _likely_keys(node: Node, dialect: str) -> list[Key]:
    """The best first."""
    names, columns = _hashed(node.columns, dialect), columns_of(node, dialect)
    # Loaders put their own columns first as often as last.
    own = [name for name in names if not name.startswith("_")] or names
    ids = [name for name in own if columns[name].is_key]
    first_id = ids[:1] if ids[:1] == own[:1] or "id" in map(str.lower, ids[:1]) else []
    leading = [own[:length] for length in range(1, min(_LONGEST_KEY + 1, len(own)))]
    return list(
        dict.fromkeys(tuple(each) for each in (first_id, *leading[:1], ids[:1], *leading[1:]) if each)
    )


def _take(tables: Sequence[tuple[Node, Key]], dialect: str, run: RunQuery) -> dict[str, RowHashes]:
    columns = [_hashed(node.columns, dialect) for node, _ in tables]
    width = 2 + _word_count(max(map(len, columns)))
    version = exp.Select(expressions=_outputs(-1, [_hash_sql((), dialect, is_salt=True)], width))
    branches: list[exp.Query] = [version]
    for place, ((node, key), names) in enumerate(zip(tables, columns, strict=True)):
        parts = tuple(map(names.index, key) if key else range(len(names)))
        words = (
            _word_sql(start, min(start + _CELLS_PER_WORD, len(names)), dialect)
            for start in range(0, len(names), _CELLS_PER_WORD)
        )
        outputs = [_hash_sql(parts, dialect, is_salt=True), _hash_sql(parts, dialect), *words]
        branches.append(_select(place, outputs, width, node, names, dialect))
    found: dict[int, list[tuple[Any, ...]]] = {place: [] for place in range(-1, len(tables))}
    for row in run(union_all(branches)):
        found[row[0]].append(row)
    taken: dict[str, RowHashes] = {}
    for place, ((node, key), names) in enumerate(zip(tables, columns, strict=True)):
        profile = TableProfile(types=node.columns, key=key, hash_version=found[-1][0][1])
        end, salts = 3 + _word_count(len(names)), {row[2]: row[1] for row in found[place]}
        rows = _masked(sorted(row[2:end] for row in found[place]), salts)
        taken[node.id] = RowHashes(profile, rows, salts)
    return taken


def _hashed(types: dict[str, str], dialect: str) -> list[str]:
    return [
        name
        for name, type in types.items()
        if dialect in ("duckdb", "postgres") or ColumnSql(name, type, dialect).can_compare
    ]


def _values(names: Sequence[str], types: dict[str, str], dialect: str) -> list[exp.Expr]:
    return [ColumnSql(name, types[name], dialect).castable for name in names]


def _select(
    place: int, outputs: list[str], width: int, node: Node, names: Sequence[str], dialect: str
) -> exp.Select:
    """The columns become c0, c1 and so on, so that the SQL over them has no user's text and serves every table."""
    renamed = [
        exp.Alias(this=value, alias=exp.Identifier(this=f"c{n}"))
        for n, value in enumerate(_values(names, node.columns, dialect) or [exp.convert(0)])
    ]
    rows = exp.Select(expressions=renamed, from_=exp.From(this=relation(node, dialect)))
    return select_from(rows, "renamed", *_outputs(place, outputs, width))


def _outputs(place: int, outputs: list[str], width: int) -> list[exp.Expr]:
    padded = [str(place), *outputs, *["0"] * (width - len(outputs))]
    return [exp.Var(this=f"{each} as h{n}") for n, each in enumerate(padded)]


@lru_cache(maxsize=1024)
def _hash_sql(places: tuple[int, ...], dialect: str, *, is_salt: bool = False) -> str:
    parts = [exp.column(f"c{n}") for n in places]
    return row_hash([exp.convert("salt"), *parts] if is_salt else parts, dialect).sql(dialect)


@lru_cache(maxsize=1024)
def _word_sql(start: int, end: int, dialect: str) -> str:
    """As short as it can be, since on small tables planning it costs more than running it."""
    cells: list[str] = []
    for n in range(start, end):
        hashed = whole_hash(exp.cast(exp.column(f"c{n}"), "text"), dialect)
        if dialect != "duckdb":
            hashed = exp.Coalesce(this=hashed, expressions=[exp.convert(0)])
        bits = exp.BitwiseAnd(this=hashed, expression=exp.convert(_CELL_MASK))
        cells.append(f"({bits.sql(dialect)}) * {1 << _CELL_BITS * (n - start)}")
    return f"cast({' + '.join(cells)} as {exp.DataType.build('bigint').sql(dialect)})"


@lru_cache(maxsize=1024)
def _content_sql(columns: int, dialect: str) -> str:
    parts = [exp.column(f"c{n}") for n in range(columns)]
    # DuckDB hashes several values of any type at once, with no cast to plan for each.
    whole = [exp.Anonymous(this="hash", expressions=parts)] if dialect == "duckdb" else parts
    return f"sum({row_hash(whole, dialect, _SUMMED_RANGE).sql(dialect)})"


def _word_count(cells: int) -> int:
    return -(-cells // _CELLS_PER_WORD)


def _rows_from(words: bytes, width: int) -> list[Row]:
    return list(zip(*[iter(array("q", words))] * width, strict=True))


def _masked(rows: Sequence[Row], salts: dict[int, int]) -> list[Row]:
    """Done twice, it gives the rows back. A whole table is one integer, which is far faster than a loop."""
    if not rows:
        return []
    width, bare = len(rows[0]), array("q", chain.from_iterable(rows)).tobytes()
    over_key, length = bytes(_WORD_BYTES), _WORD_BYTES * (width - 1)
    mask = over_key + over_key.join(
        [shake_128(salts.get(row[0], 0).to_bytes(_WORD_BYTES)).digest(length) for row in rows]
    )
    return _rows_from((int.from_bytes(bare) ^ int.from_bytes(mask)).to_bytes(len(bare)), width)


def _only(names: Sequence[str], held: list[str], rows: Sequence[Row], salts: dict[int, int]) -> Counter[Row]:
    """The rows unmasked, as if they had been hashed with just those columns."""
    places = [held.index(name) for name in names]
    words = [places[start : start + _CELLS_PER_WORD] for start in range(0, len(places), _CELLS_PER_WORD)]
    return Counter(
        (
            row[0],
            *(sum(_cell(row, place) << _CELL_BITS * n for n, place in enumerate(word)) for word in words),
        )
        for row in _masked(rows, salts)
    )


def _differing(was: Row, now: Row, cells: int) -> list[int]:
    return [
        place
        for word in range(1, len(now))
        if was[word] != now[word]
        for place in range((word - 1) * _CELLS_PER_WORD, min(word * _CELLS_PER_WORD, cells))
        if _cell(was, place) != _cell(now, place)
    ]


def _cell(row: Row, place: int) -> int:
    return row[1 + place // _CELLS_PER_WORD] >> _CELL_BITS * (place % _CELLS_PER_WORD) & _CELL_MASK
