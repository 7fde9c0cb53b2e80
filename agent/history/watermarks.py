"""Tells the rows that an earlier profile saw from those that came since."""

import re
from typing import NamedTuple

from sqlglot import exp

from ...lineage.templates import sql
from .lenses import Lens
from .profile import Profile

MOVES_LATER = re.compile(r"updat|modif|clos|due|end|sync|expir|last", re.IGNORECASE)


class Watermark(NamedTuple):
    column: str
    is_counter: bool
    # True for rows that are no newer than the watermark, and for rows that do not say.
    is_old: exp.Expr


def watermarks(profile: Profile, lenses: dict[str, Lens]) -> list[Watermark]:
    """Ways to tell the rows that a profile saw from later ones, the most trustworthy first."""
    marks: list[Watermark] = []
    for name, was in profile.columns.items():
        lens = lenses.get(name)
        if lens is None or lens.type != was.type or was.filled < profile.rows:
            continue
        if was.counter is not None and profile.is_unique(name) and lens.counter:
            marks.append(
                Watermark(name, True, sql("coalesce(_x <= _top, true)", x=lens.counter, top=was.counter))
            )
        elif was.latest is not None and was.is_time and lens.seconds:
            # Half a millisecond of slack, since the number has been through a float.
            top = was.latest + 0.0005
            marks.append(Watermark(name, False, sql("coalesce(_x <= _top, true)", x=lens.seconds, top=top)))
    held = profile.watermarks_held
    return sorted(
        marks,
        key=lambda mark: (
            not held.get(mark.column, True),
            not mark.is_counter,
            bool(MOVES_LATER.search(mark.column)),
        ),
    )
