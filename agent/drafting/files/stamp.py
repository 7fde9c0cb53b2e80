"""The first line of a drafted file: whose it is, and a checksum that shows whether a person has edited it."""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

_LINE = re.compile(
    r"^(?:\{#|#) Drafted by mac-agent for (\S+), check (\S+)(?: of (\S+))?\. "
    r"Checksum ([0-9a-f]{12})\.(?: #\})?\n",
    re.MULTILINE,
)
# A Jinja comment in SQL: dbt allows nothing else around a snapshot or a macro.
_COMMENTS = {".sql": "{{# {} #}}", ".yml": "# {}", ".yaml": "# {}"}
SUFFIXES = tuple(_COMMENTS)


class Stamp(NamedTuple):
    """What the first line of a drafted file says about it."""

    model: str
    check: str
    edited: bool
    # From the project's folder. Empty for the model's usual matrix.
    matrix: str


def stamped(text: str, suffix: str, model: str, check: str, matrix: str = "") -> str:
    of = f" of {quote(matrix)}" if matrix else ""
    words = f"Drafted by mac-agent for {quote(model)}, check {quote(check)}{of}. Checksum {digest(text)}."
    return f"{_COMMENTS[suffix].format(words)}\n{text}"


def read_stamp(path: Path) -> Stamp | None:
    """None for a file that mac-agent did not write."""
    text = read_text(path) if path.suffix in SUFFIXES else ""
    if not (line := _LINE.search(text)):
        return None
    rest = text[: line.start()] + text[line.end() :]
    return Stamp(
        unquote(line[1]), unquote(line[2]), edited=digest(rest) != line[4], matrix=unquote(line[3] or "")
    )


def is_drafted(path: Path) -> bool:
    return read_stamp(path) is not None


def read_text(path: Path) -> str:
    """With Unix line endings, since git may have given the file others."""
    return path.read_text(encoding="utf-8", errors="replace")


def digest(*content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:12]
