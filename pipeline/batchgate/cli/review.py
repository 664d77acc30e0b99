"""The commands for reviewing a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from batchgate import wording
from batchgate.cli import terminal
from batchgate.cli.terminal import say, text

if TYPE_CHECKING:
    from batchgate.review.export import ExportedRows


def show_export(exported: "ExportedRows", as_json: bool) -> None:
    if as_json:
        terminal.print_json(exported)
        return
    say(f"Wrote {wording.count(exported.rows, 'failing row')} to {exported.path}.")
    if exported.format == "csv":
        say(text("A cell that could be taken for a formula starts with an added '. For exact cells, use .xlsx.", "dim"))
    _note_masked(exported.masked)


def _note_masked(columns: Sequence[str]) -> None:
    if columns:
        say(text(f"Masked: {wording.listing(columns)}. To include the values, add --reveal.", "dim"))
