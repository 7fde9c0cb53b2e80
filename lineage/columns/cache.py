"""Steps kept on disk: a file for each node, good for as long as what it was worked out from is the same."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import msgspec

from ...own_folder import make_folder
from ..dbt.project import Node
from ..sql.queries import TableName
from .steps import Step


class CachedStep(NamedTuple):
    """One node's stored column lineage, with the digests that say whether it still holds."""

    # A digest of the node's own SQL and settings. While it holds, `tables` is right without parsing.
    code: str
    tables: tuple[TableName, ...]
    # A digest of the nodes that those tables stood for, and of their columns.
    inputs: str
    step: Step


_decode = msgspec.json.Decoder(CachedStep).decode


class StepCache:
    """A folder that keeps each node's column lineage between runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._draft = folder / f"{uuid4().hex}.tmp"
        self._made = False

    def load(self, node: Node, code: str) -> CachedStep | None:
        try:
            with open(self._path(node), "rb", buffering=0) as file:  # noqa: PTH123
                saved = _decode(file.read())
        except (OSError, ValueError):
            return None
        return saved if saved.code == code else None

    def save(self, node: Node, saved: CachedStep) -> None:
        with suppress(OSError):
            if not self._made:
                make_folder(self._folder)
                self._made = True
            # Written aside and then moved, so that another process never reads half a file.
            try:
                self._draft.write_bytes(msgspec.json.encode(saved))
                self._draft.replace(self._path(node))
            except BaseException:
                self._draft.unlink(missing_ok=True)
                raise

    def forget(self, node: Node) -> None:
        with suppress(OSError):
            Path(self._path(node)).unlink()

    def _path(self, node: Node) -> str:
        # The relation tells a project's targets apart, so that they do not evict each other.
        return f"{self._folder}{os.sep}{digest(node.id, node.relation)}.json"


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]


@cache
def resolver_version() -> str:
    """Taken from the code itself, so that no change to it can be served an old answer."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest(version("sqlglot"), hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest())
