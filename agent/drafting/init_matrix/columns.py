"""A source comparison for each column, and one for each branch where a column has several sources."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlglot import exp

from ....lineage.sql.queries import Unreadable
from ....lineage.sql.templates import sql
from ....lineage.sql.types import TypeKind, type_kind_of_name
from ....matrix.terms import Basis, Scope
from ..forms.kinds import ExpressionKind, kind_of
from ..forms.parsing import aggregates
from .flat_query import FlatQuery, inputs_of, is_known
from .lookups import Lookup, Lookups, not_null
from .proposal import Proposal, Remark
from .recomputed import restated
from .wording import all_of, table_of, text_of

Branch = tuple[exp.Expr | None, exp.Expr]


def column_checks(lookups: Lookups) -> Iterator[Proposal | Remark]:
    for name, value in lookups.columns.items():
        if found := _compared(name, value, lookups) or _by_branch(name, value, lookups):
            yield from found
            continue
        try:
            yield _worked_out(name, value, lookups)
        except Unreadable as reason:
            yield _drawn_from(name, value, lookups) or Remark(
                Scope.COLUMN, Basis.SOURCE, f"No comparison for {name}: {reason}."
            )


def _compared(name: str, value: exp.Expr, lookups: Lookups, when: exp.Expr | None = None) -> list[Proposal]:
    """For a value that comes from one input."""
    subject, column, inputs = lookups.subject, exp.column(name), inputs_of(value)
    where = (
        f" where {text_of(when, subject)}"
        if when and not when.find(exp.Exists)
        else " in this branch" * bool(when)
    )

    def proposal(scope: Scope, rule: str, form: dict[str, Any], *conditions: exp.Expr | None) -> Proposal:
        kept = all_of([when, *conditions])
        return Proposal(scope, Basis.SOURCE, rule, {"when": text_of(kept, subject), **form} if kept else form)

    if all(
        isinstance(each, exp.Cast | exp.DataType | exp.Null)
        for each in value.walk(prune=lambda each: isinstance(each, exp.DataType))
    ):
        value = exp.Null()
    if _is_constant(value):
        rule = f"{name} is {text_of(value, subject)}{where}."
        constant = proposal(Scope.COLUMN, rule, {"expect": text_of(_equals(column, value), subject)})
        return [replace(constant, basis=Basis.ABSOLUTE)]
    lookup = lookups.found.get(min(inputs)) if len(inputs) == 1 else None
    if not lookup or not is_known(theirs := lookup.flat.value(value)):
        return []
    parent = lookup.flat.node.label
    if lookup.by == (column,) and lookup.to_by == (theirs,) and not lookup.outer and theirs.find(exp.Column):
        form = lookups.compare(column, theirs, lookup)
        if lookup.flat.group is None:
            return [proposal(Scope.ROW, f"Each {name} matches one row of {parent}.", form, lookup.when)]
    if lookup.flat.group is not None and not aggregates(theirs):
        # A group's key stands in as many of the parent's rows as the group has.
        drawn = None if when else _drawn_from(name, value, lookups)
        return [drawn] if drawn else []

    how = "carried" if isinstance(theirs, exp.Column) else "aggregated" if aggregates(theirs) else "computed"
    rule = f"{name} is {how} from {parent}{where}."
    form = lookups.compare(column, theirs, lookup)
    if not lookup.outer:
        return [proposal(Scope.COLUMN, rule, form, lookup.when)]
    absent = _when_absent(value)
    if absent == exp.convert(0):
        # `compare` pairs null keys, and the join does not.
        keyed = replace(lookup, where=(*lookup.where, *_nullable_keys(lookup, lookups)))
        return [proposal(Scope.COLUMN, rule, lookups.compare(column, theirs, keyed, missing="zero"))]
    found = [proposal(Scope.COLUMN, rule, form, lookups.finds(lookup))]
    if absent:
        rule = f"{name} is {text_of(absent, subject)}{where} if {parent} has no match."
        holds = exp.or_(lookups.finds(lookup), _equals(column, absent))
        found.append(proposal(Scope.COLUMN, rule, {"expect": text_of(holds, subject)}))
    return found


def _equals(column: exp.Column, constant: exp.Expr) -> exp.Expr:
    return column.is_(constant) if isinstance(constant, exp.Null) else column.eq(constant)


def _nullable_keys(lookup: Lookup, lookups: Lookups) -> list[exp.Expr]:
    pairs = zip(lookup.by, lookup.to_by, strict=True)
    return [not_null(theirs) for ours, theirs in pairs if not lookups.is_filled(ours.name)]


def _by_branch(name: str, value: exp.Expr, lookups: Lookups) -> list[Proposal]:
    """Empty unless every branch can be said."""
    found: list[Proposal] = []
    earlier: list[exp.Expr] = []
    for condition, result in _branches(value):
        taken = _in_model(condition, name, lookups) if condition else None
        checks = _compared(name, result, lookups, all_of([*earlier, taken]))
        if not checks or (condition and not taken):
            return []
        found += checks
        if taken:
            sure = isinstance(taken, exp.Exists) or (
                isinstance(taken, exp.Column) and lookups.is_filled(taken.name)
            )
            earlier.append(exp.Not(this=taken.copy() if sure else exp.func("coalesce", taken, exp.false())))
    return found


def _branches(value: exp.Expr) -> list[Branch]:
    if isinstance(value, exp.Coalesce):
        *tried, last = value.this, *value.expressions
        return [*((not_null(each), each) for each in tried), (None, last)]
    if isinstance(value, exp.If):
        return [(value.this, value.args["true"]), (None, value.args.get("false") or exp.Null())]
    if isinstance(value, exp.Case):
        arms = [
            (value.this.eq(arm.this) if value.this else arm.this, arm.args["true"])
            for arm in value.args["ifs"]
        ]
        return [*arms, (None, value.args.get("default") or exp.Null())]
    return []


def _in_model(condition: exp.Expr, name: str, lookups: Lookups) -> exp.Expr | None:
    """A branch's condition from the model's other columns, or else by looking in the parent."""
    if said := lookups.in_model(condition, without=name):
        return said
    inputs = inputs_of(condition)
    lookup = lookups.found.get(min(inputs)) if len(inputs) == 1 else None
    if not lookup or lookup.when or lookup.flat.group is not None:
        return None
    # Where a left join finds nothing, only these are sure not to be true.
    column = condition.find(exp.Column)
    is_strict = column and (
        condition in (column, not_null(column))
        or (
            isinstance(condition, exp.EQ | exp.NEQ | exp.GT | exp.GTE | exp.LT | exp.LTE)
            and condition.this == column
        )
    )
    theirs = lookup.flat.value(condition)
    return lookups.finds(lookup, theirs) if is_known(theirs) and (is_strict or not lookup.outer) else None


def _worked_out(name: str, value: exp.Expr, lookups: Lookups) -> Proposal:
    """For a value that takes several relations to make. Raises Unreadable."""
    subject, facts = lookups.subject, lookups.facts
    keys = [
        key
        for key in (*facts.keys(subject.model), *facts.keys(lookups.block))
        if key and set(key) <= set(lookups.columns)
    ]
    if not keys or name in keys[0]:
        raise Unreadable(
            "no tested key pairs its rows with a parent's" if not keys else "it is part of the key"
        )
    values = {f"key_{n}": lookups.columns[each] for n, each in enumerate(keys[0], 1)}
    rows = restated(lookups.block, {**values, "expected": value}, facts, subject, counted=False)
    actual, expected = exp.column(name, "built"), exp.column("expected", "parents")
    kind = kind_of(exp.column(name), subject.model, subject)
    is_number = kind.is_number or (kind is ExpressionKind.UNKNOWN and rows.find(exp.Sum, exp.Avg, exp.Div))
    differs = "abs(_a - _e) > 1e-6 + 1e-12 * abs(_e)" if is_number else "_a <> _e"
    dialect = subject.project.dialect
    query = (
        exp.select(*(exp.column(each, "built") for each in keys[0]), exp.alias_(actual, "actual"), expected)
        .from_(table_of(subject.model, subject, "built"))
        .join(
            rows.subquery("parents"),
            on=all_of(
                exp.column(ours, "built").eq(exp.column(theirs, "parents"))
                for ours, theirs in zip(keys[0], values, strict=True)
            ),
        )
        .where(sql(f"(_a is null) <> (_e is null) or {differs}", dialect, a=actual, e=expected))
    )
    rule = f"{name} equals the value recomputed from the parents with the model's current joins."
    return Proposal(Scope.COLUMN, Basis.SOURCE, rule, {"sql": text_of(query, subject, pretty=True)})


def _drawn_from(name: str, value: exp.Expr, lookups: Lookups) -> Proposal | None:
    """The least that can be said of a value from one input: some row or group of the parent gives it."""
    block, inputs = lookups.block, inputs_of(value)
    model, dialect = lookups.subject.model, lookups.subject.project.dialect
    is_flag = type_kind_of_name(model.columns.get(name, ""), dialect) is TypeKind.BOOLEAN
    while isinstance(value, exp.Column) and isinstance(inner := block.inputs[value.table].source, FlatQuery):
        if value.name not in inner.columns or inner.deduplicated or block.deduplicated:
            break
        block, value = inner, inner.columns[value.name]
        inputs = inputs_of(value)
    joined = block.inputs[min(inputs)] if len(inputs) == 1 else None
    flat = lookups.facts.flat(joined.source) if joined else None
    if not joined or not flat or (joined.outer and not isinstance(value, exp.Column)):
        return None
    # After a deduplication, that row has the same key.
    pairs: dict[exp.Expr, exp.Expr] = {exp.column(name): flat.value(value)}
    for key in block.deduplicated if inputs == inputs_of(*block.deduplicated) else ():
        if block is lookups.block and (ours := lookups.in_model(key)) and is_known(theirs := flat.value(key)):
            pairs[ours] = theirs
    # Some row of the parent is true and some row false, whatever becomes of a flag.
    if is_flag and len(pairs) == 1:
        return None
    if not is_known(*pairs.values()) or any(map(aggregates, pairs.values())):
        return None
    found = lookups.finds(Lookup(flat, tuple(pairs), tuple(pairs.values()), flat.where))
    when = exp.and_(*map(not_null, pairs))
    form = {"when": text_of(when, lookups.subject), "expect": text_of(found, lookups.subject)}
    rule = f"Each {name} also occurs in {flat.node.label}{' for the same key' * (len(pairs) > 1)}."
    return Proposal(Scope.COLUMN, Basis.SOURCE, rule, form)


def _when_absent(value: exp.Expr) -> exp.Expr | None:
    """The value where a left join finds nothing, if that is plain."""
    if isinstance(value, exp.Column):
        return exp.Null()
    if isinstance(value, exp.Coalesce) and isinstance(value.this, exp.Column):
        return value.expressions[0] if value.expressions and _is_constant(value.expressions[0]) else None
    return None


def _is_constant(value: exp.Expr) -> bool:
    return isinstance(value, exp.Literal | exp.Boolean | exp.Null)
