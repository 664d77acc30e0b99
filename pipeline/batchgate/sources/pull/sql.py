"""A table or a query of a SQLite or PostgreSQL database."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from batchgate import quoting
from batchgate.policy.model import Table
from batchgate.policy.sources.sql import SqlSource
from batchgate.sources import header
from batchgate.sources.pull import sql_query, sql_rows
from batchgate.sources.pull.contract import Pull, Pulled, SourceError
from batchgate.sources.pull.secrets import Secrets
from batchgate.sources.pull.sql_database import Database, Field
from batchgate.sources.pull.sql_postgres import Postgres
from batchgate.sources.pull.sql_query import Statement
from batchgate.sources.pull.sql_sqlite import Sqlite


def instance(table: Table, home: Path) -> str:
    source, secrets = _source(table), Secrets(home)
    with secrets.guarding("Reading the database's URL"):
        place = _database(source, home, secrets).instance
    # One table's watermark would skip another's rows.
    return f"{place} ({'.'.join(filter(None, [source.schema_name, source.table]))})" if source.table else place


def pull(request: Pull) -> Pulled:
    source, secrets = _source(request.table), Secrets(request.home)
    path = request.out.with_name(f"{request.out.name}.parquet")
    with secrets.guarding(f"Reading '{request.name}' from its database"):
        database = _database(source, request.home, secrets)
        statement = Statement()
        if source.query:
            rows = sql_query.bound(source.query, request, database, statement)
        else:
            rows = f"SELECT * FROM {quoting.name(*filter(None, [source.schema_name, source.table]))}"
        with _opened(database, request) as engine:
            fields = _describe(database, engine, statement, rows, request)
            # An undeclared column is never fetched. It keeps its name, which is all that `extra_columns` asks for.
            declared = set(map(header.folded, request.table.columns))
            fetched = [field for field in fields if header.folded(field.name) in declared]
            select = (
                f"WITH _bg_source({', '.join(field.alias for field in fields)}) AS (\n{rows}\n) "
                f"SELECT {', '.join(field.value for field in fetched) or 'NULL'} FROM _bg_source "
                f"WHERE {_in_window(database, fetched, request, statement)}"
            )
            with closing(sql_rows.fetch(engine, statement.clause(select))) as chunks:
                sql_rows.write(chunks, fields, fetched, path)
    return Pulled(path)


def _source(table: Table) -> SqlSource:
    if table.source is None or table.source.sql is None:
        raise ValueError("The table has no `sql` source.")
    return table.source.sql


def _database(source: SqlSource, home: Path, secrets: Secrets) -> Database:
    written = (source.url or secrets.get(env=source.url_env, secret=source.url_secret)).strip()
    where = source.url_env or source.url_secret or "the policy"
    malformed = SourceError(
        f"The database URL in {where} is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @ in the password as %40, or sqlite:///PATH."
    )
    try:
        url = sa.make_url(written)
        backend = url.get_backend_name()
        # Part of such a password would be taken for the host, and be looked up and recorded.
        if url.password is not None and re.search(r"://[^:]*:[^@]*@.*@", written, re.DOTALL):
            raise malformed
        if backend in ("postgresql", "postgres"):
            return Postgres(url, secrets)
    except (sa.exc.ArgumentError, ValueError):
        raise malformed from None
    if backend != "sqlite":
        raise SourceError(
            f"The URL in {where} is for neither SQLite nor PostgreSQL. "
            "For another database, use a `python` source that returns dlt's `sql_table`."
        )
    if url.host or not url.database:
        raise malformed
    return Sqlite(home / url.database)


@contextmanager
def _opened(database: Database, request: Pull) -> Iterator[sa.Engine]:
    engine = database.engine(request.timezone)
    try:
        yield engine
    except sa.exc.DBAPIError as error:
        problem = database.explain(error.orig or error)
        raise SourceError(f"Cannot read '{request.name}' from {database.instance}: {problem}") from error
    finally:
        engine.dispose()


def _describe(database: Database, engine: sa.Engine, statement: Statement, rows: str, request: Pull) -> Sequence[Field]:
    with engine.connect() as con:
        try:
            with con.execute(statement.clause(f"SELECT * FROM (\n{rows}\n) AS _bg_source LIMIT 0")) as result:
                described = [(column[0], column[1]) for column in result.cursor.description]
        except sa.exc.DBAPIError as error:
            # No row has been read yet, so the database's words quote no cell.
            if words := database.complaint(error.orig or error):
                raise SourceError(
                    f"Cannot read '{request.name}' from {database.instance}: {words}. "
                    "Check the source's `table`, `schema` or `query`, and the right to read them."
                ) from error
            raise
        if not described:
            raise SourceError(f"The source of '{request.name}' has no columns. Check its `table` or `query`.")
        return database.fields(con, described, _source(request.table))


def _in_window(database: Database, fields: Sequence[Field], request: Pull, statement: Statement) -> str:
    """dlt's own filter compares a cursor as the column stores it (finding: dlt-sql-cursor)."""
    window = request.window
    if window is None or window.since is None:
        return "TRUE"
    column = request.table.columns[window.column]
    named = [field for field in fields if field.name == window.column] or [
        field for field in fields if header.folded(field.name) == header.folded(window.column)
    ]
    # The reader reports a missing or doubled column. Only the reader can tell what text in a `format` means.
    if len(named) != 1 or (column.format and not named[0].is_typed):
        return "TRUE"
    [cursor] = named
    conditions = [database.in_window(cursor, window, request.timezone, statement)]
    # Such a word for null, -1 or 1900-01-01, would otherwise pass for an early value.
    for word in (*column.null_values, *request.table.read.null_values):
        if re.match(r"[+-]?[0-9]", word):
            spellings = f"{statement.bind(word)}, {statement.bind(f'{word}.0')}"
            conditions.append(f"CAST({cursor.value} AS text) IN ({spellings})")
    return quoting.any_of(conditions)
