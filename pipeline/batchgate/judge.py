"""Read a batch, load it into the candidate and run the gate, all in private."""

import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from batchgate import digests, engine
from batchgate.evidence import profiles
from batchgate.evidence.failing import keep_failing_rows
from batchgate.gate.scope import Scope, build_relations, set_aside_rows
from batchgate.gate.verdict import run_gate
from batchgate.layout import RunFolder, writable
from batchgate.manifest import Manifest
from batchgate.policy.model import Policy
from batchgate.progress import Progress
from batchgate.reference import Reference
from batchgate.report import ColumnSchema, Reading, RunReport, TableReport
from batchgate.sources.batch import Batch, Taken, _stamp
from batchgate.sources.candidate import import_dlt, load_candidate
from batchgate.sources.context import ReadContext
from batchgate.sources.pull import puller_of
from batchgate.sources.pull.contract import Pull
from batchgate.sources.table import ReadTable, read_table


@dataclass(frozen=True)
class Loaded:
    """An earlier run's typed rows, in place of an input that is gone."""

    folder: RunFolder
    readings: Mapping[str, Reading]

    def copy(self, table: str, to: RunFolder) -> ReadTable:
        for path in (RunFolder.loaded, RunFolder.unreadable):
            if path(self.folder, table).exists():
                shutil.copyfile(path(self.folder, table), writable(path(to, table)))
        return ReadTable(self.readings[table], cells=None)


@dataclass(frozen=True)
class Case:
    """All that a verdict depends on."""

    policy: Policy
    batch: Path | Loaded
    reference: Reference
    params: Mapping[str, str]
    base: Manifest | None
    root: Path
    """The workspace that the base's files are in."""
    home: Path = Path()

    @property
    def variables(self) -> dict[str, str]:
        literals = {name: self.policy.params[name].type.literal(value) for name, value in self.params.items()}
        return literals | self.reference.as_sql()


@contextmanager
def judge(case: Case, report: RunReport, folder: RunFolder, progress: Progress) -> Iterator[tuple[Scope, RunReport]]:
    """Yields the report with its checks, while the candidate is still open."""
    folder.scratch.mkdir()
    with engine.connect(folder.scratch, case.policy.timezone) as con, con.cursor() as reading_session:
        con.execute("CREATE SCHEMA work")
        engine.set_timezone(reading_session, "UTC")
        tables = _read(case, reading_session, folder, progress)
        readings = {name: table.reading for name, table in tables.items()}
        with progress.stage("load", "Loading the candidate"):
            load_candidate(con, case.policy, readings, folder)
        with progress.stage("gate", "Running the checks"):
            relations = build_relations(con, case.policy, readings, folder, case.base, case.root)
            scope = Scope(
                con, case.policy, case.reference, case.variables, readings, folder, case.base, case.root, relations
            )
            decided = run_gate(scope)
        with progress.stage("failing_rows", "Finding the lines of failing rows"):
            keep_failing_rows(scope, tables, decided)
        checks = tuple(each.result for each in decided)
        warnings = [warning for reading in readings.values() for warning in reading.warnings]
        warnings += [
            f"{check.id}: {check.message}"
            for check, each in zip(checks, decided, strict=True)
            if check.status == "warn" or each.finding.deserves_a_look
        ]
        judged = {"tables": {name: _table_report(scope, name) for name in tables}, "checks": checks}
        yield scope, report.model_copy(update=judged | {"warnings": tuple(warnings)})


def profile(scope: Scope, report: RunReport) -> RunReport:
    tables = dict(report.tables)
    for name in scope.relations:
        profiles.keep_arrow_schema(scope, name)
        rows, stride = profiles.keep_profile(scope, name, tables[name].rows)
        tables[name] = tables[name].model_copy(update={"profiled_rows": rows, "profile_stride": stride})
    return report.model_copy(update={"tables": tables})


def _read(case: Case, con: engine.Connection, folder: RunFolder, progress: Progress) -> Mapping[str, ReadTable]:
    if isinstance(case.batch, Loaded):
        return {name: case.batch.copy(name, folder) for name in case.policy.tables}
    tables = {}
    with ThreadPoolExecutor(2) as background:
        background.submit(import_dlt)
        batch = Batch(case.batch, folder.input, background)
        for name, table in case.policy.tables.items():
            with progress.stage("read", f"Reading {name}"):
                before = case.base.state.get(name) if case.base else None
                context = ReadContext(con, name, table, folder.scratch)
                tables[name] = read_table(
                    context,
                    partial(_take, case, batch, context, folder, background),
                    folder,
                    case.policy.timezone,
                    before.spellings if before else {},
                )
    return tables


def _take(case: Case, batch: Batch, context: ReadContext, folder: RunFolder, pool: ThreadPoolExecutor) -> list[Taken]:
    if context.table.source_kind == "file":
        return batch.take(context.name, context.table)
    values = {name: case.policy.params[name].type.value(value) for name, value in case.params.items()}
    values |= {"reference_date": case.reference.day, "reference_time": case.reference.moment}
    out = writable(folder.pulled(context.name))
    request = Pull(
        context.name, context.table, case.home, case.policy.timezone, values, None, None, out, folder.scratch
    )
    pulled = puller_of(context.table).pull(request)
    context.warnings += pulled.warnings
    path = pulled.path
    return [
        Taken(path.relative_to(folder.input).as_posix(), path, path, _stamp(path), pool.submit(digests.of_file, path))
    ]


def _table_report(scope: Scope, name: str) -> TableReport:
    table, reading = scope.policy.tables[name], scope.readings[name]
    quarantined = engine.value(scope.con, f"SELECT count(*) FROM (SELECT DISTINCT * FROM ({set_aside_rows(name)}))")
    return TableReport(
        rows=(reading.rows or 0) - quarantined,
        quarantined=quarantined,
        publish=table.publish,
        columns=tuple(ColumnSchema(name=n, type=str(c.type), sensitive=c.sensitive) for n, c in table.columns.items()),
        reading=reading,
    )
