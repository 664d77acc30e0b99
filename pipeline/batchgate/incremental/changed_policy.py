"""What a changed policy does to published history. What would reinterpret it is refused."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from batchgate import engine, quoting, wording
from batchgate.errors import RequestError
from batchgate.manifest import PublishedTable, SourceState
from batchgate.policy.model import Table
from batchgate.policy.types import ColumnType
from batchgate.report import ColumnSchema

REBUILD = "To rebuild the table from its source, run once with --full-refresh."

_EXACT_NUMBERS = {"integer", "decimal"}


@dataclass(frozen=True)
class Change:
    rewrites: bool = False
    """Every file is written again, so that the table stays a plain concatenation."""
    added: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def change_of(name: str, table: Table, history: PublishedTable, state: SourceState, root: Path) -> Change:
    before = {column.name.lower(): column for column in history.columns}
    now = {column.lower() for column in table.columns}
    added = tuple(column for column in table.columns if column.lower() not in before)
    dropped = [column.name for column in history.columns if column.name.lower() not in now]
    if len(added) == len(table.columns):
        raise RequestError(f"The policy keeps none of the published columns of '{name}'. {REBUILD}")
    for column in added:
        if column in (*table.key, table.cursor) or table.columns[column].row_rules.get("required"):
            raise RequestError(f"{name}.{column} is new and cannot be null, but the published rows lack it. {REBUILD}")
    warnings = []
    if added:
        warnings.append(f"{name}: the rows published so far have null in the new {wording.listing(added)}.")
    if dropped:
        warnings.append(f"{name}: {wording.listing(dropped)} is no longer published. Earlier publications keep it.")
    for column, rules in table.columns.items():
        if (old := before.get(column.lower())) and old.type != str(rules.type):
            _require_exact_conversion(name, history, old, rules.type, root)
            warnings.append(f"{name}.{column} goes from {old.type} to {rules.type}. Every published value fits.")
    if state.deleted_keys and table.mode == "merge" and _shape(state.deleted_keys.columns) != _shape(versioned(table)):
        raise RequestError(f"The deletes of '{name}' are remembered by its earlier key and cursor. {REBUILD}")
    return Change(_shape(history.columns) != _shape(table.schema_columns), added, tuple(warnings))


def versioned(table: Table) -> tuple[ColumnSchema, ...]:
    """The columns that say which version of which row this is."""
    by_name = {column.name: column for column in table.schema_columns}
    return tuple(by_name[name] for name in (*table.key, table.cursor) if name)


def conformed(published: Sequence[ColumnSchema], table: Table) -> str:
    """A select list that gives stored rows the policy's columns."""
    names = {column.name.lower(): quoting.name(column.name) for column in published}
    return ", ".join(
        f"CAST({names.get(name.lower(), 'NULL')} AS {'VARCHAR' if column.type.kind == 'json' else column.type.sql}) "
        f"AS {quoting.name(name)}"
        for name, column in table.columns.items()
    )


def _shape(columns: Sequence[ColumnSchema]) -> list[tuple[str, str]]:
    return [(column.name, column.type) for column in columns]


def _require_exact_conversion(
    name: str, history: PublishedTable, column: ColumnSchema, new: ColumnType, root: Path
) -> None:
    old, value = ColumnType.parse(column.type), quoting.name(column.name)
    change = f"{name}.{column.name} is published as {old}, and the policy makes it {new}"
    if not {old.kind, new.kind} <= _EXACT_NUMBERS:
        raise RequestError(f"{change}. That would give the published values another meaning. {REBUILD}")
    with engine.connect() as con:
        is_lost = f"TRY_CAST(TRY_CAST({value} AS {new.sql}) AS {old.sql}) IS DISTINCT FROM {value}"
        if lost := engine.value(con, f"SELECT count(*) FROM {history.scan(root)} WHERE {is_lost}"):
            raise RequestError(f"{change}, which cannot hold {wording.count(lost, 'published value')}. {REBUILD}")
