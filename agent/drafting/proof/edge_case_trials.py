"""Puts each hazard into the clean fixtures, to see which of the tests the model then breaks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial

import duckdb
from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....matrix.checks import Check
from ....matrix.terms import Scope
from ..forms.parsing import aggregates
from .counterexample import BlameVerdict, Counterexample, deleting_orphans, smallest_failure
from .edge_cases import EdgeCase, EdgeCaseEffect, find_hazards
from .parents import Parents, Unwanted
from .row_exclusions import nulls
from .sandbox import DUCKDB, CompiledTest

# Each costs a build of the model and of what stands between it and the changed table.
_MOST_HAZARDS = 40


class EdgeCaseTrials:
    def __init__(self, parents: Parents, suite: Sequence[tuple[Check, CompiledTest]]) -> None:
        self._parents, self._bench = parents, parents.bench
        self._suite = suite
        self._checks = {test.name: check for check, test in suite}
        self._allowed: dict[EdgeCase, bool] = {}
        self._witnesses: dict[EdgeCase, Counterexample] = {}

    def verdict(self, test: CompiledTest, *, failing: bool) -> BlameVerdict | None:
        """From the first hazard that breaks it. Those that are known to occur come first."""
        parents = self._parents
        hazards = [each for each in self._hazards if self._could_break(each, test)]
        tame: list[Unwanted] = []
        if failing and (
            hazards := [
                each for each in hazards if each.kind in (EdgeCaseEffect.UNMATCHED, EdgeCaseEffect.UNFILLED)
            ]
        ):
            # Cleaning gave up on it. A missing match is the cause only if it passes where every row has one.
            tame = nulls(parents.sources(test.tree), parents)
            if smallest_failure(test.sql, parents, tame, needed=parents.nodes):
                return None
        for hazard in filter(partial(self._breaks, test=test), hazards):
            emptied = {hazard.node, *self._bench.subject.project.downstream([hazard.node])}
            needed = set(parents.nodes) - emptied if failing else ()
            plant = partial(self._plant, hazard)
            search = partial(smallest_failure, test.sql, parents, needed=needed, plant=plant)
            # The rows on which it broke another test usually break this one, and save cutting all down again.
            earlier = self._witnesses.get(hazard)
            if witness := (earlier and search([*tame, *earlier.others()])) or search(tame):
                self._witnesses[hazard] = witness
                return BlameVerdict(witness, "" if hazard.is_expected else hazard.words)
        return None

    @cached_property
    def _hazards(self) -> list[EdgeCase]:
        found = find_hazards(self._bench, [test.tree for _, test in self._suite])
        # The user's own rows say what the data is like.
        found = [each for each in found if each.node not in self._parents.own]
        return sorted(found, key=lambda each: not each.is_expected)[:_MOST_HAZARDS]

    def _could_break(self, hazard: EdgeCase, test: CompiledTest) -> bool:
        check, bench = self._checks[test.name], self._bench
        model = bench.subject.model.id
        others = set(bench.transpiler.reads(test.tree)) - {model, *self._parents.nodes}
        if others or self._is_of_the_data(test):
            return False
        tracer = bench.fixtures.tracer
        made = (
            {each for place in tracer.output(model, name) for each in tracer.sources(place)}
            for name in self._parents.judged(check, test)
            if not self._parents.is_copied(name)
        )
        if hazard.kind is EdgeCaseEffect.UNFILLED:
            # With `when`, or under a CASE, it may only say that rows of some kind always have a match.
            return bool(check.not_null and not check.when) and any(each <= hazard.spoils for each in made)
        if not hazard.spoils:
            is_total = check.compare and check.scope is Scope.AGGREGATE
            return bool(
                is_total or (hazard.kind is EdgeCaseEffect.REPEATED and (check.unique or check.compare))
            )
        forms = ("not_null", "accepted_values", "expect", "compare", "sql", None)
        if check.form not in forms and not (check.unique and hazard.kind is EdgeCaseEffect.EQUAL):
            return False
        return any(hazard.spoils <= each for each in made)

    def _is_of_the_data(self, test: CompiledTest) -> bool:
        """Whether it speaks of single rows' values that the model only passes on, as a parent's test would."""
        check = self._checks[test.name]
        if check.compare:
            other = self._bench.relation(check.compare.to, check)
            to_value = self._bench.expression(check.compare.to_value, check, other)
            if check.scope is Scope.AGGREGATE or aggregates(to_value):
                return False
        elif check.form not in ("not_null", "accepted_values", "references", "expect"):
            return False
        judged = self._parents.judged(check, test)
        return bool(judged) and all(map(self._parents.is_copied, judged))

    def _breaks(self, hazard: EdgeCase, test: CompiledTest) -> bool:
        bench = self._bench
        if not self._allowed.get(hazard, True) or self._needs(hazard.nulled, test):
            return False
        with suppress(duckdb.Error), bench.trial():
            self._plant(hazard)
            if not bench.fails(test.sql):
                return False
        if hazard not in self._allowed:
            stated, self._allowed[hazard] = self._stated, False
            with suppress(duckdb.Error), bench.trial():
                self._plant(hazard)
                self._allowed[hazard] = not any(map(bench.fails, stated))
        return self._allowed[hazard]

    def _needs(self, nulled: Column | None, test: CompiledTest) -> bool:
        """`expect: net = gross - fee` fails on a null fee whatever the model does, and so says that there is none."""
        check, bench = self._checks[test.name], self._bench
        if not (nulled and check.expect):
            return False
        tracer, model = bench.fixtures.tracer, bench.subject.model.id
        return any(
            self._parents.is_copied(name) and nulled in tracer.carried(*tracer.output(model, name))
            for use in bench.expression(check.expect, check).find_all(exp.Column)
            if not use.find_ancestor(exp.Coalesce, exp.Is)
            for name in bench.columns(bench.model, use)
        )

    @cached_property
    def _stated(self) -> list[str]:
        """The tests of the model's ancestors, and the checks that say as much."""
        promised = (each.broken.sql(DUCKDB) for each in self._bench.fixtures.promises)
        checked = (test.sql for _, test in self._suite if self._is_of_the_data(test))
        return list(filter(self._bench.passes, (*promised, *checked)))

    def _plant(self, hazard: EdgeCase) -> None:
        bench, changed = self._bench, [hazard.node]
        bench.fetch(hazard.statement)
        # Rows that a test binds to a removed one go with it.
        for node in changed:
            for link in bench.fixtures.facts.links:
                child, parent = link.left[0], link.right[0]
                if link.promised and parent.node == node and child.node not in changed:
                    changed += (
                        [child.node] if bench.fetch(deleting_orphans(child, parent, bench))[0][0] else []
                    )
        bench.fixtures.rebuild_after(changed)
