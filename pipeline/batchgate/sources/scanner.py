"""Walk delimited text record by record, knowing the physical line of each (finding: duckdb-csv-lines).

DuckDB parses the fields of every file. This finds headers, names broken records, and rewrites irregular files.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from batchgate.sources import limits

TOO_LONG = f"the record is over {limits.RECORD_BYTES // limits.MIB} MiB, the limit. Look for an unclosed quote."
_UNCLOSED = "a quote opens here and never closes, so the file is cut short or the quote is stray. Correct the file."
_STRAY = 'text follows a closing quote. Inside a quoted field, a quote is written twice ("").'
_TO_THE_CLOSING_QUOTE = re.compile(r'(?:[^"]++|"")*+"')


@dataclass(slots=True)
class Record:
    line: int
    fields: list[str]
    """As written, quotes included."""
    problem: str | None = None

    @property
    def cells(self) -> list[str]:
        return [field[1:-1].replace('""', '"') if field.startswith('"') else field for field in self.fields]


class Scanner:
    def __init__(self, file: TextIO, delimiter: str) -> None:
        self._file = file
        self._delimiter = delimiter
        self._line = 0
        mark = re.escape(delimiter)
        padding = "" if delimiter == " " else " *+"
        self._opening = re.compile(f'{padding}"')
        self._bare = re.compile(rf"[^{mark}\r\n]*+")
        self._after_quote = re.compile(padding)
        field = rf'(?:"(?:[^"]++|"")*+"|[^"{mark}]*+)'
        self._is_tidy = re.compile(f"{field}(?:{mark}{field})*+").fullmatch
        self._tidy_fields = re.compile(f"({field}){mark}").findall

    def __iter__(self) -> Iterator[Record]:
        while text := self._next_line():
            if len(text) > limits.RECORD_BYTES:
                yield Record(self._line, [], TOO_LONG)
                return
            content = text.rstrip("\r\n")
            if '"' not in content:
                yield Record(self._line, content.split(self._delimiter))
            elif self._is_tidy(content):
                yield Record(self._line, self._tidy_fields(content + self._delimiter))
            else:
                record = self._field_by_field(text)
                yield record
                if record.problem == TOO_LONG:
                    return

    def _next_line(self) -> str:
        self._line += 1
        return self._file.readline(limits.RECORD_BYTES + 1)

    def _field_by_field(self, text: str) -> Record:
        record, at, size = Record(self._line, []), 0, len(text)
        while True:
            if opening := self._opening.match(text, at):
                pieces, at = ['"'], opening.end()
                while not (closing := _TO_THE_CLOSING_QUOTE.match(text, at)):
                    pieces.append(text[at:])
                    text, at = self._next_line(), 0
                    size += len(text)
                    if not text or size > limits.RECORD_BYTES:
                        record.problem = TOO_LONG if text else _UNCLOSED
                        return record
                record.fields.append("".join(pieces) + closing[0])
                rest = self._after_quote.match(text, closing.end())
            elif rest := self._bare.match(text, at):
                record.fields.append(rest[0])
            at = rest.end() if rest else at
            if not text.startswith(self._delimiter, at):
                record.problem = _STRAY if text[at:].strip("\r\n") else None
                return record
            at += 1


@contextmanager
def scan(path: Path, delimiter: str) -> Iterator[Iterator[Record]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield iter(Scanner(file, delimiter))
