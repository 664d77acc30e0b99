"""The files of a drop folder that a table already holds, known by name and digest."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from batchgate import digests, engine, quoting
from batchgate.errors import RequestError
from batchgate.manifest import SourceState
from batchgate.policy.model import Table
from batchgate.report import ColumnSchema
from batchgate.sources.batch import Taken, stamp_of
from batchgate.sources.faults import Unreadable
from batchgate.sources.folder import BatchFolder

COLUMNS = tuple(ColumnSchema(name=name, type="text") for name in ("name", "digest", "stamp"))


@dataclass(frozen=True)
class Survey:
    held: frozenset[Path] = frozenset()
    warnings: tuple[str, ...] = ()


def survey(folder: Path, dataset: str, name: str, table: Table, state: SourceState, root: Path) -> Survey:
    if not (known := _known(state, root)):
        return Survey()
    try:
        paths = BatchFolder(folder).find(name, table)
    except Unreadable:
        # The reader meets the same fault, and gives the verdict.
        return Survey()
    held, warnings = set(), []
    for path in paths:
        relative = path.relative_to(folder).as_posix()
        if relative not in known or not path.is_file():
            continue
        versions = known[relative]
        newest, stamp = versions[-1]
        # An untouched file is not hashed again, or each run would cost what the whole folder costs.
        digest = newest if stamp == stamp_of(path) else digests.of_file(path)
        if digest in dict(versions):
            held.add(path)
            if digest != newest:
                warnings.append(f"{name}: skipped {relative}. It was loaded before, and a newer one has been since.")
        elif table.mode == "append" and not (table.watermark and state.expects_repeats):
            reset = shlex.join(["batchgate", "state", "reset", dataset, "--table", name])
            grown = f" If it has grown, `{reset} --reason …` lets the next run add only its unpublished rows."
            raise RequestError(
                f"{relative} was appended to '{name}' before, and its bytes have changed, so its rows could be "
                "published twice. If they are all new, give the file a new name that `from: {file: …}` matches."
                f"{grown if table.watermark else ''} To rebuild the table from the folder, run with --full-refresh."
            )
    return Survey(frozenset(held), tuple(warnings))


def additions(state: SourceState, taken: Sequence[Taken]) -> str | None:
    """A query for the entries that this batch adds."""
    entries = [(file.name, file.digest, "") for file in state.consumed]
    entries += [(file.name, file.digest.result(), file.stamp) for file in taken]
    values = ", ".join(f"({quoting.texts(entry)})" for entry in entries)
    return f"FROM (VALUES {values}) AS given({quoting.names(c.name for c in COLUMNS)})" if entries else None


def _known(state: SourceState, root: Path) -> dict[str, list[tuple[str, str]]]:
    """Each name's digests and stamps, oldest first."""
    entries = [(file.name, file.digest, "") for file in state.consumed]
    if state.known_files:
        with engine.connect() as con:
            entries += con.execute(state.known_files.query(root)).fetchall()
    known = defaultdict(list)
    for name, digest, stamp in entries:
        known[name].append((digest, stamp))
    return known
