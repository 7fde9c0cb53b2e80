"""What a probe must show before Claude may name a cause other than the ranked one."""

from dataclasses import dataclass

from ..incidents.findings import Cause, CauseKind

# The causes that each change to a relation can bear out.
KINDS = {
    "deduplicate": frozenset({CauseKind.DUPLICATE_ROWS, CauseKind.JOIN_FANOUT, CauseKind.KEY_COLLISION}),
    "drop_nulls": frozenset({CauseKind.NULL_SPIKE}),
    "drop_new_rows": frozenset(
        {CauseKind.EXTRA_ROWS, CauseKind.NEW_VALUE, CauseKind.VALUE_SHIFT, CauseKind.ORPHAN_KEYS}
    ),
    "rebuild": frozenset({CauseKind.LOGIC_CHANGE, CauseKind.ROWS_FILTERED, CauseKind.RESTATED_HISTORY}),
    "revert": frozenset({CauseKind.LOGIC_CHANGE, CauseKind.ROWS_FILTERED, CauseKind.JOIN_FANOUT}),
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
