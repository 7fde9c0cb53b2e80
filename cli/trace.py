"""`mac-agent trace`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from .options import Format, OutputFormat, ProfilesDir, ProjectDir, State, Target, TargetPath
from .progress import say


def trace(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Any model, seed or source_name.table.")],
    record: Annotated[str, typer.Argument(metavar="KEY=VALUE", help="The record's key, such as id=42.")],
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
    target_path: TargetPath = None,
    state: State = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Follow one record through your models, to where it is dropped or multiplied and what it is made from."""
    from ..agent.reports.trace import follow, report
    from ..tools.workspace import Workspace

    workspace = Workspace.locate(project_dir, profiles_dir, target, target_path, state)
    found = follow.trace(workspace, model, record, say)
    if output is Format.JSON:
        print(json.dumps(asdict(found), indent=2, default=str))
    else:
        print(report.as_text(found))
