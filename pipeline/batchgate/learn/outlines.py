"""Which tables a file holds, and the names of their columns."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from batchgate import engine, quoting
from batchgate.engine import Connection
from batchgate.learn import file_names, header_row
from batchgate.learn.draft import Setting
from batchgate.policy.model import Column, Table
from batchgate.policy.types import ColumnType
from batchgate.sources import encoding, limits
from batchgate.sources.context import DataFile, ReadContext
from batchgate.sources.faults import Unreadable
from batchgate.sources.folder import EXTENSIONS
from batchgate.sources.formats import open_file
from batchgate.sources.sheets import open_sheets
from batchgate.sources.unpack import unpack

_UNDECLARED = Table(columns={"unknown": Column.model_validate("text")}, extra_columns="ignore")
_ARROW_KINDS = {
    "integer": pa.types.is_integer,
    "float": pa.types.is_floating,
    "boolean": pa.types.is_boolean,
    "date": pa.types.is_date,
}
_AGREEMENT_OF_A_TABLE = 0.8
_WORDS_OF_A_SENTENCE = 6


@dataclass(frozen=True)
class Outline:
    names: list[str]
    read: dict[str, Setting] = field(default_factory=dict)
    part: str | None = None
    """The sheet, list or zip member, where the file holds several tables."""
    is_found_by_name: bool = False
    """The reader finds the part only if the table has its name."""
    stored_types: dict[str, ColumnType] = field(default_factory=dict)


def outlines_of(con: Connection, scratch: Path, name: str, copy: Path) -> list[Outline]:
    """Empty when the file holds no table. Raises Unreadable."""
    context = ReadContext(con, "", _UNDECLARED, scratch)
    files = [file for file in unpack(context, name, copy) if file.name == name or file_names.is_data(file.name)]
    members = [(file, _of_file(context, file)) for file in files]
    if len({tuple(frozenset(outline.names) for outline in found) for _, found in members}) == 1:
        return members[0][1]
    return [
        replace(outline, part=file_names.split(PurePosixPath(file.name).name)[0], is_found_by_name=True)
        for file, found in members
        for outline in found[:1]
    ]


def _of_file(context: ReadContext, file: DataFile) -> list[Outline]:
    with file.path.open("rb") as content:
        start = content.read(5)
    if not start:
        return []
    try:
        if file.extension == "parquet" or start == b"PAR1\x15":
            return [_of_parquet(file)]
        if file.extension == "xlsx" or start.startswith(b"PK\x03\x04"):
            return _of_workbook(file)
        if file.extension in ("json", "jsonl", "ndjson"):
            return _of_json(context, file)
    except (pa.ArrowException, duckdb.InvalidInputException):
        # The reader knows what to say of a damaged file.
        open_file(context, file)
        raise Unreadable.at(file.name, "the file is damaged. Ask for it again.") from None
    return _of_text(context, file)


def _of_text(context: ReadContext, file: DataFile) -> list[Outline]:
    may_be_prose = file.extension == "txt" or file.extension not in EXTENSIONS
    if (found := header_row.of_text(encoding.as_utf8(context, file))) is None:
        return []
    is_tabular = len(found.names) > 1 and found.agreement >= _AGREEMENT_OF_A_TABLE and not _is_prose(found.names)
    return [Outline(found.names, found.read)] if is_tabular or not may_be_prose else []


def _of_workbook(file: DataFile) -> list[Outline]:
    with open_sheets(file.name, file.path) as workbook:
        tops = {name: workbook.sheet(name).first_rows(limits.HEADER_SEARCH_LINES) for name in workbook.visible}
    headers = {name: found for name, top in tops.items() if (found := header_row.of_rows(top))}
    # Beside a real table, a sheet with one column holds notes.
    tables = {name: found for name, found in headers.items() if sum(map(bool, found.names)) > 1} or headers
    outlines = []
    for name, found in tables.items():
        pinned: dict[str, Setting] = {"sheet": name} if len(tops) > 1 else {}
        is_used = [any(cells[position] for _, cells in tops[name]) for position in range(len(found.names))]
        names = [column for column, used in zip(found.names, is_used, strict=True) if column or used]
        outlines.append(Outline(names, found.read | pinned, part=name if len(tables) > 1 else None))
    return outlines


def _of_parquet(file: DataFile) -> Outline:
    with file.path.open("rb") as content:
        fields = list(pq.read_schema(content))
    stored = {}
    for each in fields:
        with suppress(ValueError):
            stored[each.name] = ColumnType.parse(_type_of(each.type))
    return Outline([each.name for each in fields], stored_types=stored)


def _type_of(stored: pa.DataType) -> str:
    if pa.types.is_decimal(stored):
        return f"decimal({stored.precision},{stored.scale})"
    if pa.types.is_timestamp(stored):
        return "timestamptz" if stored.tz else "timestamp"
    return next((kind for kind, is_so in _ARROW_KINDS.items() if is_so(stored)), "")


def _of_json(context: ReadContext, file: DataFile) -> list[Outline]:
    plain = context.new_file()
    with encoding.as_utf8(context, file).open(encoding="utf-8-sig") as text, plain.open("w", encoding="utf-8") as out:
        is_list = text.read(limits.MIB).lstrip().startswith("[")
        text.seek(0)
        out.writelines(iter(lambda: text.read(limits.MIB), ""))
    largest = 2 * limits.RECORD_BYTES
    if file.extension == "json" and not is_list:
        largest += min(plain.stat().st_size, limits.JSON_DOCUMENT_BYTES)
    options = f"format = '{'array' if is_list else 'unstructured'}', maximum_object_size = {largest}"
    records = f"(SELECT json FROM read_json_objects({quoting.file(plain)}, {options}, hive_partitioning = false))"
    is_one_object = (
        file.extension == "json" and not is_list and engine.value(context.con, f"SELECT count(*) = 1 FROM {records}")
    )
    members = f"(SELECT member.key, member.value FROM {records}, json_each(json) AS member)"
    wrapped = f"SELECT key FROM {members} WHERE json_type(value, '$[0]') = 'OBJECT' ORDER BY key"
    if not (lists := [key for (key,) in context.con.execute(wrapped).fetchall()] if is_one_object else []):
        return _of_records(context.con, records)
    return [
        replace(outline, part=key, is_found_by_name=True) if len(lists) > 1 else outline
        for key in lists
        for outline in _of_records(
            context.con, f"(SELECT unnest(value -> '$[*]') AS json FROM {members} WHERE key = {quoting.text(key)})"
        )
    ]


def _of_records(con: Connection, records: str) -> list[Outline]:
    keys = con.execute(
        f"""SELECT name, count(*) FROM (
                SELECT unnest(names) AS name, generate_subscripts(names, 1) AS place
                FROM (SELECT json_keys(json) AS names FROM {records}))
            GROUP BY name ORDER BY max(place), name"""
    ).fetchall()
    is_sparse = len({count for _, count in keys}) > 1
    return [Outline([name for name, _ in keys], {"sparse": True} if is_sparse else {})] if keys else []


def _is_prose(names: list[str]) -> bool:
    return any(len(name.split()) >= _WORDS_OF_A_SENTENCE or name.endswith((".", "!")) for name in names)
