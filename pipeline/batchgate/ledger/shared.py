"""Tie a workspace to its shared ledger, so that neither is ever used with another."""

import os
import secrets
from typing import TYPE_CHECKING

from pydantic import ValidationError

from batchgate import durable
from batchgate.errors import RequestError, WorkspaceError
from batchgate.layout import Layout
from batchgate.ledger.database import RESTORE
from batchgate.records import Record

if TYPE_CHECKING:
    from batchgate.ledger.postgres import PostgresLedger

VARIABLE = "BATCHGATE_LEDGER"


class Tie(Record):
    """The workspace's side. The database holds the same id."""

    id: str
    ledger: str
    """Where it was at first, without a user or a password."""


def named(layout: Layout) -> "PostgresLedger | None":
    if not (url := os.environ.get(VARIABLE, "").strip()):
        return None
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise RequestError(
            f"{VARIABLE} is not a postgresql:// URL. Correct it, or unset it for a ledger in the workspace."
        )
    try:
        from batchgate.ledger.postgres import PostgresLedger
    except ImportError:
        raise RequestError(
            "A shared ledger needs psycopg. Install it with: pip install 'batchgate[postgres]'"
        ) from None
    return PostgresLedger(url, layout.root)


def tie_of(layout: Layout) -> Tie | None:
    try:
        return Tie.model_validate_json(layout.tie.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError:
        raise WorkspaceError(f"{layout.tie} is damaged. {RESTORE}") from None


def tie(layout: Layout, ledger: "PostgresLedger") -> str:
    """Returns the id. It is written before the database's side, so a crash between the two leaves nothing to guess."""
    known = tie_of(layout) or Tie(id=secrets.token_hex(16), ledger=ledger.name)
    durable.make_folder(layout.root)
    durable.write_text(layout.tie, known.model_dump_json())
    return known.id


def is_ready(layout: Layout, ledger: "PostgresLedger") -> bool:
    """False where the database has no ledger yet. One of another workspace is refused."""
    if (owner := ledger.owner()) is None:
        return False
    id_, path = owner
    if (known := tie_of(layout)) is None or known.id != id_:
        raise RequestError(
            f"{ledger.name} is the ledger of another workspace, at {path}. Name that one, or another database."
        )
    if path != str(layout.root):
        raise RequestError(
            f"The ledger {ledger.name} belongs to the workspace at {path}, and this is {layout.root}. "
            "Mount it at the same path on every host. To move or copy it, use `batchgate backup`."
        )
    return True
