"""Read a batch, load it into the candidate and run the gate, all in private."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from batchgate import engine
from batchgate.case import Case
from batchgate.evidence import profiles
from batchgate.evidence.failing import keep_failing_rows
from batchgate.gate import relations
from batchgate.gate.scope import Relations, Scope, set_aside_rows
from batchgate.gate.verdict import Decided, run_gate
from batchgate.incremental.append import appending
from batchgate.incremental.changed_policy import dropped_tables
from batchgate.incremental.merge import merging
from batchgate.incremental.proposal import Arrival, state_report
from batchgate.incremental.sifting import Sifting
from batchgate.intake import Intake, take_in
from batchgate.layout import RunFolder
from batchgate.progress import Progress
from batchgate.report import RunReport, TableReport
from batchgate.sources.candidate import load_candidate


@dataclass(frozen=True)
class Judged:
    scope: Scope
    report: RunReport
    arrivals: Mapping[str, Arrival]
    """By incremental table that could be read."""


@contextmanager
def judge(case: Case, report: RunReport, folder: RunFolder, progress: Progress) -> Iterator[Judged]:
    """Yields the report with its checks, while the candidate is still open."""
    folder.scratch.mkdir()
    with engine.connect(folder.scratch, case.policy.timezone) as con, con.cursor() as reading_session:
        con.execute("CREATE SCHEMA work")
        engine.set_timezone(reading_session, "UTC")
        intake = take_in(case, reading_session, folder, progress)
        readings = {name: table.reading for name, table in intake.tables.items()}
        with progress.stage("load", "Loading the candidate"):
            load_candidate(con, case.policy, readings, folder)
        with progress.stage("gate", "Running the checks"):
            related, arrivals = _relate(case, con, intake, folder)
            scope = Scope(
                con=con,
                policy=case.policy,
                reference=case.reference,
                extracted_at=case.extracted_at,
                variables=case.variables,
                readings=readings,
                folder=folder,
                base=case.past.base,
                root=case.past.root,
                relations=related,
            )
            decided = run_gate(scope)
        with progress.stage("failing_rows", "Finding the lines of failing rows"):
            keep_failing_rows(scope, intake.tables, decided)
        tables = {name: _table_report(scope, name, arrivals.get(name)) for name in case.policy.tables}
        state = {name: start.report for name, start in case.starts.items()} | {
            name: state_report(scope, arrival.sifting, tables[name].quarantined) for name, arrival in arrivals.items()
        }
        checks, warnings = tuple(each.result for each in decided), _warnings(case, scope, decided)
        judged = {"tables": tables, "checks": checks, "state": state, "warnings": warnings}
        yield Judged(scope, report.model_copy(update=judged), arrivals)


def profile(scope: Scope, report: RunReport) -> RunReport:
    tables = dict(report.tables)
    for name in scope.relations:
        profiles.keep_arrow_schema(scope, name)
        rows, stride = profiles.keep_profile(scope, name, tables[name].rows)
        tables[name] = tables[name].model_copy(update={"profiled_rows": rows, "profile_stride": stride})
    return report.model_copy(update={"tables": tables})


def _relate(
    case: Case, con: engine.Connection, intake: Intake, folder: RunFolder
) -> tuple[dict[str, Relations], dict[str, Arrival]]:
    relations.prepare(con)
    related, arrivals = {}, {}
    published = case.past.base.all_tables if case.past.base else {}
    for name, table in case.policy.tables.items():
        if (read := intake.tables[name]).reading.rows is None:
            continue
        if read.reading.unreadable:
            relations.load_unreadable(con, name, folder)
        base = relations.base_view(con, name, published[name].query(case.past.root)) if name in published else None
        if table.is_incremental:
            sifting = Sifting(con, name, table, case.starts[name], read.reading, case.past.root, case.rejudges)
            sifting.begin()
            related[name] = (merging if table.mode == "merge" else appending)(sifting, base)
            resource_state = intake.pulled[name].resource_state if name in intake.pulled else None
            arrivals[name] = Arrival(sifting, read, intake.instances.get(name), resource_state)
        else:
            related[name] = relations.replacing(con, name, table, base)
        relations.show_to_policy_sql(con, name, related[name])
    return related, arrivals


def _warnings(case: Case, scope: Scope, decided: Sequence[Decided]) -> tuple[str, ...]:
    notable = [each.result for each in decided if each.result.status == "warn" or each.finding.deserves_a_look]
    return (
        *dropped_tables(case.policy, case.past.base),
        *(warning for start in case.starts.values() for warning in start.change.warnings),
        *(warning for reading in scope.readings.values() for warning in reading.warnings),
        *(f"{check.id}: {check.message}" for check in notable),
    )


def _table_report(scope: Scope, name: str, arrival: Arrival | None) -> TableReport:
    table, reading = scope.policy.tables[name], scope.readings[name]
    quarantined = engine.value(scope.con, f"SELECT count(*) FROM (SELECT DISTINCT * FROM ({set_aside_rows(name)}))")
    increment = arrival.sifting.count(scope.relations[name]) if arrival else None
    dropped = increment.too_early + increment.repeated + increment.late if increment else 0
    return TableReport(
        rows=(reading.rows or 0) - dropped - quarantined,
        quarantined=quarantined,
        publish=table.publish,
        columns=table.schema_columns,
        reading=reading,
        increment=increment,
    )
