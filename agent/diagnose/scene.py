"""What an investigation has to work with, and the one failure that it is looking at."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property

from ...lineage.columns.lineage import Column, ColumnLineage
from ...lineage.dbt.project import Node, Project
from ...lineage.sql.queries import Queries, Unreadable
from ...tools.disclosure import is_allowed
from ..classify.failure import Failure
from .baseline.lenses import ColumnSql
from .baseline.past import History
from .probes import Probes
from .replay import Replay


@dataclass
class DiagnosisContext:
    project: Project
    queries: Queries
    lineage: ColumnLineage
    replay: Replay
    probes: Probes
    history: History
    zone: tzinfo
    show_values: list[str] = field(default_factory=list)

    def is_allowed(self, column: Column) -> bool:
        node = self.project.nodes[column.node]
        return is_allowed((f"{name}.{column.name}" for name in (node.label, node.name)), self.show_values)

    def is_tested(self, column: Column, generic: str, among: Sequence[Node] | None = None) -> bool:
        """Whether a copy of the column has that test, in any node or in one of those given."""
        subjects = None if among is None else {node.id for node in among}
        tested = (
            self.tested_column(test, test.depends_on[0])
            for test in map(self.project.nodes.__getitem__, self.project.downstream([column.node]))
            if test.test and test.test.generic == generic and len(test.depends_on) == 1
            if subjects is None or test.depends_on[0] in subjects
        )
        return any(each and column in self.lineage.origins(each) for each in tested)

    def refers(self, column: Column, parent: str) -> bool:
        """Whether a relationships test holds a copy of the column to something made from that node."""
        tests = self.project.downstream([column.node]) & self.project.downstream([parent])
        tested = (
            self.tested_column(test, test.test.attached)
            for test in map(self.project.nodes.__getitem__, tests)
            if test.test and test.test.generic == "relationships" and test.test.attached
        )
        return any(each and column in self.lineage.origins(each) for each in tested)

    def tested_column(self, test: Node, subject: str) -> Column | None:
        return self.lineage.column(subject, test.test.column) if test.test and test.test.column else None


@dataclass(frozen=True)
class FailureToExplain:
    failure: Failure
    at: datetime
    # What was built up to here is the baseline: as a rule, when the check last passed.
    good_until: datetime


@dataclass
class FailureCase:
    scene: DiagnosisContext
    question: FailureToExplain

    @property
    def failure(self) -> Failure:
        return self.question.failure

    @property
    def check(self) -> Node:
        return self.scene.project.nodes[self.failure.check]

    @property
    def generic(self) -> str | None:
        return self.check.test.generic if self.check.test else None

    @property
    def crashed(self) -> bool:
        """Whether the query itself broke, as opposed to finding bad rows."""
        return self.failure.what == "build" or self.failure.status == "error"

    @cached_property
    def ancestors(self) -> list[Node]:
        """Parents first. A model that failed to build is among its own."""
        project = self.scene.project
        nodes = project.upstream([self.check.id])
        # A model can read a table that it does not declare.
        while undeclared := {read for node in nodes for read in self.scene.lineage.step(node).reads} - nodes:
            nodes |= project.upstream(undeclared)
        return [project.nodes[node] for node in project.in_order(nodes) if project.nodes[node].is_data]

    @property
    def rebuilt(self) -> list[Node]:
        """The ancestors that a later run has built again."""
        later = self.scene.history.built_after(self.question.at)
        return [node for node in self.ancestors if node.id in later] if later else []

    def weight(self, node: str, column: str | None) -> float:
        """How directly a column, or with None a node's rows, bears on the check. 0 if it cannot."""
        direct, indirect, complete = self._reach
        if column is None:
            return 1 if not complete or any(each.node == node for each in direct) else 0.8
        wanted = column.lower()
        for weight, columns in ((1, direct), (0.8, indirect)):
            if any(each.node == node and each.name.lower() == wanted for each in columns):
                return weight
        return 0 if complete else 0.7

    @cached_property
    def joins(self) -> list[list[tuple[Column, Column]]]:
        """The key columns of each join on the way, as the columns that they were copied from."""
        return [
            [
                (a, b)
                for left, right in join.pairs
                for a in sorted(self.bases(left))
                for b in sorted(self.bases(right))
                if a.node != b.node
            ]
            for node in (self.check, *reversed(self.ancestors))
            for join in self.scene.lineage.step(node.id).joins
        ]

    @cached_property
    def joined(self) -> list[tuple[tuple[Column, Column], ...]]:
        """The joins, split so that each is between two tables."""
        found: dict[tuple[tuple[Column, Column], ...], None] = {}
        for join in self.joins:
            by_tables: dict[tuple[str, str], list[tuple[Column, Column]]] = {}
            for a, b in join:
                by_tables.setdefault((a.node, b.node), []).append((a, b))
            found |= dict.fromkeys(tuple(dict.fromkeys(pairs)) for pairs in by_tables.values())
        return list(found)

    @cached_property
    def keys(self) -> set[Column]:
        """The columns that are joined to an identifier, whatever their own names."""
        pairs = [pair for join in self.joined for pair in join]
        return {
            each for pair in pairs if any(ColumnSql(x.name, "", "").is_key for x in pair) for each in pair
        }

    def bases(self, key: Column) -> frozenset[Column]:
        """Where a key comes from. Unlike a copy, a key may be trimmed or recased on the way."""
        lineage = self.scene.lineage
        ends = [each for each in lineage.upstream(*key).columns if not lineage.output(each).sources]
        return frozenset(ends) if len(ends) == 1 else lineage.origins(key)

    @cached_property
    def gaps(self) -> list[str]:
        """Where column lineage gives out, so that whole models stand in for columns."""
        gaps: list[str] = []
        for node in self.ancestors:
            # A step also has a gap where a star's columns are unknown, which lineage sees through.
            if node.kind == "model" and self.scene.lineage.step(node.id).gap:
                try:
                    self.scene.queries.of(node.id)
                except Unreadable as reason:
                    gaps.append(str(reason))
        return gaps

    @cached_property
    def _reach(self) -> tuple[set[Column], set[Column], bool]:
        lineage = self.scene.lineage
        step = lineage.step(self.check.id)
        # A test's conditions say what it judges; its select list is often a star, there for the reader.
        start = set(step.filters)
        if self.crashed or not start:
            start |= {source for output in step.outputs.values() for source in output.sources}
        direct, indirect = set(start), set[Column]()
        complete = bool(start) and not step.filter_gap and not self.crashed
        for column in start:
            direct.update(lineage.upstream(*column).columns)
            trace = lineage.upstream(*column, indirect=True)
            indirect.update(trace.columns)
            complete = complete and trace.complete
        # A relation that is only counted gives no column to start from, yet its filters still count.
        for node in self.ancestors:
            for column in lineage.step(node.id).filters - indirect:
                indirect.update((column, *lineage.upstream(*column).columns))
        return direct, indirect, complete
