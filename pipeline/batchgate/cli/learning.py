"""`batchgate init`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchgate import wording
from batchgate.cli import terminal
from batchgate.cli.options import AsJson, Session, WorkspaceDir, session
from batchgate.cli.terminal import say, text

if TYPE_CHECKING:
    from batchgate.learn.result import LearnedPolicy


def init(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A folder with a good batch, or one file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="POLICY", help="The file to write. Default: PATH's name with .yaml, here.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    workspace: WorkspaceDir = None,
    as_json: AsJson = False,
) -> None:
    """Learn a policy from a good batch.

    Writes the policy and nothing else. Example: batchgate init incoming/ --out shop.yaml
    """
    with session(context, workspace, as_json) as here:
        with terminal.progress() as listener:
            learned = here.workspace.init(path, out=out, force=force, on_progress=listener)
        if as_json:
            terminal.print_json(learned)
        else:
            _show(here, learned)


def _show(here: Session, learned: "LearnedPolicy") -> None:
    say(text("LEARNED", "bold green"), f"  {learned.dataset}: this batch passes all {learned.checks:,} checks.")
    say()
    rows = [
        (
            name,
            f"{table.rows:,}",
            len(table.columns),
            ", ".join(table.key) or "-",
            wording.listing(sorted(set(table.references.values()))) or "-",
            wording.listing(table.sensitive) or "-",
        )
        for name, table in learned.tables.items()
    ]
    headings = ("table", "rows", "columns", "key", "references", "sensitive")
    terminal.table(headings, ([text(cell) for cell in row] for row in rows), indent=2)
    skipped = [f"{name}: {why}" for name, why in learned.skipped.items()]
    for title, lines in (("Skipped", skipped), ("For you to decide", learned.doubts), ("Warnings", learned.warnings)):
        if lines:
            say()
            say(text(title, "bold yellow"))
        for line in lines:
            say(line, indent=2)
    say()
    say(f"Wrote {learned.policy}. Read it: one batch cannot show every rule.")
    terminal.suggest("Next: ", here.command("run", learned.policy))
