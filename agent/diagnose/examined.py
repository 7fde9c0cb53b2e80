"""What was compared of each table where data enters, and what could not be."""

from collections.abc import Collection, Iterator, Sequence

from ...wording import some_of
from .baseline.lenses import MAX_COLUMNS
from .baseline.profile import MAX_ROWS
from .scene import FailureCase
from .shift import TableDiff


def examined(case: FailureCase, entries: Sequence[TableDiff], unread: Collection[str]) -> list[str]:
    """The nodes whose volume and values were compared. `unread`: those about which a query got no answer."""
    return [
        shift.node.id
        for shift in entries
        if shift.volume and not _why_no_values(shift, unread) and _is_fresh(case, shift)
    ]


def unexamined(case: FailureCase, entries: Sequence[TableDiff], unread: Collection[str]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    # A table with no history at all has a line of its own.
    for shift in entries:
        if shift.past.good and (why := _why_no_values(shift, unread)):
            by_reason.setdefault(why, []).append(shift.label)
    for why, labels in by_reason.items():
        yield f"The values in {some_of(labels)}: {why}."
    if unknown := [shift.label for shift in entries if _is_fresh(case, shift) is None]:
        yield f"Freshness is unknown for {some_of(unknown)}."


def _why_no_values(shift: TableDiff, unread: Collection[str]) -> str | None:
    if max(shift.rows or 0, *(each.rows for each in shift.past.good[-1:]), 0) >= MAX_ROWS:
        return "too many rows to scan"
    if not shift.was:
        return "the last good build was not scanned (see warehouse.scan)"
    if shift.node.id in unread or not (shift.now and shift.lenses):
        return "the warehouse stopped answering" if shift.scene.probes.lost else "a query failed"
    if len(shift.node.columns) > MAX_COLUMNS:
        return f"only the first {MAX_COLUMNS} columns are scanned"
    return None


def _is_fresh(case: FailureCase, shift: TableDiff) -> bool | None:
    """None for a source that has a freshness rule, no result of it since the good build, and no new rows."""
    if not shift.node.has_freshness:
        return True
    state = case.scene.history.state(shift.node.id)
    if state and state.ran_at and state.ran_at > case.question.good_until:
        return state.passed_at == state.ran_at
    return True if shift.past.good and (shift.rows or 0) > shift.past.good[-1].rows else None
