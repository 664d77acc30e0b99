"""Find a table's files in the batch folder and take a private copy of each.

The digest, the rows and the failing lines then all come from the same bytes, whatever the sender does next.
"""

import os
import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from batchgate import digests, wording
from batchgate.layout import Layout, writable
from batchgate.policy.model import Table
from batchgate.policy.names import collision_key
from batchgate.report import InputFile
from batchgate.sources.faults import Fault, Unreadable

EXTENSIONS = ("csv", "tsv", "tab", "txt", "json", "jsonl", "ndjson", "parquet", "xlsx")
_KNOWN = "|".join(EXTENSIONS)


def is_named_for(table: str, file_name: str) -> bool:
    pattern = rf"{re.escape(collision_key(table))}(\.({_KNOWN})(\.gz|\.zip)?|\.zip)"
    return re.fullmatch(pattern, collision_key(file_name)) is not None


def is_clutter(name: str) -> bool:
    """Hidden files, macOS resource forks, and the lock file of an open workbook."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in name.split("/"))


@dataclass(frozen=True)
class Taken:
    name: str
    copy: Path
    original: Path
    stamp: tuple[int, ...]
    digest: Future[str]

    def describe(self) -> InputFile:
        return InputFile(name=self.name, size=self.copy.stat().st_size, digest=self.digest.result())

    def changes(self) -> list[Fault]:
        if _stamp(self.original) == self.stamp:
            return []
        return [Fault("the file changed while it was being read. Run again once it is complete.", self.name)]


class Batch:
    def __init__(self, folder: Path, copies: Path, hashing: ThreadPoolExecutor) -> None:
        self._folder = folder
        self._copies = copies
        self._hashing = hashing
        self._taken: dict[Path, Taken] = {}

    def take(self, name: str, table: Table) -> list[Taken]:
        paths = self._matching(table.source.file) if table.source and table.source.file else [self._named_for(name)]
        return [self._taken.get(path) or self._copy(path) for path in paths]

    @cached_property
    def _listing(self) -> list[str]:
        return sorted(path.name for path in self._folder.iterdir() if not path.is_dir())

    def _named_for(self, table: str) -> Path:
        found = [name for name in self._listing if is_named_for(table, name)]
        if len(found) > 1:
            raise Unreadable.at(
                None,
                f"{wording.listing(found)} could each be this table. Keep one, or choose with `from: {{file: …}}`.",
            )
        if not found:
            near = wording.nearest(f"{table}.csv", map(_storable, self._listing), cutoff=0.7)
            hint = f" The nearest is {near}." if near else ""
            raise Unreadable.at(
                None,
                f"The batch has no file named {table}.<{', '.join(EXTENSIONS)}>.{hint} "
                "Add it, or name it with `from: {file: …}`.",
            )
        return self._folder / found[0]

    def _matching(self, pattern: str) -> list[Path]:
        if (self._folder / pattern).is_file():
            return [self._folder / pattern]
        found = [
            path
            for path in sorted(self._folder.glob(_in_any_case(pattern)))
            if not path.is_dir()
            and not is_clutter(path.relative_to(self._folder).as_posix())
            # A workspace inside the batch folder holds copies of earlier batches.
            and not any(_is_workspace(self._folder / parent) for parent in path.relative_to(self._folder).parents[:-1])
        ]
        if not found:
            raise Unreadable.at(None, f"No file in the batch matches {pattern}. Add one, or correct `from`.")
        return found

    def _copy(self, path: Path) -> Taken:
        relative = path.relative_to(self._folder).as_posix()
        name = _storable(relative)
        if name != relative:
            raise Unreadable.at(name, "the file's name is not valid UTF-8. Rename the file.")
        if not path.is_file():
            raise Unreadable.at(name, "this is a broken link or not an ordinary file. Replace it with the file itself.")
        stamp = _stamp(path)
        copy = writable(self._copies / name)
        shutil.copyfile(path, copy)
        self._taken[path] = Taken(name, copy, path, stamp, self._hashing.submit(digests.of_file, copy))
        return self._taken[path]


def _in_any_case(pattern: str) -> str:
    """Or a part saved as .CSV would be left out without a word."""
    return re.sub(r"\[.+?\]|([A-Za-z])", lambda m: f"[{m[1].lower()}{m[1].upper()}]" if m[1] else m[0], pattern)


def _is_workspace(folder: Path) -> bool:
    return Layout(folder).ledger.exists()


def _storable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
