"""The matrix and the model that it describes."""

from pathlib import Path

from ...errors import MacError
from ...lineage.columns.lineage import ColumnLineage
from ...lineage.sql.queries import Queries
from ...matrix.file import read_matrix
from ...tools.compiled_project import Progress, load_project, silent
from ...tools.workspace import Workspace
from .files.stamp import is_drafted
from .suite import Subject


def load_subject(workspace: Workspace, matrix_path: Path, progress: Progress = silent) -> Subject:
    """Drafted tests are left out of its project: fixtures would otherwise be made to pass them."""
    matrix = read_matrix(matrix_path)
    project = load_project(workspace, matrix.model, ignoring=is_drafted, progress=progress)
    try:
        model = project.find(matrix.model)
    except MacError as error:
        raise MacError(f"{matrix_path}: {error}") from None
    queries = Queries(project, about=model.id)
    lineage = ColumnLineage(project, queries)
    return Subject(
        matrix, matrix_path, workspace.project_dir, project, model, queries, lineage, workspace.settings
    )
