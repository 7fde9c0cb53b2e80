"""Is the model to blame for a row that breaks a rule? The row's inputs are changed one by one to find out.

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
from .changes import Experiment, InputChange, Reach
from .counterexample import BlameVerdict, Counterexample, smallest_failure
from .parents import Parents, Unwanted
from .row_exclusions import RowExclusion, choices_on, named_values
from .sandbox import DUCKDB, CompiledTest

# A row that is only bad data may stand in front of one that shows a bug, so several branches are tried.
_MOST_WITNESSES = 4
_COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)
_Sides = tuple[exp.Expr, exp.Expr]


def broken_rule(
    check: Check, test: CompiledTest, parents: Parents, stated: Mapping[str, Unwanted]
) -> RowExclusion | None:
    """`stated` is what each test of the suite says of the parents' rows."""
    bench = parents.bench
    reads = set(bench.transpiler.reads(test.tree)) - {bench.subject.model.id}
    if check.form not in ("not_null", "accepted_values", "expect", "sql", None) or reads - set(parents.nodes):
        return None
    rule = _Rule.of(check, test, parents)
    is_carried = all(map(parents.is_copied, rule.judged))
    # A parent's test lists a value that the check forbids, and the model lets it through.
    lets_through = len(rule.used) == 1 and rule.used <= parents.listed and not check.not_null
    if is_carried and not lets_through:
        return None
    forbidden = [
        (node, rows)
        for name, (node, rows) in stated.items()
        if name != test.name
        and {Column(node, each.name.lower()) for each in rows.find_all(exp.Column)} <= rule.used
        and bench.runs(query("select 1 from _t where _x", t=bench.fixtures.table(node), x=rows).sql(DUCKDB))
    ]
    needed = parents.needed_for({each.node for each in rule.used}, rule.judged)

    def look(parents: Parents, unwanted: list[Unwanted]) -> BlameVerdict | None:
        unwanted = [*unwanted, *([] if is_carried else forbidden)]
        for _ in range(_MOST_WITNESSES):
            witness = smallest_failure(test.sql, parents, unwanted, needed=needed)
            if not witness:
                return None
            if is_carried:
                return BlameVerdict(witness, _may_be_kept_out(witness, rule, parents))
            experiment = Experiment(witness, test, rule.watched.from_(bench.model), parents, forbidden)
            if verdict := _verdict(rule, witness, experiment, parents):
                return verdict if rule.is_read else BlameVerdict(witness, "its parents hold these rows")
            if not (branch := _branch_of(witness, rule, parents)):
                return None
            unwanted.append(branch)
        return None

    return RowExclusion(rule.used, look)


@dataclass(frozen=True)
class _Rule:
    # The model's columns, and the parents' columns behind those and behind `when`.
    judged: list[str]
    used: set[Column]
    # Those of `used` that pick a branch or the rows to judge.
    steering: set[Column]
    when: exp.Expr
    # Each comparison in it, and the one that it comes down to if it is an equation.
    comparisons: list[_Sides]
    equation: _Sides | None
    # False for a query too involved to take apart.
    is_read: bool
    is_total: bool

    @classmethod
    def of(cls, check: Check, test: CompiledTest, parents: Parents) -> "_Rule":
        bench = parents.bench
        when, judged = bench.expression(check.when, check), parents.judged(check, test)
        if check.expect:
            condition, equals = bench.expression(check.expect, check), (exp.EQ, exp.NullSafeEQ)
        elif check.not_null or check.accepted_values:
            condition, equals = exp.true(), ()
        else:
            condition, equals = _plain_condition(test.tree), (exp.NEQ, exp.NullSafeNEQ)
        used = parents.made_from(judged) | parents.sources(when)
        for node in set(bench.transpiler.reads(test.tree)) & set(parents.nodes):
            used |= {
                Column(node, name.lower()) for name in bench.columns(bench.fixtures.table(node), test.tree)
            }
        if condition and (has_window(condition) or condition.find(exp.Query)):
            condition = None
        model = bench.fixtures.model_query
        choosing = {each for each in used if choices_on(each.name, model)}
        return cls(
            judged,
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
        whole = exp.Tuple(expressions=[column(name) for name in self.judged] or [exp.true()])
        sides = self.equation or (exp.null() if self.is_total else whole, exp.null())
        ways = [
            sql("case when _a > _b then 1 when _a < _b then -1 else 0 end", a=a, b=b)
            for a, b in self.comparisons
        ]
        return exp.select(*(each.copy() for each in (*sides, *ways))).where(self.when.copy())


def _verdict(
    rule: _Rule, witness: Counterexample, experiment: Experiment, parents: Parents
) -> BlameVerdict | None:
    """None if the rule is one about the data."""
    inputs = sorted(rule.used - (parents.keys - parents.listed))
    free = [each for each in inputs if not _is_category(each, parents)]
    if rule.equation and experiment.is_rounding_noise():
        return None
    if rule.equation and _is_identity(rule.equation, free, experiment, parents):
        return BlameVerdict(witness)
    if _other_rows_might_do(rule, inputs, witness, experiment, parents):
        return None
    valued = [each for each in free if each not in rule.steering or _is_passed_on(each, rule, experiment)]
    if _other_values_might_do(rule, free, valued, experiment):
        return _against_its_own_input(rule, witness, experiment, parents)
    # An equation that only zero solves is a rule of the data only if it singles out some rows.
    picks_rows = rule.when != exp.true()
    reach = [Reach.NEGATIVE] if not rule.equation else [Reach.ZERO] if picks_rows else []
    if odd := next((each for each in experiment.changes(valued, *reach) if each.mends), None):
        return BlameVerdict(witness, f"{parents.name(odd.column)} is above zero on such a row")
    steering = [each for each in inputs if each in rule.steering]
    return _verdict_on_branch(list(experiment.changes(steering, *Reach)), rule, witness, experiment, parents)


def _other_rows_might_do(
    rule: _Rule, inputs: list[Column], witness: Counterexample, experiment: Experiment, parents: Parents
) -> bool:
    if rule.is_total or witness.repeated or parents.involves(rule.judged, exp.Window):
        return True
    # A key cannot be changed without losing its match, so nothing can be learnt of what is made from one.
    if not parents.made_from(rule.judged) <= set(inputs):
        return True
    # Such as: a row of this kind has no match in that table.
    apart = set(witness.parents) - {each.node for each in rule.steering} if rule.steering else ()
    # A match that a filter removes is no match.
    filtered = experiment.changes(sorted(parents.filters - rule.steering), *Reach)
    return (
        any(map(experiment.passes_without, apart))
        or experiment.is_helped_by_more_rows(inputs)
        or any(each.mends and each.in_sight for each in filtered)
    )


def _other_values_might_do(
    rule: _Rule, free: list[Column], valued: list[Column], experiment: Experiment
) -> bool:
    # With nothing to compare, a value that moves at all might come to be a listed one.
    is_listing = rule.is_read and not rule.comparisons
    return not all(map(experiment.can_search, valued)) or any(
        (change.crosses or change.mends or (is_listing and change.moves[0]))
        if change.column in valued
        else (change.crosses and rule.equation)
        for change in experiment.changes(free, Reach.NEAR, Reach.FAR)
    )


def _against_its_own_input(
    rule: _Rule, witness: Counterexample, experiment: Experiment, parents: Parents
) -> BlameVerdict | None:
    """`billed_kg >= kg`, where the one is made from the other alone, says more of the model than of the data."""
    bench = parents.bench
    pairs = ([set(bench.columns(bench.model, side)) for side in sides] for sides in rule.comparisons)
    if len(rule.used) != 1 or not any(left and right and left != right for left, right in pairs):
        return None
    (only,) = rule.used
    return BlameVerdict(witness, f"{parents.name(only)} is {experiment.shown(only)}")


def _may_be_kept_out(witness: Counterexample, rule: _Rule, parents: Parents) -> str:
    """A filter on another column, such as `deleted_at is null`, may be what keeps a category out."""
    (judged,) = rule.used
    value = next(iter(witness.cells(judged).values()))
    is_filtered = parents.filters - rule.used
    return f"a row whose {parents.name(judged)} is {value} gets past its filters" if is_filtered else ""


def _verdict_on_branch(
    tried: list[InputChange], rule: _Rule, witness: Counterexample, experiment: Experiment, parents: Parents
) -> BlameVerdict | None:
    mends = [each for each in tried if each.mends]
    deciding = sorted({each.column for each in mends})
    held = " and ".join(f"{parents.name(each)} is {experiment.shown(each)}" for each in deciding)
    if len(deciding) > 1:
        # Values that may never meet. Where no one column is made from them all, the rule says just that.
        if not any(parents.made_from([name]).issuperset(deciding) for name in rule.judged):
            return None
        # A category that fails with several of its values does not make the meeting a rare one.
        failing = {each.column for each in tried if not each.mends}
        deciding = [each for each in deciding if each not in failing & parents.listed]
        if len(deciding) > 1:
            return BlameVerdict(witness, held)
    if not deciding or _is_category(deciding[0], parents) or None in witness.cells(deciding[0]).values():
        return BlameVerdict(witness)
    # A value between two that pass, or within the bounds that a test gives, is surely one that occurs.
    is_gap = {-1, 1} <= {each.direction for each in mends if each.column == deciding[0]}
    return BlameVerdict(witness, "" if is_gap or experiment.is_within_bounds(deciding[0]) else held)


def _is_identity(sides: _Sides, free: list[Column], experiment: Experiment, parents: Parents) -> bool:
    left, right = (parents.bench.columns(parents.bench.model, side) for side in sides)
    # `total = round(total, 2)` is a rule on one value.
    return set(left) != set(right) and experiment.sides_share_inputs(free)


def _is_passed_on(each: Column, rule: _Rule, experiment: Experiment) -> bool:
    """Whether a column that picks a branch is also a term of the value in it."""
    moving = {change.direction for change in experiment.changes([each], Reach.NEAR) if any(change.moves)}
    return bool(rule.comparisons) and moving == {-1, 1}


def _is_category(each: Column, parents: Parents) -> bool:
    named = named_values(each.name, parents.bench.fixtures.model_query)
    kind = parents.kind_of(each)
    return each in parents.listed or kind is TypeKind.BOOLEAN or bool(named and kind is TypeKind.TEXT)


def _branch_of(witness: Counterexample, rule: _Rule, parents: Parents) -> Unwanted | None:
    """The rows of one parent that take the same branch as the witness."""
    categories = [each for each in sorted(rule.steering | parents.filters) if _is_category(each, parents)]
    held = [(each, value) for each in categories for value in witness.cells(each).values()]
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
