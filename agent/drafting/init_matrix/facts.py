"""What is sure of a block's rows, given its SQL and the tests on what it reads."""

from dataclasses import dataclass, replace

from sqlglot import exp

from ....lineage.dbt.generic_tests import ConstraintKind
from ....lineage.dbt.project import Node
from ....lineage.sql.spelling import Spelling
from ..suite import Subject
from .existing import tested
from .flat_query import UNKNOWN, FlatQuery, inputs_of, is_known, pairs_of, substituted

Source = Node | FlatQuery | None


@dataclass(frozen=True)
class Flat:
    """Rows that are those of one relation, filtered and perhaps grouped. Expressions name its columns."""

    node: Node
    # None where they are the relation's own.
    columns: dict[str, exp.Expr] | None = None
    where: tuple[exp.Expr, ...] = ()
    group: tuple[exp.Expr, ...] | None = None
    # False if some of the rows may be dropped or repeated.
    exact: bool = True

    def value(self, tree: exp.Expr) -> exp.Expr:
        own = self.columns
        return substituted(tree, lambda c: exp.column(c.name) if own is None else own.get(c.name, UNKNOWN))


class RowFacts:
    """Works out a query's keys and never-null columns from its SQL and the tests on what it reads."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._spelling = Spelling(subject.project.dialect)

    def keys(self, source: Source) -> list[tuple[str, ...]]:
        """Sets of columns that no two rows share, nulls aside."""
        if not isinstance(source, FlatQuery):
            return self._tested(source, ConstraintKind.UNIQUE)
        if source.group is not None:
            found = [source.group]
        elif self.fans_out(source):
            found = []
        else:
            inner = self.keys(source.inputs[source.first].source)
            found = [tuple(exp.column(name, source.first) for name in key) for key in inner]
            found += [source.deduplicated] if source.deduplicated else []
        names = {value: name for name, value in reversed(source.columns.items()) if is_known(value)}
        return [
            tuple(dict.fromkeys(names[each] for each in key))
            for key in found
            if all(each in names for each in key)
        ]

    def fans_out(self, block: FlatQuery) -> bool:
        return not all(self.is_lookup(block, name) for name in list(block.inputs)[1:])

    def is_lookup(self, block: FlatQuery, name: str) -> bool:
        """Whether a join finds at most one row."""
        joined = block.inputs[name]
        columns = {own.name for _, own in pairs_of(name, joined)[0] if isinstance(own, exp.Column)}
        return any(columns.issuperset(key) for key in self.keys(joined.source))

    def is_filled(self, source: Source, name: str) -> bool:
        """Whether a column is never null."""
        if isinstance(source, FlatQuery):
            return self._is_filled(source, source.columns.get(name, UNKNOWN))
        return (name,) in self._tested(source, ConstraintKind.NOT_NULL)

    def flat(self, source: Source) -> Flat | None:
        if not isinstance(source, FlatQuery):
            return Flat(source) if source else None
        inner = self.flat(source.inputs[source.first].source)
        if not inner:
            return None

        def lowered(tree: exp.Expr) -> exp.Expr:
            return inner.value(tree) if inputs_of(tree) <= {source.first} else UNKNOWN

        where = [lowered(each) if inner.group is None else UNKNOWN for each in source.where]
        joins = list(source.inputs.items())[1:]
        flat = replace(
            inner,
            columns={name: lowered(value) for name, value in source.columns.items()},
            where=(*inner.where, *filter(is_known, where)),
            exact=inner.exact
            and is_known(*where)
            and all(each.outer and self.is_lookup(source, name) for name, each in joins),
        )
        if source.group is None:
            return flat
        group = tuple(map(lowered, source.group))
        return replace(flat, group=group) if flat.exact and flat.group is None and is_known(*group) else None

    def _is_filled(self, block: FlatQuery, tree: exp.Expr) -> bool:
        if isinstance(tree, exp.Column):
            joined = block.inputs[tree.table]
            required = tree.is_(exp.Null()).not_() in block.where
            return required or (not joined.outer and self.is_filled(joined.source, tree.name))
        if isinstance(tree, exp.Coalesce):
            return any(self._is_filled(block, each) for each in (tree.this, *tree.expressions))
        if isinstance(tree, exp.Case):
            results = (*(each.args["true"] for each in tree.args["ifs"]), tree.args.get("default") or UNKNOWN)
            return all(self._is_filled(block, each) for each in results)
        if isinstance(tree, exp.Add | exp.Sub | exp.Mul | exp.DPipe):
            return self._is_filled(block, tree.left) and self._is_filled(block, tree.right)
        if isinstance(tree, exp.Sum | exp.Min | exp.Max):
            return bool(block.group) and self._is_filled(block, tree.this)
        if type(tree) in (
            exp.Cast,
            exp.Paren,
            exp.Round,
            exp.DateTrunc,
            exp.TimestampTrunc,
            exp.Lower,
            exp.Upper,
        ):
            return self._is_filled(block, tree.this)
        return isinstance(tree, exp.Literal | exp.Boolean | exp.Count)

    def _tested(self, node: Node | None, kind: ConstraintKind) -> list[tuple[str, ...]]:
        found = list(tested(node, kind, self._subject)) if node else []
        # A grain that the user gives is as good as its tests, which will be drafted with the rest.
        if node is self._subject.model and (grain := self._subject.matrix.grain):
            found[:0] = [grain] if kind is ConstraintKind.UNIQUE else [(name,) for name in grain]
        return [tuple(map(self._spelling.held, names)) for names in found]
