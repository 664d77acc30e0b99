"""What the audit verbs return."""

from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from batchgate.records import Record


class Finding(Record):
    subject: str
    """An event, a row of the ledger, or a path in the workspace or the bundle."""
    message: str


class Findings:
    """Collects what a verification finds."""

    def __init__(self) -> None:
        self.damage: list[Finding] = []
        self.notes: list[Finding] = []

    def damaged(self, subject: object, message: str) -> None:
        self.damage.append(Finding(subject=_printable(subject), message=_printable(message)))

    def note(self, subject: object, message: str) -> None:
        self.notes.append(Finding(subject=_printable(subject), message=_printable(message)))


class Checkpoint(Record):
    """The newest event's digest, which depends on every event before it."""

    format: Literal[1] = 1
    seq: int = Field(ge=1, strict=True)
    hash: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")
    taken_at: datetime


class Verification(Record):
    events: int = 0
    files: int = 0
    """How many were compared with a recorded digest."""
    run_id: str | None = None
    """The run that a bundle is about."""
    checkpoint: Checkpoint | None = None
    damage: tuple[Finding, ...]
    notes: tuple[Finding, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.damage


class Export(Record):
    path: str
    run_id: str
    head: Checkpoint
    with_rows: bool
    files: tuple[str, ...]
    withheld: tuple[str, ...]
    """The run's files that may hold cell values, and were left out."""


def _printable(value: object) -> str:
    # A stray file's name need not be UTF-8.
    return str(value).encode(errors="backslashreplace").decode()
