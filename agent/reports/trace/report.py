"""A trace as text."""

from collections.abc import Iterator, Sequence

from ....lineage.columns.drawing import printable
from ....wording import rows_of
from .follow import TraceStep

_SHOWN_COLUMNS = 8
_MOST_NAMED = 5
_LOUD = ("dropped", "multiplied", "appears")


def as_text(stops: Sequence[TraceStep]) -> str:
    lines = [*(line for stop in stops for line in _lines(stop)), *_summary(stops)]
    # A row can hold anything, and a terminal obeys control codes.
    return "\n".join(map(printable, lines))


def _lines(stop: TraceStep) -> Iterator[str]:
    rows = "could not look" if stop.rows is None else rows_of(stop.rows)
    fate = stop.fate.upper() if stop.fate in _LOUD else stop.fate if stop.fate == "collapsed" else ""
    verdict = ", ".join(filter(None, (rows, fate))) + (f": {stop.why}" if stop.why else "")
    yield f"{stop.label}.{stop.column} ({stop.layer}): {verdict}"
    for row in stop.sample:
        shown = list(row.items())[:_SHOWN_COLUMNS]
        yield "    " + ", ".join(f"{name}={str(value)[:40]}" for name, value in shown)
    if stop.sql:
        yield f"    {stop.sql}"
    yield ""


def _summary(stops: Sequence[TraceStep]) -> Iterator[str]:
    unseen = [stop for stop in stops if stop.rows is None]
    if loud := [f"{stop.fate} in {stop.label}" for stop in stops if stop.fate in _LOUD]:
        rest = len(loud) - _MOST_NAMED
        yield f"The record is {', '.join(loud[:_MOST_NAMED])}{f' and {rest:,} more' * (rest > 0)}."
    elif any(stop.rows for stop in stops):
        yield "It is not dropped or multiplied wherever it could be followed."
    elif len(unseen) < len(stops):
        yield f"The record was not found anywhere{' that could be looked in' * bool(unseen)}."
    if unseen:
        yield f"Could not look in {len(unseen):,} of {len(stops):,} places. {unseen[-1].label}: {unseen[-1].why}"
