"""Steps kept on disk: a file for each node, good for as long as what it was worked out from is the same."""

import hashlib
import os
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from itertools import islice, repeat
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from pydantic_core import from_json, to_json

from .folders import make_folder
from .project import Node
from .queries import TableName
from .steps import Column, Join, Output, Step, Wildcard

# Faster than calling a named tuple's class, and a large project has 100,000 of them to rebuild.
_new: Any = tuple.__new__
_column = partial(_new, Column)
_output = partial(_new, Output)


class Saved(NamedTuple):
    # A digest of the node's own SQL and settings. While it holds, `tables` is right without parsing.
    code: str
    tables: tuple[TableName, ...]
    # A digest of the nodes that those tables stood for, and of their columns.
    inputs: str
    step: Step


class StepCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._draft = folder / f"{uuid4().hex}.tmp"
        self._made = False

    def load(self, node: Node, code: str) -> Saved | None:
        try:
            with open(self._path(node), "rb", buffering=0) as file:  # noqa: PTH123
                was, tables, inputs, step = from_json(file.read())
            if was != code:
                return None
            return Saved(code, tuple(TableName(*table) for table in tables), inputs, _step(step))
        except (OSError, ValueError, TypeError, LookupError, AttributeError):
            return None

    def save(self, node: Node, saved: Saved) -> None:
        with suppress(OSError):
            if not self._made:
                make_folder(self._folder)
                self._made = True
            # Written aside and then moved, so that another process never reads half a file.
            try:
                self._draft.write_bytes(to_json((*saved[:-1], _packed(saved.step))))
                self._draft.replace(self._path(node))
            except BaseException:
                self._draft.unlink(missing_ok=True)
                raise

    def _path(self, node: Node) -> str:
        # The relation tells a project's targets apart, so that they do not evict each other.
        return f"{self._folder}{os.sep}{digest(node.id, node.relation)}.json"


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts)).hexdigest()[:32]


@cache
def resolver_version() -> str:
    """Taken from the code itself, so that no change to it can be served an old answer."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(version("sqlglot"), hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest())


def _packed(step: Step) -> dict[str, Any]:
    """Outputs go field by field, and each source once: a list for each would take twice as long to read."""
    outputs = step.outputs.values()
    places = {column: place for place, column in enumerate({each for out in outputs for each in out.sources})}
    return {field: getattr(step, field) for field in Step.__slots__} | {
        "outputs": list(step.outputs),
        "nodes": [column.node for column in places],
        "names": [column.name for column in places],
        "sources": [places[each] for output in outputs for each in output.sources],
        "counts": [len(output.sources) for output in outputs],
        "copied": [output.copied for output in outputs],
        "gaps": [output.gap for output in outputs],
    }


def _step(raw: dict[str, Any]) -> Step:
    columns = list(map(_column, zip(raw["nodes"], raw["names"], strict=True)))
    read = map(columns.__getitem__, raw["sources"])
    sources = map(frozenset, map(islice, repeat(read), raw["counts"]))
    outputs = map(_output, zip(sources, raw["copied"], raw["gaps"], strict=True))
    return Step(
        outputs=dict(zip(raw["outputs"], outputs, strict=True)),
        joins=tuple(
            Join(tuple((Column(*left), Column(*right)) for left, right in pairs), kind, semi)
            for pairs, kind, semi in raw["joins"]
        ),
        filters=_columns(raw["filters"]),
        reads=frozenset(raw["reads"]),
        gap=raw["gap"],
        filter_gap=raw["filter_gap"],
        unlisted=_wildcards(raw["unlisted"]),
        spare=_wildcards(raw["spare"]),
    )


def _columns(raw: list[Any]) -> frozenset[Column]:
    return frozenset(map(_column, raw))


def _wildcards(raw: list[Any]) -> tuple[Wildcard, ...]:
    return tuple(
        Wildcard(node, _columns(sources), frozenset(hidden), gap) for node, sources, hidden, gap in raw
    )
