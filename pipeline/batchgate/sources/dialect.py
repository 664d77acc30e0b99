"""Work out a delimited file's separator and header, and whether DuckDB can take the file as it is."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from batchgate.policy.model import Table
from batchgate.sources import header, limits
from batchgate.sources.context import Header, ReadContext
from batchgate.sources.encoding import CHUNK_BYTES, open_to_scan
from batchgate.sources.faults import Unreadable
from batchgate.sources.scanner import TOO_LONG, Record, scan

SEPARATORS = (",", ";", "\t", "|")
RARE_SEPARATORS = ("\x1f", "\x01", "^", "~")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Header
    width: int
    header_line: int
    """Records up to this line are not data. 0 when the data begins at once."""
    has_a_plain_start: bool
    """At most a one-line header comes before the data."""


@dataclass(frozen=True)
class Survey:
    lines: int
    line_end: str
    is_regular: bool
    is_ascii: bool
    """As far as it is regular."""


def detect(context: ReadContext, name: str, path: Path, extension: str) -> Dialect:
    table = context.table
    announced = _announced_separator(path)
    usual = ("\t", *SEPARATORS) if extension in ("tsv", "tab") else SEPARATORS
    given = table.read.delimiter or announced
    candidates = (given,) if given else (*usual, *RARE_SEPARATORS)
    if table.read.header is False:
        delimiter = next((mark for mark in candidates if _fits_the_columns(table, path, mark)), candidates[0])
        found = Dialect(delimiter, header.by_position(table), len(table.columns), int(bool(announced)), not announced)
    else:
        found = _with_a_header(context, name, path, candidates)
    if found.delimiter != "," and not table.read.delimiter:
        context.note(name, f"fields are separated by {found.delimiter!r}")
    return found


def survey(path: Path, width: int) -> Survey:
    """Irregular: blank lines, mixed line ends, or spaces by a quote (finding: duckdb-csv-forms).

    Searching for blank lines is slow, so it covers only the file's two ends. One in between shows later, as a line
    that no record accounts for. In a file of one column it would pass for a record.
    """
    size = path.stat().st_size
    feeds = returns = pairs = 0
    is_regular, is_ascii, chunk = True, True, b""
    with open_to_scan(path) as file:
        while is_regular and (more := file.read(CHUNK_BYTES)):
            chunk = more + file.readline(limits.RECORD_BYTES)
            is_searched = width == 1 or not limits.MIB < file.tell() < size
            # Twice as fast as `count`.
            feeds += len(chunk) - len(chunk.replace(b"\n", b""))
            is_ascii = is_ascii and chunk.isascii()
            if b"\r" in chunk:
                returns += chunk.count(b"\r")
                pairs += chunk.count(b"\r\n")
            is_regular = (
                len(chunk) <= limits.RECORD_BYTES
                and not chunk.startswith((b"\n", b"\r"))
                and not (is_searched and re.search(b"\n\r" if returns else b"\n\n", chunk))
                and not (b'"' in chunk and (b'" "' in chunk or b'  "' in chunk))
                and not chunk.endswith(b"\x1a")
                and (returns == 0 or returns == pairs == feeds)
            )
    return Survey(feeds + (not chunk.endswith(b"\n")), "\r\n" if returns else "\n", is_regular, is_ascii)


def _announced_separator(path: Path) -> str | None:
    with path.open(encoding="utf-8-sig") as file:
        match = re.fullmatch(r'("?)sep=([^"\n])\1\2*\n?', file.readline(limits.COLUMNS), re.IGNORECASE)
    return match[2] if match else None


def _first_records(table: Table, path: Path, delimiter: str) -> list[Record]:
    last = max(limits.HEADER_SEARCH_LINES, table.read.header or 0)
    with scan(path, delimiter) as records:
        return list(takewhile(lambda record: record.line <= last, records))


def _fits_the_columns(table: Table, path: Path, delimiter: str) -> bool:
    filled = [record for record in _first_records(table, path, delimiter) if "".join(record.cells).strip()]
    width = len(table.columns)
    return bool(filled) and len(header.without_trailing_blanks(filled[0].cells)) <= width <= len(filled[0].fields)


def _with_a_header(context: ReadContext, name: str, path: Path, candidates: tuple[str, ...]) -> Dialect:
    table = context.table
    most, best = 0, None
    for delimiter in candidates:
        records = _first_records(table, path, delimiter)
        named, row = header.likeliest(table, ((r.line, r.cells) for r in records if not r.problem))
        if row and named > most:
            most, best = named, (delimiter, records, row)
        if most == len(table.columns):
            break
    if best is None:
        raise _why_no_header(table, name, _first_records(table, path, candidates[0]))
    delimiter, records, (line, cells) = best
    names = header.without_trailing_blanks(cells)
    if len(names) < len(cells):
        context.note(name, "ignored a separator at the end of the lines")
    matched = header.match(context, name, names, line)
    header.note_skipped_title(context, name, [(r.line, r.cells) for r in records if r.line < line], line, len(names))
    is_plain = line == 1 and not any("\n" in cell or "\r" in cell for cell in cells)
    return Dialect(delimiter, matched, len(names), line, is_plain)


def _why_no_header(table: Table, name: str, records: list[Record]) -> Unreadable:
    if records and (broken := records[-1]).problem and (broken.problem == TOO_LONG or len(records) == 1):
        return Unreadable.at(name, str(broken.problem), broken.line)
    if not any("".join(record.fields).strip() for record in records):
        return Unreadable.at(name, "the file is empty: it has not even a header. Ask for the file again.", 1)
    return header.not_found(table, name)
