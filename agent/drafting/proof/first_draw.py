"""Rows that were redrawn until a check passed prove nothing about a value that the model computes.

Redrawing is harmless only where the first rows failed for want of something: a value, a match, or a rule that
another check states. So those rows are taken out of the first draw, and the test must pass on all the rest.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import duckdb
from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import query
from ....matrix.checks import Check
from ....matrix.terms import Scope
from ..fixtures.tracer import Place
from ..suite import Rows
from .counterexample import deleting_orphans, remove, smallest_failure
from .parents import ModelParents, RowSelection
from .row_exclusions import null_rows
from .sandbox import DUCKDB, CompiledTest, FixtureSandbox


def checks_computed_values(check: Check, test: CompiledTest, parents: ModelParents) -> bool:
    """False where the test only reads values that the model passes on, as a parent's test would."""
    sandbox = parents.sandbox
    for name in _columns_read(check, test, parents):
        places = sandbox.fixtures.tracer.output(sandbox.subject.model.id, name)
        # What a comparison makes of a default is looked for by itself, on the nulls.
        is_defaulted = check.compare and places and all(_is_passed_on(each, parents) for each in places)
        if not (parents.is_copied(name) or is_defaulted):
            return True
    # Against a table that it is built from, the model's choice of rows is checked too.
    model = sandbox.subject.model.id
    above = sandbox.subject.project.upstream([model]) - {model}
    picks_rows = parents.filters or sandbox.fixtures.model_query.find(exp.Window, exp.Limit, exp.Distinct)
    return bool(picks_rows and not check.references and above & set(sandbox.transpiler.reads(test.tree)))


def unexplained_rows(
    check: Check, test: CompiledTest, first: ModelParents, stated: Sequence[RowSelection]
) -> dict[str, Rows] | None:
    """The rows of the `first` draw that break the test though they lack nothing, by their relation's label."""
    sandbox, subject = first.sandbox, first.sandbox.subject
    names = _columns_read(check, test, first)
    # A default is a value that the model computes. It cannot be the null that these two forms fail on.
    has_default = not (check.not_null or check.compare) and first.involves(names, exp.Coalesce)
    excluded = [
        (node, rows)
        for node, rows in (*stated, *_incomplete(check, test, first, names, has_default=has_default))
        if node in first.nodes
        and sandbox.runs(
            query("select 1 from _t where _x", t=sandbox.fixtures.table(node), x=rows).sql(DUCKDB)
        )
    ]
    needed = () if has_default else first.nodes
    failing = sandbox.failures(test.sql)
    with suppress(duckdb.Error), sandbox.rolled_back():
        _keep_the_rest(first, excluded, matched=not has_default)
        if left := sandbox.failures(test.sql):
            failing = left
        elif _has_rows_to_check(check, sandbox):
            return None
    # A total may fail on any few rows, and another relation would not lose rows in step with the parents.
    reads_only_these = set(sandbox.transpiler.reads(test.tree)) <= {subject.model.id, *first.nodes}
    can_shrink = reads_only_these and first.is_traced and check.scope is not Scope.AGGREGATE
    if can_shrink and (counterexample := smallest_failure(test.sql, first, excluded, needed=needed)):
        return counterexample.shown(subject)
    return {subject.model.label: failing}


def _has_rows_to_check(check: Check, sandbox: FixtureSandbox) -> bool:
    when = sandbox.expression(check.when, check)
    return len(sandbox.run("select 1 from _t where _when limit 2", t=sandbox.model, when=when)) == 2


def _columns_read(check: Check, test: CompiledTest, parents: ModelParents) -> list[str]:
    """The model's columns that decide whether the test fails, and not those that it only shows."""
    sandbox = parents.sandbox
    if check.form in ("sql", None):
        tree = test.tree.copy()
        if isinstance(tree, exp.Select) and not tree.args.get("group"):
            named = {each.name.lower() for each in tree.find_all(exp.Column)}
            tree.set("expressions", [each for each in tree.selects if each.alias.lower() in named])
        # A set operation compares whole rows.
        is_whole = tree.find(exp.Except, exp.Intersect) and tree.find(exp.Star)
        return list(sandbox.types(sandbox.model)) if is_whole else sandbox.columns(sandbox.model, tree)
    periodic = check.swing
    texts = [check.when, *(check.unique or ()), *(check.compare.by if check.compare else ())]
    texts += [periodic.value, periodic.date] if periodic else []
    names = sandbox.columns(sandbox.model, *(sandbox.expression(text, check) for text in texts if text))
    return names if check.unique or periodic else [*parents.checked_columns(check, test), *names]


def _is_passed_on(place: Place, parents: ModelParents) -> bool:
    """Whether it is a parent's value, with at most a constant for a null."""
    fixtures = parents.sandbox.fixtures
    if isinstance(place, Column) or place.root() is not fixtures.model_query:
        return True
    if isinstance(place, exp.Column):
        steps = fixtures.tracer.define(place)
        # A recursive CTE leads back to itself.
        is_recursive = any(each.recursive for each in fixtures.model_query.find_all(exp.With))
        return bool(steps) and not is_recursive and all(_is_passed_on(each, parents) for each in steps)
    is_default = isinstance(place, exp.Coalesce) and not any(e.find(exp.Column) for e in place.expressions)
    is_same = is_default or isinstance(place, exp.Alias | exp.Paren | exp.Cast)
    return is_same and _is_passed_on(place.this, parents)


def _incomplete(
    check: Check, test: CompiledTest, parents: ModelParents, names: Sequence[str], *, has_default: bool
) -> Iterator[RowSelection]:
    """The rows with a null among what the test reads, and those that a total leaves out of one side only."""
    sandbox = parents.sandbox
    used = parents.made_from(names)
    for node in set(sandbox.transpiler.reads(test.tree)) & set(parents.nodes):
        used |= {
            Column(node, name.lower()) for name in sandbox.columns(sandbox.fixtures.table(node), test.tree)
        }
    defaults = sandbox.fixtures.model_query.find_all(exp.Coalesce) if has_default else ()
    defaulted = {use.name.lower() for each in defaults for use in each.this.find_all(exp.Column)}
    yield from null_rows(used, parents, but=[each for each in used if each.name in defaulted])
    if check.compare and check.when and check.scope is Scope.AGGREGATE:
        left_out = exp.not_(sandbox.expression(check.when, check))
        yield from filter(None, [parents.rows_of_a_parent(left_out)])


def _keep_the_rest(parents: ModelParents, excluded: Sequence[RowSelection], *, matched: bool) -> None:
    sandbox = parents.sandbox
    pairs = parents.pairs_both_ways if matched else []
    orphans = [deleting_orphans(*pair, sandbox) for pair in dict.fromkeys([*parents.references, *pairs])]
    remove(excluded, sandbox, orphans)
    sandbox.fixtures.rebuild_from(parents.nodes)
