"""A JSON document: a list of records, one record, or an object that wraps one list of them.

Its records are copied, as written, onto lines of their own, and then read as JSON Lines.
"""

import json
import re
from collections.abc import Iterator

from batchgate import wording
from batchgate.sources import encoding, header, limits
from batchgate.sources.context import DataFile, OpenFile, ReadContext
from batchgate.sources.faults import Unreadable
from batchgate.sources.json_lines import TOO_DEEP, open_lines

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def open_json_document(context: ReadContext, file: DataFile) -> OpenFile:
    path = encoding.as_utf8(context, file)
    with path.open(encoding="utf-8-sig") as content:
        start = content.read(2 * limits.RECORD_BYTES).lstrip()
    if _is_json_lines(start):
        return open_lines(context, file.name, path)
    if path.stat().st_size > limits.JSON_DOCUMENT_BYTES:
        limit = limits.JSON_DOCUMENT_BYTES // limits.MIB
        raise Unreadable.at(file.name, f"the document is over {limit:,} MiB, the limit. Send it as JSON Lines.")
    lines = context.new_file()
    try:
        with lines.open("w", encoding="utf-8") as out:
            # A raw line break can only be white space between tokens.
            out.writelines(
                r.replace("\n", " ") + "\n" for r in _records(context, file.name, path.read_text("utf-8-sig"))
            )
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg.lower()}), so the file is cut short or damaged."
        raise Unreadable.at(file.name, f"{problem} Correct it, or ask for it again.", error.lineno) from None
    except RecursionError:
        raise Unreadable.at(file.name, TOO_DEEP) from None
    return open_lines(context, file.name, lines)


def _is_json_lines(start: str) -> bool:
    first, _, rest = start.partition("\n")
    try:
        return isinstance(_DECODER.decode(first), dict) and bool(rest.strip())
    except (ValueError, RecursionError):
        return False


def _records(context: ReadContext, name: str, text: str) -> Iterator[str]:
    cursor = _Cursor(text)
    if text.startswith("[", cursor.at):
        yield from cursor.items()
    else:
        # Some tools write one indented object after another.
        objects = [cursor.value()]
        while cursor.at < len(text):
            objects.append(cursor.value())
        yield from _unwrapped(context, name, objects[0]) if len(objects) == 1 else objects
    if cursor.at < len(text):
        raise json.JSONDecodeError("Extra data", text, cursor.at)


def _unwrapped(context: ReadContext, name: str, document: str) -> Iterator[str]:
    if not document.startswith("{"):
        raise Unreadable.at(name, "the document holds no records. Send a list of objects.", 1)
    members = list(_Cursor(document).members())
    lists = [(key, value) for key, value in members if re.match(r"\[\s*[{\]]", value)]
    named = [(key, value) for key, value in lists if header.folded(key) == header.folded(context.name)]
    filled = named or [(key, value) for key, value in lists if value[1:-1].strip()] or lists[:1]
    declared = {header.folded(column) for column in context.table.columns}

    def fit(record: str) -> int:
        return len(declared.intersection(header.folded(key) for key, _ in _Cursor(record).members()))

    outer = 0 if named else fit(document)
    inner = max((fit(next(_Cursor(value).items(), "{}")) for _, value in filled), default=0)
    is_an_empty_reply = bool(filled) and not filled[0][1][1:-1].strip() and outer < len(declared)
    if not filled or (outer > inner and not is_an_empty_reply):
        yield document
    elif len(filled) > 1 or outer == inner > 0:
        # The keys may be data, so they stay out of the message.
        raise Unreadable.at(
            name,
            "the records could be at several places in the document. "
            "Give the table the name of the list that holds them, and this file in `from`.",
            detail=wording.listing([key for key, _ in filled]),
        )
    else:
        context.note(name, "read the records from a list inside the document")
        yield from _Cursor(filled[0][1]).items()


class _Cursor:
    """Steps through JSON text, giving each value as it is written."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.at = 0
        self._move_to(0)

    def value(self) -> str:
        start, end = self.at, _DECODER.raw_decode(self._text, self.at)[1]
        self._move_to(end)
        return self._text[start:end]

    def items(self) -> Iterator[str]:
        return (self.value() for _ in self._inside("[", "]"))

    def members(self) -> Iterator[tuple[str, str]]:
        for _ in self._inside("{", "}"):
            key = json.loads(self.value()).encode(errors="replace").decode()
            self._expect(":")
            yield key, self.value()

    def _inside(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        is_first = True
        while not self._text.startswith(closing, self.at):
            if not is_first:
                self._expect(",")
            is_first = False
            yield
        self._expect(closing)

    def _expect(self, mark: str) -> None:
        if not self._text.startswith(mark, self.at):
            raise json.JSONDecodeError(f"Expecting '{mark}'", self._text, self.at)
        self._move_to(self.at + 1)

    def _move_to(self, position: int) -> None:
        self.at = space.end() if (space := _SPACE.match(self._text, position)) else position
