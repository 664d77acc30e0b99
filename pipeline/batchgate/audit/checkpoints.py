"""Take a checkpoint, read one, and hold a history to it."""

import json
from pathlib import Path

from batchgate import clock, wording
from batchgate.audit.history import History, refuse_if_damaged, replayed
from batchgate.audit.results import Checkpoint, Findings
from batchgate.errors import RequestError
from batchgate.ledger.reader import LedgerReader

_MOST_BYTES = 65_536


def take(ledger: LedgerReader) -> Checkpoint:
    """A checkpoint of a broken chain would vouch for the damage, so the chain is checked first."""
    findings = Findings()
    with replayed(ledger.stored_events(), findings) as history:
        refuse_if_damaged(findings, "No checkpoint was taken")
        return head_of(history)


def head_of(history: History) -> Checkpoint:
    if not history.head:
        raise RequestError("This workspace has no events yet. Take a checkpoint after its first run.")
    return Checkpoint(seq=history.head, hash=history.hashes[history.head], taken_at=clock.now())


def read(path: Path) -> Checkpoint:
    advice = "Name a file that holds what one `batchgate audit checkpoint` printed."
    try:
        with path.open("rb") as file:
            return Checkpoint.model_validate(json.loads(file.read(_MOST_BYTES)))
    except OSError as error:
        raise RequestError(f"Cannot read the checkpoint {path}: {error.strerror}. {advice}") from error
    except (ValueError, RecursionError) as error:
        raise RequestError(f"{path} is not a checkpoint that this batchgate can read. {advice}") from error


def compare(history: History, checkpoint: Checkpoint, findings: Findings, *, if_short: str) -> None:
    if checkpoint.seq > history.head:
        message = f"It names event {checkpoint.seq}, but the history ends at event {history.head}. {if_short}"
        findings.damaged("checkpoint", message)
    elif history.hashes.get(checkpoint.seq) != checkpoint.hash:
        findings.damaged(
            "checkpoint",
            f"Event {checkpoint.seq} is not the one that it names. "
            "The history was rewritten, or the checkpoint is of another workspace.",
        )
    elif later := history.head - checkpoint.seq:
        findings.note("checkpoint", f"It does not cover the {wording.count(later, 'event')} after it.")
