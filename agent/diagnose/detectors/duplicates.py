"""Rows that arrived twice, and keys that are no longer keys."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import column, query, sql
from ....wording import counted, rows_of
from ...incidents.findings import CauseKind
from ..baseline.past import TableHistory
from ..scene import FailureCase
from ..shift import TableDiff
from ..suspects import Hypothesis, Intervention, Precision

_MAX_KEYS = 6
# With no history, repeats in more of a table than this are taken for its nature, unless a test forbids them.
_MAX_REPEATED = 0.2


def duplicate_suspects(shift: TableDiff, case: FailureCase) -> Iterator[Hypothesis]:
    if not shift.now or shift.unchanged:
        return
    extras: set[int] = set()
    for key, strength in list(_keys(shift, case).items())[:_MAX_KEYS]:
        found = repeats(shift, key)
        if not found or not found[0]:
            continue
        keys, extra = found
        if strength is None:
            strength = _strength_without_record(shift, key, extra)
        # A wider key that finds the same rows is the same suspect.
        if strength and extra not in extras:
            extras.add(extra)
            yield _suspect(shift, key, keys, extra, strength)


def _keys(shift: TableDiff, case: FailureCase) -> dict[tuple[str, ...], float | None]:
    """Keys that might be broken, with a strength where history says that they used to hold."""
    now, was = shift.now, shift.was
    assert now
    keys: dict[tuple[str, ...], float | None] = {}
    for name, lens in shift.lenses.items():
        seen = now.columns.get(name)
        if seen is None or now.is_unique(name) or not seen.distinct:
            continue
        if was is None:
            if _is_tested_key(Column(shift.node.id, name), case):
                keys[name,] = 0.5
        elif all(profile.is_unique(name) for profile in shift.history) and (
            lens.is_key or any(name == each.name for each in _join_keys(shift, case))
        ):
            keys[name,] = 0.95
    # A lookup's key is all that one join asks of it, though the parts may be matched to several tables.
    for join in case.joins:
        names = tuple(
            dict.fromkeys(each.name for pair in join for each in pair if each.node == shift.node.id)
        )
        if not names or not set(names) <= now.columns.keys():
            continue
        if len(names) > 1 if was else _is_one_side(shift, names, join):
            keys.setdefault(names, None)
    comparable = [name for name, lens in shift.lenses.items() if lens.hash]
    # A batch sent again often has new ids or a new load time, and is otherwise the same.
    fresh = {name for name in comparable if was and now.is_unique(name) and shift.lenses[name].is_key}
    stamps = {
        name
        for name in comparable
        if name.startswith("_") or "load" in name.lower() or "sync" in name.lower()
    }
    for left_out in (set(), stamps, fresh | stamps):
        names = tuple(name for name in comparable if name not in left_out)
        if (len(names) > 2 or not left_out) and names and not any(map(now.is_unique, names)):
            keys.setdefault(names, None)
    # Times are often unique by chance, so any other key that finds the same rows names them better.
    return dict(sorted(keys.items(), key=lambda each: all(shift.lenses[n].family == "time" for n in each[0])))


def _is_tested_key(key: Column, case: FailureCase) -> bool:
    """A unique test that passes further down says nothing: a model on the way may group by the column."""
    scene = case.scene
    if scene.is_tested(key, "unique", among=[scene.project.nodes[key.node]]):
        return True
    tested = [scene.tested_column(case.check, subject) for subject in case.failure.subjects]
    return case.generic == "unique" and any(each and key in case.bases(each) for each in tested)


def _is_one_side(shift: TableDiff, key: Sequence[str], join: Sequence[tuple[Column, Column]]) -> bool:
    """Whether the key repeats less here than in the table that it is joined to. A foreign key repeats more."""
    own = repeats(shift, key)
    others: dict[str, dict[str, None]] = {}
    for pair in join:
        for here, there in (pair, pair[::-1]):
            if here.node == shift.node.id:
                others.setdefault(there.node, {})[there.name] = None
    if not (own and own[1] and shift.rows):
        return False
    for node, names in others.items():
        other = replace(shift, node=shift.scene.project.nodes[node], past=TableHistory((), ()))
        theirs = repeats(other, list(names)) if other.node.relation else None
        if theirs and other.rows and theirs[1] / other.rows > own[1] / shift.rows:
            return True
    return False


def _join_keys(shift: TableDiff, case: FailureCase) -> list[Column]:
    tested = [case.scene.tested_column(case.check, subject) for subject in case.failure.subjects]
    columns = [each for join in case.joined for pair in join for each in pair]
    columns += [base for each in tested if each for base in case.bases(each)]
    return [each for each in columns if each.node == shift.node.id]


def _strength_without_record(shift: TableDiff, key: tuple[str, ...], extra: int) -> float:
    """No profile covers several columns together, so the old rows have to stand in for history."""
    assert shift.now
    was, old = shift.was, shift.old
    if not was or not old:
        # A table that was loaded twice repeats its ids too, which a table with none cannot show.
        if len(key) == len(shift.lenses) > 2 and any(lens.is_key for lens in shift.lenses.values()):
            return 0.6
        return 0.5 if extra < _MAX_REPEATED * shift.now.rows else 0
    in_old = repeats(shift, key, shift.watermark.is_old if shift.watermark else None)
    if in_old is None or in_old[1] > max(old.rows - was.rows, 0):
        return 0
    # Rows with ids of their own may only look alike. A batch sent again is the whole of what is too many.
    has_own_ids = any(shift.now.is_unique(name) for name, lens in shift.lenses.items() if lens.is_key)
    return 0.45 if has_own_ids and shift.volume and extra < 0.8 * shift.volume.excess else 0.85


def repeats(shift: TableDiff, key: Sequence[str], where: exp.Expr | None = None) -> tuple[int, int] | None:
    totals = query(
        "select count(*) as keys, sum(copies - 1) as extra from _r as r", r=_listing(shift, key, where)
    )
    row = shift.scene.probes.row(totals)
    return (int(row[0]), int(row[1] or 0)) if row else None


def _listing(shift: TableDiff, key: Sequence[str], where: exp.Expr | None = None) -> exp.Query:
    columns = [column(name) for name in key]
    listing = query(
        "select _key, count(*) as copies from _t group by _key having count(*) > 1",
        key=columns,
        t=shift.table,
    )
    conditions = [sql("_x is not null", x=columns[0]) if len(key) == 1 else None, where]
    return listing.where(*conditions) if any(conditions) else listing


def _suspect(shift: TableDiff, key: tuple[str, ...], keys: int, extra: int, strength: float) -> Hypothesis:
    apart = [name for name, lens in shift.lenses.items() if lens.hash and name not in key]
    if len(key) > 3 or (len(key) > 2 and len(apart) <= 1):
        but = f", alike in all but {_and(apart[:3])}" if apart else ""
        says = f"{shift.label} has {counted(extra, 'duplicate row')}{but}"
    else:
        says = f"{shift.label} has {counted(keys, f'duplicated {_and(key)} value')}, making {rows_of(extra)} too many"
    return Hypothesis(
        shift.node.id,
        CauseKind.DUPLICATE_ROWS,
        says,
        strength,
        column=key[0] if len(key) == 1 else None,
        shown_by=_listing(shift, key),
        undos=(deduplicated(shift, key),),
        sizes={"the row count": extra},
        whole_rows=True,
    )


def deduplicated(shift: TableDiff, key: Sequence[str]) -> Intervention:
    # Where copies differ, the older row is the one that the last good build had.
    order = (
        sql("case when _old then 0 else 1 end", old=shift.watermark.is_old)
        if shift.watermark
        else column(key[0])
    )
    numbered = query(
        "select t.*, row_number() over (partition by _key order by _order) as mac_copy from _t as t",
        key=[column(name) for name in key],
        order=order,
        t=shift.table,
    )
    keep = sql("mac_copy = 1 or _x is null", x=column(key[0])) if len(key) == 1 else sql("mac_copy = 1")
    once = query(
        "select _c from _numbered as n where _keep",
        c=[column(name) for name in shift.node.columns],
        numbered=numbered,
        keep=keep,
    )
    return Intervention(f"{shift.label} deduplicated", shift.node.id, once, Precision.EXACT, is_sure=True)


def _and(names: Sequence[str]) -> str:
    return " and ".join(names)
