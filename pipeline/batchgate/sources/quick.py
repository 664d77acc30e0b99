"""The fast path: one pass from a clean file to typed Parquet, given up at the first cell that needs more."""

from pathlib import Path

import duckdb

from batchgate import engine, quoting
from batchgate.sources import literals, spellings
from batchgate.sources.cleaning import Cleaning
from batchgate.sources.context import ReadContext

_GIVE_UP = "error('not a clean file')"


def try_typing(context: ReadContext, records: str, timezone: str, out: Path) -> int | None:
    """The number of rows written, or None when the file needs the careful path."""
    table = context.table
    typed = []
    for index, (name, column) in enumerate(table.columns.items()):
        if spellings.pinned(column, table.read):
            return None
        cell = f"c{index}"
        untouched = Cleaning(column, table.read).needs_none(cell)
        value = literals.everyday_value(cell, column.type, timezone)
        exact = f"coalesce(CASE WHEN {untouched} THEN {value} END, {_GIVE_UP})"
        typed.append(f"CASE WHEN {cell} IS NOT NULL THEN {exact} END AS {quoting.name(name)}")
    query = f"SELECT {', '.join(typed)} FROM ({records}) WHERE CASE WHEN blank THEN {_GIVE_UP} ELSE TRUE END"
    try:
        return engine.write_in_order(context.con, query, out)
    except duckdb.Error:
        # The careful path meets the same error again, and knows what to say about it.
        out.unlink(missing_ok=True)
        return None
