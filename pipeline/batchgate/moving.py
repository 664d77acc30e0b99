"""Move a workspace's own ledger into PostgreSQL, byte for byte."""

from collections.abc import Callable
from pathlib import Path

from batchgate import digests, durable
from batchgate.errors import RequestError, WorkspaceError
from batchgate.layout import Layout
from batchgate.ledger import database, shared
from batchgate.ledger.reader import LedgerReader
from batchgate.ledger.sqlite import SqliteLedger
from batchgate.publish.recover import close_dead_runs
from batchgate.records import Record
from batchgate.store import Store

# A process that was already waiting to write has the file open, and must not add to a history that has left.
_FENCE = "CREATE TRIGGER IF NOT EXISTS moved BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'it has moved'); END"


class Moved(Record):
    ledger: str
    events: int
    kept: Path
    """A copy of the old file. Nothing reads it."""


def move_ledger(layout: Layout, require_sound: Callable[[LedgerReader], None]) -> Moved:
    """While the old file is there, a move has not finished, and running it again takes it up."""
    if (target := shared.named(layout)) is None:
        raise RequestError(f"Name the database to move to, as {shared.VARIABLE}=postgresql://….")
    if not layout.ledger.exists():
        raise RequestError(f"{layout.root} has no ledger of its own to move. Check --workspace.")
    source, kept = SqliteLedger(layout.ledger), layout.root / "ledger-before-the-move.sqlite"
    with source.hold(layout.commit_lock), target.hold(layout.commit_lock):
        if source.needs_migration():
            source.migrate()
        close_dead_runs(Store(layout, source))
        is_copied = shared.is_ready(layout, target)
        with source.writing() as old:
            if old.unfinished_runs():
                raise RequestError("A run is under way. Stop the servers, let it finish, and move the ledger then.")
            require_sound(old)
            wanted = _chain(old)
            if not is_copied:
                kept.unlink(missing_ok=True)
                source.copy_to(kept)
                with target.creating(shared.tie(layout, target)) as con:
                    database.copy_rows(old.con, con)
            with target.reading() as new:
                if _chain(new) != wanted:
                    raise WorkspaceError(
                        f"{target.name} holds other events. Drop its schema `batchgate`, and move again."
                    )
            old.con.exec_driver_sql(_FENCE)
        for ending in ("", "-wal", "-shm"):
            Path(f"{layout.ledger}{ending}").unlink(missing_ok=True)
        durable.sync(layout.root)
    return Moved(ledger=target.name, events=len(wanted), kept=kept)


def _chain(ledger: LedgerReader) -> list[tuple[int, str, str | None]]:
    return [(each.seq, digests.of_text(each.body.decode()), each.hash) for each in ledger.stored_events()]
