"""What python-calamine does not tell about a sheet (finding: calamine-silent-cells)."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from batchgate.sources import limits

Position = tuple[int, int]
"""Row and column, from 0."""

_CELL = rb"<(?:\w+:)?c\b"
_FILLED_CELL = re.compile(_CELL + rb"""[^>]*?\br=["']([A-Z]+)([0-9]+)["'][^>]*(?<!/)>""")
_ERROR_OR_FORMULA = re.compile(
    _CELL + rb"""([^>]*\bt=["']e["'][^>]*(?<!/)|[^>]*(?<!/)(?=>\s*<(?:\w+:)?f\b))>(.*?)</(?:\w+:)?c>""", re.DOTALL
)
_VALUE = re.compile(rb"<(?:\w+:)?v\b[^>]*>([^<]+)</")
_ADDRESS = re.compile(rb"""\br=["']([A-Z]+)([0-9]+)""")
_ROW_END = re.compile(rb".*</(?:\w+:)?row>", re.DOTALL)


@dataclass
class SheetFacts:
    rows: int = 0
    columns: int = 0
    errors: dict[Position, str] = field(default_factory=dict)
    """Cells such as #DIV/0!, which calamine gives as empty."""
    never_calculated: list[Position] = field(default_factory=list)
    """Formulas with no stored result, which it gives as empty too."""


def inspect_sheet(archive: zipfile.ZipFile, sheet: str) -> SheetFacts:
    facts = SheetFacts()
    for rows in _whole_rows(archive, _member_of(archive, sheet)):
        if addresses := _FILLED_CELL.findall(rows):
            facts.rows = max(facts.rows, *(int(row) for row in {row for _, row in addresses}))
            facts.columns = max(facts.columns, *(_column(c) + 1 for c in {column for column, _ in addresses}))
        for attributes, content in _ERROR_OR_FORMULA.findall(rows):
            is_error, value = re.search(rb"""\bt=["']e["']""", attributes), _VALUE.search(content)
            if not is_error and (value or re.search(rb"""\bt=["'](str|inlineStr)["']""", attributes)):
                continue
            if not (address := _ADDRESS.search(attributes)):
                raise ValueError("a formula or error cell has no address")
            position = (int(address[2]) - 1, _column(address[1]))
            if is_error:
                facts.errors[position] = value[1].decode() if value else "#ERROR"
            else:
                facts.never_calculated.append(position)
    return facts


def pads_with_zeros(archive: zipfile.ZipFile) -> bool:
    """Whether a number format such as 00000 may show zeros that the cells do not hold."""
    styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    return re.search(rb"""formatCode=["']00[^."']*["']""", styles) is not None


def _member_of(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    [link] = [v for s in sheets if s.get("name") == sheet for key, v in s.attrib.items() if key.endswith("}id")]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    [target] = [each.attrib["Target"] for each in links if each.get("Id") == link]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _whole_rows(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    rest = b""
    with archive.open(member) as xml:
        while chunk := xml.read(4 * limits.MIB):
            rest += chunk
            if rows := _ROW_END.match(rest):
                yield rows[0]
                rest = rest[rows.end() :]
            elif len(rest) > 8 * limits.RECORD_BYTES:
                raise ValueError("a row never ends")


def _column(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number - 1
