"""Is the model to blame for a repeated key, or for disagreeing with a parent?

Only where its own SQL connects the two things that disagree, and no repeat is needed that might be ruled out.
"""

from dataclasses import dataclass

from ....lineage.columns.lineage import Column
from ....lineage.sql.templates import query, sql
from ....matrix.checks import Check, Compare
from ....matrix.terms import Scope
from ..forms.parsing import aggregates
from .changes import Experiment
from .counterexample import BlameVerdict, Counterexample, smallest_failure
from .parents import Parents, Unwanted
from .row_exclusions import RowExclusion
from .sandbox import CompiledTest


def fan_out(check: Check, test: CompiledTest, parents: Parents) -> RowExclusion | None:
    """One row of a parent comes out twice."""
    keys = [parents.behind(name, check) for name in check.unique or ()]
    if any(len(parents.classes(key)) != 1 for key in keys):
        return None
    needed = parents.needed_for({each.node for key in keys for each in key}, ())

    def look(parents: Parents, unwanted: list[Unwanted]) -> BlameVerdict | None:
        if not (witness := smallest_failure(test.sql, parents, unwanted, needed=needed)):
            return None
        carried = any(all(each.node in witness.repeated for each in key) for key in keys)
        return None if carried or not all(map(parents.is_many, witness.repeated)) else BlameVerdict(witness)

    return RowExclusion(set().union(*keys), look)


def broken_tie(check: Check, form: Compare, test: CompiledTest, parents: Parents) -> RowExclusion | None:
    bench = parents.bench
    other = bench.relation(form.to, check)
    if other.id not in parents.nodes:
        return None

    def theirs(text: str | None) -> set[Column]:
        found = bench.columns(bench.fixtures.table(other.id), bench.expression(text, check, other))
        return {Column(other.id, name.lower()) for name in found}

    by = [(parents.behind(mine, check), theirs(its)) for mine, its in zip(form.by, form.to_by, strict=True)]
    if any(parents.classes(mine) != parents.classes(its) for mine, its in by):
        return None
    tie = _Tie(
        made=parents.behind(form.value, check),
        given=theirs(form.to_value),
        when=parents.behind(check.when, check),
        to_when=theirs(form.to_when),
    )
    follows = tie.follows_from_the_model(check.scope, parents)
    if not follows and not any(map(parents.is_amount, tie.made & tie.given)):
        return None
    left_out: list[Unwanted] = []
    if tie.to_when and tie.to_when <= parents.filters | tie.made:
        # Rows that both sides leave out would only leave a key unmatched.
        kept = bench.expression(form.to_when, check, other)
        left_out.append((other.id, sql("not coalesce(_kept, false)", kept=kept)))
    used = tie.made | tie.given | tie.when | tie.to_when | {each for mine, its in by for each in mine | its}
    is_summed = aggregates(bench.expression(form.to_value, check, other)) and parents.computes(
        form.value, check
    )
    needed = parents.needed_for({other.id, *(each.node for each in used)}, parents.judged(check, test))

    def look(parents: Parents, unwanted: list[Unwanted]) -> BlameVerdict | None:
        if not (witness := smallest_failure(test.sql, parents, [*unwanted, *left_out], needed=needed)):
            return None
        if not follows and not _is_same_sum(witness, test, tie, parents):
            return None
        repeated, output = witness.repeated, witness.output
        filtered = {each.node for each in parents.unlisted_filters} - {other.id}
        if any(map(witness.count, filtered)) and (repeated or not output):
            # Such as `is_current` on a lookup, of which each key may be sure to have exactly one.
            return None
        if other.id in repeated and not (is_summed and (check.scope is Scope.AGGREGATE or len(output) <= 1)):
            return None
        return BlameVerdict(witness) if all(map(parents.is_many, repeated - {other.id})) else None

    return RowExclusion(used, look)


def _is_same_sum(witness: Counterexample, test: CompiledTest, tie: "_Tie", parents: Parents) -> bool:
    """The value may have several paths. On these rows it takes one that reads just what the other side reads."""
    sides = query("select actual, expected from _test as t", test=test.tree)
    amounts = sorted(filter(parents.is_amount, (tie.made | tie.given) - parents.keys))
    return not witness.repeated and Experiment(witness, test, sides, parents, ()).sides_share_inputs(amounts)


@dataclass(frozen=True)
class _Tie:
    """The parents' columns behind each part of a `compare`."""

    made: set[Column]
    given: set[Column]
    when: set[Column]
    to_when: set[Column]

    def follows_from_the_model(self, scope: Scope, parents: Parents) -> bool:
        """False if some rule between two columns of the data could make the sides agree."""
        made, given, when, to_when = map(parents.classes, (self.made, self.given, self.when, self.to_when))
        extra = made - given - parents.classes(parents.keys)
        amounts = set(filter(parents.is_amount, extra))
        choosers = extra - amounts
        # A value with several paths is tied only where `when` picks the path.
        if not given <= made or (amounts and not (choosers and choosers <= when)):
            return False
        if when - to_when and (scope is Scope.AGGREGATE or to_when - when):
            return False
        deciders = choosers | parents.classes(parents.filters)
        return not ((when ^ to_when) - deciders and deciders - when - to_when)
