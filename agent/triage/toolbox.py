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
from ...tools.disclosure import MIN_ROWS, is_aggregate
from ...tools.warehouse.base import WarehouseError
from ...wording import number
from ..diagnose.baseline.lenses import ColumnSql
from ..diagnose.baseline.past import SHOWN_BUILDS
from ..diagnose.baseline.profiling import is_entry, learn_columns
from ..diagnose.detectors.duplicates import deduplicated, repeats
from ..diagnose.detectors.edits import model_suspect
from ..diagnose.detectors.keys import JoinKeys
from ..diagnose.investigator import Investigator
from ..diagnose.scene import FailureCase
from ..diagnose.shift import TableDiff
from ..diagnose.suspects import Hypothesis, Intervention, Precision
from ..diagnose.trial import Counterfactual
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

    def __init__(self, case: FailureCase, investigator: Investigator, book: EvidenceLog) -> None:
        self._case = case
        self._scene = case.scene
        self._investigator = investigator
        self._book = book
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
                self._scene.probes.warehouse.release()
            claim = self._book.add(says, node.id, asked)
            if tie:
                self.ties[claim.evidence[0]] = tie
            return f"{claim.evidence[0]}: {claim.text}"

        return Tool(name, description, arguments, run)

    def _describe(self, node: Node, _: RelationArguments) -> _Answer:
        project = self._scene.project
        parents = ", ".join(map(project.label, project.parents(node.id))) or "nothing"
        columns = list(node.columns or self._scene.lineage.step(node.id).outputs)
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
        shift = self._shift(node)
        before = ", ".join(f"{each.rows:,}" for each in shift.past.good[-SHOWN_BUILDS:]) or "none recorded"
        counting = query("select count(*) from _t", t=shift.table)
        rows = self._scene.probes.rows(counting)[0][0] if shift.rows is None else shift.rows
        return _Answer(f"{node.label} has {rows:,} rows; its last good builds had {before}", counting)

    def _profile(self, node: Node, given: ColumnArguments) -> _Answer:
        shift = self._shift(node)
        lens = self._lens(shift, given.column)
        # An id's sum says nothing, and over a single row it is the id.
        is_amount = lens.family == "number" and not lens.is_key
        summed = sql("case when count(nullif(_x, 0)) >= _n then sum(_x) end", x=lens.value, n=MIN_ROWS)
        total = summed if is_amount else exp.null()
        asked = query(
            "select count(*) as n, count(_x) as filled, count(distinct _x) as kinds, _total as total from _t",
            x=lens.value,
            total=total,
            t=shift.table,
        )
        rows, filled, distinct, total = self._scene.probes.rows(asked)[0]
        says = f"{lens.name} in {node.label} has {_figures(rows, filled, distinct, total)}"
        if shift.was and (was := shift.was.columns.get(lens.name)):
            # The difference between two sums is a figure too, over the rows that came or went.
            is_safe = total is not None and is_aggregate(was.filled, abs(filled - was.filled))
            before = _figures(
                shift.was.rows, was.filled, was.distinct, (was.total or None) if is_safe else None
            )
            says += f"; at the last good build it had {before}"
        return _Answer(says, asked)

    def _repeats(self, node: Node, given: KeyArguments) -> _Answer:
        shift = self._shift(node)
        key = self._key(shift, given.columns)
        if not (found := repeats(shift, key)):
            raise ToolRefused("Could not look: the warehouse did not answer.")
        return _Answer(
            f"{node.label} has {found[0]:,} repeated values of {' and '.join(key)}, making {found[1]:,} extra rows"
        )

    def _unmatched(self, node: Node, given: ReferenceArguments) -> _Answer:
        child, parent = self._shift(node), self._shift(self._node(given.other_relation))
        link = JoinKeys(
            child,
            parent,
            [(self._lens(child, given.column).name, self._lens(parent, given.other_column).name)],
        )
        count = self._scene.probes.rows(link.counting())[0][0]
        return _Answer(
            f"{count:,} rows of {node.label} have a {link.key} that is not in {parent.label}.{link.parent_key}",
            link.counting(),
        )

    def _code(self, node: Node, _: RelationArguments) -> _Answer:
        history = self._scene.history
        was, now = history.code([node.id], self._case.question.good_until), history.code([node.id])
        if node.id not in was:
            raise ToolRefused(f"Could not look: no earlier code of {node.label} is recorded.")
        suspect = model_suspect(self._scene, node, was[node.id], now[node.id])
        if not suspect:
            return _Answer(f"The SQL of {node.label} has not changed")
        trial = Counterfactual(self._case).try_suspect(suspect)
        says = ". ".join(filter(None, (suspect.says, trial.says)))
        return _Answer(says, trial.query, Tie(node.id, "revert") if trial.cleared or trial.share else None)

    def _what_if(self, node: Node, given: ReplayArguments) -> _Answer:
        undo = self._undo(node, given)
        trial = Counterfactual(self._case).try_suspect(
            Hypothesis(node.id, CauseKind.UNKNOWN, "", 0, undos=(undo,))
        )
        if not trial.says:
            raise ToolRefused("Could not look: the check cannot be run again with that change.")
        helped = trial.cleared or trial.share or trial.located
        return _Answer(trial.says, trial.query, self._tie(node, given) if helped else None)

    def _slice(self, node: Node, given: SliceArguments) -> _Answer:
        change = "drop_new_rows" if given.rows == "new_rows" else "drop_nulls"
        what_if = ReplayArguments(relation=given.relation, change=change, columns=given.columns)
        rows = self._undo(node, what_if).rows
        if not (found := rows and Counterfactual(self._case).overlap(node.id, rows)):
            raise ToolRefused(f"Could not look: the check reports no key or date that {node.label} has.")
        says = f"Of the {given.rows.replace('_', ' ')}: {found.says}"
        return _Answer(says, found.query, self._tie(node, what_if) if found.matches else None)

    def _tie(self, node: Node, given: ReplayArguments) -> Tie | None:
        """None where the change would have helped whatever the cause."""
        if given.change == "rebuild":
            return Tie(node.id, given.change)
        # A model's bad rows may have come from anywhere above it, and leaving them out only hides them.
        if not is_entry(node, self._scene.project):
            return None
        shift = self._shift(node)
        left = query("select count(*) from _rows as kept", rows=self._undo(node, given).query)
        whole = query("select count(*) from _t", t=shift.table)
        kept, rows = (self._scene.probes.rows(each)[0][0] for each in (left, whole))
        # So does leaving out most of a table.
        if kept * 2 < rows:
            return None
        key = () if given.change == "drop_new_rows" else self._key(shift, given.columns)
        return Tie(node.id, given.change, tuple(key[:1] if given.change == "drop_nulls" else key))

    def _undo(self, node: Node, given: ReplayArguments) -> Intervention:
        if given.change == "rebuild":
            if not (recipe := self._scene.replay.recipe(node.id)):
                raise ToolRefused(f"{node.label} has no SQL to rebuild it from.")
            return Intervention(f"{node.label} built afresh", node.id, recipe, Precision.EXACT)
        shift = self._shift(node)
        if given.change == "drop_new_rows":
            if not shift.is_new:
                raise ToolRefused(f"The new rows of {node.label} cannot be told from the old. Try a source.")
            return shift.without(shift.is_new, "the new rows", Precision.BATCH)
        key = self._key(shift, given.columns)
        if given.change == "deduplicate":
            return deduplicated(shift, key)
        return shift.without(sql("_x is null", x=column(key[0])), f"the rows with no {key[0]}")

    def _node(self, name: str) -> Node:
        try:
            node = self._scene.project.find(name)
        except MacError as error:
            raise ToolRefused(str(error)) from None
        if not node.is_data:
            raise ToolRefused(f"{node.label} is not a model, seed, snapshot or source.")
        return node

    def _shift(self, node: Node) -> TableDiff:
        if not node.relation:
            raise ToolRefused(
                f"{node.label} is ephemeral and has no table. Ask about its parents or its readers."
            )
        if not node.columns:
            learn_columns([node], self._scene.probes.warehouse)
        return self._investigator.shift(node, self._case.question)

    def _key(self, shift: TableDiff, names: list[str]) -> list[str]:
        if not names:
            raise ToolRefused("Name at least one column.")
        return [self._lens(shift, name).name for name in names]

    def _lens(self, shift: TableDiff, name: str) -> ColumnSql:
        found = shift.lenses.get(name) or next(
            (lens for each, lens in shift.lenses.items() if each.lower() == name.lower()), None
        )
        if not found:
            raise ToolRefused(f"{shift.label} has no such column. `describe` lists its columns.")
        return found


def _figures(rows: int, filled: int, distinct: int, total: float | None) -> str:
    summed = "" if total is None else f", summing to {number(total)}"
    return f"{rows - filled:,} nulls and {distinct:,} distinct values in {rows:,} rows{summed}"
