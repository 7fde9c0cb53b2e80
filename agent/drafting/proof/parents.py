"""What the model does with its parents' columns, and what their own tests say of them."""

from collections.abc import Iterable
from functools import cached_property

import networkx as nx
from sqlglot import exp

from ....lineage.columns.lineage import Column
from ....lineage.columns.steps import Output
from ....lineage.sql.templates import column, sql
from ....lineage.sql.types import TypeKind, type_kind
from ....matrix.checks import Check
from ....matrix.terms import Scope
from ..fixtures.declared_constraints import declared_constraints
from ..fixtures.expressions import unqualified
from ..fixtures.overrides import find_overrides
from ..generators.keys import key_groups
from .sandbox import DUCKDB, CompiledTest, FixtureSandbox

# A parent, and a condition on its rows.
RowSelection = tuple[str, exp.Expr]


class ModelParents:
    """The model's direct parents: how it joins and reads them, and what their tests require.

    Column names are in lower case here, since DuckDB ignores case.
    """

    def __init__(self, sandbox: FixtureSandbox) -> None:
        self.sandbox = sandbox
        self.nodes = sandbox.transpiler.reads(sandbox.fixtures.model_query)
        step = sandbox.subject.lineage.step(sandbox.subject.model.id)
        self._outputs = {name.lower(): output for name, output in step.outputs.items()}
        self._constraints = declared_constraints(self.nodes, sandbox.subject, sandbox.transpiler)
        self.pairs = [(_lower(one), _lower(other)) for join in step.joins for one, other in join.pairs]
        self.pairs_both_ways = [*self.pairs, *((other, one) for one, other in self.pairs)]
        self._joins = step.joins
        self._first_of_key_group = {each: group[0] for group in key_groups(self.pairs) for each in group}
        self.is_traced = (
            not (step.gap or step.filter_gap or any(output.gap for output in step.outputs.values()))
            and set(self.nodes) == step.reads <= sandbox.fixtures.inputs
        )
        self.keys: set[Column] = set(self._first_of_key_group)
        self.filters = set(map(_lower, step.filters)) - self.keys
        # Those whose values a test lists.
        self.listed = {
            Column(each.node, each.columns[0]) for each in self._constraints if isinstance(each.rule, exp.In)
        }
        self.unlisted_filters = self.filters - self.listed
        self.references = [
            (Column(each.node, each.columns[0]), each.target) for each in self._constraints if each.target
        ]

    @cached_property
    def constraint_queries(self) -> list[str]:
        """The parents' own tests that can be run here."""
        return [text for each in self._constraints if self.sandbox.runs(text := each.broken.sql(DUCKDB))]

    def checked_columns(self, check: Check, test: CompiledTest) -> list[str]:
        """The model's columns that a test checks, as against those that pick or name its rows."""
        sandbox = self.sandbox
        form = check.accepted_values or check.references
        texts = [check.expect, form and form.column, check.compare and check.compare.value]
        if check.not_null:
            # It has a test for each column, which is the last that the test's filter names.
            *_, last = test.tree.args["where"].find_all(exp.Column, bfs=False)
            return sandbox.columns(sandbox.model, last)
        parts = [sandbox.expression(text, check) for text in texts if text]
        return sandbox.columns(sandbox.model, *parts or [test.tree.args.get("where") or test.tree])

    def name(self, column: Column) -> str:
        return f"{self.sandbox.subject.project.label(column.node)}.{column.name}"

    def is_copied(self, name: str) -> bool:
        return self._output(name).copied

    def made_from(self, names: Iterable[str]) -> set[Column]:
        return {_lower(each) for name in names for each in self._output(name).sources}

    def _output(self, name: str) -> Output:
        # Where lineage is incomplete, the built model has columns that it does not list.
        return self._outputs.get(name.lower(), Output())

    def as_rule_of_a_parent(self, check: Check, test: CompiledTest) -> RowSelection | None:
        """The rows of a parent that a test forbids, where the model only passes on the columns that it reads."""
        where = test.tree.args.get("where")
        if check.expect:
            rule = self.sandbox.expression(check.expect, check)
            broken = exp.and_(
                self.sandbox.expression(check.when, check), sql("not coalesce(_x, false)", x=rule)
            )
        elif where and (check.not_null or check.accepted_values):
            broken = unqualified(where.this)
        else:
            return None
        return self.rows_of_a_parent(broken)

    def rows_of_a_parent(self, broken: exp.Expr) -> RowSelection | None:
        """A condition on the model's rows as one on a parent's, if it reads only what is copied from there."""
        broken = broken.copy()
        names = self.sandbox.columns(self.sandbox.model, broken)
        origins = {name.lower(): self.made_from([name]) for name in names if self.is_copied(name)}
        nodes = {each.node for origin in origins.values() for each in origin}
        if len(nodes) != 1 or len(origins) < len(names) or broken.find(exp.AggFunc, exp.Window, exp.Query):
            return None
        for use in list(broken.find_all(exp.Column)):
            use.replace(column(min(origins.get(use.name.lower()) or [Column("", use.name)]).name))
        return nodes.pop(), broken

    def involves(self, names: Iterable[str], *kinds: type[exp.Expr]) -> bool:
        tracer, model = self.sandbox.fixtures.tracer, self.sandbox.subject.model.id
        return tracer.involves([place for name in names for place in tracer.output(model, name)], *kinds)

    def needed_for(self, nodes: set[str], checked_columns: Iterable[str]) -> set[str]:
        """The parents in which a row must have a match for these to be read, and these columns to be filled."""
        # No column stands for a number of rows.
        if self.involves(checked_columns, exp.Count, exp.Exists):
            return set(self.nodes)
        joined = nx.DiGraph((one.node, other.node) for one, other in self.pairs)
        for join in self._joins:
            joined.add_edges_from((b.node, a.node) for a, b in join.pairs if join.kind != "left")
        return nodes.union(*(nx.ancestors(joined, node) for node in nodes if node in joined))

    def checks_only_csv_rows(self, check: Check, test: CompiledTest) -> bool:
        """Whether all that the test checks comes from the user's own rows."""
        model = self.sandbox.subject.model.id
        if not {*self.sandbox.transpiler.reads(test.tree)} - {model} <= self.from_csv:
            return False
        if model in self.from_csv:
            return True
        # Beside generated parents, only what is said of single rows, and that no unmatched key can empty.
        checked_columns = [
            *(check.not_null or ()),
            check.expect,
            check.accepted_values and check.accepted_values.column,
        ]
        read = [self.sandbox.expression(text, check) for text in checked_columns if text]
        nodes = {
            each.node
            for part in (*read, self.sandbox.expression(check.when, check))
            for each in self.sources(part)
        }
        optional = {right.node for join in self._joins if join.kind == "left" for _, right in join.pairs}
        return (
            self.is_traced
            and check.scope is not Scope.AGGREGATE
            and bool(read)
            and len(nodes) == 1
            and nodes <= self.from_csv - optional
            and all(join.kind in ("inner", "left") for join in self._joins)
        )

    @cached_property
    def from_csv(self) -> set[str]:
        """The nodes that are read from the user's CSV files, or built from nothing else."""
        fixtures, project = self.sandbox.fixtures, self.sandbox.subject.project
        own = set(find_overrides(self.sandbox.subject))
        for node in project.in_order(set(fixtures.nodes) - fixtures.derived):
            if (above := project.parents(node)) and own.issuperset(above):
                own.add(node)
        return own

    def sources_of_text(self, text: str | None, check: Check) -> set[Column]:
        return self.sources(self.sandbox.expression(text, check))

    def sources(self, expression: exp.Expr) -> set[Column]:
        """The parents' columns that an expression over the model is computed from."""
        return self.made_from(self.sandbox.columns(self.sandbox.model, expression))

    def computes(self, text: str, check: Check) -> bool:
        names = self.sandbox.columns(self.sandbox.model, self.sandbox.expression(text, check))
        return not all(map(self.is_copied, names))

    def key_representatives(self, columns: Iterable[Column]) -> set[Column]:
        """One column stands for all that are joined to it."""
        return {self._first_of_key_group.get(each, each) for each in columns}

    def is_amount(self, column: Column) -> bool:
        return self.kind_of(column).is_number

    def kind_of(self, column: Column) -> TypeKind:
        types = self.sandbox.types(self.sandbox.fixtures.table(column.node))
        found = (kind for name, kind in types.items() if name.lower() == column.name)
        return type_kind(next(found, None))

    def has_many_rows_per_key(self, node: str) -> bool:
        """Whether the tests, or the user's own rows, say that several of its rows may meet one of another's."""
        if node in self.from_csv:
            return True
        if any(each.node == node for each in self.unlisted_filters):
            return False
        joined = {each for each in self.keys if each.node == node}
        others = {other for one, other in self.pairs_both_ways if one in joined}
        unique = [
            {Column(each.node, name) for name in each.columns} for each in self._constraints if each.unique
        ]
        own = [key for key in unique if all(each.node == node for each in key)]
        refers = any(child in joined for child, _ in self.references)
        # It has a key of its own, and is joined on less than that, or by what refers to another table's key.
        return (
            bool(own)
            and not any(key <= joined for key in own)
            and (refers or any(joined < key for key in own) or any(key <= others for key in unique))
        )


def _lower(column: Column) -> Column:
    return Column(column.node, column.name.lower())
