"""Is a failure the model's fault, or that of generated data which breaks a rule that nobody stated?

There are three answers. The model is at fault on rows that its SQL or its parents' tests say can occur: a
finding. It is at fault only on rows that nothing speaks of: unproven, with the rows. Or it merely passes on
what is wrong with its input, which is what the test is there to catch.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from ....matrix.checks import Check
from ..suite import CheckStatus, Draft
from .counterexample import BlameVerdict
from .edge_case_trials import EdgeCaseTrials
from .key_blame import broken_tie, fan_out
from .parents import Parents, Unwanted
from .redrawn import judges_the_model, unexplained_rows
from .row_exclusions import RowExclusion, nulls, strangers
from .rule_blame import broken_rule
from .sandbox import CompiledTest, FixtureSandbox

_BROKEN = "The model breaks it on these rows."
_IN_DOUBT = (
    "The model breaks it when {}, which no test of the parents rules out. "
    "If that cannot happen, add the test. If it can, mend the model."
)
_REDRAWN = (
    "It fails on these generated rows, and it judges what the model computes, so passing on others proves nothing. "
    "If such rows cannot occur, add a test to the parent or give CSV fixtures. If they can, mend the model."
)


class Blame:
    def __init__(
        self, bench: FixtureSandbox, suite: Sequence[tuple[Check, CompiledTest]], stack: ExitStack
    ) -> None:
        self._bench, self._suite, self._stack = bench, suite, stack

    def blamed(
        self, draft: Draft, tests: Sequence[CompiledTest], failing: Sequence[CompiledTest]
    ) -> Draft | None:
        """The draft with its status and a few rows, if the model was seen to break it."""
        subject = self._bench.subject
        for test in failing:
            if self._parents.vouch_for(draft.check, test):
                rows = {subject.model.label: self._bench.failures(test.sql)}
                return replace(draft, status=CheckStatus.FINDING, reason=_BROKEN, counterexample=rows)
        best: BlameVerdict | None = None
        for verdict in (
            each for test in tests for each in self._verdicts(draft.check, test, test in failing)
        ):
            best = best if best and verdict.doubt else verdict
            if not best.doubt:
                break
        if not best:
            return self._redrawn(draft, tests)
        return replace(
            draft,
            status=CheckStatus.UNPROVEN if best.doubt else CheckStatus.FINDING,
            reason=_IN_DOUBT.format(best.doubt) if best.doubt else _BROKEN,
            counterexample=best.witness.shown(subject),
        )

    def _redrawn(self, draft: Draft, tests: Sequence[CompiledTest]) -> Draft | None:
        """Finding no fault of the model's does not show that there is none."""
        check, at_first = draft.check, self._bench.fixtures.raw_failures
        for test in tests:
            if test.name in at_first and judges_the_model(check, test, self._parents):
                stated = [rule for name, rule in self._stated.items() if name != test.name]
                if rows := unexplained_rows(check, test, self._uncleaned, stated):
                    return replace(draft, status=CheckStatus.UNPROVEN, reason=_REDRAWN, counterexample=rows)
        return None

    def _verdicts(self, check: Check, test: CompiledTest, failing: bool) -> Iterator[BlameVerdict]:
        if not self._parents.is_traced:
            return
        hidden = test.name in self._bench.fixtures.raw_failures
        if (failing or hidden) and (case := self._case(check, test)):
            # Cleaning redraws and drops the rows on which a test fails, and those may be a real bug's.
            places = [*([self._uncleaned] if hidden else []), *([self._parents] if failing else [])]
            verdict = _looked_for(case, places)
            if check.compare and not verdict:
                verdict = _on_nulls(case, places[0], self._stated.values())
            if verdict:
                yield verdict
        if verdict := self._stress.verdict(test, failing=failing):
            yield verdict

    def _case(self, check: Check, test: CompiledTest) -> RowExclusion | None:
        """None where no rows could show it, since the model's SQL does not decide the check."""
        if check.unique:
            return fan_out(check, test, self._parents)
        if check.compare:
            return broken_tie(check, check.compare, test, self._parents)
        return broken_rule(check, test, self._parents, self._stated)

    @cached_property
    def _stated(self) -> dict[str, Unwanted]:
        rules = {test.name: self._parents.as_rule_of_a_parent(check, test) for check, test in self._suite}
        return {name: rule for name, rule in rules.items() if rule}

    @cached_property
    def _stress(self) -> EdgeCaseTrials:
        return EdgeCaseTrials(self._parents, self._suite)

    @cached_property
    def _parents(self) -> Parents:
        return Parents(self._bench)

    @cached_property
    def _uncleaned(self) -> Parents:
        fixtures = self._stack.enter_context(self._bench.fixtures.uncleaned())
        return Parents(FixtureSandbox(self._bench.subject, fixtures))


def _looked_for(case: RowExclusion, places: Sequence[Parents]) -> BlameVerdict | None:
    """Among tame rows first, and then with the categories that nothing names."""
    nameless = strangers(case.used, places[0])
    for parents in places:
        if verdict := case.look(parents, [*nulls(case.used, parents), *nameless.values()]):
            return verdict
    if not nameless or not (verdict := case.look(places[0], nulls(case.used, places[0]))):
        return None
    names = " or ".join(map(places[0].name, nameless))
    return replace(verdict, doubt=f"{names} holds a value that the model does not name")


def _on_nulls(case: RowExclusion, parents: Parents, stated: Iterable[Unwanted]) -> BlameVerdict | None:
    """The two sides of a comparison read the same null, and make different things of it."""
    nullable = case.used - parents.keys
    tame = [*nulls(case.used, parents, but=nullable), *strangers(case.used, parents).values(), *stated]
    if not (verdict := case.look(parents, tame)):
        return None
    empty = [parents.name(each) for each in sorted(nullable) if None in verdict.witness.cells(each).values()]
    return replace(verdict, doubt=f"{' or '.join(empty)} is null") if empty else None
