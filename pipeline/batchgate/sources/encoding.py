"""Bring a text file to UTF-8 (finding: duckdb-encodings)."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from batchgate.sources import limits
from batchgate.sources.context import DataFile, ReadContext
from batchgate.sources.faults import Unreadable

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
CHUNK_BYTES = 64 * 1024
"""It stays in the processor's cache, and the allocator reuses it."""
_NAME_IT = "Name its encoding with `read: {encoding: …}`, or save it as UTF-8."


def as_utf8(context: ReadContext, file: DataFile) -> Path:
    """The result may begin with a byte order mark."""
    encoding = _announced(file.path) or context.table.read.encoding or _wide_without_a_mark(file.path)
    if encoding in (None, "utf-8", "utf-8-sig"):
        try:
            if not all(chunk.isascii() and b"\0" not in chunk for chunk in chunks(file.path)):
                for _ in _decoded(file, "utf-8"):
                    pass
            return file.path
        except _NotInEncoding as error:
            if encoding is not None or _has_utf8_sequences(file.path):
                problem = "the file is UTF-8 except for this line, so it is damaged or mixes encodings"
                raise Unreadable.at(file.name, f"{problem}. {_NAME_IT}", error.line) from None
    encoding = encoding or "cp1252"
    recoded = context.new_file()
    try:
        with recoded.open("w", encoding="utf-8", newline="") as out:
            out.writelines(_decoded(file, encoding))
    except _NotInEncoding as error:
        raise Unreadable.at(file.name, f"the text is not valid {encoding}. {_NAME_IT}", error.line) from None
    context.note(file.name, f"read as {encoding}")
    return recoded


class _NotInEncoding(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def open_to_scan(path: Path) -> BinaryIO:
    """After each read from the disk, Python waits its turn behind the thread that imports dlt. So they are few."""
    return path.open("rb", buffering=2 * limits.MIB)


def chunks(path: Path) -> Iterator[bytes]:
    with open_to_scan(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _decoded(file: DataFile, encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks(file.path):
            text = decoder.decode(chunk)
            if "\0" in text:
                raise Unreadable.at(
                    file.name,
                    "the file holds NUL bytes, so it is damaged or is not text. Ask for the file again.",
                    _first_bad_line(file.path, encoding),
                )
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise _NotInEncoding(_first_bad_line(file.path, encoding)) from None


def _first_bad_line(path: Path, encoding: str) -> int:
    line = 1
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            while text := file.readline(limits.MIB):
                if "\ufffd" in text or "\0" in text:
                    break
                line += text.endswith("\n")
    except UnicodeError:
        pass
    return line


def _announced(path: Path) -> str | None:
    start = next(chunks(path), b"")
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def _wide_without_a_mark(path: Path) -> str | None:
    """In UTF-16, every other byte of a Latin header is zero."""
    start = next(chunks(path), b"")[:8]
    even, odd = start[0::2], start[1::2]
    if even and odd and all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if even and odd and all(odd) and not any(even) else None


def _has_utf8_sequences(path: Path) -> bool:
    """Reading such a file as cp1252 would garble them without an error."""
    return any(not text.isascii() for text in codecs.iterdecode(chunks(path), "utf-8", errors="ignore"))
