"""Reads the run to be triaged, or says why these files are not one."""

from ...errors import MacError
from ...lineage.artifacts import Artifacts, read_artifacts
from ...lineage.project import Project
from ...lineage.results import Invocation
from ...tools.workspace import Workspace


def read_run(workspace: Workspace, exit_code: int | None) -> Artifacts:
    folder = workspace.target_path
    try:
        # The catalog only helps an investigation, and is not worth a page.
        artifacts = read_artifacts(folder, skip_bad_catalog=True)
    except MacError:
        # A parse error on a clean checkout writes nothing at all, and a dbt that is killed half a file.
        died = exit_code and (exit_code != 1 or not (folder / "manifest.json").exists())
        if not (died and workspace.project_name):
            raise
        return Artifacts(Project(workspace.project_name, "", {}), None, None)
    if artifacts.run and artifacts.run.executed:
        check_match(artifacts.project, artifacts.run)
    if not (artifacts.run or artifacts.freshness or exit_code):
        raise MacError(
            f"{folder} has no run_results.json. Run `dbt build` first, or pass dbt's status with --dbt-exit-code."
        )
    return artifacts


def check_match(project: Project, run: Invocation) -> None:
    strangers = [node for node in run.results if node not in project.nodes]
    packages = {node.package for node in project.nodes.values()}
    # Two projects that install the same package share its nodes.
    foreign = any(node.partition(".")[2].partition(".")[0] not in packages for node in strangers)
    own = any(project.nodes[node].package == project.name for node in run.results if node in project.nodes)
    if len(strangers) == len(run.results) or (foreign and not own):
        raise MacError(
            f"run_results.json is not from this manifest of {project.name}, which has no {strangers[0]}. "
            "Copy both files straight after the same dbt run."
        )
