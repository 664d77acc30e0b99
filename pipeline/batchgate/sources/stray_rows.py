"""Rows that read as data but probably are not."""

import re
from pathlib import Path

from batchgate import engine, quoting
from batchgate.engine import ROW
from batchgate.sources import limits
from batchgate.sources.cells import WrittenCells
from batchgate.sources.context import ReadContext
from batchgate.sources.faults import Fault

_TOTAL = re.compile(r"(grand )?(total[es]?|sum(me)?|gesamt|totaal):?", re.IGNORECASE)
_REPEATED = "the header is repeated here, as when files are joined. Remove the line, or send the files apart."


def warn_of_a_total(context: ReadContext, loaded: Path, rows: int, rows_before: int = 0) -> None:
    """It may be data, so it is not dropped. But it would double every sum."""
    texts = [name for name, column in context.table.columns.items() if column.type.kind == "text"]
    if not texts or rows_before + rows < 2:
        return
    last = engine.row(
        context.con, f"SELECT {quoting.names(texts)} FROM {quoting.parquet([loaded])} LIMIT 1 OFFSET {rows - 1}"
    )
    if len(filled := [cell for cell in last if cell]) == 1 and _TOTAL.fullmatch(filled[0]):
        context.warnings.append(
            f"{context.name}: the last row looks like a total, and was read as data. "
            "If it is one, remove it, or set it aside with a check that has `on_fail: quarantine`."
        )


def repeated_headers(context: ReadContext, loaded: Path, cells: WrittenCells) -> list[Fault]:
    """Where a column is not text, its name fails `type`. In a table of text alone, nothing else would notice."""
    columns = context.table.columns
    if len(columns) < 2 or any(column.type.kind != "text" for column in columns.values()):
        return []

    def is_header(values: list[str]) -> str:
        def loosely(text: str) -> str:
            return f"replace(lower(trim({text}, ' ' || chr(65279))), '_', ' ')"

        pairs = zip(values, columns, strict=True)
        return quoting.all_of([f"{loosely(value)} = {loosely(quoting.text(name))}" for value, name in pairs])

    typed = is_header([quoting.name(name) for name in columns])
    if not context.con.execute(f"FROM {quoting.parquet([loaded])} WHERE {typed} LIMIT 1").fetchall():
        return []
    written = is_header([f"c{index}" for index in range(len(columns))])
    query = f"SELECT file, line FROM {cells.relation} WHERE {written} ORDER BY {ROW} LIMIT {limits.LISTED_FAULTS}"
    return [Fault(_REPEATED, file, line) for file, line in context.con.execute(query).fetchall()]
