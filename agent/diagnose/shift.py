"""How a relation differs from its last good build: the rows that it had then, and those that came since."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sqlglot import exp

from ...lineage.dbt.project import Node
from ...lineage.sql.templates import column, query, relation, sql
from ...tools.warehouse.base import WarehouseError
from .baseline.latest import recovered
from .baseline.lenses import ColumnSql, can_profile, lenses_of
from .baseline.past import TableHistory
from .baseline.profile import MAX_ROWS, ColumnProfile, TableProfile
from .baseline.scans import take_profiles
from .baseline.survey import Survey
from .baseline.volume import Volume, deviation, judge_volume
from .baseline.watermarks import MOVES_LATER, Watermark, show_by_rank, watermarks
from .scene import DiagnosisContext
from .suspects import Intervention, Precision


@dataclass
class TableDiff:
    scene: DiagnosisContext
    node: Node
    past: TableHistory
    at: datetime

    @property
    def label(self) -> str:
        return self.node.label

    @cached_property
    def table(self) -> exp.Expr:
        return relation(self.node, self.scene.project.dialect)

    @cached_property
    def lenses(self) -> dict[str, ColumnSql]:
        return lenses_of(self.node, self.scene.project.dialect)

    @cached_property
    def rows(self) -> int | None:
        if self.past.since:
            return self.past.since[-1].rows
        return self.scene.probes.count(query("select count(*) from _t", t=self.table))

    @cached_property
    def volume(self) -> Volume | None:
        if not self.past.good or self.rows is None:
            return None
        return judge_volume(self.past, self.rows, self.at, self.scene.zone)

    @property
    def loads(self) -> int:
        """How many have come since the last good build."""
        return max(len(self.past.since), self.volume.loads if self.volume else 1)

    @cached_property
    def was(self) -> TableProfile | None:
        return self._recovered(self.past.good[-1].profile if self.past.good else None)

    @cached_property
    def now(self) -> TableProfile | None:
        recorded = self.past.since[-1].profile if self.past.since else None
        if recorded and all(each.is_exact for each in recorded.columns.values()):
            return self._recovered(recorded)
        # The store lacks the sums that would give a row away. If the table is as it was, it has them.
        live = self._profile(None)
        return live if live and (not recorded or live.same_content(recorded)) else recorded

    @cached_property
    def history(self) -> list[TableProfile]:
        return [reading.profile for reading in self.past.good if reading.profile]

    @cached_property
    def unchanged(self) -> bool:
        return bool(self.was and self.now and self.now.same_content(self.was))

    @cached_property
    def watermark(self) -> Watermark | None:
        """Of the watermarks that have held on good days, the one under which the old rows best add up."""
        was, now = self.was, self.now
        if not was or not now or not self._under:
            return None

        def distrust(mark: Watermark) -> tuple[bool, int]:
            record = [
                each.watermarks_held[mark.column]
                for each in self.history
                if mark.column in each.watermarks_held
            ]
            return 2 * sum(record) < len(record), abs(self._under[mark] - was.rows)

        mark = min(self._under, key=distrust)
        # With no row added, a time past the watermark is an old row whose clock has moved.
        if now.rows == was.rows and not mark.is_counter:
            return None
        # A column that is rewritten by each load, such as a sync time, marks nothing.
        return mark if self._under[mark] >= 0.5 * min(was.rows, now.rows) else None

    @cached_property
    def latest_load(self) -> tuple[exp.Expr, int] | None:
        """The rows that were added or updated since, and their number: a load time marks both."""
        rows = self.now.rows if self.now else 0
        partial = [mark for mark, under in self._under.items() if 0.5 * rows <= under < rows]
        mark = min(partial, key=self._under.__getitem__, default=None)
        return (sql("not _old", old=mark.is_old), rows - self._under[mark]) if mark else None

    @cached_property
    def _under(self) -> dict[Watermark, int]:
        """How many rows lie under each watermark now, the most trustworthy first."""
        if not self.was or self.unchanged or not (marks := watermarks(self.was, self.lenses)):
            return {}
        counts = [
            sql("count(case when _old then 1 end)", old=mark.is_old).as_(f"n{n}")
            for n, mark in enumerate(marks)
        ]
        found = self.scene.probes.row(query("select _counts from _t", counts=counts, t=self.table))
        under = dict(zip(marks, found, strict=True)) if found else {}
        for mark, rows in under.items():
            show_by_rank(mark.is_old, self.table, rows)
        return under

    def ranked(self, condition: exp.Expr) -> exp.Expr:
        """An `up_to`, made fit to be shown."""
        show_by_rank(condition, self.table, self.count(condition))
        return condition

    def sum_change(self, name: str, now: TableProfile | None) -> dict[str, float]:
        """As a suspect's size, where both sums are known. It may be one row's, so it is compared and not shown."""
        before, after = (each.columns.get(name) if each else None for each in (self.was, now))
        if before and not before.is_exact and now is self.old and self.same_old_rows:
            before, after = self._last_exact(name)
        if not (before and after and before.is_exact and after.is_exact):
            return {}
        return {f"the sum of {name}": after.total - before.total}

    def _last_exact(self, name: str) -> tuple[ColumnProfile | None, ColumnProfile | None]:
        """A column as of the last good build that stored its sums, and the same rows of it today."""
        exact = [each for each in self.history if name in each.columns and each.columns[name].is_exact]
        then = self._recovered(exact[-1]) if exact else None
        marks = watermarks(then, self.lenses) if then else []
        today = self._profile(marks[0].is_old) if marks else None
        if not (then and today and then.rows == today.rows):
            return None, None
        return then.columns[name], today.columns.get(name)

    @property
    def old_rows_move(self) -> bool:
        """Whether rows come and go on good days too, as in a table that each load replaces."""
        return any(each.watermarks_held and not any(each.watermarks_held.values()) for each in self.history)

    @cached_property
    def is_new(self) -> exp.Expr | None:
        return sql("not _old", old=self.watermark.is_old) if self.watermark else None

    @cached_property
    def new(self) -> TableProfile | None:
        new = self._profile(self.is_new) if self.is_new else None
        return new if new and new.rows else None

    @cached_property
    def old(self) -> TableProfile | None:
        """Today's state of the rows that the last good build had, or the whole table if they cannot be told."""
        return self._profile(self.watermark.is_old) if self.new and self.watermark else self.now

    @property
    def same_old_rows(self) -> bool:
        return bool(self.was and self.old and self.was.rows == self.old.rows)

    def edited(self, name: str) -> bool:
        """Whether values of a column changed in rows that were there before."""
        if not (
            self.same_old_rows
            and self.was
            and self.old
            and name in self.was.columns
            and name in self.old.columns
        ):
            return False
        was, old = self.was.columns[name], self.old.columns[name]
        return was.type == old.type and was.digest != old.digest

    def churns(self, name: str) -> bool | None:
        """Whether old rows of a column change on good days too; None if history cannot say."""
        known = [profile.churn for profile in self.history if profile.churn is not None]
        if known:
            return any(name in churn for churn in known)
        # No two good builds could be laid over each other, so the table is rewritten as a matter of course.
        return True if len(self.history) > 2 else None

    def steps(self, name: str) -> list[tuple[ColumnProfile, ColumnProfile]]:
        """A column before and after each good load."""
        return [
            (self._column(was.profile, name), self._column(now.profile, name))
            for was, now in self.past.steps()
            if was.profile and now.profile and name in was.profile.columns and name in now.profile.columns
            if was.profile.columns[name].is_exact and now.profile.columns[name].is_exact
        ]

    def edit_strength(self, name: str) -> float:
        churns = self.churns(name)
        if churns is None and self.lenses[name].family == "time" and MOVES_LATER.search(name):
            return 0.3
        return max(0.2, 0.8 * self._mean_jump(name)) if churns else 0.65 if churns is None else 0.85

    def _mean_jump(self, name: str) -> float:
        """Where a column changes every day: how surely its mean has moved by more than it does on good ones."""

        def mean(profile: TableProfile | None) -> float:
            found = profile.columns.get(name) if profile else None
            return 0 if not found else found.time_total / found.times if found.is_time else found.mean

        usual = [
            mean(now.profile) - mean(was.profile)
            for was, now in self.past.steps()
            if was.profile and now.profile and mean(was.profile) and mean(now.profile)
        ]
        if len(usual) < 3 or not mean(self.was):
            return 0
        return deviation(usual, mean(self.now) - mean(self.was), floor=(max(usual) - min(usual)) / 2)[1]

    def count(self, where: exp.Expr) -> int | None:
        return self.scene.probes.count(self.counting(where))

    def counting(self, where: exp.Expr) -> exp.Query:
        return query("select count(*) from _t where _where", t=self.table, where=where)

    def without(self, odd: exp.Expr, what: str, precision: Precision = Precision.ROWS) -> Intervention:
        kept = query("select * from _t where not coalesce(_odd, false)", t=self.table, odd=odd)
        return Intervention(f"{what} left out of {self.label}", self.node.id, kept, precision, rows=odd)

    def mended(self, name: str, value: exp.Expr, where: exp.Expr | None, says: str) -> Intervention:
        """The table with a column put right, in the rows given or in all."""
        declared = exp.DataType.build(self.node.columns[name], dialect=self.scene.project.dialect, udt=True)
        value = exp.Cast(this=value, to=declared)
        if where:
            value = sql("case when _where then _value else _x end", where=where, value=value, x=column(name))
        columns = [
            value.as_(each, quoted=True) if each == name else column(each) for each in self.node.columns
        ]
        mended = query("select _c from _t", c=columns, t=self.table)
        return Intervention(says, self.node.id, mended, Precision.EXACT, rows=where)

    def stored_advance(self, name: str) -> float | None:
        """How far the latest times moved, by the two stored profiles: rows that moved cannot be found again."""
        ends = [each[-1].profile for each in (self.past.good, self.past.since) if each]
        times = [each.columns[name].latest or 0 for each in ends if each and name in each.columns]
        return times[1] - times[0] if len(times) == 2 else None

    def _recovered(self, profile: TableProfile | None) -> TableProfile | None:
        dialect = self.scene.project.dialect
        return profile and recovered({0: (self.node, profile)}, dialect, self.scene.probes.all)[0]

    def _column(self, profile: TableProfile, name: str) -> ColumnProfile:
        alone = profile.model_copy(update={"columns": {name: profile.columns[name]}})
        return (self._recovered(alone) or alone).columns[name]

    def _profile(self, where: exp.Expr | None) -> TableProfile | None:
        dialect = self.scene.project.dialect
        if not self.node.columns or not can_profile(dialect) or self.rows is None or self.rows >= MAX_ROWS:
            return None
        survey = Survey(self.node, dialect, self.rows, previous=self.was, where=where)
        try:
            return take_profiles([survey], self.scene.probes.rows)[0]
        except WarehouseError:
            return None
