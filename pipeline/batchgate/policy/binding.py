"""Try a policy's SQL on empty tables, so that a wrong name or type is an error in the policy and not in a run."""

from collections.abc import Iterator

import duckdb

from batchgate import engine, quoting, wording
from batchgate.engine import Connection
from batchgate.policy.document import Problem
from batchgate.policy.model import Policy
from batchgate.policy.sql import PolicySql

_ONLY_TABLES = "Policy SQL reads only the policy's tables, not files or DuckDB's catalog. Declare the data as a table."
_INTERNAL = ("duckdb_", "pg_", "pragma_", "sqlite_")
_NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL", "FLOAT", "DOUBLE")


def sql_problems(policy: Policy) -> Iterator[Problem]:
    written = [
        (name, index, key, sql)
        for name, table in policy.tables.items()
        for index, check in enumerate(table.checks)
        for key, sql in check.written_sql.items()
    ]
    if not written:
        return
    variables = {"reference_date": "NULL::DATE", "reference_time": "NULL::TIMESTAMPTZ"}
    variables |= {name: f"NULL::{param.type.sql}" for name, param in policy.params.items()}
    with engine.connect() as con:
        for name, table in policy.tables.items():
            columns = ", ".join(f"{quoting.name(column)} {rules.type.sql}" for column, rules in table.columns.items())
            con.execute(f"CREATE TABLE {quoting.name(name)} ({columns})")
        engine.close_off(con)
        declared = {name.lower() for name in policy.tables}
        for name, index, key, sql in written:
            is_internal = any(table.startswith(_INTERNAL) for table in sql.tables - declared)
            whole_row = {"*", name.lower()} - {column.lower() for column in policy.tables[name].columns}
            if key in ("assert", "where") and sql.outer_names & whole_row:
                yield ("tables", name, "checks", index, key), "Name the columns here. For whole rows, use `sql`."
            elif problem := _ONLY_TABLES if is_internal else _problem(con, name, key, sql, variables):
                yield ("tables", name, "checks", index, key), problem


def _problem(con: Connection, table: str, key: str, sql: PolicySql, variables: dict[str, str]) -> str | None:
    for _, _, name in sql.variables:
        if name not in variables:
            return f"${name} is not declared in `params`. {wording.suggestion(name, variables)}"
    bound, source = sql.bound(variables), quoting.name(table)
    queries = {"sql": f"FROM {bound}", "metric": f"SELECT {bound} FROM {source} GROUP BY ()"}
    try:
        described = con.execute(
            f"DESCRIBE {queries.get(key, f'SELECT {bound} FROM {source} WHERE {bound}')}"
        ).fetchall()
    except duckdb.PermissionException:
        return _ONLY_TABLES
    except duckdb.Error as error:
        return " ".join(str(error).partition("\n\nLINE")[0].partition(" Error: ")[2].split())
    kind = " and ".join(column[1] for column in described)
    if key == "metric" and (len(described) != 1 or "[" in kind or not kind.removeprefix("U").startswith(_NUMBERS)):
        return f"A metric is one number, such as sum(amount). This gives {kind}."
    if key in ("assert", "where") and kind != "BOOLEAN":
        return f"Expected a condition, such as amount > 0. This gives {kind}."
    return None
