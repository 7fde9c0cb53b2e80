"""`mac-agent audit`."""

import json
from typing import Annotated

import typer

from .options import PageFormat, ProfilesDir, ProjectDir, State, Target, TargetPath
from .progress import say


def audit(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL...]", help="Default: the project's own models.")
    ] = None,
    output: Annotated[
        PageFormat, typer.Option("--format", help="Markdown is a checklist for an issue.")
    ] = PageFormat.TEXT,
    full: Annotated[bool, typer.Option("--all", help="Print long lists in full.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
    target_path: TargetPath = None,
    state: State = None,
) -> None:
    """Check each layer against rules of good practice. Exits 1 if a rule fails."""
    from ..agent.reports.audit import report, run
    from ..tools.workspace import Workspace

    found = run.audit(
        Workspace.locate(project_dir, profiles_dir, target, target_path, state),
        models or (),
        with_spots=output is PageFormat.MARKDOWN,
        progress=say,
    )
    if output is PageFormat.JSON:
        typer.echo(json.dumps(report.as_json(found), indent=2))
    elif output is PageFormat.MARKDOWN:
        typer.echo(report.as_markdown(found))
    else:
        typer.echo(report.as_text(found, full=full or bool(models)))
    raise typer.Exit(found.exit_code)
