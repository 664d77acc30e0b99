"""Guess the separator and the header from a file's first rows. With a policy, the declared columns find both."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from batchgate.learn.draft import Setting
from batchgate.sources import limits
from batchgate.sources.cleaning import USUAL_NULLS
from batchgate.sources.dialect import RARE_SEPARATORS, SEPARATORS
from batchgate.sources.header import NumberedRow, without_trailing_blanks
from batchgate.sources.scanner import scan

_VALUE = re.compile(r"[^\w]*[0-9][0-9\W]*(T[0-9\W]+Z?)?|\S+@\S+\.\w+|(?i:true|false)|[A-Z]{1,4}-?[0-9]{4,}")
_PERIOD = re.compile(r"(19|20)[0-9]{2}([-/][0-9]{1,2}){0,2}")
_ROWS_THAT_MAY_BE_TITLES = 10


@dataclass(frozen=True)
class HeaderRow:
    names: list[str]
    read: dict[str, Setting]
    agreement: float = 1
    """The share of the lines that have as many fields as the header."""


def of_text(path: Path) -> HeaderRow | None:
    """None for a file with nothing in it."""
    readings = {mark: _first_rows(path, mark) for mark in (*SEPARATORS, *RARE_SEPARATORS)}
    guesses = [guess for mark, rows in readings.items() if (guess := _separated_by(mark, rows))]
    if guesses:
        return max(guesses, key=lambda guess: (guess.agreement, len(guess.names)))
    if not (filled := {mark: rows for mark, rows in readings.items() if rows}):
        return None
    mark, rows = max(filled.items(), key=lambda reading: len(reading[1][0][1]))
    if len(rows[0][1]) > 1:
        # The rows are ragged, and the reader will say where.
        return HeaderRow(rows[0][1], {"delimiter": mark}, agreement=0)
    mark = next((mark for mark, rows in filled.items() if all(len(cells) == 1 for _, cells in rows)), mark)
    found = of_rows(filled[mark])
    return found and HeaderRow(found.names, found.read | ({} if mark == "," else {"delimiter": mark}))


def of_rows(numbered: Sequence[NumberedRow]) -> HeaderRow | None:
    rows = [(line, [cell.strip() for cell in cells]) for line, cells in numbered if "".join(cells).strip()]
    if not rows:
        return None
    cells_of = [cells for _, cells in rows]
    fullest = max(map(_filled, cells_of))
    extent = _commonest([len(without_trailing_blanks(cells)) for cells in cells_of])
    full = [
        index
        for index, cells in enumerate(cells_of)
        if 2 * _filled(cells) >= fullest + (fullest > 2) and len(without_trailing_blanks(cells)) >= extent
    ][:_ROWS_THAT_MAY_BE_TITLES] or [0]
    labelled = (i for i in full if not _values_in(cells_of[i]) and _labels_values(cells_of[i], cells_of[i + 1 :]))
    # A block of `name,value` lines above the table shows by its values, or by the blank line that ends it.
    begins_with_values = bool(_values_in(cells_of[full[0]]))
    index = next((i for i in labelled if begins_with_values or (i and rows[i][0] > rows[i - 1][0] + 1)), full[0])
    line, cells = rows[index]
    if not _is_header(cells, cells_of[index + 1 :]):
        width = max(len(without_trailing_blanks(cells)) for cells in cells_of)
        return HeaderRow([f"column_{number}" for number in range(1, width + 1)], {"header": False})
    # The reader warns of a full line above the header, unless the header's line is pinned.
    must_pin = any(_filled(above) >= max(_filled(cells), 2) for above in cells_of[:index])
    return HeaderRow(without_trailing_blanks(cells), {"header": line} if must_pin else {})


def _first_rows(path: Path, mark: str) -> list[NumberedRow]:
    with scan(path, mark) as records:
        first = takewhile(lambda record: record.line <= limits.HEADER_SEARCH_LINES, records)
        rows = [(record.line, record.cells) for record in first if not record.problem and "".join(record.cells).strip()]
    return [(line, cells) for line, cells in rows if line > 1 or not cells[0].lower().startswith("sep=")]


def _separated_by(mark: str, rows: list[NumberedRow]) -> HeaderRow | None:
    if not rows or (width := _commonest([len(cells) for _, cells in rows])) == 1:
        return None
    # A separator at the end of the lines may be on the header alone, or on all but the header.
    width = _commonest([len(without_trailing_blanks(cells)) for _, cells in rows if len(cells) == width])
    fitting = [(line, cells) for line, cells in rows if len(cells) >= width]
    found = of_rows(fitting)
    if found is None or (found.read.get("header") is False and fitting[0] != rows[0]):
        return None
    agreeing = sum(len(without_trailing_blanks(cells)) <= len(found.names) <= len(cells) for _, cells in rows)
    pinned: dict[str, Setting] = {"delimiter": mark} if found.read.get("header") is False else {}
    return HeaderRow(found.names, found.read | pinned, agreeing / len(rows))


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Years may be names too, as in `country,2025,2026`."""
    return _labels_values(cells, below) or all(
        _PERIOD.fullmatch(cells[position]) and not _mostly(_PERIOD, position, below) for position in _values_in(cells)
    )


def _labels_values(cells: list[str], below: list[list[str]]) -> bool:
    labels = (i for i, cell in enumerate(cells) if any(map(str.isalpha, cell)) and cell not in USUAL_NULLS)
    return any(not _VALUE.fullmatch(cells[position]) and _mostly(_VALUE, position, below) for position in labels)


def _values_in(cells: list[str]) -> list[int]:
    return [position for position, cell in enumerate(cells) if _VALUE.fullmatch(cell)]


def _mostly(shape: re.Pattern[str], position: int, rows: list[list[str]]) -> bool:
    column = [cells[position] for cells in rows if position < len(cells) and cells[position]]
    return 2 * sum(shape.fullmatch(cell) is not None for cell in column) > len(column)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _commonest(numbers: list[int]) -> int:
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number))
