"""Finds each node's Step when it is first wanted, parents first, from the cache where it can."""

from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from ..dbt.project import Node
from ..sql.masking import named_by_rows
from ..sql.queries import Queries, TableName, Unreadable, table_name
from ..sql.spelling import Spelling
from .cache import CachedStep, StepCache, digest, resolver_version
from .resolver.context import ResolverContext
from .resolver.nodes import NodeColumns, resolve
from .steps import Output, Step, Wildcard


@dataclass
class _Pending:
    node: Node
    code: str = ""
    tables: tuple[TableName, ...] = ()
    saved: CachedStep | None = None
    query: exp.Query | None = None
    # The node that each of `tables` stands for.
    found: tuple[str | None, ...] = ()

    @property
    def reads(self) -> list[str]:
        return sorted({node for node in self.found if node and node != self.node.id})


class Stepper:
    """Works out each node's `Step`, after those of the nodes that it reads."""

    def __init__(self, queries: Queries, spelling: Spelling, cache_dir: Path | None) -> None:
        self._project = queries.project
        self._queries = queries
        self._spelling = spelling
        self._cache = StepCache(cache_dir / "lineage") if cache_dir else None
        # Their steps would put row values on disk, as the names of columns.
        self._uncached = named_by_rows(self._project) if cache_dir else set[str]()
        self._steps: dict[str, Step] = {}

    def step(self, node_id: str) -> Step:
        # A stack and not recursion: a chain of models can be longer than Python's limit.
        waiting = [node_id]
        begun: dict[str, _Pending] = {}
        while waiting:
            current = waiting[-1]
            if current in self._steps:
                waiting.pop()
            elif current in begun:
                self._steps[current] = self._finish(begun[current])
                del begun[current]
            elif isinstance(started := self._begin(self._project.nodes[current]), Step):
                self._steps[current] = started
            else:
                begun[current] = started
                # Tables named outright can form a cycle that dbt does not see.
                waiting += [parent for parent in started.reads if parent not in begun]
        return self._steps[node_id]

    def _begin(self, node: Node) -> _Pending | Step:
        if node.kind in ("source", "seed"):
            return Step(dict.fromkeys(node.columns, Output()), unlisted=() if node.columns else (Wildcard(),))
        pending = _Pending(node)
        if self._cache and node.id in self._uncached:
            self._cache.forget(node)
        elif self._cache:
            own = (node.id, node.language, node.config, list(node.columns), self._queries.text(node.id))
            pending.code = digest(resolver_version(), self._spelling.dialect, *own)
            pending.saved = self._cache.load(node, pending.code)
        if pending.saved:
            pending.tables = pending.saved.tables
        else:
            try:
                pending.query = self._queries.read(node.id)
            except Unreadable:
                return pending
            pending.tables = tuple(dict.fromkeys(map(table_name, pending.query.find_all(exp.Table))))
        found = (self._queries.node_named(table, node) for table in pending.tables)
        pending.found = tuple(each and each.id for each in found)
        return pending

    def _finish(self, pending: _Pending) -> Step:
        node = pending.node
        shapes = {parent: self._shape(parent) for parent in pending.reads}
        inputs = digest(pending.found, [*map(tuple, shapes.values())], node.depends_on) if self._cache else ""
        if pending.saved and pending.saved.inputs == inputs:
            return pending.saved.step
        try:
            step = resolve(
                node,
                pending.query or self._queries.read(node.id),
                shapes,
                lambda table: self._queries.node_named(table_name(table), node),
                ResolverContext(node.label, self._spelling, self._project.label),
            )
        except Unreadable as reason:
            step = self._opaque(node, str(reason), pending.reads)
        if self._cache and pending.code:
            self._cache.save(node, CachedStep(pending.code, pending.tables, inputs, step))
        return step

    def _shape(self, node_id: str) -> NodeColumns:
        if step := self._steps.get(node_id):
            return NodeColumns(tuple(step.outputs), bool(step.unlisted))
        columns = self._project.nodes[node_id].columns
        return NodeColumns(tuple(columns), not columns)

    def _opaque(self, node: Node, gap: str, reads: list[str]) -> Step:
        unknown = (Wildcard(gap=gap),)
        return Step(
            outputs=dict.fromkeys(node.columns, Output(gap=gap)),
            reads=frozenset((*reads, *self._project.parents(node.id))),
            gap=gap,
            filter_gap=gap,
            unlisted=() if node.columns else unknown,
            spare=unknown,
        )
