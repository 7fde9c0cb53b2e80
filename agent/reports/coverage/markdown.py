"""Coverage for a pull request."""

import re
from collections.abc import Iterable

from ....quoting import code_span
from .report import CoverageSection, ProjectText


def as_markdown(headline: str, sections: Iterable[CoverageSection]) -> str:
    blocks = ["## MAC coverage", headline]
    for section in sections:
        rows = (section.head, ["---"] * len(section.head), *section.rows)
        table = "\n".join(f"| {' | '.join(map(_text, row))} |" for row in rows)
        blocks += [f"### {_text(section.title)}", table, section.note]
    return "\n\n".join(filter(None, blocks))


def _text(text: str) -> str:
    if not isinstance(text, ProjectText) or not text:
        return text
    # A bar ends the cell even inside a span, and some renderers let a backslash undo its escape.
    return code_span(re.sub(r"(\\*)\|", r"\1\1\\|", text))
