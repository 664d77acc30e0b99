"""The commands that look after a workspace."""

from pathlib import Path
from typing import Annotated

import typer

from batchgate import wording
from batchgate.cli import terminal
from batchgate.cli.options import AsJson, WorkspaceDir, session
from batchgate.cli.terminal import say, text


def backup(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Copy the workspace, even during a run.

    The copy is a workspace: to restore, use it or move it into place. Example: batchgate backup /backups/monday
    """
    with session(context, workspace, as_json) as here:
        with terminal.progress() as listener:
            listener("Copying")
            made = here.workspace.backup(folder)
        if as_json:
            terminal.print_json(made)
        else:
            say(f"Copied {wording.count(made.runs, 'run')} to {made.path}.")
            for name in made.damaged:
                say(text("damaged or gone: ", "red"), name)
    raise typer.Exit(1 if made.damaged else 0)
