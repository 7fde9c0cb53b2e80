"""Loads that came short, long, not at all, or in another shape."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from ....lineage.sql.templates import column, query
from ....wording import counted, rows_of
from ...incidents.findings import CauseKind
from ..baseline.watermarks import MOVES_LATER
from ..shift import TableDiff
from ..suspects import Hypothesis, Intervention, Precision
from .daily import by_day


def volume_suspects(shift: TableDiff) -> Iterator[Hypothesis]:
    volume = shift.volume
    if volume is None:
        if shift.rows == 0:
            yield _whole(shift, CauseKind.MISSING_ROWS, f"{shift.label} is empty", 0.6)
        return
    says = f"{shift.label} {volume.says}"
    lost = _rows_lost(shift)
    if volume.stalled and (shift.unchanged or not shift.now):
        yield _whole(shift, CauseKind.STALE_SOURCE, says, volume.strength)
    elif shift.unchanged and _always_changes(shift):
        says = f"{shift.label} holds the same {rows_of(shift.rows or 0)} as at its last good build, though each load changes it"
        yield _whole(shift, CauseKind.STALE_SOURCE, says, 0.85)
    elif lost and not (volume.direction < 0 and volume.strength >= lost.strength):
        yield lost
    elif lost and lost.sizes and shift.new and not shift.old_rows_move:
        # The new rows hide a part of the loss from the row count.
        yield replace(lost, strength=volume.strength)
    elif volume.direction < 0:
        yield replace(
            _whole(shift, CauseKind.MISSING_ROWS, says, volume.strength), sizes=lost.sizes if lost else {}
        )
    if volume.direction > 0:
        undos = (shift.without(shift.is_new, "the new rows", Precision.BATCH),) if shift.is_new else ()
        suspect = _whole(shift, CauseKind.EXTRA_ROWS, says, volume.strength * 0.8)
        yield replace(suspect, undos=undos, sizes=_sizes(shift, whole=True))
    was, old = shift.was, shift.old
    if shift.watermark and was and old and old.rows > was.rows and not shift.old_rows_move:
        says = f"{shift.label} gained {rows_of(old.rows - was.rows)} in periods that were already loaded"
        yield replace(_whole(shift, CauseKind.RESTATED_HISTORY, says, 0.5), sizes=_sizes(shift))


def schema_suspects(shift: TableDiff) -> Iterator[Hypothesis]:
    if not shift.was or not shift.was.types:
        return
    before, after = shift.was.types, shift.now.types if shift.now else {}
    if not after:
        if shift.rows is None and not shift.scene.probes.lost and not shift.scene.probes.timeouts:
            yield _whole(shift, CauseKind.SCHEMA_CHANGE, f"{shift.label} can no longer be read", 0.9)
        return
    added = [name for name in after if name not in before]
    everything = [column(name) for name in after]
    for name, type in before.items():
        declared = exp.DataType.build(type, dialect=shift.scene.project.dialect, udt=True)
        if name not in after:
            renamed = _new_name(shift, name, added)
            what = f"was renamed to {renamed}" if renamed else "is gone"
            value = column(renamed) if renamed else exp.Cast(this=exp.null(), to=declared)
            columns = [*everything, value.as_(name, quoted=True)]
        elif after[name] != type:
            what = f"changed type from {type} to {after[name]}"
            value = exp.Cast(this=column(name), to=declared).as_(name, quoted=True)
            columns = [value if each.name == name else each for each in everything]
        else:
            continue
        restored = query("select _c from _t", c=columns, t=shift.table)
        yield Hypothesis(
            shift.node.id,
            CauseKind.SCHEMA_CHANGE,
            f"Column {name} of {shift.label} {what}",
            # dbt infers a seed's types from its values, so there a new type is more often a symptom.
            0.9 if name not in after else 0.5 if shift.node.kind == "seed" else 0.7,
            column=name,
            shown_by=query("select * from _t limit 0", t=shift.table),
            undos=(
                Intervention(f"{name} of {shift.label} as it was", shift.node.id, restored, Precision.EXACT),
            ),
        )


def _always_changes(shift: TableDiff) -> bool:
    steps = [(was.profile, now.profile) for was, now in shift.past.steps()]
    return len(steps) >= 2 and all(was and now and not now.same_content(was) for was, now in steps)


def _rows_lost(shift: TableDiff) -> Hypothesis | None:
    """Losses too small for the row count to show: old rows that are gone, or ids that were skipped."""
    was, old, now = shift.was, shift.old, shift.now
    if not (was and old and now):
        return None
    if old.rows < was.rows:
        # A row that is updated in place leaves a time's watermark just as a deleted one does.
        mark = shift.watermark
        may_move = mark and not mark.is_counter and (shift.old_rows_move or MOVES_LATER.search(mark.column))
        fate = "updated or lost" if may_move else "lost"
        says = f"{shift.label} {fate} {was.rows - old.rows:,} of the {rows_of(was.rows)} that it had"
        suspect = _whole(shift, CauseKind.MISSING_ROWS, says, 0.3 if shift.old_rows_move else 0.7)
        # The number of a load's routine updates matches a gap only by chance.
        is_routine = may_move and shift.old_rows_move and not (shift.volume and shift.volume.direction < 0)
        return suspect if is_routine else replace(suspect, sizes=_sizes(shift))
    for name, column_now in () if shift.volume and shift.volume.direction > 0 else now.columns.items():
        gaps = {profile.columns[name].gaps for profile in shift.history if name in profile.columns}
        if (
            was.watermarks_held.get(name, True)
            and was.is_unique(name)
            and len(gaps) == 1
            and (usual := gaps.pop()) is not None
        ):
            skipped = (column_now.gaps or 0) - usual
            if 0 < skipped < now.rows and (usual == 0 or len(shift.history) > 2) and not shift.edited(name):
                says = f"{shift.label} is missing about {rows_of(skipped)}: {name} skips {counted(skipped, 'number')}"
                return _whole(shift, CauseKind.MISSING_ROWS, says, 0.75 if len(shift.history) > 1 else 0.4)
    return None


def _sizes(shift: TableDiff, *, whole: bool = False) -> dict[str, float]:
    was, now = shift.was, shift.now if whole else shift.old
    if not was or not now:
        return {}
    sums = {
        what: size
        for name, before in was.columns.items()
        if before.is_number
        for what, size in shift.sum_change(name, now).items()
    }
    return {"the row count": now.rows - was.rows, **sums}


def _new_name(shift: TableDiff, name: str, added: list[str]) -> str | None:
    assert shift.was and shift.now
    same_type = [each for each in added if shift.now.types[each] == shift.was.types[name]]
    gone = [each for each in shift.was.types if each not in shift.now.types]
    return same_type[0] if len(same_type) == 1 and len(gone) == 1 else None


def _whole(shift: TableDiff, kind: CauseKind, says: str, strength: float) -> Hypothesis:
    shown_by = by_day(shift) or query("select count(*) from _t", t=shift.table)
    return Hypothesis(shift.node.id, kind, says, strength, shown_by=shown_by, whole_rows=True)
