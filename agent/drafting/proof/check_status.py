"""One check's status: it must pass on the clean fixtures, and each of its tests must fail on a fault."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from textwrap import shorten

import duckdb

from ....lineage.dbt.results import Outcome, Result
from ..suite import CheckStatus, Draft, Examples
from .blame import Blame
from .faults import faults
from .sandbox import DUCKDB, CompiledTest, FixtureSandbox

LETS_THROUGH = "It passes on its own `failing` rows."

# Tried on one test before it is given up as unproven.
MOST_FAULTS = 150
UNMET = (
    "It fails on generated data, which may only break a rule that no test of the parents states. "
    "Add that test, or CSV fixtures."
)
_BAD_NAME = re.compile(
    r"Referenced column|does not have a column|Referenced table|GROUP BY|Ambiguous reference"
)
_BAD_SQL = re.compile(r"(Parser|Binder|Catalog|Permission) Error")


def judge(draft: Draft, tests: Sequence[CompiledTest], bench: FixtureSandbox, blame: Blame) -> Draft:
    try:
        with bench.trial():
            failing = [test for test in tests if bench.fails(test.sql)]
    except duckdb.Error as error:
        return _errored(draft, str(error), bench)
    if draft.check.ask:
        return replace(draft, status=CheckStatus.MANUAL, reason=draft.check.ask.question)
    if draft.examples and (problem := _contradiction(draft.examples, tests, bench)):
        return replace(draft, status=CheckStatus.REJECTED, reason=problem)
    if blamed := blame.blamed(draft, tests, failing):
        return blamed
    if draft.examples and not failing:
        return replace(draft, status=CheckStatus.PROVEN, reason="Fails on the rows that it must fail on.")
    if failing:
        return replace(draft, status=CheckStatus.UNPROVEN, reason=UNMET)
    return _planted(draft, tests, bench)


def unrunnable(draft: Draft, results: Mapping[str, Result], bench: FixtureSandbox) -> Draft | None:
    """The draft with its status, if dbt did not run one of its tests to the end."""
    for test in draft.tests:
        result = results.get(test.name)
        if not result:
            return replace(
                draft, status=CheckStatus.REJECTED, reason=f"dbt did not find the test {test.name}."
            )
        if result.outcome not in (Outcome.PASSED, Outcome.FAILED, Outcome.WARNED):
            return _errored(draft, result.message or f"dbt reported {result.status}", bench)
    return None


def _errored(draft: Draft, message: str, bench: FixtureSandbox) -> Draft:
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    # dbt's first line only names the test.
    said = lines[1] if len(lines) > 1 and re.match(r"\w+ Error in ", lines[0]) else lines[0]
    subject = bench.subject
    read = {
        node.id: node for test in draft.tests if test.query for _, node in subject.queries.tables(test.query)
    }
    # Elsewhere DuckDB may refuse what the warehouse takes, or a type that the fixtures had to guess.
    exact = subject.project.dialect == DUCKDB and all(node.columns for node in read.values())
    known = not any(subject.lineage.step(node).unlisted for node in read)
    if re.match("(Compilation|Parsing) Error", message) or (
        _BAD_SQL.search(said) and (exact or (known and _BAD_NAME.search(said)))
    ):
        return replace(draft, status=CheckStatus.REJECTED, reason=f"It does not compile. {said}")
    status = CheckStatus.MANUAL if draft.check.ask else CheckStatus.UNPROVEN
    return replace(draft, status=status, reason=f"It does not run on the fixtures. {said}")


def _planted(draft: Draft, tests: Sequence[CompiledTest], bench: FixtureSandbox) -> Draft:
    when = bench.expression(draft.check.when, draft.check)
    if draft.check.when and not bench.run("select 1 from _t where _when limit 1", t=bench.model, when=when):
        said = shorten(draft.check.when, 80, placeholder=" ...")
        reason = f"No fixture row meets `{said}`. If real rows can, give one in a CSV fixture."
        return replace(draft, status=CheckStatus.UNPROVEN, reason=reason)
    found = [_first_fault(draft, test, bench) for test in tests]
    if None in found:
        reason = f"No fault was found that makes {tests[found.index(None)].name} fail."
        return replace(draft, status=CheckStatus.UNPROVEN, reason=reason)
    return replace(draft, status=CheckStatus.PROVEN, reason=f"Fails on {'; '.join(filter(None, found))}.")


def _first_fault(draft: Draft, test: CompiledTest, bench: FixtureSandbox) -> str | None:
    for fault in islice(faults(draft.check, test.tree, bench), MOST_FAULTS):
        try:
            with bench.trial():
                fault.plant()
                if bench.fails(test.sql):
                    return fault.words
        except duckdb.Error:
            # The value does not fit its column, or the test errors on it, which is not failing.
            continue
    return None


def _contradiction(examples: Examples, tests: Sequence[CompiledTest], bench: FixtureSandbox) -> str | None:
    for name, tables, must_fail in (
        ("passing", examples.passing, False),
        ("failing", examples.failing, True),
    ):
        try:
            with bench.trial():
                for label, rows in tables.items():
                    bench.load(bench.subject.project.find(label).id, rows)
                if any(bench.fails(test.sql) for test in tests) != must_fail:
                    return LETS_THROUGH if must_fail else "It fails on its own `passing` rows."
        except duckdb.Error as error:
            return f"It does not run on its own `{name}` rows. {str(error).splitlines()[0]}"
    return None
