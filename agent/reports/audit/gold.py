"""Rules about a gold model's place in the project."""

from ....lineage.dbt.project import Node
from ....matrix.terms import Basis, Layer
from .context import AuditContext, prefix_of
from .verdicts import NotChecked, RuleVerdict, failed, passed, some, unless

_STORED = ("table", "incremental", "materialized_view", "dynamic_table", "external")
_MATERIALIZED = {"fct": _STORED, "dim": _STORED, "agg": _STORED, "rpt": ("view",)}
_MAY_READ = {"agg": ("fct",), "rpt": ("agg", "fct")}
_COMPARES = (Basis.SOURCE, Basis.PRODUCTION, Basis.RECONCILIATION)


def materialization(context: AuditContext, node: Node) -> RuleVerdict:
    prefix = _prefix(node)
    allowed = {**_MATERIALIZED, **context.settings.materializations}[prefix]
    if not node.materialized:
        raise NotChecked("the manifest does not say how it is materialized")
    if node.materialized in allowed:
        return passed(node.materialized)
    return failed(
        f"is materialized as {node.materialized}, and {prefix}_ calls for {' or '.join(allowed[:2])}"
    )


def reads(context: AuditContext, node: Node) -> RuleVerdict | None:
    def may_read(parent: Node) -> bool:
        if prefix == "fct":
            return context.layer(parent) is Layer.SILVER
        return context.is_gold(parent) and prefix_of(parent) in _MAY_READ[prefix]

    if (prefix := _prefix(node)) == "dim":
        return None
    return unless(
        (f"{p.label} ({context.layer(p)})" for p in context.reads(node) if not may_read(p)), "reads"
    )


def reference(context: AuditContext, node: Node) -> RuleVerdict:
    tests = [
        test.label
        for test in context.tests(node)
        if test.test and context.placement.cell(test).basis in _COMPARES and context.can_fail(test)
    ]
    return passed(some(tests)) if tests else failed("no test that can fail compares it with another relation")


def _prefix(node: Node) -> str:
    if prefix := prefix_of(node):
        return prefix
    raise NotChecked("its name has no fct_, dim_, agg_ or rpt_ to say what it is")
