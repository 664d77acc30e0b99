"""Answer one SELECT over a publication, without letting it write or read anything else."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from batchgate import engine, quoting
from batchgate.errors import RequestError
from batchgate.evidence.rows import MASK
from batchgate.manifest import PublishedTable

_STAND_IN = re.compile(re.escape(MASK) + "[0-9a-f]{16}")


@dataclass(frozen=True)
class QueryResult:
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    is_cut_short: bool
    masked: tuple[str, ...]
    """The sensitive columns that the query names or returns. It saw stand-ins for their values."""


@dataclass(frozen=True)
class Snapshot:
    root: Path
    tables: Mapping[str, PublishedTable]
    audit_views: Sequence[tuple[str, str]]
    timezone: str


def answer(snapshot: Snapshot, sql: str, *, limit: int | None, reveal: bool) -> QueryResult:
    files = [snapshot.root / file.path for table in snapshot.tables.values() for file in table.files]
    if gone := [path for path in files if not path.exists()]:
        raise RequestError(f"{gone[0]} is no longer in the workspace, so this data cannot be read.")
    with engine.connect(timezone=snapshot.timezone) as con:
        con.execute("CREATE SCHEMA published; CREATE SCHEMA audit; SET search_path = 'published'")
        for name, table in snapshot.tables.items():
            rows = table.query(snapshot.root) if reveal else _masked(table, snapshot.root)
            con.execute(f"CREATE VIEW {quoting.name('published', name)} AS {rows}")
        for name, query in snapshot.audit_views:
            con.execute(f"CREATE VIEW {name} AS {query}")
        engine.close_off(con, files)
        known = [*(f"published.{name}" for name in snapshot.tables), *(name for name, _ in snapshot.audit_views)]
        columns, found = _fetch(con, sql, limit, known)
    sensitive = {c.name for table in snapshot.tables.values() for c in table.columns if c.sensitive and not reveal}
    masked = tuple(sorted(name for name in sensitive if name in columns or name.lower() in sql.lower()))
    shown = found[:limit]
    if sensitive:
        shown = [tuple(MASK if isinstance(v, str) and _STAND_IN.fullmatch(v) else v for v in row) for row in shown]
    return QueryResult(columns, shown, len(found) > len(shown), masked)


_SALT = secrets.token_hex(16)


def _masked(table: PublishedTable, root: Path) -> str:
    """Equal values get equal stand-ins, so joins, groups and counts stay right."""
    stand_ins = [
        f"'{MASK}' || left(sha256('{_SALT}' || {quoting.name(column.name)}), 16) AS {quoting.name(column.name)}"
        for column in table.columns
        if column.sensitive
    ]
    return f"SELECT * REPLACE ({', '.join(stand_ins)}) FROM ({table.query(root)})" if stand_ins else table.query(root)


def _fetch(
    con: engine.Connection, sql: str, limit: int | None, tables: list[str]
) -> tuple[tuple[str, ...], list[tuple[Any, ...]]]:
    try:
        statements = con.extract_statements(sql)
        # A PIVOT with no IN list expands to a CREATE TYPE and a SELECT, and is refused with the rest.
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise RequestError("`query` runs one SELECT. It cannot change anything.")
        with engine.read_only(con):
            con.execute(sql)
            columns = tuple(column[0] for column in con.description)
            return columns, con.fetchall() if limit is None else con.fetchmany(limit + 1)
    except duckdb.Error as error:
        if engine.is_fatal(error):
            raise
        known = f"{', '.join(tables[:-1])} and {tables[-1]}"
        raise RequestError(f"The query failed: {error}\nThe tables are {known}.") from None
