"""Audits a project, or some of its models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....errors import MacError
from ....lineage.dbt.project import Node, Project
from ....tools.compiled_project import Progress, open_project, own_models, silent
from ....tools.workspace import Workspace
from ....wording import counted
from .context import AuditContext
from .determinism import riskiest
from .rules import RULES, SPOT_CHECK, AuditRule, RuleSubject
from .verdicts import NotChecked, RuleStatus, RuleVerdict
from .waivers import Waivers
from .warehouse_checks import SpotChecks, spot_checks


@dataclass(frozen=True)
class RuleResult:
    rule: AuditRule
    # None for a rule about the whole project.
    node: Node | None
    file: str
    status: RuleStatus
    says: str
    waiver: str | None = None


@dataclass(frozen=True)
class Audit:
    project: str
    models: int
    results: list[RuleResult]
    notices: list[str]
    # By node id: the figures, or why there are none.
    spots: dict[str, SpotChecks | str]

    @property
    def exit_code(self) -> int:
        return int(any(result.status is RuleStatus.FAILED for result in self.results))


def audit(
    workspace: Workspace, names: Sequence[str] = (), *, with_spots: bool = False, progress: Progress = silent
) -> Audit:
    def needs(project: Project) -> list[str]:
        return [project.find(name).id for name in names]

    with open_project(workspace, needs=needs if names else None, progress=progress) as opened:
        project = opened.project
        chosen, notices = _choose(project, names)
        above = project.upstream(node.id for node in chosen)
        sources = [node for node in project.nodes.values() if node.kind == "source" and node.id in above]
        nodes = {node.id: node for node in (*sources, *chosen)}
        waivers = Waivers(workspace.settings.audit.waive, nodes.values())
        scene = AuditContext(workspace, opened, chosen)
        rules = [rule for rule in RULES if rule.is_on(scene)]
        judged: dict[str | None, list[RuleResult]] = {key: [] for key in (*nodes, None)}

        def judge(key: str | None, *, asking: bool) -> None:
            node = nodes[key] if key else None
            judged[key] += (
                _result(rule, node, verdict, waivers)
                for rule in rules
                if rule.asks == asking
                for verdict in _judge(scene, rule, node)
            )

        # The warehouse is asked everything at one sitting: a held DuckDB file stops dbt, and is slow to reopen.
        for key in judged:
            judge(key, asking=True)
        manual = (each for own in judged.values() for each in own if each.status is RuleStatus.MANUAL)
        to_spot = [each.node for each in manual if with_spots and each.rule.id == SPOT_CHECK and each.node]
        spots = spot_checks(scene, to_spot)
    scene.to_build = riskiest(chosen, len(chosen) if names else scene.settings.build_twice)
    if not names:
        scene.build_seconds = scene.settings.build_seconds
    # The riskiest go first, while there is time to build them.
    for key in dict.fromkeys((*scene.to_build, *judged)):
        judge(key, asking=False)
    place = {rule.id: at for at, rule in enumerate(rules)}
    results = [each for own in judged.values() for each in sorted(own, key=lambda r: place[r.rule.id])]
    models = sum(node.kind == "model" for node in chosen)
    return Audit(project.name, models, results, [*notices, *scene.placement.notices], spots)


def _choose(project: Project, names: Sequence[str]) -> tuple[list[Node], list[str]]:
    if names:
        named = {node.id: node for node in map(project.find, names)}
        for node in named.values():
            if node.kind not in ("model", "source"):
                raise MacError(f"{node.label} is a {node.kind}, which no rubric covers. Name a model.")
        return list(named.values()), []
    own = [project.nodes[each] for each in project.in_order(node.id for node in own_models(project))]
    if not own:
        return [], [f"{project.name} has no models, so only its config was audited."]
    left = sum(node.kind == "model" for node in project.nodes.values()) - len(own)
    notice = f"Left out {counted(left, 'model')} of installed packages. Name one to audit it."
    return own, [notice] if left else []


def _judge(scene: AuditContext, rule: AuditRule, node: Node | None) -> Iterator[RuleVerdict]:
    try:
        if not isinstance(rule.judge, RuleSubject):
            yield from () if node else rule.judge(scene)
        elif node and rule.judge.covers(scene, node) and (verdict := rule.judge.judge(scene, node)):
            yield verdict
    except NotChecked as reason:
        yield RuleVerdict(RuleStatus.NOT_CHECKED, str(reason))


def _result(rule: AuditRule, node: Node | None, verdict: RuleVerdict, waivers: Waivers) -> RuleResult:
    file = verdict.file or (node.path if node else "dbt_project.yml")
    waiver = None if verdict.status is RuleStatus.PASSED else waivers.reason(rule.id, node, file)
    return RuleResult(rule, node, file, RuleStatus.WAIVED if waiver else verdict.status, verdict.says, waiver)
