"""The command tree."""

from typing import Annotated

import typer

from batchgate.cli import (
    audit,
    datasets,
    deciding,
    demo,
    gating,
    learning,
    policies,
    review,
    runs,
    scheduling,
    serving,
    state,
    tracing,
    upkeep,
)
from batchgate.cli.options import WorkspaceDir
from batchgate.version import __version__


def _group(summary: str) -> typer.Typer:
    # A traceback with local variables could show cell values.
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


app = _group("Load a batch, judge it against a policy, and publish it only if it is accepted.")
policy_app = _group("Share a policy with other tools.")
runs_app = _group("See what happened.")
state_app = _group("See and reset watermarks.")
schedule_app = _group("Preview, pause and resume schedules.")
tokens_app = _group("Let others use the console.")
ledger_app = _group("Share the ledger between hosts.")
audit_app = _group("Prove what happened.")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"batchgate {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    workspace: WorkspaceDir = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    context.obj = workspace


app.command("demo")(demo.demo)
app.command("init")(learning.init)
app.command("run")(gating.run)
app.command("check")(gating.check)
app.command("publish")(deciding.publish)
app.command("replay")(deciding.replay)
app.command("prune")(upkeep.prune)
app.command("backup")(upkeep.backup)
app.command("status")(datasets.status)
app.command("query")(datasets.query)
app.command("sync")(datasets.sync)
app.command("rollback")(datasets.rollback)
app.add_typer(policy_app, name="policy")
policy_app.command("export")(policies.export)
app.add_typer(runs_app, name="runs")
runs_app.command("list")(runs.list_runs)
runs_app.command("show")(runs.show)
runs_app.command("cancel")(runs.cancel)
runs_app.command("rows")(runs.rows)
runs_app.command("trace")(tracing.trace)
app.add_typer(audit_app, name="audit")
audit_app.command("log")(audit.log)
audit_app.command("verify")(audit.verify)
audit_app.command("checkpoint")(audit.checkpoint)
audit_app.command("export")(audit.export)
runs_app.command("diff")(review.diff)
runs_app.command("report")(review.report)
app.add_typer(state_app, name="state")
state_app.command("show")(state.show)
state_app.command("reset")(state.reset)
state_app.command("discard")(state.discard)
app.command("serve")(serving.serve)
app.command("archive")(scheduling.archive)
app.add_typer(schedule_app, name="schedule")
schedule_app.command("preview")(scheduling.preview)
schedule_app.command("pause")(scheduling.pause)
schedule_app.command("resume")(scheduling.resume)
app.add_typer(tokens_app, name="tokens")
tokens_app.command("create")(serving.create_token)
tokens_app.command("list")(serving.list_tokens)
tokens_app.command("revoke")(serving.revoke_token)
app.add_typer(ledger_app, name="ledger")
ledger_app.command("move")(upkeep.move_ledger)
