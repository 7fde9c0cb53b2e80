"""Does the model cause a repeated key, or a disagreement with a parent?

Only where its own SQL connects the two things that disagree, and no repeat is needed that might be ruled out.
"""

from dataclasses import dataclass

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import query, sql
from ....matrix.checks import Check, Compare
from ....matrix.terms import Scope
from ..forms.parsing import aggregates
from .counterexample import Counterexample, ModelFault, smallest_failure
from .input_changes import InputExperiment
from .parents import ModelParents, RowSelection
from .row_exclusions import CounterexampleSearch
from .sandbox import CompiledTest


def fan_out_search(check: Check, test: CompiledTest, parents: ModelParents) -> CounterexampleSearch | None:
    """One row of a parent comes out twice."""
    keys = [parents.sources_of_text(name, check) for name in check.unique or ()]
    if any(len(parents.key_representatives(key)) != 1 for key in keys):
        return None
    needed = parents.needed_for({each.node for key in keys for each in key}, ())

    def find(parents: ModelParents, excluded: list[RowSelection]) -> ModelFault | None:
        if not (counterexample := smallest_failure(test.sql, parents, excluded, needed=needed)):
            return None
        carried = any(all(each.node in counterexample.repeated for each in key) for key in keys)
        return (
            None
            if carried or not all(map(parents.has_many_rows_per_key, counterexample.repeated))
            else ModelFault(counterexample)
        )

    return CounterexampleSearch(set().union(*keys), find)


def compare_search(
    check: Check, form: Compare, test: CompiledTest, parents: ModelParents
) -> CounterexampleSearch | None:
    sandbox = parents.sandbox
    other = sandbox.relation(form.to, check)
    if other.id not in parents.nodes:
        return None

    def reference_columns(text: str | None) -> set[Column]:
        found = sandbox.columns(sandbox.fixtures.table(other.id), sandbox.expression(text, check, other))
        return {Column(other.id, name.lower()) for name in found}

    by = [
        (parents.sources_of_text(mine, check), reference_columns(its))
        for mine, its in zip(form.by, form.to_by, strict=True)
    ]
    if any(parents.key_representatives(mine) != parents.key_representatives(its) for mine, its in by):
        return None
    compared = _ComparedColumns(
        made=parents.sources_of_text(form.value, check),
        given=reference_columns(form.to_value),
        when=parents.sources_of_text(check.when, check),
        to_when=reference_columns(form.to_when),
    )
    follows = compared.follows_from_the_model(check.scope, parents)
    if not follows and not any(map(parents.is_amount, compared.made & compared.given)):
        return None
    left_out: list[RowSelection] = []
    if compared.to_when and compared.to_when <= parents.filters | compared.made:
        # Rows that both sides leave out would only leave a key unmatched.
        kept = sandbox.expression(form.to_when, check, other)
        left_out.append((other.id, sql("not coalesce(_kept, false)", kept=kept)))
    used = (
        compared.made
        | compared.given
        | compared.when
        | compared.to_when
        | {each for mine, its in by for each in mine | its}
    )
    is_summed = aggregates(sandbox.expression(form.to_value, check, other)) and parents.computes(
        form.value, check
    )
    needed = parents.needed_for(
        {other.id, *(each.node for each in used)}, parents.checked_columns(check, test)
    )

    def find(parents: ModelParents, excluded: list[RowSelection]) -> ModelFault | None:
        if not (counterexample := smallest_failure(test.sql, parents, [*excluded, *left_out], needed=needed)):
            return None
        if not follows and not _is_same_sum(counterexample, test, compared, parents):
            return None
        repeated, output = counterexample.repeated, counterexample.output
        filtered = {each.node for each in parents.unlisted_filters} - {other.id}
        if any(map(counterexample.count, filtered)) and (repeated or not output):
            # Such as `is_current` on a lookup, of which each key may be sure to have exactly one.
            return None
        if other.id in repeated and not (is_summed and (check.scope is Scope.AGGREGATE or len(output) <= 1)):
            return None
        return (
            ModelFault(counterexample)
            if all(map(parents.has_many_rows_per_key, repeated - {other.id}))
            else None
        )

    return CounterexampleSearch(used, find)


def _is_same_sum(
    counterexample: Counterexample, test: CompiledTest, compared: "_ComparedColumns", parents: ModelParents
) -> bool:
    """The value may have several paths. On these rows it takes one that reads just what the other side reads."""
    sides = query("select actual, expected from _test as t", test=test.tree)
    amounts = sorted(filter(parents.is_amount, (compared.made | compared.given) - parents.keys))
    return not counterexample.repeated and InputExperiment(
        counterexample, test, sides, parents, ()
    ).sides_share_inputs(amounts)


@dataclass(frozen=True)
class _ComparedColumns:
    """The parents' columns behind each part of a `compare`."""

    made: set[Column]
    given: set[Column]
    when: set[Column]
    to_when: set[Column]

    def follows_from_the_model(self, scope: Scope, parents: ModelParents) -> bool:
        """False if some rule between two columns of the data could make the sides agree."""
        made, given, when, to_when = map(
            parents.key_representatives, (self.made, self.given, self.when, self.to_when)
        )
        extra = made - given - parents.key_representatives(parents.keys)
        amounts = set(filter(parents.is_amount, extra))
        choosers = extra - amounts
        # A value with several paths must agree only where `when` picks the path.
        if not given <= made or (amounts and not (choosers and choosers <= when)):
            return False
        if when - to_when and (scope is Scope.AGGREGATE or to_when - when):
            return False
        deciders = choosers | parents.key_representatives(parents.filters)
        return not ((when ^ to_when) - deciders and deciders - when - to_when)
