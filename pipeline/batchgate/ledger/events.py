"""An event, and the bytes that the chain is taken over."""

from datetime import datetime
from typing import Any, Literal

from batchgate import digests
from batchgate.records import Record

FORMAT = 1
GENESIS = digests.PREFIX + "0" * 64

Kind = Literal[
    "run_started",
    "run_judged",
    "run_finished",
    "published",
    "rolled_back",
    "state_committed",
    "state_reset",
    "quarantine_discarded",
    "pruned",
    "trace_saved",
    "trace_deleted",
]


class Event(Record):
    format: int = FORMAT
    seq: int
    previous: str
    """The digest of the event before this one, as it is stored."""
    at: datetime
    kind: Kind
    actor: str
    dataset: str | None = None
    run_id: str | None = None
    reason: str | None = None
    data: dict[str, Any]

    @property
    def states(self) -> dict[str, Any]:
        """By table, for the kinds that set source state."""
        return dict(self.data.get("manifest", self.data)["state"])

    def as_stored(self) -> str:
        return digests.canonical_json(self.model_dump(mode="json"))
