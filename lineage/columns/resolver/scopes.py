"""What a name means inside one SELECT."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce

from sqlglot import exp

from .context import ResolverContext
from .relations import Named, Relation, Value, computed

_NO_LATERAL_ALIASES = frozenset(
    {"postgres", "bigquery", "trino", "presto", "athena", "tsql", "fabric", "oracle"}
)


class Clause(Enum):
    """The part of a select that a name stands in, which decides whether it can mean an alias."""

    SELECT = auto()
    WHERE = auto()
    # GROUP BY and what follows it.
    LATE = auto()


@dataclass(eq=False)
class ScopeSource:
    """One item of a FROM clause or a join."""

    alias: str | None
    relation: Relation
    # The rows of a function, such as UNNEST.
    generated: bool = False


class SelectScope:
    """The tables and aliases that a name in one select can refer to."""

    def __init__(self, context: ResolverContext, outer: "SelectScope | None" = None) -> None:
        self.context = context
        self.outer = outer
        self.sources: list[ScopeSource] = []
        # What `*` stands for: the sources side by side, with the columns of USING once.
        self.star = Relation([])
        self.shared: dict[str, Value] = {}
        self.aliases: dict[str, Value] = {}
        self.windows: dict[str, exp.Expr] = {}
        self.clause = Clause.SELECT
        # The sources that names have resolved to, so that a join can tell its sides apart.
        self.touched: list[ScopeSource] = outer.touched if outer else []

    @classmethod
    def over(
        cls, context: ResolverContext, source: ScopeSource, outer: "SelectScope | None" = None
    ) -> "SelectScope":
        scope = cls(context, outer)
        scope.sources, scope.star = [source], source.relation
        return scope

    def column(self, parts: Sequence[str], alone: bool = True) -> Value:
        """The value of `a`, `t.a`, `schema.t.a` or `a.field`; `alone` if no expression is around it."""
        if len(parts) == 1:
            return self._unqualified(parts[0], alone)
        for at in range(min(len(parts) - 1, 3)):
            source = self.source(parts[at])
            # A struct column may have the name of a table.
            if source and ((at == 0 and parts[1] in source.relation.named) or not self.lists(parts[0])):
                self.touched.append(source)
                return reduce(Value.field, parts[at + 2 :], self.context.get(source.relation, parts[at + 1]))
        return reduce(Value.field, parts[1:], self._unqualified(parts[0], alone))

    def source(self, alias: str) -> ScopeSource | None:
        for source in self.sources:
            if source.alias == alias:
                return source
        return self.outer.source(alias) if self.outer else None

    def lists(self, name: str) -> bool:
        return name in self.star.named or bool(self.outer and self.outer.lists(name))

    def _unqualified(self, name: str, alone: bool) -> Value:
        scope: SelectScope | None = self
        while scope:
            if value := scope._own(name, alone):
                return value
            scope = scope.outer
        if source := self.source(name):
            return self.context.whole(source.relation)
        return self.context.guess(self.star.spare, name) or self.context.missing(name)

    def _own(self, name: str, alone: bool) -> Value | None:
        alias = self.aliases.get(name)
        if alias and self.clause is not Clause.LATE and self.context.dialect in _NO_LATERAL_ALIASES:
            alias = None
        if listed := self._listed(name):
            if alias and self.clause is Clause.LATE:
                # Warehouses differ on which of the two wins here, and both can only matter as filters.
                return computed([listed, alias])
            return alias if alias and self.context.dialect == "clickhouse" else listed
        guess = self._unlisted(name, alone)
        if not alias or not guess:
            return alias or guess
        if guess.sources and guess.sources <= alias.sources:
            # The alias is computed from a column of its own name, so that column exists.
            return alias if self.clause is Clause.LATE else guess
        if self.clause is Clause.SELECT:
            return computed(
                [alias, self.context.gap(f"reads {name}, which may be its own alias or a column")]
            )
        return alias

    def _listed(self, name: str) -> Value | None:
        for source in self.sources:
            if value := source.relation.named.get(name):
                self.touched.append(source)
                return self.shared.get(name, value)
        return self.shared.get(name)

    def _unlisted(self, name: str, alone: bool) -> Value | None:
        row = self.source(name)
        if row and row.generated:
            return self.context.whole(row.relation)
        value = self.context.guess(self.star.wildcards, name)
        if not value:
            return None
        self.touched += [source for source in self.sources if source.relation.wildcards]
        if row and not alone:
            return computed([value, self.context.gap(f"reads {name}, which may be a column or a whole row")])
        if not self.outer:
            return value
        generated = not any(wildcard.node for wildcard in self.star.wildcards)
        if generated and self.outer.lists(name):
            # A field of the array's elements, or the row's own column: the array counts either way.
            return computed([value, self.outer.column([name])])
        if self.outer.star.wildcards if generated else self.outer.lists(name) and not alone:
            return computed([value, self.context.gap(f"reads {name} in a subquery, maybe from outside it")])
        return value

    def join(self, right: "SelectScope", shared: dict[str, Value]) -> None:
        """Adds the right side of a join, with the columns that USING makes one."""
        self.sources += right.sources
        self.shared |= right.shared | shared
        if not shared:
            self.star = self.star + right.star if self.star.entries or self.star.spare else right.star
            return
        left = self.star.without(shared)
        keys = [Named(*item) for item in shared.items()]
        if self.context.dialect == "duckdb":
            # DuckDB leaves a shared column where the left side has it; the standard puts it first.
            kept = self.star.without(shared.keys() - self.star.named.keys()).entries
            entries = [
                Named(entry.name, shared.get(entry.name, entry.value)) if isinstance(entry, Named) else entry
                for entry in kept
            ]
            left = Relation([*entries, *(key for key in keys if key.name not in self.star.named)], left.spare)
        else:
            left = Relation(keys) + left
        self.star = left + right.star.without(shared)
