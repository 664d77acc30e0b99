"""Parquet. Its values pass through text, so that they meet the same exact typing as any other cell."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from batchgate import quoting
from batchgate.policy.types import MAX_PRECISION
from batchgate.sources import header
from batchgate.sources.context import DataFile, OpenFile, ReadContext, cell_list
from batchgate.sources.faults import Unreadable

_DAMAGED = "this is not a complete Parquet file, so it is cut short or damaged. Ask for the file again."

MARKED_CELL = pa.struct([("_bg_text", pa.large_string()), ("_bg_is_typed", pa.bool_())])
"""How a database's cells arrive. One column may hold both numbers and text, and only text has a spelling."""


def open_parquet(context: ReadContext, file: DataFile) -> OpenFile:
    try:
        # Names come from Arrow: DuckDB renames those that differ only in case (finding: duckdb-parquet).
        with file.path.open("rb") as content:
            parquet = pq.ParquetFile(content)
            fields, scan = list(parquet.schema_arrow), quoting.parquet([file.path])
            if any(column.physical_type == "INT96" for column in parquet.schema):
                scan = quoting.parquet([file.path], "int96_as = 'timestamp_ns'")
        kinds = [described[1] for described in context.con.execute(f"DESCRIBE FROM {scan}").fetchall()]
    except (pa.ArrowException, OSError, UnicodeError, duckdb.Error) as error:
        raise Unreadable.at(file.name, _DAMAGED, detail=error) from None
    matched = header.match(context, file.name, [field.name for field in fields], None)
    for column, position in matched.positions.items():
        if getattr(fields[position].type, "precision", 0) > MAX_PRECISION:
            raise Unreadable.at(
                file.name, f"'{column}' is a decimal of over {MAX_PRECISION} digits. Export it narrower, or as text."
            )

    aliases = ", ".join(f"f{position}" for position in range(len(fields)))
    parts = [
        (f"f{position}._bg_text", f"f{position}._bg_is_typed")
        if field.type == MARKED_CELL
        else (as_text(f"f{position}", kind), str(kind not in ("VARCHAR", "BLOB")))
        for position, (field, kind) in enumerate(zip(fields, kinds, strict=True))
    ]
    cells = cell_list(context.table, matched, lambda position, _: parts[position][0])
    typed = cell_list(context.table, matched, lambda position, _: parts[position][1], "n")
    select = f"SELECT {cells}, {typed}, FALSE AS blank"
    return OpenFile(
        file.name,
        matched,
        f"{select} FROM {scan} AS source({aliases})",
        lambda: f"{select}, line FROM {scan} WITH ORDINALITY AS source({aliases}, line)",
        is_typed=True,
    )


def as_text(field: str, kind: str) -> str:
    if kind in ("FLOAT", "DOUBLE"):
        # The shortest form of a large float pads with zeros, and so is another whole number.
        is_large = f"abs({field}) BETWEEN {2**24 if kind == 'FLOAT' else 2**53} AND 1e38"
        return f"CASE WHEN {is_large} THEN printf('%.0f', {field}::DOUBLE) ELSE {field}::VARCHAR END"
    if kind == "BLOB":
        return f"decode({field})"
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "VARIANT")):
        return f"CASE WHEN {field} IS NOT NULL THEN to_json({field})::VARCHAR END"
    return f"{field}::VARCHAR"
