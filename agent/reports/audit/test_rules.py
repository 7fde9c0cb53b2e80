"""Judges of what a model's YAML and tests say of it, and of whether those tests passed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.dbt.results import Outcome
from ....lineage.sql.queries import EPHEMERAL_PREFIX, Unreadable
from ....lineage.sql.test_leniency import keeps_all, why_it_allows_failures, why_it_skips_rows
from .context import AuditContext
from .verdicts import NotChecked, RuleVerdict, failed, passed, some, unless

_GRAIN = re.compile(
    r"\b(grain|granularity)\b|\b(one|1|a|single|unique) ([\w-]+ )?(row|record|line|entry) (per|for (each|every))\b"
    r"|\b(each|every|one) (row|record|line|entry)\b[^.]{0,30}?\b(is|represents?|corresponds|stands|describes)\b",
    re.IGNORECASE,
)
_KINDS = {
    **dict.fromkeys(("unique", "unique_combination_of_columns", "unique_key"), ("unique",)),
    **dict.fromkeys(
        ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique"), ("unique",)
    ),
    **dict.fromkeys(("not_null", "expect_column_values_to_not_be_null"), ("not_null",)),
    **dict.fromkeys(("relationships", "foreign_key"), ("foreign",)),
    "primary_key": ("unique", "not_null"),
}
_LISTS = ("combination_of_columns", "column_list", "column_names", "fk_column_names", "fk_column_name")
_DROPS_ROWS = (exp.Having, exp.Qualify, exp.Join, exp.Limit, exp.Offset, exp.TableSample, exp.Distinct)
_DROPS_ROWS += (exp.Except, exp.Intersect)


class _Claim(NamedTuple):
    test: str
    columns: tuple[str, ...]
    # Why the test does not vouch for every row.
    gap: str | None


def grain(_: AuditContext, node: Node) -> RuleVerdict:
    if node.meta.get("grain") or _GRAIN.search(" ".join(node.description.split())):
        return passed()
    return failed("its description does not state the grain" if node.description else "has no description")


def key_tests(scene: AuditContext, node: Node) -> RuleVerdict:
    keys, filled = _tested(scene, node, "unique"), _filled(scene, node)
    if not keys:
        return failed(f"has no unique test{_uncounted(scene, node, 'unique')}")
    key = min(keys, key=lambda key: len(set(key) - filled))
    if bare := [name for name in key if name not in filled]:
        return failed(
            f"has no not_null test on its key, {some(bare)}{_uncounted(scene, node, 'not_null', bare)}"
        )
    return passed(some(key))


def foreign_keys(scene: AuditContext, node: Node) -> RuleVerdict | None:
    names = [name for claim in _claims_on(scene, node, "foreign") for name in claim.columns]
    filled = _filled(scene, node)
    return (
        unless((name for name in names if name not in filled), "has no not_null test on") if names else None
    )


def key_of(scene: AuditContext, node: Node) -> tuple[str, ...]:
    return next(iter(_tested(scene, node, "unique")), ())


def tests_pass(scene: AuditContext, node: Node) -> RuleVerdict:
    return _results(scene, scene.tests(node), [node])


def suite_passes(scene: AuditContext) -> list[RuleVerdict]:
    nodes = [scene.project.nodes[each] for each in sorted(scene.project.upstream(n.id for n in scene.chosen))]
    return [_results(scene, list({t.id: t for node in nodes for t in scene.tests(node)}.values()), nodes)]


def _results(scene: AuditContext, tests: Sequence[Node], nodes: Sequence[Node]) -> RuleVerdict:
    if not tests:
        raise NotChecked("it has no tests")
    run = scene.last and scene.last.run
    if not run:
        raise NotChecked("there is no run_results.json; run `dbt build`")
    if not run.executed or run.command not in ("build", "test", "retry"):
        raise NotChecked(f"the last results are from `dbt {run.command}`, which ran no tests")
    if run.target and scene.workspace.target_name(run.target) != run.target:
        raise NotChecked(f"the last results are from the target {run.target}")
    if not all(map(scene.as_last_run, nodes)):
        raise NotChecked("the code has changed since the last results")
    ran = [
        (each, run.results[each.id])
        for each in (*nodes, *tests)
        if each.id in run.results and scene.as_last_run(each)
    ]
    if broken := [f"{each.label} ({result.status})" for each, result in ran if result.outcome.is_failure]:
        return failed(some(broken))
    good = sum(not each.is_data and result.outcome is Outcome.PASSED for each, result in ran)
    if good < len(tests):
        raise NotChecked("some of its tests were skipped or not selected in the last run")
    if not any(map(scene.can_fail, tests)):
        raise NotChecked("none of its tests can fail")
    return passed(f"{good} of {good} passed")


def _filled(scene: AuditContext, node: Node) -> set[str]:
    return {name for key in _tested(scene, node, "not_null") for name in key}


def _tested(scene: AuditContext, node: Node, kind: str) -> list[tuple[str, ...]]:
    return [claim.columns for claim in _claims_on(scene, node, kind) if not claim.gap]


def _uncounted(scene: AuditContext, node: Node, kind: str, among: Sequence[str] = ()) -> str:
    claims = (each for each in _claims_on(scene, node, kind) if not among or set(among) & set(each.columns))
    return next((f": {each.test} {each.gap}" for each in claims if each.gap), "")


def _claims_on(scene: AuditContext, node: Node, kind: str) -> Iterator[_Claim]:
    dialect = scene.project.dialect
    for test in scene.tests(node):
        for each, names, is_whole in _claims(scene, test):
            if each == kind and (columns := tuple(name.strip('"`').lower() for name in names)):
                # Whether a key may be null is for its not-null test to say.
                gap = why_it_allows_failures(test, dialect) or why_it_skips_rows(
                    test, dialect, but_nulls_in=columns if kind == "unique" else ()
                )
                yield _Claim(test.label, columns, gap or (None if is_whole else "checks only some rows"))


def _claims(scene: AuditContext, test: Node) -> Iterator[tuple[str, list[str], bool]]:
    if not test.test:
        return
    if test.test.generic:
        listed = next(filter(None, map(test.test.arguments.get, _LISTS)), test.test.column) or []
        names = list(map(str, listed if isinstance(listed, list) else [listed]))
        kinds = _KINDS.get(test.test.generic, ())
        if len(names) == 1 and not re.fullmatch(r"[\w\s\"`]+", names[0]):
            # A call such as `coalesce(id, 0)` may be filled in where its column is not.
            kinds = [kind for kind in kinds if kind != "not_null" or not re.search(r"\w\s*\(", names[0])]
            # `unique` on `a || '-' || b` tests a key of two columns.
            names = re.findall(r"\b[a-zA-Z_]\w*\b(?!\s*\()", re.sub(r"'[^']*'|(::|\bas )\w+", "", names[0]))
        yield from ((kind, names, True) for kind in kinds)
    elif len(test.depends_on) == 1:
        with suppress(Unreadable):
            yield from _written_claims(scene.queries.of(test.id))


def _written_claims(tree: exp.Query) -> Iterator[tuple[str, list[str], bool]]:
    """The same two tests written out as SQL, as `draft-tests` writes them."""
    for select in tree.find_all(exp.Select):
        group, having, where = (select.args.get(key) for key in ("group", "having", "where"))
        if group and having and isinstance(more := having.this, exp.GT):
            if (
                isinstance(more.this, exp.Count)
                and not more.find(exp.Distinct)
                and more.expression.name == "1"
            ):
                places = {str(at): each.unalias() for at, each in enumerate(select.selects, 1)}
                names = [(places.get(each.name) or each).name for each in group.expressions]
                yield "unique", names, _reads_every_row(tree, having, [name.lower() for name in names])
        elif where and select is tree:
            either = where.this.unnest()
            for part in either.flatten() if isinstance(either, exp.Or) else [either]:
                if (
                    isinstance(part, exp.Is)
                    and isinstance(part.expression, exp.Null)
                    and isinstance(part.this, exp.Column)
                    and not part.args.get("negate")
                ):
                    yield "not_null", [part.this.name], _reads_every_row(tree, where)


def _reads_every_row(tree: exp.Query, condition: exp.Expr, but_nulls_in: Sequence[str] = ()) -> bool:
    """Whether nothing but its own condition keeps a row out of the result."""

    def is_the_models(part: exp.Expr) -> bool:
        return isinstance(part, exp.CTE) and part.alias.lower().startswith(EPHEMERAL_PREFIX)

    return not any(
        not keeps_all(part.this, but_nulls_in)
        if isinstance(part, exp.Where)
        else isinstance(part, _DROPS_ROWS)
        for part in tree.walk(prune=is_the_models)
        # A limit on the result leaves a bad row in it.
        if part is not condition and part is not tree.args.get("limit")
    )
