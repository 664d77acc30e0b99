"""A publication: everything that one move of the pointer brings into effect."""

from datetime import date, datetime
from pathlib import Path
from typing import Literal

from batchgate import quoting
from batchgate.records import Record
from batchgate.report import CheckResult, ColumnSchema, InputFile

FORMAT = 1


class Waiver(Record):
    check: str
    run_id: str
    actor: str
    reason: str


class DataFile(Record):
    path: str
    """Relative to the workspace."""
    digest: str
    rows: int
    columns: tuple[ColumnSchema, ...]
    run_id: str
    waivers: tuple[Waiver, ...] = ()


class SourceState(Record):
    """What the next run needs to know about a table's source."""

    consumed: tuple[InputFile, ...] = ()
    spellings: dict[str, str] = {}
    watermark: dict[str, object] | None = None
    resource_state: dict[str, object] | None = None


class PublishedTable(Record):
    """A table is the plain concatenation of its files."""

    columns: tuple[ColumnSchema, ...]
    files: tuple[DataFile, ...]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def query(self, root: Path) -> str:
        # dlt refuses Parquet's JSON type in a schema hint, so JSON is stored as text (finding: dlt-json).
        typed = ("CAST({0} AS JSON) AS {0}" if column.type == "json" else "{0}" for column in self.columns)
        values = ", ".join(form.format(quoting.name(c.name)) for form, c in zip(typed, self.columns, strict=True))
        return f"SELECT {values} FROM {quoting.parquet(root / file.path for file in self.files)}"


class Manifest(Record):
    format: int = FORMAT
    id: str
    """Random. It tells this publication from one with the same number that died before its commit."""
    dataset: str
    publication: int
    parent: int | None
    """The publication that this data followed, and so where a rollback goes."""
    kind: Literal["run", "rollback"]
    restores: int | None = None
    published_at: datetime
    actor: str
    reason: str | None = None
    run_id: str
    policy_digest: str
    reference_date: date
    reference_time: datetime
    timezone: str
    params: dict[str, str] = {}
    tables: dict[str, PublishedTable]
    private_tables: dict[str, PublishedTable] = {}
    """Tables with `publish: false`. Their files stay in the run's folder."""
    state: dict[str, SourceState]
    checks: tuple[CheckResult, ...]

    @property
    def all_tables(self) -> dict[str, PublishedTable]:
        return self.tables | self.private_tables

    @property
    def files(self) -> list[DataFile]:
        return [file for table in self.all_tables.values() for file in table.files]

    @property
    def waivers(self) -> dict[str, Waiver]:
        return {waiver.check: waiver for file in self.files for waiver in file.waivers}

    def as_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"
