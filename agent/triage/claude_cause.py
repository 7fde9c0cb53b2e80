"""What a probe must show before Claude may name a cause other than the ranked one."""

from dataclasses import dataclass

from ..incidents.findings import Cause, Kind

# The causes that each change to a relation can bear out.
KINDS = {
    "deduplicate": frozenset({Kind.DUPLICATE_ROWS, Kind.JOIN_FANOUT}),
    "drop_nulls": frozenset({Kind.NULL_SPIKE}),
    "drop_new_rows": frozenset({Kind.EXTRA_ROWS, Kind.NEW_VALUE, Kind.VALUE_SHIFT, Kind.ORPHAN_KEYS}),
    "rebuild": frozenset({Kind.LOGIC_CHANGE, Kind.ROWS_FILTERED, Kind.RESTATED_HISTORY}),
    "revert": frozenset({Kind.LOGIC_CHANGE, Kind.ROWS_FILTERED, Kind.JOIN_FANOUT}),
}


@dataclass(frozen=True)
class Tie:
    """With this change to the node, failures went away; or the failing rows are those that it touches."""

    node: str
    change: str
    # The columns that picked the rows, if any did.
    columns: tuple[str, ...] = ()

    def bears_out(self, cause: Cause) -> bool:
        is_its_column = not (cause.column and self.columns) or cause.column in self.columns
        return cause.origin == self.node and cause.kind in KINDS[self.change] and is_its_column
