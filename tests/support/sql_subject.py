"""A model called `gold` to draft for, in a project made of SQL strings."""

from mac_agent.agent.drafting.suite import Subject
from mac_agent.lineage.columns.lineage import ColumnLineage
from mac_agent.lineage.dbt.project import Node, TestSpec
from mac_agent.lineage.sql.queries import Queries
from mac_agent.matrix.checks import Matrix
from support.lineage import project_of


def subject_of_sql(folder, *checks, models, sources, tests=(), adapter="duckdb", grain=(), types=None):
    """A test is (node, generic name, column, arguments)."""
    project = project_of(models, sources, adapter)
    for name, columns in (types or {}).items():
        project.nodes[name].columns |= columns
    for number, (node, generic, column, arguments) in enumerate(tests):
        spec = TestSpec(generic, None, arguments, column, node)
        reads = (arguments.get("to", node), node)
        project.nodes[f"t{number}"] = Node(f"t{number}", "test", f"t{number}", depends_on=reads, test=spec)
    cell = {"scope": "row", "basis": "absolute"}
    checks = [{"id": f"C{number}", **cell, **check} for number, check in enumerate(checks)]
    matrix = Matrix.model_validate({"model": "gold", "grain": grain, "checks": checks})
    queries = Queries(project)
    lineage = ColumnLineage(project, queries)
    return Subject(matrix, folder / "gold.yaml", folder, project, project.nodes["gold"], queries, lineage)
