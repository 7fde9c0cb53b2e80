"""Keys that find no partner, and which side of the join is to blame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import column, query, sql
from ....wording import counted, rows_of
from ...incidents.findings import CauseKind
from ..scene import FailureCase
from ..shift import TableDiff
from ..suspects import Hypothesis, Intervention, Precision

_SHORT = (CauseKind.MISSING_ROWS, CauseKind.STALE_SOURCE)
_REKEYED = (CauseKind.ORPHAN_KEYS, CauseKind.NULL_SPIKE, CauseKind.NEW_VALUE)


@dataclass(frozen=True)
class JoinKeys:
    """The rows of `child` that should each find a row in `parent`."""

    child: TableDiff
    parent: TableDiff
    pairs: Sequence[tuple[str, str]]

    @property
    def key(self) -> str:
        return self.pairs[0][0]

    @property
    def parent_key(self) -> str:
        return self.pairs[0][1]

    @property
    def is_own_key(self) -> bool:
        """The child's key names its own rows, and so points at nothing."""
        known = self.child.was or self.child.now
        assert known
        return len(self.pairs) == 1 and self.key == next(filter(known.is_unique, known.columns), None)

    def unmatched(self, where: exp.Expr | None = None) -> exp.Query:
        present = exp.and_(*(sql("_x is not null", x=column(name, "c")) for name, _ in self.pairs))
        rows = query(
            "select * from _t as c where _present and not _found",
            t=self.child.table,
            present=present,
            found=self._found(),
        )
        return rows.where(where) if where else rows

    def count(self, where: exp.Expr | None = None) -> int | None:
        return self.child.scene.probes.count(self.counting(where))

    def counting(self, where: exp.Expr | None = None) -> exp.Query:
        return self.unmatched(where).select("count(*)", append=False)

    def undo(self, count: int, precision: Precision, spared: exp.Expr | None = None) -> Intervention:
        absent = exp.or_(*(sql("_x is null", x=column(name, "c")) for name, _ in self.pairs), spared)
        kept = query(
            "select * from _t as c where _absent or _found",
            t=self.child.table,
            absent=absent,
            found=self._found(),
        )
        says = f"the {counted(count, 'unmatched row')} of {self.child.label} left out"
        return Intervention(says, self.child.node.id, kept, precision)

    def _found(self) -> exp.Expr:
        def same(own: str, other: str) -> exp.Expr:
            families = {self.child.lenses[own].family, self.parent.lenses[other].family}
            # Times are joined by the day that they fall on.
            common = "varchar" if len(families) > 1 else "date" if "time" in families else None
            template = f"cast(_a as {common}) = cast(_b as {common})" if common else "_a = _b"
            return sql(template, a=column(other, "p"), b=column(own, "c"))

        match = exp.and_(*(same(own, other) for own, other in self.pairs))
        return sql("exists (select 1 from _t as p where _match)", t=self.parent.table, match=match)


def key_suspects(
    case: FailureCase, shift_of: Callable[[str], TableDiff | None], found: list[Hypothesis]
) -> list[Hypothesis]:
    """`found`, with orphans added, and with a way to try each short load: nothing can put its rows back."""
    suspects = list(found)
    unmatched = [
        (link, count)
        for link in _links(case, shift_of)
        if not (link.child.unchanged and link.parent.unchanged) and (count := link.count())
        if not _is_misread(link, count)
    ]
    for link, count in unmatched:
        short = [each for each in suspects if each.node == link.parent.node.id and each.kind in _SHORT]
        if not any(each.strength > 0.5 for each in short) and (
            cut := _cut_short(link, count) or _made_up(link, count, short) or _left_alone(link, count)
        ):
            suspects.append(cut)
            short = [cut]
        # A code that its lookup table lacks is better called a new value, and a day that it lacks a wrong clock.
        sharper = (
            {CauseKind.VALUE_SHIFT}
            if case.generic == "relationships"
            else {CauseKind.VALUE_SHIFT, CauseKind.NEW_VALUE}
        )
        is_named = any(
            each.node == link.child.node.id and each.column in dict(link.pairs) and each.kind in sharper
            for each in found
            if each.strength > 0.5
        )
        suspects += _orphans(
            link, count, case, explained=is_named or any(each.strength > 0.5 for each in short)
        )
    for link, count in unmatched:
        for place, each in enumerate(suspects):
            # A key that was blanked or rewritten leaves its partners alone just as a lost row does.
            if each.node == link.parent.node.id and (
                each.kind in _SHORT or (each.kind in _REKEYED and each.column == link.parent_key)
            ):
                suspects[place] = _with_partners(each, link, count)
    return suspects


def _with_partners(suspect: Hypothesis, link: JoinKeys, count: int) -> Hypothesis:
    """The suspect, to be tried by leaving out the rows that it left alone."""
    child, spared = link.child, None
    # A parent that kept its old rows has taken no partner from the child's old rows: those never had one.
    if suspect.kind in _SHORT and link.parent.same_old_rows:
        if child.watermark:
            spared = child.watermark.is_old
            count -= link.count(spared) or 0
        elif child.unchanged or (child.same_old_rows and not child.edited(link.key)):
            count = 0
    if not count:
        return suspect
    sizes = {**suspect.sizes, f"the rows of {child.label} with no match": count}
    return replace(suspect, undos=(*suspect.undos, link.undo(count, Precision.BATCH, spared)), sizes=sizes)


def _links(case: FailureCase, shift_of: Callable[[str], TableDiff | None]) -> Iterator[JoinKeys]:
    seen: set[tuple[object, ...]] = set()
    for join in case.joined:
        for pairs in (join, tuple((b, a) for a, b in join)):
            child, parent = shift_of(pairs[0][0].node), shift_of(pairs[0][1].node)
            names = [(a.name, b.name) for a, b in pairs]
            if child and parent and child.now and parent.now and pairs not in seen:
                seen.add(pairs)
                if all(a in child.lenses and b in parent.lenses for a, b in names):
                    yield JoinKeys(child, parent, names)


def _is_misread(link: JoinKeys, count: int) -> bool:
    """Most old rows lack a partner that neither side has touched: the join reshapes its keys on the way."""
    touched = any(link.child.edited(own) or link.parent.edited(other) for own, other in link.pairs)
    return link.parent.same_old_rows and not touched and _reaches_most_old_rows(link.child, count)


def _reaches_most_old_rows(child: TableDiff, count: int) -> bool:
    if not (child.was and child.now and (child.watermark or child.unchanged)):
        return False
    return count > child.now.rows - child.was.rows / 2


def _is_rekeyed(link: JoinKeys, count: int, case: FailureCase) -> bool:
    """So few of the parent's keys are left that its old rows cannot be told, though it has not shrunk."""
    was, now = link.parent.was, link.parent.now
    if not (was and now) or link.parent.watermark or link.parent.unchanged or now.rows < was.rows:
        return False
    if was.watermarks_held.get(link.parent_key):
        return 2 * count > (link.child.rows or 0)
    return case.generic == "relationships" and _reaches_most_old_rows(link.child, count)


def _points_at_key(link: JoinKeys, case: FailureCase) -> bool:
    child, parent = link.child, link.parent
    assert child.now and parent.now
    if link.pairs[1:]:
        # By day, it is the events that look up the rates, and a rate that nothing uses is no orphan.
        by_day = any(parent.lenses[name].family == "time" for _, name in link.pairs)
        return not (by_day and parent.now.rows > child.now.rows)
    # A log of changes repeats its key, which a model then makes unique.
    return (
        (parent.was or parent.now).is_unique(link.parent_key)
        or case.scene.is_tested(Column(parent.node.id, link.parent_key), "unique", among=case.ancestors)
        or case.scene.refers(Column(child.node.id, link.key), parent.node.id)
    )


def _cut_short(link: JoinKeys, count: int) -> Hypothesis | None:
    """Unmatched keys that run straight on from the parent's last id are rows that it should have had."""
    parent, counter = link.parent, link.child.lenses[link.key].counter
    assert parent.now
    top = parent.now.columns[link.parent_key].counter
    if top is None or not counter or not parent.now.is_unique(link.parent_key) or link.child.unchanged:
        return None
    growth = [now.rows - was.rows for was, now in parent.past.steps()]
    if not any(growth):
        return None
    next_up = sql("_n > _top and _n <= _top + _reach", n=counter, top=top, reach=2 * max(growth))
    if (link.count(next_up) or 0) < 0.9 * count:
        return None
    says = f"{parent.label} stops short: {rows_of(count)} of {link.child.label} name {link.parent_key} values just past its last"
    return Hypothesis(
        parent.node.id, CauseKind.MISSING_ROWS, says, 0.7, shown_by=link.counting(), whole_rows=True
    )


def _made_up(link: JoinKeys, count: int, short: Sequence[Hypothesis]) -> Hypothesis | None:
    """A light load may be a quiet day, unless the keys that find no match are about as many as it lacks."""
    parent = link.parent
    if not (short and parent.volume and 0 < (lacks := parent.volume.shortfall) <= 2 * count):
        return None
    names = [column(name) for name, _ in link.pairs]
    keys = query("select distinct _key from _rows as unmatched", key=names, rows=link.unmatched())
    counting = query("select count(*) from _keys as absent", keys=keys)
    absent = parent.scene.probes.count(counting) or 0
    if not lacks / 2 <= absent <= 2 * lacks:
        return None
    named = f"{counted(absent, f'{link.parent_key} value')} that {link.child.label} has"
    says = f"{parent.label} {parent.volume.says}, and lacks {named}"
    return Hypothesis(parent.node.id, CauseKind.MISSING_ROWS, says, 0.6, shown_by=keys, whole_rows=True)


def _left_alone(link: JoinKeys, count: int) -> Hypothesis | None:
    """Every earlier row had a partner, and some of an ordinary batch have none."""
    child, parent = link.child, link.parent
    if not (link.is_own_key and child.new and child.watermark and child.volume):
        return None
    if child.volume.direction > 0 and child.volume.strength > 0.3:
        return None
    if child.edited(link.key) or parent.edited(link.parent_key) or link.count(child.watermark.is_old) != 0:
        return None
    says = f"{parent.label} has nothing for {count:,} of the {rows_of(child.new.rows)} newly loaded into {child.label}"
    return Hypothesis(
        parent.node.id, CauseKind.MISSING_ROWS, says, 0.49, shown_by=link.counting(), whole_rows=True
    )


def _orphans(link: JoinKeys, count: int, case: FailureCase, *, explained: bool) -> Iterator[Hypothesis]:
    child, parent = link.child, link.parent
    assert child.now and parent.now
    others = "".join(f" with {name}" for name, _ in link.pairs[1:])
    says = f"{link.key}{others} matches nothing in {parent.label} for {rows_of(count)} of {child.label}"
    undos = (link.undo(count, Precision.ROWS),)
    points_at_key, is_rekeyed = _points_at_key(link, case), _is_rekeyed(link, count, case)
    if (is_rekeyed or parent.edited(link.parent_key)) and points_at_key and not child.edited(link.key):
        says = f"{link.parent_key} changed in {parent.label}, so that {rows_of(count)} of {child.label} find no match"
        strength = 0.9 if is_rekeyed else parent.edit_strength(link.parent_key) + 0.1
        yield Hypothesis(
            parent.node.id,
            CauseKind.ORPHAN_KEYS,
            says,
            strength,
            link.parent_key,
            link.counting(),
            undos,
            is_symptom=True,
            next_step=f"Restore {link.parent_key} in {parent.label}, or rekey {child.label} to match.",
        )
        return
    if (
        not points_at_key
        or child.unchanged
        or (link.is_own_key and not child.edited(link.key) and case.generic != "relationships")
    ):
        return
    if not child.was:
        strength = 0.5 if case.generic == "relationships" else 0.3
    elif child.edited(link.key):
        # A relationships test that passed before has said that there were none.
        strength = 0.9 if case.generic == "relationships" else child.edit_strength(link.key) + 0.1
    elif child.watermark and child.new:
        in_old = link.count(child.watermark.is_old) or 0
        # Some joins never match in full.
        usual = in_old / child.was.rows * child.new.rows if child.was.rows else 0
        # Where old rows lack a match too, the newest may only be waiting for theirs.
        strength = 0 if count - in_old <= 3 * usual + 3 * bool(in_old) else 0.45 if in_old else 0.9
        if in_old:
            undos = (link.undo(count, Precision.BATCH),)
    else:
        strength = 0.7 if child.now.rows >= child.was.rows else 0.3
    if strength:
        strength = min(strength, 0.2) if explained else strength
        sizes = {"the row count": count}
        yield Hypothesis(
            child.node.id,
            CauseKind.ORPHAN_KEYS,
            says,
            strength,
            link.key,
            link.counting(),
            undos,
            sizes,
            is_symptom=True,
            doubt=f"{parent.label} may instead have loaded short" if _may_lack_rows(link) else None,
        )


def _may_lack_rows(link: JoinKeys) -> bool:
    """A load can lose a few rows unseen, unless its ids count up and skip no more than they did."""
    was, now = link.parent.was, link.parent.now
    if not (was and now) or link.parent.unchanged or link.child.edited(link.key):
        return False
    return not any(
        each.gaps is not None
        and name in was.columns
        and was.is_unique(name)
        and each.gaps == was.columns[name].gaps
        for name, each in now.columns.items()
    )
