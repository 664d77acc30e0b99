"""A workbook's sheets as rows of cells."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from batchgate.sources import limits, sheet_xml, unpack
from batchgate.sources.faults import Unreadable
from batchgate.sources.header import NumberedRow

_DAMAGE = (*unpack.DAMAGE, CalamineError, ElementTree.ParseError, KeyError, ValueError, OverflowError)
_DIGITS_A_SPREADSHEET_KEEPS = 15


class Sheet:
    def __init__(self, file: str, archive: zipfile.ZipFile, workbook: CalamineWorkbook, name: str) -> None:
        self.name = name
        self.facts = sheet_xml.inspect_sheet(archive, name)
        if self.facts.rows * self.facts.columns > limits.SHEET_CELLS or self.facts.columns > limits.COLUMNS:
            raise Unreadable.at(
                file,
                f"the sheet '{name}' spans over {limits.SHEET_CELLS:,} cells or {limits.COLUMNS:,} columns, the limit. "
                "Look for a stray cell far from the table.",
            )
        self._sheet = workbook.get_sheet_by_name(name)
        self.last_merged_line = max((end[0] + 1 for _, end in self._sheet.merged_cell_ranges or ()), default=0)

    def rows(self) -> Iterator[tuple[int, list[object]]]:
        """From the first row and column A, all of one width."""
        if self._sheet.start is None or self._sheet.end is None:
            return
        margin = [""] * self._sheet.start[1]
        width = max(self._sheet.end[1] + 1, self.facts.columns)
        error_rows = {row for row, _ in self.facts.errors}
        for row, cells in enumerate(self._sheet.iter_rows()):
            whole: list[object] = [*margin, *cells, *[""] * (width - len(margin) - len(cells))]
            if row in error_rows:
                whole = [self.facts.errors.get((row, column), cell) for column, cell in enumerate(whole)]
            yield row + 1, whole

    def first_rows(self, count: int) -> list[NumberedRow]:
        return [(line, [as_text(cell) for cell in cells]) for line, cells in islice(self.rows(), count)]


class Workbook:
    def __init__(self, file: str, archive: zipfile.ZipFile, workbook: CalamineWorkbook) -> None:
        self._file, self._archive, self._workbook = file, archive, workbook
        worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in worksheets]
        self.visible = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
        self.pads_with_zeros = sheet_xml.pads_with_zeros(archive)

    def sheet(self, name: str) -> Sheet:
        return Sheet(self._file, self._archive, self._workbook, name)


@contextmanager
def open_sheets(file: str, path: Path) -> Iterator[Workbook]:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as content:
            unzipped = sum(member.file_size for member in archive.infolist())
            unpack.refuse_a_bomb(file, unzipped, path.stat().st_size)
            if unzipped > limits.WORKBOOK_BYTES:
                limit = limits.WORKBOOK_BYTES // limits.MIB
                raise Unreadable.at(file, f"the workbook unzips to over {limit:,} MiB, the limit. Save it as CSV.")
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"wrong checksum for {damaged}")
            yield Workbook(file, archive, CalamineWorkbook.from_filelike(content))
    except BaseException as error:
        # A panic in calamine's Rust code is not an Exception, and has no class to import.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        message = "this is not a complete xlsx workbook. Save it again as .xlsx, or as CSV."
        raise Unreadable.at(file, message, detail=error) from None


def as_text(cell: object) -> str:
    """In the default spelling, with nothing rounded."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        if abs(cell) >= 10**_DIGITS_A_SPREADSHEET_KEEPS:
            # As the spreadsheet would show it. Its last digits are lost, so it will not pass for an integer.
            return f"{cell:.16E}"
        return str(int(cell)) if cell.is_integer() else repr(cell)
    if isinstance(cell, timedelta):
        hours, rest = divmod(cell, timedelta(hours=1))
        return f"{hours}{str(rest)[1:]}"
    return str(cell)
