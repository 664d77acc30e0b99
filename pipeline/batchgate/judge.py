"""Read a batch, load it into the candidate, and run the steps and the gate, all in private."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from batchgate import engine
from batchgate.case import Case
from batchgate.evidence.early import EarlyEvidence
from batchgate.evidence.failing import keep_failing_rows
from batchgate.gate import relations
from batchgate.gate.examiner import Examiner
from batchgate.gate.scope import Relations, Scope
from batchgate.gate.verdict import Decided, Gate
from batchgate.incremental.append import appending
from batchgate.incremental.merge import merging
from batchgate.incremental.proposal import Arrival
from batchgate.incremental.sifting import Sifting
from batchgate.intake import Intake, take_in
from batchgate.layout import RunFolder
from batchgate.policy.steps.graph import graph_of
from batchgate.progress import Progress
from batchgate.report import Reading, RunReport
from batchgate.sources.candidate import load_candidate
from batchgate.sources.table import ReadTable
from batchgate.summary import with_findings
from batchgate.transform.flow import Flow


@dataclass(frozen=True)
class Judged:
    scope: Scope
    report: RunReport
    arrivals: Mapping[str, Arrival]
    """By incremental table that could be read."""
    flow: Flow
    decided: Sequence[Decided]


@contextmanager
def judge(
    case: Case,
    report: RunReport,
    folder: RunFolder,
    progress: Progress,
    *,
    early: EarlyEvidence | None = None,
    for_a_trace: bool = False,
) -> Iterator[Judged]:
    """Yields the report with its checks, while the candidate is still open."""
    folder.scratch.mkdir()
    with (
        engine.connect(folder.scratch, case.policy.timezone) as con,
        con.cursor() as reading_session,
        ThreadPoolExecutor(2) as background,
    ):
        con.execute("CREATE SCHEMA work")
        engine.set_timezone(reading_session, "UTC")
        intake = take_in(case, reading_session, folder, progress, background)
        candidate = _Candidate(case, con, folder, intake)
        scope = candidate.scope
        with progress.stage("load", "Loading the candidate"):
            for name, table in intake.tables.items():
                if early and table.reading.rows is not None:
                    early.begin(con, name, table.reading.rows)
            if intake.importing_dlt:
                intake.importing_dlt.result()
            load_candidate(con, case.policy, scope.readings, folder)
            for name in case.policy.source_tables:
                candidate.admit(name)
        flow = Flow(
            scope,
            graph_of(case.policy),
            Gate(Examiner(scope)),
            candidate.tables,
            candidate.admit,
            keeps_all=for_a_trace,
        )
        decided = flow.run_and_decide(progress)
        with progress.stage("failing_rows", "Finding the lines of failing rows"):
            dead_letters = [rows for each in flow.errors if (rows := each.rows(scope, candidate.tables))]
            keep_failing_rows(scope, candidate.tables, decided, dead_letters)
        report = with_findings(report, case, flow, decided, candidate.arrivals)
        yield Judged(scope, report, candidate.arrivals, flow, decided)


def profile(scope: Scope, report: RunReport, early: EarlyEvidence) -> RunReport:
    tables = dict(report.tables)
    for name, seen in scope.relations.items():
        early.profiles.begin(scope.con, name, seen.batch, rows=tables[name].rows, read=scope.readings[name].rows or 0)
    for name in scope.relations:
        rows, stride = early.profiles.finish(name)
        tables[name] = tables[name].model_copy(update={"profiled_rows": rows, "profile_stride": stride})
    return report.model_copy(update={"tables": tables})


class _Candidate:
    """The tables that the gate can see. Those that steps make are admitted one by one."""

    def __init__(self, case: Case, con: engine.Connection, folder: RunFolder, intake: Intake) -> None:
        self._case = case
        self._intake = intake
        self.tables = {name: intake.tables.get(name, ReadTable(Reading(), None)) for name in case.policy.tables}
        self.arrivals: dict[str, Arrival] = {}
        self._readings = {name: table.reading for name, table in self.tables.items()}
        self._relations: dict[str, Relations] = {}
        self.scope = case.scope(con, folder, self._readings, self._relations)
        relations.prepare(con)

    def admit(self, name: str) -> None:
        case, con, read = self._case, self.scope.con, self.tables[name]
        table, self._readings[name] = case.policy.tables[name], read.reading
        if read.reading.rows is None:
            return
        if read.reading.unreadable:
            relations.load_unreadable(con, name, self.scope.folder)
        published = case.past.base.all_tables.get(name) if case.past.base else None
        base = relations.base_view(con, name, published.query(case.past.root)) if published else None
        if start := case.starts.get(name):
            rejudges = case.rejudges and (start.is_fed_new_rows or not table.step)
            sifting = Sifting(con, name, table, start, read.reading, case.past.root, rejudges)
            sifting.begin()
            self._relations[name] = (merging if table.mode == "merge" else appending)(sifting, base)
            pulled = self._intake.pulled.get(name)
            self.arrivals[name] = Arrival(
                sifting, read, self._intake.instances.get(name), pulled.resource_state if pulled else None
            )
        else:
            self._relations[name] = relations.replacing(con, name, table, base)
        relations.show_to_policy_sql(con, name, self._relations[name])
