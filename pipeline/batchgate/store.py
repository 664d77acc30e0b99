"""A workspace's files and ledger, opened together."""

from dataclasses import dataclass

from batchgate import durable, locks, quoting
from batchgate.errors import RequestError, WorkspaceError
from batchgate.layout import Layout
from batchgate.ledger.database import Ledger


@dataclass(frozen=True)
class Store:
    layout: Layout
    ledger: Ledger

    @classmethod
    def open(cls, layout: Layout, *, create: bool = False) -> "Store":
        if not quoting.can_name(layout.root):
            raise RequestError(
                f"DuckDB cannot work under {str(layout.root)!r}. Choose a workspace whose path is UTF-8, "
                "and has no ? and no backslash beside [ or *."
            )
        if not has_ledger(layout):
            if not create:
                raise RequestError(
                    f"There is no workspace at {layout.root}. "
                    "Name one with --workspace, or start one with `batchgate run`."
                )
            if layout.root.exists() and not layout.root.is_dir():
                raise RequestError(f"The workspace {layout.root} is not a folder. Name another with --workspace.")
            durable.make_folder(layout.root)
            with locks.hold(layout.commit_lock):
                if not layout.ledger.exists():
                    Ledger.create(layout.ledger)
        ledger = Ledger(layout.ledger)
        if ledger.needs_migration():
            with locks.hold(layout.commit_lock):
                ledger.migrate()
        return cls(layout, ledger)


def require_existing(layout: Layout) -> None:
    """For an incremental policy, when nobody named the workspace."""
    if not has_ledger(layout):
        raise RequestError(
            f"There is no workspace at {layout.root}, and from the wrong folder an incremental policy would load "
            "everything again. Name the workspace with --workspace or BATCHGATE_WORKSPACE, even to start a new one."
        )


def has_ledger(layout: Layout) -> bool:
    if layout.ledger.exists():
        return True
    # Then the folders, then the ledger again: another process may be creating it, and only then makes them.
    has_history = any(layout.runs.glob("*/policy.yaml")) or any(layout.root.glob("versions/*/*/manifest.json"))
    if layout.ledger.exists():
        return True
    if has_history:
        raise WorkspaceError(
            f"{layout.root} holds runs, but its ledger {layout.ledger.name} is missing. Restore it from a backup. "
            "batchgate never starts a new history in its place."
        )
    return False
