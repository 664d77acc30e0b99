"""The form of a bundle: a zip file with the history and one run's evidence."""

from typing import Literal

from batchgate.audit.results import Checkpoint
from batchgate.records import Record
from batchgate.report import RunReport

INDEX = "bundle.json"
EVENTS = "events.jsonl"
REPORT = "report.json"
EVIDENCE = "evidence/"

# A list of what is safe, so that a new kind of evidence stays behind until someone decides otherwise.
_FREE_OF_CELLS = ("policy.yaml", "schemas", "presence")


class Index(Record):
    format: Literal[1] = 1
    run_id: str
    with_rows: bool
    head: Checkpoint


def contents(report: RunReport, with_rows: bool) -> dict[str, str]:
    """The run's files that belong in its bundle, with their digests."""
    return {
        name: digest
        for name, digest in sorted(report.evidence.items())
        if with_rows or name.partition("/")[0] in _FREE_OF_CELLS
    }
