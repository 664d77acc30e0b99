"""Judge a batch on a cluster. This process only plans the tasks, and adds up their counts."""

from pathlib import Path

from batchgate import engine, quoting
from batchgate.case import Case
from batchgate.cluster import evidence
from batchgate.cluster.checking import ClusterExaminer
from batchgate.cluster.reading import Reader
from batchgate.cluster.spark import Cluster
from batchgate.cluster.stepping import ClusterFlow
from batchgate.cluster.tables import Parted, Site
from batchgate.cluster.team import Team
from batchgate.gate.relations import whole_batch
from batchgate.gate.scope import Relations
from batchgate.gate.verdict import Gate
from batchgate.intake import log_read
from batchgate.judge import judge
from batchgate.layout import RunFolder
from batchgate.policy.steps.graph import graph_of
from batchgate.progress import Progress
from batchgate.report import Reading, RunReport
from batchgate.summary import with_findings


def verdict_of(
    case: Case, report: RunReport, folder: RunFolder, progress: Progress, cluster: Cluster | None
) -> RunReport:
    """With its failing rows, and no other evidence. Without a cluster, this process does the work."""
    if cluster:
        return _judge(Team(cluster, case, folder, progress), report)[0]
    with judge(case, report, folder, progress) as judged:
        return judged.report


def judge_and_write_on(
    cluster: Cluster, case: Case, report: RunReport, folder: RunFolder, progress: Progress
) -> tuple[RunReport, dict[Path, str]]:
    """Also writes all the evidence, and gives its digests."""
    team = Team(cluster, case, folder, progress)
    report, site = _judge(team, report)
    return evidence.profile_and_write(team, site, report), team.digests


def _judge(team: Team, report: RunReport) -> tuple[RunReport, Site]:
    case, progress = team.case, team.progress
    team.folder.scratch.mkdir()
    tables = {name: Parted(Reading()) for name in case.policy.tables}
    readings = {name: table.reading for name, table in tables.items()}
    relations: dict[str, Relations] = {}

    def admit(name: str) -> None:
        readings[name] = tables[name].reading
        if tables[name].parts:
            relations[name] = whole_batch(quoting.name("batch", name))

    with engine.connect(timezone=case.policy.timezone) as con:
        # No table passes through this process.
        engine.close_off(con)
        reader = Reader(team, con)
        for name in case.policy.source_tables:
            with progress.stage("read", f"Reading {name}", node=name):
                tables[name] = reader.read(name)
            admit(name)
            log_read(progress, name, readings[name].rows)
        examiner = ClusterExaminer(case.scope(con, team.folder, readings, relations), team, tables)
        flow = ClusterFlow(
            examiner.scope, graph_of(case.policy), Gate(examiner), {}, admit, keeps_all=True, team=team, parted=tables
        )
        decided = flow.run_and_decide(progress)
        with progress.stage("failing_rows", "Finding the lines of failing rows"):
            errors = [(each, flow.held(each.failed) if each.failed else None) for each in flow.errors]
            evidence.keep_failing(team, Site(tables), decided, examiner.marks, errors)
        return with_findings(report, case, flow, decided, {}), Site(tables)
