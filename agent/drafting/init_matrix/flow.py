"""`init-matrix`: load the project, outline the model's matrix, write it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....errors import MacError
from ....lineage.dbt.project import Project
from ....matrix.file import usual_path
from ....tools.compiled_project import Progress, load_project, silent
from ....tools.workspace import Workspace
from ..files.stamp import is_drafted
from .outline import outline_of
from .yaml_text import undecided, yaml_of

STDOUT = Path("-")


@dataclass(frozen=True)
class StartedMatrix:
    """The matrix that `init-matrix` wrote, with counts of what is in it."""

    model: str
    # None where nothing was written.
    path: Path | None
    text: str
    counts: dict[str, int]
    grain: tuple[str, ...]


def init_matrix(
    workspace: Workspace,
    name: str,
    path: Path | None = None,
    *,
    grain: Sequence[str] = (),
    force: bool = False,
    progress: Progress = silent,
) -> StartedMatrix:
    def needs(project: Project) -> list[str]:
        # Its tests bring in the tables that they refer to.
        model = project.find(name).id
        return [model, *(each for each in project.children(model) if project.nodes[each].test)]

    project = load_project(workspace, name, needs=needs, ignoring=is_drafted, progress=progress)
    model = project.find(name)
    if model.kind != "model":
        raise MacError(
            f"{model.label} is a {model.kind}, and a matrix is for a model. Name a model that reads it."
        )
    outline = outline_of(model, project, workspace.settings, grain)
    text = yaml_of(outline)
    path = path or usual_path(workspace.project_dir, model.label)
    if path != STDOUT:
        _write(path, text, force)
    repeated = sum(bool(check.test) for check in outline.checks)
    counts = {
        "checks": len(outline.checks),
        "proposed": len(outline.checks) - repeated,
        "existing": repeated + sum(remark.is_test for remark in outline.remarks),
        "left_out": len(outline.held_back) + sum(not remark.is_test for remark in outline.remarks),
        "undecided": len(undecided(outline)),
        "systems_to_name": list(outline.records.values()).count("TODO"),
    }
    return StartedMatrix(model.label, None if path == STDOUT else path, text, counts, outline.grain)


def _write(path: Path, text: str, force: bool) -> None:
    if path.is_file() and not force:
        raise MacError(f"{path} already exists. Pass --force to replace it, or --output for another place.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise MacError(f"{path} cannot be written: {error.strerror}. Give --output another file.") from None
