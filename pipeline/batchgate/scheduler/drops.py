"""Notice when the files of a batch folder have stopped changing."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from batchgate import digests
from batchgate.policy.load import PolicyFile
from batchgate.sources.batch import stamp_of
from batchgate.sources.faults import Unreadable
from batchgate.sources.folder import BatchFolder, NoFile

_LOOK_AT_LEAST_EVERY = timedelta(seconds=10)


@dataclass
class _Seen:
    fingerprint: str | None
    since: datetime
    looked_at: datetime


class Drops:
    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}

    def settled(
        self, file: PolicyFile, quiet_for: timedelta, now: datetime, done: str | None
    ) -> tuple[str, datetime] | None:
        """The fingerprint of a drop that a look has just found unchanged for that long, and when it settled.

        Looks are rare while there is nothing to fire: for the fingerprint that is `done`, or before the time is up.
        """
        seen = self._seen.get(file.policy.dataset)
        is_ripe = seen and seen.fingerprint not in (None, done) and now - seen.since >= quiet_for
        if seen and not is_ripe and now - seen.looked_at < min(quiet_for / 4, _LOOK_AT_LEAST_EVERY):
            return None
        fingerprint = _fingerprint(file)
        since = seen.since if seen and seen.fingerprint == fingerprint else now
        self._seen[file.policy.dataset] = _Seen(fingerprint, since, now)
        return (fingerprint, since + quiet_for) if fingerprint and now - since >= quiet_for else None


def folder_of(file: PolicyFile) -> Path:
    return file.path.parent / str(file.policy.batch)


def _fingerprint(file: PolicyFile) -> str | None:
    """Of the files that a run would take. None when there are none."""
    folder = folder_of(file)
    finder, stamps = BatchFolder(folder), []
    for name, table in file.policy.file_tables.items():
        try:
            with suppress(NoFile, OSError):
                stamps += [f"{path.relative_to(folder)!a} {stamp_of(path)}" for path in finder.find(name, table)]
        except Unreadable:
            # Two files could each be this table. The run says so.
            stamps.append(f"{name} {stamp_of(folder)}")
    return digests.of_text("\n".join(stamps)) if stamps else None
