"""Does the model cause a row to break a rule? The row's inputs are changed one by one to find out.

If some ordinary amount or date would do, the rule is one about the data. If only another branch would do, the
model is wrong in this one.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import column, query, sql
from ....lineage.sql.types import TypeKind
from ....matrix.checks import Check
from ..fixtures.expressions import unqualified
from ..forms.parsing import aggregates, has_window, own_nodes
from .counterexample import Counterexample, ModelFault, smallest_failure
from .input_changes import ChangeSize, InputChange, InputExperiment
from .parents import ModelParents, RowSelection
from .row_exclusions import CounterexampleSearch, choices_on, named_values
from .sandbox import DUCKDB, CompiledTest

# A row that is only bad data may stand in front of one that shows a bug, so several branches are tried.
_MAX_COUNTEREXAMPLES = 4
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)
_Sides = tuple[exp.Expr, exp.Expr]


def rule_search(
    check: Check, test: CompiledTest, parents: ModelParents, stated: Mapping[str, RowSelection]
) -> CounterexampleSearch | None:
    """`stated` is what each test of the suite says of the parents' rows."""
    sandbox = parents.sandbox
    reads = set(sandbox.transpiler.reads(test.tree)) - {sandbox.subject.model.id}
    if check.form not in ("not_null", "accepted_values", "expect", "sql", None) or reads - set(parents.nodes):
        return None
    rule = _Rule.of(check, test, parents)
    is_carried = all(map(parents.is_copied, rule.checked_columns))
    # A parent's test lists a value that the check forbids, and the model lets it through.
    lets_through = len(rule.used) == 1 and rule.used <= parents.listed and not check.not_null
    if is_carried and not lets_through:
        return None
    forbidden = [
        (node, rows)
        for name, (node, rows) in stated.items()
        if name != test.name
        and {Column(node, each.name.lower()) for each in rows.find_all(exp.Column)} <= rule.used
        and sandbox.runs(
            query("select 1 from _t where _x", t=sandbox.fixtures.table(node), x=rows).sql(DUCKDB)
        )
    ]
    needed = parents.needed_for({each.node for each in rule.used}, rule.checked_columns)

    def find(parents: ModelParents, excluded: list[RowSelection]) -> ModelFault | None:
        excluded = [*excluded, *([] if is_carried else forbidden)]
        for _ in range(_MAX_COUNTEREXAMPLES):
            counterexample = smallest_failure(test.sql, parents, excluded, needed=needed)
            if not counterexample:
                return None
            if is_carried:
                return ModelFault(counterexample, _filter_assumption(counterexample, rule, parents))
            experiment = InputExperiment(
                counterexample, test, rule.watched.from_(sandbox.model), parents, forbidden
            )
            if fault := _model_fault(rule, counterexample, experiment, parents):
                return fault if rule.is_read else ModelFault(counterexample, "its parents hold these rows")
            if not (branch := _branch_of(counterexample, rule, parents)):
                return None
            excluded.append(branch)
        return None

    return CounterexampleSearch(rule.used, find)


@dataclass(frozen=True)
class _Rule:
    # The model's columns, and the parents' columns behind those and behind `when`.
    checked_columns: list[str]
    used: set[Column]
    # Those of `used` that pick a branch or the rows to check.
    branch_columns: set[Column]
    when: exp.Expr
    # Each comparison in it, and the one that it comes down to if it is an equation.
    comparisons: list[_Sides]
    equation: _Sides | None
    # False for a query too involved to take apart.
    is_read: bool
    is_total: bool

    @classmethod
    def of(cls, check: Check, test: CompiledTest, parents: ModelParents) -> "_Rule":
        sandbox = parents.sandbox
        when, checked_columns = sandbox.expression(check.when, check), parents.checked_columns(check, test)
        if check.expect:
            condition, equals = sandbox.expression(check.expect, check), (exp.EQ, exp.NullSafeEQ)
        elif check.not_null or check.accepted_values:
            condition, equals = exp.true(), ()
        else:
            condition, equals = _plain_condition(test.tree), (exp.NEQ, exp.NullSafeNEQ)
        used = parents.made_from(checked_columns) | parents.sources(when)
        for node in set(sandbox.transpiler.reads(test.tree)) & set(parents.nodes):
            used |= {
                Column(node, name.lower())
                for name in sandbox.columns(sandbox.fixtures.table(node), test.tree)
            }
        if condition and (has_window(condition) or condition.find(exp.Query)):
            condition = None
        model = sandbox.fixtures.model_query
        choosing = {each for each in used if choices_on(each.name, model)}
        return cls(
            checked_columns,
            used,
            choosing | parents.sources(when) | (used & parents.listed),
            when,
            _comparisons(condition) if condition else [],
            _equation(condition, equals) if condition else None,
            is_read=condition is not None,
            is_total=bool(condition and aggregates(condition)),
        )

    @property
    def watched(self) -> exp.Select:
        """The two sides, then which way each comparison goes."""
        whole = exp.Tuple(expressions=[column(name) for name in self.checked_columns] or [exp.true()])
        sides = self.equation or (exp.null() if self.is_total else whole, exp.null())
        ways = [
            sql("case when _a > _b then 1 when _a < _b then -1 else 0 end", a=a, b=b)
            for a, b in self.comparisons
        ]
        return exp.select(*(each.copy() for each in (*sides, *ways))).where(self.when.copy())


def _model_fault(
    rule: _Rule, counterexample: Counterexample, experiment: InputExperiment, parents: ModelParents
) -> ModelFault | None:
    """None if the rule is one about the data."""
    inputs = sorted(rule.used - (parents.keys - parents.listed))
    continuous = [each for each in inputs if not _is_category(each, parents)]
    if rule.equation and experiment.is_rounding_noise():
        return None
    if rule.equation and _is_identity(rule.equation, continuous, experiment, parents):
        return ModelFault(counterexample)
    if _other_rows_could_pass(rule, inputs, counterexample, experiment, parents):
        return None
    valued = [
        each
        for each in continuous
        if each not in rule.branch_columns or _is_passed_on(each, rule, experiment)
    ]
    if _other_values_could_pass(rule, continuous, valued, experiment):
        return _fault_against_own_input(rule, counterexample, experiment, parents)
    # An equation that only zero solves is a rule of the data only if it singles out some rows.
    picks_rows = rule.when != exp.true()
    change_size = [ChangeSize.NEGATIVE] if not rule.equation else [ChangeSize.ZERO] if picks_rows else []
    if fix := next((each for each in experiment.changes(valued, *change_size) if each.is_fix), None):
        return ModelFault(counterexample, f"{parents.name(fix.column)} is above zero on such a row")
    branch_columns = [each for each in inputs if each in rule.branch_columns]
    return _fault_in_branch(
        list(experiment.changes(branch_columns, *ChangeSize)), rule, counterexample, experiment, parents
    )


def _other_rows_could_pass(
    rule: _Rule,
    inputs: list[Column],
    counterexample: Counterexample,
    experiment: InputExperiment,
    parents: ModelParents,
) -> bool:
    if rule.is_total or counterexample.repeated or parents.involves(rule.checked_columns, exp.Window):
        return True
    # A key cannot be changed without losing its match, so nothing can be learnt of what is made from one.
    if not parents.made_from(rule.checked_columns) <= set(inputs):
        return True
    # Such as: a row of this kind has no match in that table.
    apart = (
        set(counterexample.parents) - {each.node for each in rule.branch_columns}
        if rule.branch_columns
        else ()
    )
    # A match that a filter removes is no match.
    filtered = experiment.changes(sorted(parents.filters - rule.branch_columns), *ChangeSize)
    return (
        any(map(experiment.passes_without, apart))
        or experiment.is_helped_by_more_rows(inputs)
        or any(each.is_fix and each.keeps_row_count for each in filtered)
    )


def _other_values_could_pass(
    rule: _Rule, continuous: list[Column], valued: list[Column], experiment: InputExperiment
) -> bool:
    # With nothing to compare, a value that moves at all might come to be a listed one.
    is_listing = rule.is_read and not rule.comparisons
    return not all(map(experiment.can_search, valued)) or any(
        (change.crosses or change.is_fix or (is_listing and change.moves[0]))
        if change.column in valued
        else (change.crosses and rule.equation)
        for change in experiment.changes(continuous, ChangeSize.NEAR, ChangeSize.FAR)
    )


def _fault_against_own_input(
    rule: _Rule, counterexample: Counterexample, experiment: InputExperiment, parents: ModelParents
) -> ModelFault | None:
    """`billed_kg >= kg`, where the one is made from the other alone, says more of the model than of the data."""
    sandbox = parents.sandbox
    pairs = ([set(sandbox.columns(sandbox.model, side)) for side in sides] for sides in rule.comparisons)
    if len(rule.used) != 1 or not any(left and right and left != right for left, right in pairs):
        return None
    (only,) = rule.used
    return ModelFault(counterexample, f"{parents.name(only)} is {experiment.shown(only)}")


def _filter_assumption(counterexample: Counterexample, rule: _Rule, parents: ModelParents) -> str:
    """A filter on another column, such as `deleted_at is null`, may be what keeps a category out."""
    (checked_columns,) = rule.used
    value = next(iter(counterexample.cells(checked_columns).values()))
    is_filtered = parents.filters - rule.used
    return (
        f"a row whose {parents.name(checked_columns)} is {value} gets past its filters" if is_filtered else ""
    )


def _fault_in_branch(
    tried: list[InputChange],
    rule: _Rule,
    counterexample: Counterexample,
    experiment: InputExperiment,
    parents: ModelParents,
) -> ModelFault | None:
    fixes = [each for each in tried if each.is_fix]
    deciding = sorted({each.column for each in fixes})
    held = " and ".join(f"{parents.name(each)} is {experiment.shown(each)}" for each in deciding)
    if len(deciding) > 1:
        # Values that may never meet. Where no one column is made from them all, the rule says just that.
        if not any(parents.made_from([name]).issuperset(deciding) for name in rule.checked_columns):
            return None
        # A category that fails with several of its values does not make the meeting a rare one.
        failing = {each.column for each in tried if not each.is_fix}
        deciding = [each for each in deciding if each not in failing & parents.listed]
        if len(deciding) > 1:
            return ModelFault(counterexample, held)
    if (
        not deciding
        or _is_category(deciding[0], parents)
        or None in counterexample.cells(deciding[0]).values()
    ):
        return ModelFault(counterexample)
    # A value between two that pass, or within the bounds that a test gives, is surely one that occurs.
    is_gap = {-1, 1} <= {each.direction for each in fixes if each.column == deciding[0]}
    return ModelFault(counterexample, "" if is_gap or experiment.is_within_bounds(deciding[0]) else held)


def _is_identity(
    sides: _Sides, continuous: list[Column], experiment: InputExperiment, parents: ModelParents
) -> bool:
    left, right = (parents.sandbox.columns(parents.sandbox.model, side) for side in sides)
    # `total = round(total, 2)` is a rule on one value.
    return set(left) != set(right) and experiment.sides_share_inputs(continuous)


def _is_passed_on(each: Column, rule: _Rule, experiment: InputExperiment) -> bool:
    """Whether a column that picks a branch is also a term of the value in it."""
    moving = {change.direction for change in experiment.changes([each], ChangeSize.NEAR) if any(change.moves)}
    return bool(rule.comparisons) and moving == {-1, 1}


def _is_category(each: Column, parents: ModelParents) -> bool:
    named = named_values(each.name, parents.sandbox.fixtures.model_query)
    kind = parents.kind_of(each)
    return each in parents.listed or kind is TypeKind.BOOLEAN or bool(named and kind is TypeKind.TEXT)


def _branch_of(counterexample: Counterexample, rule: _Rule, parents: ModelParents) -> RowSelection | None:
    """The rows of one parent that take the same branch as the counterexample."""
    categories = [
        each for each in sorted(rule.branch_columns | parents.filters) if _is_category(each, parents)
    ]
    held = [(each, value) for each in categories for value in counterexample.cells(each).values()]
    if not held:
        return None
    node = held[-1][0].node
    alike = (
        sql("_x is not distinct from _v", x=column(each.name), v=exp.convert(value))
        for each, value in dict(held).items()
        if each.node == node
    )
    return node, exp.and_(*alike)


def _plain_condition(test: exp.Query) -> exp.Expr | None:
    """Of `select ... from model where condition`."""
    clauses = {name for name, clause in test.args.items() if clause} - {"order", "limit", "distinct"}
    if clauses != {"expressions", "from_", "where"} or not isinstance(test.args["from_"].this, exp.Table):
        return None
    return unqualified(test.args["where"].this)


def _comparisons(condition: exp.Expr) -> list[_Sides]:
    found: list[_Sides] = []
    for node in own_nodes(condition):
        if isinstance(node, exp.Between):
            found += [(node.this, node.args["low"]), (node.this, node.args["high"])]
        elif isinstance(node, _COMPARISONS):
            found.append(_within_a_margin(node) or (node.left, node.right))
    # Two truths that swap places have not passed through being equal.
    return [sides for sides in found if not any(isinstance(each.unnest(), exp.Predicate) for each in sides)]


def _equation(condition: exp.Expr, equals: tuple[type[exp.Binary], ...]) -> _Sides | None:
    condition = condition.unnest()
    if isinstance(condition, equals):
        return condition.left, condition.right
    return _within_a_margin(condition) if isinstance(condition, _COMPARISONS) else None


def _within_a_margin(comparison: exp.Binary) -> _Sides | None:
    """The two sides of `abs(a - b) < 0.01`."""
    size = comparison.left.unnest()
    if (
        isinstance(size, exp.Abs)
        and comparison.right.is_number
        and isinstance(gap := size.this.unnest(), exp.Sub)
    ):
        return gap.left, gap.right
    return None
