"""What the checks see: three relations per table, and the reference date."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dataprof import ProfileReport

from batchgate import quoting
from batchgate.engine import ROW, Connection
from batchgate.layout import RunFolder
from batchgate.manifest import Manifest
from batchgate.policy.model import Policy
from batchgate.reference import Reference
from batchgate.report import Reading

SET_ASIDE = "work.set_aside"


@dataclass(frozen=True)
class Relations:
    batch: str
    """The rows that this batch brings, less those set aside. Has ROW."""
    would_publish: str
    """The table as consumers would see it. For a `replace` table that is the batch."""
    base: str | None
    """The table in the live publication."""


@dataclass(frozen=True)
class Scope:
    con: Connection
    policy: Policy
    reference: Reference
    variables: Mapping[str, str]
    """A literal for each `$name` of policy SQL."""
    readings: Mapping[str, Reading]
    folder: RunFolder
    base: Manifest | None
    root: Path
    """The workspace that the base's files are in."""
    relations: Mapping[str, Relations]
    """Only the tables that could be read."""
    presence: dict[str, ProfileReport] = field(default_factory=dict)
    """Each table's presence profile, made once."""

    def readable(self, table: str, columns: Iterable[str]) -> list[str]:
        """A condition that leaves out rows in which one of these cells failed `type`, if any did."""
        failed = sorted(set(columns).intersection(self.readings[table].unreadable))
        return [f"{ROW} NOT IN ({unreadable_rows(table, failed)})"] if failed else []


def unreadable_rows(table: str, columns: Iterable[str]) -> str:
    return f"SELECT {ROW} FROM {quoting.name('unreadable', table)} WHERE name IN ({quoting.texts(columns)})"


def set_aside_rows(table: str) -> str:
    return f"SELECT {ROW} FROM {SET_ASIDE} WHERE table_name = {quoting.text(table)}"


def build_relations(
    con: Connection,
    policy: Policy,
    readings: Mapping[str, Reading],
    folder: RunFolder,
    base: Manifest | None,
    root: Path,
) -> dict[str, Relations]:
    con.execute("CREATE SCHEMA batch; CREATE SCHEMA base; CREATE SCHEMA unreadable")
    con.execute(f"CREATE TABLE {SET_ASIDE} (table_name VARCHAR, check_id VARCHAR, {ROW} BIGINT)")
    relations = {}
    for name, table in policy.tables.items():
        if readings[name].rows is None:
            continue
        batch, remaining = quoting.name("batch", name), "TRUE"
        if any(check.on_fail == "quarantine" for check in table.checks):
            remaining = f"{ROW} NOT IN ({set_aside_rows(name)})"
        con.execute(f"CREATE VIEW {batch} AS FROM {quoting.name('candidate', name)} WHERE {remaining}")
        # Policy SQL names the table alone, and sees it as consumers would.
        con.execute(f"CREATE VIEW {quoting.name('main', name)} AS SELECT * EXCLUDE ({ROW}) FROM {batch}")
        if readings[name].unreadable:
            scan = quoting.parquet([folder.unreadable(name)])
            con.execute(f"CREATE TABLE {quoting.name('unreadable', name)} AS FROM {scan}")
        published = None
        if base and name in base.all_tables:
            published = quoting.name("base", name)
            # Deferred, so that a damaged publication never stops the batch that would replace it.
            con.execute(f"CREATE VIEW {published} WITH (DEFER_BINDING) AS {base.all_tables[name].query(root)}")
        relations[name] = Relations(batch=batch, would_publish=batch, base=published)
    return relations
