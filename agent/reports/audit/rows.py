"""What a model's SQL does to its rows: joins, filters, aggregation and dedups."""

import re
from collections.abc import Iterator
from functools import cached_property

from sqlglot import exp

from ....lineage.dbt.project import Node
from ....lineage.sql.conditions import conjuncts
from ....lineage.sql.incremental import from_scratch
from ....lineage.sql.queries import Queries, table_name
from .verdicts import some

_WHEN_INCREMENTAL = re.compile(r"\{%[-+\s]*if\s+is_incremental\(\).*?\{%[-+\s]*(?:else|endif)", re.DOTALL)
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)


class RowLogic:
    """Only the selects that rows pass through count: not an unused CTE, nor a watermark's subquery."""

    def __init__(self, node: Node, queries: Queries) -> None:
        self._node, self._queries = node, queries
        self.tree = from_scratch(queries.read(node.id), node.id, queries)
        self._ctes = {cte.alias.lower(): cte.this for cte in self.tree.find_all(exp.CTE)}
        self._path = list(self._walk())
        self.selects = [each for each in self._path if isinstance(each, exp.Select)]

    def joins(self) -> Iterator[str]:
        for select in self.selects:
            for join in (*select.args.get("joins", ()), *(select.args.get("laterals") or ())):
                # dbt_utils.deduplicate joins a table to its own numbered rows.
                dedups = join.text("method").upper() == "NATURAL" and join.this.name == "row_numbered"
                if not dedups and not self._is_own(join.this):
                    other = join.this
                    yield (isinstance(other, exp.Table) and other.name) or f"a {other.key}"

    def filters(self) -> Iterator[str]:
        dropping = [
            each
            for each in self._conditions()
            if not (self._first_of(each) or self._is_watermark(each) or _is_always(each))
        ]
        if dropping:
            names = some(column.name for each in dropping for column in each.find_all(exp.Column))
            yield f"filters on {names or 'a constant'}"
        for step in self._path:
            if isinstance(step, exp.Except | exp.Intersect):
                yield f"has an {step.key.upper()}"
            yield from (f"has a {key.upper()}" for key in ("limit", "sample") if step.args.get(key))

    def flags(self) -> Iterator[str]:
        """The columns that must be true for a row to be kept, in lower case."""
        for condition in self._conditions():
            is_test = isinstance(condition, exp.EQ | exp.Is) and not condition.args.get("negate")
            is_true = is_test and condition.expression in (exp.true(), exp.Literal.number(1))
            if isinstance(flag := condition.this if is_true else condition, exp.Column):
                yield flag.name.lower()

    def aggregations(self) -> Iterator[str]:
        for select in self.selects:
            if _keeps_one_per_group(select):
                continue
            if select.args.get("group"):
                yield "GROUP BY"
            else:
                yield from (call.sql_name().lower() for call in _aggregates(select))
        yield from ("PIVOT" for step in self._path if step.args.get("pivots") or isinstance(step, exp.Pivot))

    @cached_property
    def dedups(self) -> list[tuple[exp.Select, list[exp.Expr]]]:
        """Each select that finds duplicates, with the key that it goes by."""
        windows = filter(None, map(self._first_of, self._conditions()))
        found = [(w.parent_select, w.args["partition_by"]) for w in windows if w.parent_select]
        for select in self.selects:
            if distinct := select.args.get("distinct"):
                on = distinct.args.get("on")
                found.append((select, (on.expressions or [on.unnest()]) if on else select.selects))
            elif _keeps_one_per_group(select):
                found.append((select, select.args["group"].expressions))
        return found

    def _conditions(self) -> Iterator[exp.Expr]:
        for select in self.selects:
            for key in ("where", "having", "qualify"):
                if clause := select.args.get(key):
                    yield from conjuncts(clause.this)

    def _walk(self) -> Iterator[exp.Expr]:
        # A stack and not recursion: a union can have more branches than Python's limit.
        waiting: list[exp.Expr] = [self.tree]
        seen: set[str] = set()
        while waiting:
            if not self._is_own(step := waiting.pop()):
                yield step
                waiting += reversed(self._inputs(step, seen))

    def _inputs(self, step: exp.Expr, seen: set[str]) -> list[exp.Expr]:
        inputs: list[exp.Expr] = []
        if isinstance(step, exp.Select):
            inputs = [each.this for each in (step.args.get("from_"), *step.args.get("joins", ())) if each]
        elif isinstance(step, exp.SetOperation):
            inputs = [step.left, step.right]
        elif isinstance(step, exp.Subquery | exp.Lateral | exp.Pivot) and step.this:
            inputs = [step.this]
        elif (cte := self._cte(step)) and step.name.lower() not in seen:
            seen.add(step.name.lower())
            inputs = [cte]
        return inputs

    def _cte(self, step: exp.Expr) -> exp.Expr | None:
        is_cte = isinstance(step, exp.Table) and not table_name(step).name
        return self._ctes.get(step.name.lower()) if is_cte else None

    def _is_own(self, step: exp.Expr) -> bool:
        """Whether it reads nothing but the model's own table, as a watermark does."""
        if self._node.materialized != "incremental":
            return False
        nodes = [self._queries.node_for(table) for table in (self._cte(step) or step).find_all(exp.Table)]
        return bool(nodes) and all(node is self._node for node in nodes)

    def _is_watermark(self, condition: exp.Expr) -> bool:
        """One that is no subquery: a joined row of its own table, or a bound under `is_incremental()`."""
        if self._node.materialized != "incremental":
            return False
        joined = (join.this for select in self.selects for join in select.args.get("joins", ()))
        own = {each.alias_or_name.lower() for each in joined if self._is_own(each)}
        if any(column.table.lower() in own for column in condition.find_all(exp.Column)):
            return True
        words = set(re.findall(r"\w+", " ".join(_WHEN_INCREMENTAL.findall(self._node.raw_code)).lower()))
        names = {column.name.lower() for column in condition.find_all(exp.Column)}
        return isinstance(condition, exp.GT | exp.GTE | exp.Between) and bool(names) and names <= words

    def _first_of(self, condition: exp.Expr) -> exp.Window | None:
        """The window, if the condition keeps the first row of each of its partitions."""
        if not isinstance(condition, exp.EQ | exp.LTE | exp.LT):
            return None
        rank, bound = condition.left.unnest(), condition.right.unnest()
        if isinstance(condition, exp.EQ) and rank.is_number:
            rank, bound = bound, rank
        if not bound.is_number or bound.name != ("2" if isinstance(condition, exp.LT) else "1"):
            return None
        return self._ranking(rank)

    def _ranking(self, rank: exp.Expr) -> exp.Window | None:
        meant = [rank]
        if isinstance(rank, exp.Column):
            columns = (each for select in self.selects for each in select.selects)
            meant = [each.unalias().unnest() for each in columns if each.alias.lower() == rank.name.lower()]
        windows = (each for each in meant if isinstance(each, exp.Window))
        return next((w for w in windows if isinstance(w.this, _RANKS) and w.args.get("partition_by")), None)


def _is_always(condition: exp.Expr) -> bool:
    is_equation = isinstance(condition, exp.EQ) and condition.left.is_number
    return condition == exp.true() or (is_equation and condition.this == condition.expression)


def _aggregates(select: exp.Select) -> list[exp.AggFunc]:
    return [
        call
        for each in select.selects
        for call in each.find_all(exp.AggFunc)
        if call.find_ancestor(exp.Window, exp.Select) is select
    ]


def _keeps_one_per_group(select: exp.Select) -> bool:
    """BigQuery's usual dedup: `array_agg(row order by ... limit 1)`."""
    calls = _aggregates(select)
    picks = all(isinstance(call, exp.ArrayAgg) and call.find(exp.Limit) for call in calls)
    return bool(select.args.get("group") and calls and picks)
