"""Puts each edge case into the clean fixtures, to see which of the tests the model then breaks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

import duckdb
from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....matrix.checks import Check
from ....matrix.terms import Scope
from ..forms.parsing import aggregates
from .counterexample import Counterexample, ModelFault, deleting_orphans, smallest_failure
from .edge_cases import EdgeCase, EdgeCaseEffect, find_edge_cases
from .parents import ModelParents, RowSelection
from .row_exclusions import null_rows
from .sandbox import DUCKDB, CompiledTest

# Each costs a build of the model and of what stands between it and the changed table.
_MAX_EDGE_CASES = 40


class EdgeCaseRunner:
    """Runs the drafted tests with each edge case injected in turn."""

    def __init__(self, parents: ModelParents, suite: Sequence[tuple[Check, CompiledTest]]) -> None:
        self._parents, self._sandbox = parents, parents.sandbox
        self._suite = suite
        self._checks = {test.name: check for check, test in suite}
        self._allowed: dict[EdgeCase, bool] = {}
        self._counterexamples: dict[EdgeCase, Counterexample] = {}

    def find_fault(self, test: CompiledTest, *, failing: bool) -> ModelFault | None:
        """The fault shown by the first edge case that fails the test. Those that are known to occur come first."""
        parents = self._parents
        edge_cases = [each for each in self._edge_cases if self._could_break(each, test)]
        excluded: list[RowSelection] = []
        if failing and (
            edge_cases := [
                each
                for each in edge_cases
                if each.kind in (EdgeCaseEffect.UNMATCHED, EdgeCaseEffect.UNFILLED)
            ]
        ):
            # Cleaning gave up on it. A missing match is the cause only if it passes where every row has one.
            excluded = null_rows(parents.sources(test.tree), parents)
            if smallest_failure(test.sql, parents, excluded, needed=parents.nodes):
                return None
        for edge_case in filter(partial(self._breaks, test=test), edge_cases):
            emptied = {edge_case.node, *self._sandbox.subject.project.downstream([edge_case.node])}
            needed = set(parents.nodes) - emptied if failing else ()
            inject = partial(self._inject, edge_case)
            search = partial(smallest_failure, test.sql, parents, needed=needed, inject=inject)
            # The rows on which it broke another test usually break this one, and save cutting all down again.
            earlier = self._counterexamples.get(edge_case)
            if counterexample := (earlier and search([*excluded, *earlier.others()])) or search(excluded):
                self._counterexamples[edge_case] = counterexample
                return ModelFault(counterexample, "" if edge_case.is_expected else edge_case.description)
        return None

    @cached_property
    def _edge_cases(self) -> list[EdgeCase]:
        found = find_edge_cases(self._sandbox, [test.tree for _, test in self._suite])
        # The user's own rows say what the data is like.
        found = [each for each in found if each.node not in self._parents.from_csv]
        return sorted(found, key=lambda each: not each.is_expected)[:_MAX_EDGE_CASES]

    def _could_break(self, edge_case: EdgeCase, test: CompiledTest) -> bool:
        check, sandbox = self._checks[test.name], self._sandbox
        model = sandbox.subject.model.id
        others = set(sandbox.transpiler.reads(test.tree)) - {model, *self._parents.nodes}
        if others or self._checks_only_copied_values(test):
            return False
        tracer = sandbox.fixtures.tracer
        made = (
            {each for place in tracer.output(model, name) for each in tracer.sources(place)}
            for name in self._parents.checked_columns(check, test)
            if not self._parents.is_copied(name)
        )
        if edge_case.kind is EdgeCaseEffect.UNFILLED:
            # With `when`, or under a CASE, it may only say that rows of some kind always have a match.
            return bool(check.not_null and not check.when) and any(
                each <= edge_case.affected for each in made
            )
        if not edge_case.affected:
            is_total = check.compare and check.scope is Scope.AGGREGATE
            return bool(
                is_total or (edge_case.kind is EdgeCaseEffect.REPEATED and (check.unique or check.compare))
            )
        forms = ("not_null", "accepted_values", "expect", "compare", "sql", None)
        if check.form not in forms and not (check.unique and edge_case.kind is EdgeCaseEffect.EQUAL):
            return False
        return any(edge_case.affected <= each for each in made)

    def _checks_only_copied_values(self, test: CompiledTest) -> bool:
        """Whether it checks single rows' values that the model only passes on, as a parent's test would."""
        check = self._checks[test.name]
        if check.compare:
            other = self._sandbox.relation(check.compare.to, check)
            to_value = self._sandbox.expression(check.compare.to_value, check, other)
            if check.scope is Scope.AGGREGATE or aggregates(to_value):
                return False
        elif check.form not in ("not_null", "accepted_values", "references", "expect"):
            return False
        checked_columns = self._parents.checked_columns(check, test)
        return bool(checked_columns) and all(map(self._parents.is_copied, checked_columns))

    def _breaks(self, edge_case: EdgeCase, test: CompiledTest) -> bool:
        sandbox = self._sandbox
        if not self._allowed.get(edge_case, True) or self._forbids_null(edge_case.nulled, test):
            return False
        with suppress(duckdb.Error), sandbox.rolled_back():
            self._inject(edge_case)
            if not sandbox.fails(test.sql):
                return False
        if edge_case not in self._allowed:
            stated, self._allowed[edge_case] = self._input_tests, False
            with suppress(duckdb.Error), sandbox.rolled_back():
                self._inject(edge_case)
                self._allowed[edge_case] = not any(map(sandbox.fails, stated))
        return self._allowed[edge_case]

    def _forbids_null(self, nulled: Column | None, test: CompiledTest) -> bool:
        """`expect: net = gross - fee` fails on a null fee whatever the model does, and so says that there is none."""
        check, sandbox = self._checks[test.name], self._sandbox
        if not (nulled and check.expect):
            return False
        tracer, model = sandbox.fixtures.tracer, sandbox.subject.model.id
        return any(
            self._parents.is_copied(name) and nulled in tracer.carried(*tracer.output(model, name))
            for use in sandbox.expression(check.expect, check).find_all(exp.Column)
            if not use.find_ancestor(exp.Coalesce, exp.Is)
            for name in sandbox.columns(sandbox.model, use)
        )

    @cached_property
    def _input_tests(self) -> list[str]:
        """The tests of the model's ancestors, and the checks that say as much."""
        constraint_queries = (each.broken.sql(DUCKDB) for each in self._sandbox.fixtures.constraints)
        checked = (test.sql for _, test in self._suite if self._checks_only_copied_values(test))
        return list(filter(self._sandbox.passes, (*constraint_queries, *checked)))

    def _inject(self, edge_case: EdgeCase) -> None:
        sandbox, changed = self._sandbox, [edge_case.node]
        sandbox.fetch(edge_case.statement)
        # Rows that a test binds to a removed one go with it.
        for node in changed:
            for link in sandbox.fixtures.facts.links:
                child, parent = link.left[0], link.right[0]
                if link.is_tested and parent.node == node and child.node not in changed:
                    changed += (
                        [child.node] if sandbox.fetch(deleting_orphans(child, parent, sandbox))[0][0] else []
                    )
        sandbox.fixtures.rebuild_after(changed)
