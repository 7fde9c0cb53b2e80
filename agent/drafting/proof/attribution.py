"""Is a failure the model's fault, or that of generated data which breaks a rule that nobody stated?

There are three answers. The model is at fault on rows that its SQL or its parents' tests say can occur: a
finding. It is at fault only on rows that nothing allows or rules out: unproven, with the rows. Or it merely passes on
what is wrong with its input, which is what the test is there to catch.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from ....matrix.checks import Check
from ..suite import CheckStatus, Draft
from .counterexample import ModelFault
from .edge_case_runner import EdgeCaseRunner
from .first_draw import checks_computed_values, unexplained_rows
from .key_attribution import compare_search, fan_out_search
from .parents import ModelParents, RowSelection
from .row_exclusions import CounterexampleSearch, null_rows, unlisted_categories
from .rule_attribution import rule_search
from .sandbox import CompiledTest, FixtureSandbox

_BROKEN = "The model fails this check on the rows shown."
_BROKEN_IF = (
    "The model fails this check when {}, and no test on its parents rules that out. "
    "If that cannot happen, add a test to the parent that says so. If it can, fix the model."
)
_REDRAWN = (
    "The test fails on the generated rows shown. It checks a value that the model computes, so the model may be wrong. "
    "If such rows cannot occur, add a test to the parent or give CSV fixtures. If they can, fix the model."
)


class FailureAttribution:
    """Decides whether the model or the generated data makes a test fail."""

    def __init__(
        self, sandbox: FixtureSandbox, suite: Sequence[tuple[Check, CompiledTest]], stack: ExitStack
    ) -> None:
        self._sandbox, self._suite, self._stack = sandbox, suite, stack

    def attribute(
        self, draft: Draft, tests: Sequence[CompiledTest], failing: Sequence[CompiledTest]
    ) -> Draft | None:
        """The draft with its status and a few rows, if the model was seen to break it."""
        subject = self._sandbox.subject
        for test in failing:
            if self._parents.checks_only_csv_rows(draft.check, test):
                rows = {subject.model.label: self._sandbox.failures(test.sql)}
                return replace(draft, status=CheckStatus.FINDING, reason=_BROKEN, counterexample=rows)
        best: ModelFault | None = None
        for fault in (each for test in tests for each in self._faults(draft.check, test, test in failing)):
            best = best if best and fault.assumption else fault
            if not best.assumption:
                break
        if not best:
            return self._unproven_by_first_draw(draft, tests)
        return replace(
            draft,
            status=CheckStatus.UNPROVEN if best.assumption else CheckStatus.FINDING,
            reason=_BROKEN_IF.format(best.assumption) if best.assumption else _BROKEN,
            counterexample=best.counterexample.shown(subject),
        )

    def _unproven_by_first_draw(self, draft: Draft, tests: Sequence[CompiledTest]) -> Draft | None:
        """Finding no fault of the model's does not show that there is none."""
        check, at_first = draft.check, self._sandbox.fixtures.failed_before_cleaning
        for test in tests:
            if test.name in at_first and checks_computed_values(check, test, self._parents):
                stated = [rule for name, rule in self._parent_rules.items() if name != test.name]
                if rows := unexplained_rows(check, test, self._uncleaned, stated):
                    return replace(draft, status=CheckStatus.UNPROVEN, reason=_REDRAWN, counterexample=rows)
        return None

    def _faults(self, check: Check, test: CompiledTest, failing: bool) -> Iterator[ModelFault]:
        if not self._parents.is_traced:
            return
        failed_at_first = test.name in self._sandbox.fixtures.failed_before_cleaning
        if (failing or failed_at_first) and (search := self._search_for(check, test)):
            # Cleaning redraws and drops the rows on which a test fails, and those may be a real bug's.
            row_sets = [
                *([self._uncleaned] if failed_at_first else []),
                *([self._parents] if failing else []),
            ]
            fault = _search_fixtures(search, row_sets)
            if check.compare and not fault:
                fault = _search_null_rows(search, row_sets[0], self._parent_rules.values())
            if fault:
                yield fault
        if fault := self._edge_cases.find_fault(test, failing=failing):
            yield fault

    def _search_for(self, check: Check, test: CompiledTest) -> CounterexampleSearch | None:
        """None where no rows could show it, since the model's SQL does not decide the check."""
        if check.unique:
            return fan_out_search(check, test, self._parents)
        if check.compare:
            return compare_search(check, check.compare, test, self._parents)
        return rule_search(check, test, self._parents, self._parent_rules)

    @cached_property
    def _parent_rules(self) -> dict[str, RowSelection]:
        rules = {test.name: self._parents.as_rule_of_a_parent(check, test) for check, test in self._suite}
        return {name: rule for name, rule in rules.items() if rule}

    @cached_property
    def _edge_cases(self) -> EdgeCaseRunner:
        return EdgeCaseRunner(self._parents, self._suite)

    @cached_property
    def _parents(self) -> ModelParents:
        return ModelParents(self._sandbox)

    @cached_property
    def _uncleaned(self) -> ModelParents:
        fixtures = self._stack.enter_context(self._sandbox.fixtures.uncleaned())
        return ModelParents(FixtureSandbox(self._sandbox.subject, fixtures))


def _search_fixtures(search: CounterexampleSearch, row_sets: Sequence[ModelParents]) -> ModelFault | None:
    """Searches the rows with no nulls and only known categories first, and then those with other categories."""
    unlisted = unlisted_categories(search.used, row_sets[0])
    for parents in row_sets:
        if fault := search.find(parents, [*null_rows(search.used, parents), *unlisted.values()]):
            return fault
    if not unlisted or not (fault := search.find(row_sets[0], null_rows(search.used, row_sets[0]))):
        return None
    names = " or ".join(map(row_sets[0].name, unlisted))
    return replace(fault, assumption=f"{names} holds a value that the model does not name")


def _search_null_rows(
    search: CounterexampleSearch, parents: ModelParents, stated: Iterable[RowSelection]
) -> ModelFault | None:
    """The two sides of a comparison read the same null, and make different things of it."""
    nullable = search.used - parents.keys
    excluded = [
        *null_rows(search.used, parents, but=nullable),
        *unlisted_categories(search.used, parents).values(),
        *stated,
    ]
    if not (fault := search.find(parents, excluded)):
        return None
    empty = [
        parents.name(each) for each in sorted(nullable) if None in fault.counterexample.cells(each).values()
    ]
    return replace(fault, assumption=f"{' or '.join(empty)} is null") if empty else None
