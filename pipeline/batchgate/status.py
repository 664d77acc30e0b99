"""What is live, and what happened last."""

from datetime import date, datetime
from pathlib import Path

from batchgate.layout import Layout
from batchgate.ledger.reader import LedgerReader
from batchgate.records import Record
from batchgate.report import RunSummary


class Live(Record):
    publication: int
    restores: int | None
    published_at: datetime
    run_id: str
    reference_date: date
    rows: dict[str, int]
    waived: tuple[str, ...]
    database: Path


class DatasetStatus(Record):
    dataset: str
    publication: int | None
    live: Live | None
    last_run: RunSummary
    lagging: str | None
    """Why consumers do not see the live publication yet."""


def status_of(ledger: LedgerReader, layout: Layout, dataset: str, lagging: str | None) -> DatasetStatus:
    ledger.require_dataset(dataset)
    live = None
    if manifest := ledger.live(dataset):
        live = Live(
            **manifest.model_dump(include={"publication", "restores", "published_at", "run_id", "reference_date"}),
            rows={name: table.rows for name, table in manifest.tables.items()},
            waived=tuple(manifest.waivers),
            database=layout.database(dataset),
        )
    [last_run] = ledger.runs(dataset, limit=1)
    return DatasetStatus(
        dataset=dataset, publication=live.publication if live else None, live=live, last_run=last_run, lagging=lagging
    )
