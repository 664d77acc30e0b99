"""`batchgate demo`"""

import typer

from batchgate.cli import terminal, verdict
from batchgate.cli.options import AsJson, WorkspaceDir, session
from batchgate.cli.terminal import say, text


def demo(context: typer.Context, workspace: WorkspaceDir = None, as_json: AsJson = False) -> None:
    """Run a good batch, a bad one and its repair.

    Shows what consumers saw each time. Example: batchgate demo
    """
    from batchgate.demo import DATASET, SCENES, play
    from batchgate.evidence.rows import SAMPLE_ROWS

    with session(context, workspace, as_json) as here:
        played = []
        for number, scene in enumerate(SCENES, 1):
            with terminal.progress() as listener:
                report, seen = play(here.workspace, scene, listener)
            played.append({"batch": scene.batch, "report": report, "consumers_saw": seen})
            if not as_json:
                say(text(f"{number}. {scene.story}", "bold reverse"))
                verdict.show_verdict(report, here.workspace.rows(report.run_id, per_check=SAMPLE_ROWS))
                say()
                say(f"A consumer sees publication {seen.publication}: {seen.orders} orders up to {seen.newest_day}.")
                say()
        if as_json:
            terminal.print_json(played)
            return
        say(f"The policy and the three batches are in {here.workspace.path / 'demo'}. Try:")
        for words in (["runs", "list"], ["runs", "show", "last"], ["query", DATASET, "FROM audit.checks"]):
            terminal.suggest("  ", here.command(*words))
        terminal.suggest(
            f"Open the console on it, and give {SCENES[-1].day} to a run there: ",
            here.command("serve", here.workspace.path / "demo"),
        )
