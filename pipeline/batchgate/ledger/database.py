"""Open the ledger's SQLite file, and run transactions on it."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError, NoResultFound

from batchgate import durable
from batchgate.errors import LedgerError, WorkspaceError
from batchgate.ledger import schema
from batchgate.ledger.reader import LedgerReader
from batchgate.ledger.writer import LedgerWriter

MIGRATIONS = Path(__file__).parent / "migrations"

_BUSY_SECONDS = 60
_RETRY_PAUSES = (0.1, 0.5, 2.0)
_TRANSIENT = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_PROTOCOL", "SQLITE_CANTOPEN")
_RESTORE = "Restore it from a backup. batchgate never starts a new history in its place."


Result = TypeVar("Result")


class DamagedLedger(LedgerError):
    """As opposed to one that is whole but out of reach."""


class BusyLedger(LedgerError):
    """The same work may well succeed a moment later."""


class Ledger:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        connect = self._connect_read_only if read_only else self._connect
        # No pool: a connection must not outlive its transaction, or cross a fork.
        self._engine = create_engine("sqlite://", creator=connect, poolclass=NullPool)

    @classmethod
    def create(cls, path: Path) -> None:
        """The file appears whole. The newest schema is written directly, which spares importing Alembic."""
        draft = path.with_name(f".draft-{path.name}")
        for leftover in path.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        draft.touch()
        ledger = cls(draft)
        with ledger._transaction("BEGIN IMMEDIATE") as con:
            schema.metadata.create_all(con)
            for trigger in schema.APPEND_ONLY:
                con.exec_driver_sql(trigger)
            con.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
            con.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (schema.REVISION,))
        with ledger._transaction("PRAGMA journal_mode = WAL"):
            pass
        durable.install(draft, path)

    @contextmanager
    def reading(self) -> Iterator[LedgerReader]:
        with self._transaction("BEGIN") as con:
            yield LedgerReader(con)

    @contextmanager
    def writing(self) -> Iterator[LedgerWriter]:
        with self._transaction("BEGIN IMMEDIATE") as con:
            yield LedgerWriter(con)

    def write(self, work: Callable[[LedgerWriter], Result]) -> Result:
        """One transaction, tried again after a transient error."""
        for pause in _RETRY_PAUSES:
            with suppress(BusyLedger), self.writing() as ledger:
                return work(ledger)
            time.sleep(pause)
        with self.writing() as ledger:
            return work(ledger)

    def copy_to(self, path: Path) -> None:
        """One consistent state, whatever is being written."""
        try:
            with closing(self._connect()) as source, closing(sqlite3.connect(path)) as target:
                source.backup(target)
        except sqlite3.Error as error:
            raise WorkspaceError(f"Cannot copy the ledger to {path}: {error}. Check both disks.") from error

    def needs_migration(self) -> bool:
        with self._transaction("BEGIN") as con:
            revision = con.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
        if revision > schema.REVISION:
            raise WorkspaceError(
                f"The ledger {self.path} was written by a newer batchgate (revision {revision}; this one knows "
                f"{schema.REVISION}). Upgrade batchgate. Nothing was changed."
            )
        return bool(revision != schema.REVISION)

    def migrate(self) -> None:
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        with self._transaction("BEGIN IMMEDIATE") as con:
            settings.attributes["connection"] = con
            command.upgrade(settings, "head")

    def _connect(self) -> sqlite3.Connection:
        con = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
        con.execute("PRAGMA synchronous = FULL")
        con.execute("PRAGMA foreign_keys = ON")
        return con

    def _connect_read_only(self) -> sqlite3.Connection:
        """Leaves the files as they are: `rw` would fold in a crash's log, and `ro` would leave a new one behind."""
        if Path(f"{self.path}-wal").exists():
            mode = "mode=ro"
        elif os.statvfs(self.path).f_flag & os.ST_RDONLY:
            mode = "immutable=1"
        else:
            mode = "mode=rw"
        con = sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
        con.execute("PRAGMA query_only = ON")
        con.text_factory = lambda stored: stored.decode(errors="replace")
        return con

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as con:
                con.exec_driver_sql(begin)
                yield con
                con.commit()
        except DBAPIError as error:
            raise self._explain(error.orig) from error
        except (ValidationError, NoResultFound) as error:
            raise DamagedLedger(f"The ledger {self.path} holds a damaged record. {_RESTORE}") from error

    def _explain(self, error: BaseException | None) -> LedgerError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_CONSTRAINT")):
            return DamagedLedger(f"The ledger {self.path} is damaged ({error}). {_RESTORE}")
        kind = BusyLedger if name.startswith(_TRANSIENT) else LedgerError
        return kind(f"Cannot use the ledger {self.path}: {error}. Check its disk and its permissions.")
