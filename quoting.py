"""Users' text, kept as text in a terminal, a comment or a Markdown page."""

import re


def one_line(text: str) -> str:
    """With a space for each line break and control code."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def code_span(text: str) -> str:
    """Only a code span stops GitHub from making a mention, a link or a tag; a backslash does not."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * ("`" in text)
    return f"{fence}{space}{text}{space}{fence}"
