"""What is asked of each column of a table, and the profile that the answers make."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from sqlglot import exp

from ....lineage.dbt.project import Node
from .lenses import ColumnSql, lenses_of, row_hash
from .profile import MARK_BITS, YEAR_SECONDS, ColumnProfile, TableProfile
from .watermarks import watermarks

_MANY_VALUES = 200
_PERSONAL_DATE = re.compile(r"birth|dob|death", re.IGNORECASE)

_DENSE = "case when count(distinct k#) >= 5 and max(k#) - min(k#) < 4 * count(distinct k#) then {} end"
# By reading: the value, its hash, it as a counter, a number and a time, and whether it lies under the
# column's watermark. `#` is the column's place.
STATS = {
    "v": {"filled": "count(v#)", "distinct": "count(distinct v#)"},
    "h": {
        "digest": "sum(h#)",
        "old_digest": "sum(case when is_old then h# end)",
        "marks": f"bitwise_or_agg(cast(1 as bigint) << cast(h# % {MARK_BITS[0]} as int))",
        "more_marks": f"bitwise_or_agg(cast(1 as bigint) << cast(h# % {MARK_BITS[1]} as int))",
    },
    "k": {
        "counter": _DENSE.format("cast(max(k#) as bigint)"),
        "gaps": _DENSE.format("cast(max(k#) - min(k#) + 1 - count(distinct k#) as bigint)"),
    },
    "n": {
        "numbers": "count(n#)",
        "total": "sum(n#)",
        # On Postgres a square too small for a float is an error.
        "squares": "sum(case when abs(n#) > 1e-100 then n# * n# end)",
        "negatives": "count(case when n# < 0 then 1 end)",
        "zeros": "count(case when n# = 0 then 1 end)",
        "floor": "floor(ln(min(nullif(abs(n#), 0))) / ln(2))",
        "ceiling": "ceil(ln(max(nullif(abs(n#), 0))) / ln(2))",
    },
    "t": {
        "times": "count(t#)",
        "time_total": "sum(cast(t# as double))",
        "latest": "max(t#)",
        "first_year": f"floor(min(t#) / {YEAR_SECONDS})",
    },
    "o": {"old_rows": "count(case when o# then 1 end)"},
}
# These give away a row's own value.
TELLING = ("latest", "first_year")
SUMMABLE = {
    # 'nan' and '1e999' read as numbers that no sum can take.
    "n": "case when abs(_x) < 1e100 then _x end",
    # An open-ended period often ends at 'infinity', which would swallow the sum and the latest time.
    "t": "case when abs(_x) < 1e12 then _x end",
}


class Survey:
    def __init__(
        self,
        node: Node,
        dialect: str,
        rows: int,
        *,
        previous: TableProfile | None = None,
        where: exp.Expr | None = None,
    ) -> None:
        self.node = node
        self.dialect = dialect
        # As last counted. It decides only how the table is scanned.
        self.rows = rows
        self.where = where
        self.lenses = lenses_of(node, dialect)
        self._previous = previous
        marks = watermarks(previous, self.lenses) if previous and not where else []
        self._marks = {mark.column: mark.is_old for mark in marks}

    @cached_property
    def wanted(self) -> dict[str, dict[str, list[str]]]:
        """For each column, the readings to take, each with its statistics."""
        known = self._previous.columns if self._previous else {}
        return {name: self._wanted(lens, known.get(name)) for name, lens in self.lenses.items()}

    def reading(self, name: str, letter: str) -> exp.Expr:
        """A new tree."""
        lens = self.lenses[name]
        found = self._marks[name] if letter == "o" else getattr(lens, _READINGS[letter])
        return found.copy()

    def is_old(self) -> exp.Expr | None:
        """True for the rows that the last build had, by the best watermark."""
        return next((each.copy() for each in self._marks.values()), None)

    def row_hash(self) -> exp.Expr | None:
        return None if self.where else row_hash(self.dialect)

    def profile(
        self, rows: int, checksum: int | None, answers: Mapping[str, Mapping[str, Any]]
    ) -> TableProfile:
        found = {
            name: {
                stat: value
                for stats in readings.values()
                for stat in stats
                if (value := answers.get(name, {}).get(stat)) is not None and math.isfinite(value)
            }
            for name, readings in self.wanted.items()
        }
        columns = {name: ColumnProfile(type=lens.type, **found[name]) for name, lens in self.lenses.items()}
        profile = TableProfile(rows=rows, columns=columns, types=self.node.columns, checksum=checksum)
        previous = self._previous
        if previous is None or self.where:
            return profile
        held = {name: found[name].get("old_rows") == previous.rows for name in self._marks}
        churn = None
        if next(iter(held.values()), rows == previous.rows):
            stat = "old_digest" if held else "digest"
            churn = tuple(
                name
                for name, was in previous.columns.items()
                if found.get(name, {}).get(stat, 0) != was.digest
            )
        return profile.model_copy(update={"churn": churn, "watermarks_held": held})

    def _wanted(self, lens: ColumnSql, was: ColumnProfile | None) -> dict[str, list[str]]:
        if lens.family == "other":
            return {"v": ["filled"]}
        unwanted = set() if self._marks else {"old_digest"}
        if lens.family == "time" or (was and was.distinct > _MANY_VALUES):
            unwanted |= {"marks", "more_marks"}
        if _PERSONAL_DATE.search(lens.name):
            unwanted.update(TELLING)
        if lens.is_key:
            unwanted |= STATS["n"].keys() - {"numbers"}
        # Text that was never a number or a time, such as a name, is not tried as one again.
        is_text = lens.family == "text"
        plain = was if is_text and was and was.type == lens.type and was.filled else None
        takes = {
            "k": lens.is_key and (is_text or lens.family == "number"),
            "n": not (plain and not plain.numbers) if is_text else lens.family == "number",
            "t": not (lens.is_key or (plain and not plain.times)) if is_text else lens.family == "time",
            "o": lens.name in self._marks,
        }
        return {
            letter: [stat for stat in stats if stat not in unwanted]
            for letter, stats in STATS.items()
            if takes.get(letter, True)
        }


_READINGS = {"v": "comparable", "h": "hash", "k": "counter", "n": "number", "t": "seconds"}
