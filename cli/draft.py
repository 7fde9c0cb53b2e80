"""`mac-agent draft-tests`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .options import Format, OutputFormat, ProfilesDir, ProjectDir, State, Target, TargetPath
from .progress import say


def draft_tests(
    matrix: Annotated[
        Path, typer.Argument(metavar="MATRIX", help="A matrix file, or a model whose matrix is in matrix/.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the diff, and write nothing.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 unless each scope and basis is checked or skipped.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Replace drafted files even if you edited them or another matrix wrote them."
        ),
    ] = False,
    project_dir: ProjectDir = None,
    profiles_dir: ProfilesDir = None,
    target: Target = None,
    target_path: TargetPath = None,
    state: State = None,
    output: OutputFormat = Format.TEXT,
) -> None:
    """Write dbt tests from a matrix file, and prove on made-up rows that each can fail."""
    from ..agent.drafting import graph
    from ..tools.workspace import Workspace

    outcome = graph.draft_tests(
        Workspace.locate(project_dir, profiles_dir, target, target_path, state),
        matrix,
        dry_run=dry_run,
        force=force,
        progress=say,
    )
    if output is Format.JSON:
        print(json.dumps(outcome.as_json(), indent=2, default=str))
        for notice in outcome.notices:
            typer.echo(notice, err=True)
    else:
        from .proof import print_outcome

        print_outcome(outcome)
    raise typer.Exit(outcome.exit_code(strict=strict))
