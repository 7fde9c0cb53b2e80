"""`mac-agent init-matrix`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from .options import Format, OutputFormat, ProfilesDir, ProjectDir, State, Target, TargetPath
from .progress import say


def init_matrix(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model to start a matrix for.")],
    path: Annotated[
        Path | None,
        typer.Option("--output", help="Where to write it; - for stdout. Default: matrix/<model>.yaml."),
    ] = None,
    grain: Annotated[
        str,
        typer.Option(
            "--grain", metavar="COLUMNS", help="The model's key, such as a,b, if no test declares one."
        ),
    ] = "",
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
    target_path: TargetPath = None,
    state: State = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Propose checks for a model in a matrix file, for you to edit and give to draft-tests."""
    from ..agent.drafting.init_matrix import flow
    from ..tools.workspace import Workspace

    started = flow.init_matrix(
        Workspace.locate(project_dir, profiles_dir, target, target_path, state),
        model,
        path,
        grain=[name.strip() for name in grain.split(",") if name.strip()],
        force=force,
        progress=say,
    )
    if output is Format.JSON:
        where = {"path": str(started.path)} if started.path else {"path": None, "text": started.text}
        print(json.dumps({"model": started.model, **where, **started.counts}, indent=2))
    elif started.path:
        unnamed = started.counts["systems_to_name"]
        first = f"Name the systems of record ({unnamed} marked TODO)" if unnamed else "Review it"
        print(
            "Wrote {path}\n"
            "Existing tests found: {existing}. Checks to review: {proposed}. Left out: {left_out}. "
            "Undecided cells: {undecided}.".format(path=started.path, **started.counts)
        )
        if not started.grain:
            print("No key is known, so little can be compared. If it has one, add: --grain COLUMNS --force")
        print(f"{first}, then run: mac-agent draft-tests {shlex.quote(str(started.path))}")
    else:
        print(started.text, end="")
