"""The probes that Claude may call. Each is typed, takes no SQL, and adds its answer to the evidence."""

import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlglot import exp

from ...errors import MacError
from ...lineage.dbt.project import Node
from ...lineage.sql.masking import named_by_rows
from ...lineage.sql.queries import Unreadable
from ...lineage.sql.templates import column, query, sql
from ...tools.clients.claude import Tool, ToolRefused
from ...tools.disclosure import MIN_ROWS
from ...tools.warehouse.base import WarehouseError
from ...wording import number
from ..diagnose.baseline.entries import is_entry, learn_columns
from ..diagnose.baseline.past import SHOWN_BUILDS
from ..diagnose.column_sql import ColumnSql
from ..diagnose.context import FailureCase
from ..diagnose.counterfactual import Counterfactual
from ..diagnose.diagnoser import Diagnoser
from ..diagnose.entry_table import EntryTable
from ..diagnose.hypothesis import Hypothesis, Intervention, Novelty, Support, Undo
from ..diagnose.labels.duplicates import count_repeats, deduplicated
from ..diagnose.labels.edits import model_edit
from ..diagnose.provenance.select_rows import flag
from ..diagnose.thresholds import MOST
from ..incidents.findings import CauseKind
from .claude_cause import Tie
from .compose import EvidenceLog


class _Answer(NamedTuple):
    says: str
    asked: exp.Query | None = None
    tie: Tie | None = None


class RelationArguments(BaseModel):
    relation: str = Field(
        description="A model, seed, snapshot or source upstream of the failure, by its name."
    )


class ColumnArguments(RelationArguments):
    column: str


class KeyArguments(RelationArguments):
    columns: list[str]


class ReferenceArguments(ColumnArguments):
    other_relation: str
    other_column: str


class ReplayArguments(RelationArguments):
    change: Literal["deduplicate", "drop_nulls", "drop_new_rows", "rebuild"]
    columns: list[str] = Field(description="The key to deduplicate on, or the column with nulls; else empty.")


class SliceArguments(RelationArguments):
    rows: Literal["new_rows", "null_rows"]
    columns: list[str] = Field(description="The column with nulls; else empty.")


class Toolbox:
    """The tools that Claude may call about one failure."""

    def __init__(self, case: FailureCase, diagnoser: Diagnoser, evidence: EvidenceLog) -> None:
        self._case = case
        self._context = case.context
        self._diagnoser = diagnoser
        self._evidence = evidence
        # By the id of the evidence that shows each.
        self.ties: dict[str, Tie] = {}

    def tools(self) -> list[Tool]:
        return [
            self._tool(
                "failing_slice",
                "Whether the failing keys or dates fall among some rows of a source.",
                SliceArguments,
                self._slice,
            ),
            self._tool("describe", "A relation's parents and columns.", RelationArguments, self._describe),
            self._tool(
                "row_counts",
                "A relation's row count now and in its last good builds.",
                RelationArguments,
                self._row_counts,
            ),
            self._tool(
                "profile_column", "A column's nulls, distinct values and sum.", ColumnArguments, self._profile
            ),
            self._tool(
                "repeated_keys", "How many values of a key occur more than once.", KeyArguments, self._repeats
            ),
            self._tool(
                "unmatched_keys",
                "How many rows find no match in another relation.",
                ReferenceArguments,
                self._unmatched,
            ),
            self._tool(
                "code_change",
                "What changed in a model's code since the check last passed.",
                RelationArguments,
                self._code,
            ),
            self._tool(
                "what_if",
                "Runs the failed check again, read-only, with one change made to a relation.",
                ReplayArguments,
                self._what_if,
            ),
        ]

    def _tool(
        self,
        name: str,
        description: str,
        arguments: type[RelationArguments],
        probe: Callable[[Node, Any], _Answer],
    ) -> Tool:
        def run(given: RelationArguments) -> str:
            try:
                node = self._node(given.relation)
                says, asked, tie = probe(node, given)
            except (WarehouseError, Unreadable) as error:
                raise ToolRefused(f"Could not look: {error}") from None
            finally:
                # Claude's next turn takes seconds, and a held DuckDB file stops dbt.
                self._context.probes.warehouse.release()
            claim = self._evidence.add(says, node.id, asked)
            if tie:
                self.ties[claim.evidence[0]] = tie
            return f"{claim.evidence[0]}: {claim.text}"

        return Tool(name, description, arguments, run)

    def _describe(self, node: Node, _: RelationArguments) -> _Answer:
        project = self._context.project
        parents = ", ".join(map(project.label, project.parents(node.id))) or "nothing"
        columns = list(node.columns or self._context.lineage.step(node.id).outputs)
        # The warehouse names a pivot's columns after row values.
        if node.id in named_by_rows(project):
            above = [project.nodes[each] for each in project.upstream([node.id])]
            loaded = {
                name.lower() for each in above if each.kind in ("source", "seed") for name in each.columns
            }
            written = set(re.findall(r"\w+", " ".join(each.sql or "" for each in above).lower()))
            columns = [name for name in columns if name.lower() in loaded | written]
        return _Answer(
            f"{node.label} reads {parents}; its columns are {', '.join(columns[:100]) or 'not known'}"
        )

    def _row_counts(self, node: Node, _: RelationArguments) -> _Answer:
        table = self._table(node)
        before = ", ".join(f"{each.rows:,}" for each in table.past.good[-SHOWN_BUILDS:]) or "none recorded"
        counting = query("select count(*) from _t", t=table.table)
        rows = self._context.probes.rows(counting)[0][0] if table.rows is None else table.rows
        return _Answer(f"{node.label} has {rows:,} rows; its last good builds had {before}", counting)

    def _profile(self, node: Node, given: ColumnArguments) -> _Answer:
        table = self._table(node)
        found = self._column(table, given.column)
        # An id's sum says nothing, and over a single row it is the id.
        is_amount = found.kind.is_number and not found.is_key
        summed = sql("case when count(nullif(_x, 0)) >= _n then sum(_x) end", x=found.value, n=MIN_ROWS)
        total = summed if is_amount else exp.null()
        asked = query(
            "select count(*) as n, count(_x) as filled, count(distinct _x) as kinds, _total as total from _t",
            x=found.value,
            total=total,
            t=table.table,
        )
        rows, filled, distinct, total = self._context.probes.rows(asked)[0]
        says = f"{found.name} in {node.label} has {_figures(rows, filled, distinct, total)}"
        if table.diff:
            changed = len(table.diff.changed.get(found.name, ()))
            says += f"; since the last good build it has changed in {changed:,} rows, and {table.diff.added_rows:,} rows are new"
        return _Answer(says, asked)

    def _repeats(self, node: Node, given: KeyArguments) -> _Answer:
        table = self._table(node)
        key = self._key(table, given.columns)
        if not (found := count_repeats(table, list(map(column, key)), exp.true())):
            raise ToolRefused("Could not look: the warehouse did not answer.")
        return _Answer(
            f"{node.label} has {found.repeated:,} repeated values of {' and '.join(key)}, making {found.extra_rows:,} extra rows"
        )

    def _unmatched(self, node: Node, given: ReferenceArguments) -> _Answer:
        child, parent = self._table(node), self._table(self._node(given.other_relation))
        key, parent_key = self._column(child, given.column), self._column(parent, given.other_column)
        asked = query(
            "select count(*) from _child as c where _key is not null and not exists (select 1 from _parent as p where _same)",
            child=child.table,
            parent=parent.table,
            key=column(key.name, "c"),
            same=key.equals("c", parent_key, "p"),
        )
        count = self._context.probes.rows(asked)[0][0]
        return _Answer(
            f"{count:,} rows of {node.label} have a {key.name} that is not in {parent.label}.{parent_key.name}",
            asked,
        )

    def _code(self, node: Node, _: RelationArguments) -> _Answer:
        history = self._context.history
        was, now = history.code([node.id], self._case.question.good_until), history.code([node.id])
        if node.id not in was:
            raise ToolRefused(f"Could not look: no earlier code of {node.label} is recorded.")
        edit = model_edit(self._context, node, was[node.id], now[node.id])
        if not edit:
            return _Answer(f"The SQL of {node.label} has not changed")
        result = Counterfactual(self._case).try_hypothesis(edit)
        says = ". ".join(filter(None, (edit.says, result.says)))
        return _Answer(says, result.query, Tie(node.id, "revert") if result.cleared or result.share else None)

    def _what_if(self, node: Node, given: ReplayArguments) -> _Answer:
        undo = self._undo(node, given)
        found = Hypothesis(node.id, CauseKind.UNKNOWN, "", Novelty.NONE, undos=(undo,))
        result = Counterfactual(self._case).try_hypothesis(found)
        if not result.says:
            raise ToolRefused("Could not look: the check cannot be run again with that change.")
        return _Answer(
            result.says, result.query, self._tie(node, given) if result.support >= Support.HELPS else None
        )

    def _slice(self, node: Node, given: SliceArguments) -> _Answer:
        change = "drop_new_rows" if given.rows == "new_rows" else "drop_nulls"
        what_if = ReplayArguments(relation=given.relation, change=change, columns=given.columns)
        table, reached = self._table(node), self._diagnoser.follow(self._case).reached
        if not (ways := [each.followed.rows for each in reached if each.node.id == node.id]):
            raise ToolRefused(f"Could not look: the failing rows were not followed to {node.label}.")
        behind, named = exp.or_(*ways), self._rows(table, what_if)
        sums = [sql("sum(_x)", x=flag(each)) for each in (behind, named, exp.and_(behind, named))]
        asked = query(
            "select _sums from _t",
            sums=[each.as_(f"n{place}") for place, each in enumerate(sums)],
            t=table.table,
        )
        failing, rows, both = (int(each or 0) for each in self._context.probes.rows(asked)[0])
        says = (
            f"Of the {failing:,} rows of {node.label} behind the failure, "
            f"{both:,} are among its {rows:,} {given.rows.replace('_', ' ')}"
        )
        return _Answer(
            says, asked, self._tie(node, what_if) if both and both >= MOST * max(failing, rows) else None
        )

    def _tie(self, node: Node, given: ReplayArguments) -> Tie | None:
        """None where the change would have helped whatever the cause."""
        if given.change == "rebuild":
            return Tie(node.id, given.change)
        # A model's bad rows may have come from anywhere above it, and leaving them out only hides them.
        if not is_entry(node, self._context.project):
            return None
        table = self._table(node)
        left = query("select count(*) from _rows as kept", rows=self._undo(node, given).query)
        whole = query("select count(*) from _t", t=table.table)
        kept, rows = (self._context.probes.rows(each)[0][0] for each in (left, whole))
        # So does leaving out most of a table.
        if kept * 2 < rows:
            return None
        key = () if given.change == "drop_new_rows" else self._key(table, given.columns)
        return Tie(node.id, given.change, tuple(key[:1] if given.change == "drop_nulls" else key))

    def _undo(self, node: Node, given: ReplayArguments) -> Intervention:
        if given.change == "rebuild":
            if not (recipe := self._context.replay.recipe(node.id)):
                raise ToolRefused(f"{node.label} has no SQL to rebuild it from.")
            return Intervention(f"{node.label} built afresh", node.id, recipe, Undo.RESTORES)
        table = self._table(node)
        if given.change == "deduplicate":
            return deduplicated(table, list(map(column, self._key(table, given.columns))))
        if given.change == "drop_new_rows":
            return table.without(self._rows(table, given), f"the new rows of {table.label}", Undo.DROPS_LOAD)
        return table.without(
            self._rows(table, given),
            f"the rows of {table.label} with no {self._key(table, given.columns)[0]}",
        )

    def _rows(self, table: EntryTable, given: ReplayArguments) -> exp.Expr:
        if given.change != "drop_new_rows":
            return sql("_x is null", x=column(self._key(table, given.columns)[0]))
        if not table.new or table.new_keys == set():
            raise ToolRefused(f"The new rows of {table.label} cannot be told from the old. Try a source.")
        return table.new.real

    def _node(self, name: str) -> Node:
        try:
            node = self._context.project.find(name)
        except MacError as error:
            raise ToolRefused(str(error)) from None
        if not node.is_data:
            raise ToolRefused(f"{node.label} is not a model, seed, snapshot or source.")
        return node

    def _table(self, node: Node) -> EntryTable:
        if not node.relation:
            raise ToolRefused(
                f"{node.label} is ephemeral and has no table. Ask about its parents or its readers."
            )
        if not node.columns:
            learn_columns([node], self._context.probes.warehouse)
        return self._diagnoser.table(node, self._case.question)

    def _key(self, table: EntryTable, names: list[str]) -> list[str]:
        if not names:
            raise ToolRefused("Name at least one column.")
        return [self._column(table, name).name for name in names]

    def _column(self, table: EntryTable, name: str) -> ColumnSql:
        if not (found := table.column(name)):
            raise ToolRefused(f"{table.label} has no such column. `describe` lists its columns.")
        return found


def _figures(rows: int, filled: int, distinct: int, total: float | None) -> str:
    summed = "" if total is None else f", summing to {number(total)}"
    return f"{rows - filled:,} nulls and {distinct:,} distinct values in {rows:,} rows{summed}"
