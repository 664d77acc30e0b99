"""Match a file's names to the declared columns, and find the header among its first rows."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from batchgate import wording
from batchgate.policy.model import Table
from batchgate.sources import limits
from batchgate.sources.context import Header, ReadContext
from batchgate.sources.faults import Unreadable

NumberedRow = tuple[int, list[str]]


def folded(name: str) -> str:
    return re.sub(r"[\s_]", " ", unicodedata.normalize("NFC", " ".join(name.split())).casefold())


def likeliest(table: Table, rows: Iterable[NumberedRow]) -> tuple[int, NumberedRow | None]:
    """The first of the rows that name the most declared columns, and how many that is."""
    declared = {folded(column) for column in table.columns}
    pinned = None if isinstance(table.read.header, bool) else table.read.header
    best: tuple[int, NumberedRow | None] = (0, None)
    for line, cells in rows:
        named = len(declared.intersection(map(folded, cells))) if pinned in (None, line) else 0
        if named > best[0]:
            best = (named, (line, cells))
        if named == len(declared):
            break
    return best


def not_found(table: Table, file: str) -> Unreadable:
    pinned = None if isinstance(table.read.header, bool) else table.read.header
    searched = (
        f"line {pinned} names none" if pinned else f"none of the first {limits.HEADER_SEARCH_LINES} lines names any"
    )
    return Unreadable.at(
        file,
        f"no header was found: {searched} of the columns {wording.listing(list(table.columns))}. "
        "Check the names and `read: {delimiter: …}`. For a file without one, set `read: {header: false}`.",
        pinned or 1,
    )


def by_position(table: Table) -> Header:
    return Header({column: position for position, column in enumerate(table.columns)}, (), ())


def match(
    context: ReadContext, file: str, names: Sequence[str], line: int | None, margins: Iterable[int] = ()
) -> Header:
    table = context.table
    if len(names) > limits.COLUMNS:
        raise Unreadable.at(file, f"the file has over {limits.COLUMNS:,} columns, the limit. Split it.", line)
    exact = {name: position for position, name in enumerate(names) if name in table.columns}
    loose = defaultdict(list)
    for position, name in enumerate(names):
        if name not in exact:
            loose[folded(name)].append(position)
    positions, times = dict(exact), Counter(names)
    for column in table.columns:
        candidates = [] if column in exact else loose.pop(folded(column), [])
        if len(candidates) > 1 or times[column] > 1:
            raise Unreadable.at(file, f"the header has '{column}' more than once. Rename or remove the copy.", line)
        if candidates:
            positions[column] = candidates[0]
    if respelled := [column for column in positions if column not in exact]:
        context.note(file, f"matched in another case or spacing: {wording.listing(respelled)}")
    # A row that matches this little may be data, and its cells must not reach the ledger.
    is_surely_a_header = len(positions) >= max(len(table.columns) / 2, min(len(table.columns), 2))
    missing = tuple(column for column in table.columns if column not in positions)

    def can_be_named(name: str) -> bool:
        return bool(name.strip()) and (is_surely_a_header or wording.nearest(name, missing, cutoff=0.75) is not None)

    used = {*positions.values(), *margins}
    extra = [
        name.strip()[:80] if can_be_named(name) else f"(column {position + 1})"
        for position, name in enumerate(names)
        if position not in used
    ]
    if table.extra_columns != "ignore" and (twice := [name for name, n in Counter(extra).items() if n > 1]):
        raise Unreadable.at(
            file, f"the header has '{twice[0]}' more than once. Rename the copy, or set `extra_columns: ignore`.", line
        )
    return Header(positions, missing, tuple(extra))


def without_trailing_blanks(cells: Sequence[str]) -> list[str]:
    kept = list(cells)
    while kept and not kept[-1].strip():
        kept.pop()
    return kept


def note_skipped_title(context: ReadContext, file: str, above: Sequence[NumberedRow], line: int, width: int) -> None:
    if line > 1:
        context.note(file, f"skipped {wording.count(line - 1, 'line')} above the header")
    if not isinstance(context.table.read.header, bool | None):
        return
    named, earlier = likeliest(context.table, above)
    if earlier and named >= 2 and any(number > earlier[0] and "".join(cells).strip() for number, cells in above):
        raise Unreadable.at(
            file,
            f"this line and line {line} both look like the header, and the rows between would be lost. "
            "Send the two parts as separate files, or choose with `read: {header: LINE}`.",
            earlier[0],
        )
    full = [number for number, cells in above if sum(bool(cell.strip()) for cell in cells) >= max(width, 2)]
    if full:
        context.warnings.append(
            f"{file}:{full[0]}: this line is above the header and was skipped, but is as full as a data row. "
            f"If it is no data, set `read: {{header: {line}}}`."
        )
