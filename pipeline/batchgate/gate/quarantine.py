"""Set rows aside before the other checks judge what remains."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from batchgate import quoting
from batchgate.engine import ROW
from batchgate.gate.check import Finding, RowCheck
from batchgate.gate.evaluate import evaluate, limits
from batchgate.gate.keys import ReferenceCheck
from batchgate.gate.scope import SET_ASIDE, Scope

MAX_GENERATIONS = 1_000


def set_rows_aside(scope: Scope, checks: Sequence[RowCheck]) -> dict[str, Finding]:
    """Rules on single rows go first, then uniqueness, then references."""
    findings: dict[str, Finding] = {}
    for _, grouped in groupby(sorted(checks, key=lambda c: c.quarantine_round), lambda c: c.quarantine_round):
        in_round = list(grouped)
        found = _one_pass(scope, in_round)
        if isinstance(in_round[0], ReferenceCheck):
            found = _follow_orphans(scope, in_round, found)
        findings |= found
    for id_, finding in findings.items():
        findings[id_] = replace(finding, origins=f"SELECT {ROW} FROM {SET_ASIDE} WHERE check_id = {quoting.text(id_)}")
    return findings


def beyond_quarantine(scope: Scope, checks: Sequence[RowCheck]) -> dict[str, Finding]:
    """Published rows cannot be set aside, and in a merge an older version takes the place of one that is.

    A step may also have sent a parent back to wait, after its children were judged.
    """
    strict = [
        replace(check, on_fail="reject", tolerate=None)
        for check in checks
        if not check.judges_only_new_rows and scope.policy.incremental_tables
        if scope.policy.steps or scope.policy.tables[check.table].is_incremental
    ]
    advice = "These cannot be set aside: they are published, or began to offend after the quarantine. Mend the source."
    return {
        id_: replace(finding, message=f"{finding.message} {advice}") if finding.result == "broken" else finding
        for id_, finding in evaluate(scope, strict).items()
        if finding.result != "met"
    }


def _one_pass(scope: Scope, checks: Sequence[RowCheck]) -> dict[str, Finding]:
    findings = evaluate(scope, checks)
    if offending := [check for check in checks if findings[check.id].failing_rows]:
        # One statement, so that every check of the round sees the same rows.
        rows = " UNION ALL ".join(
            f"SELECT {quoting.texts([check.table, check.id])}, * FROM ({findings[check.id].origins})"
            for check in offending
        )
        with limits(scope, offending):
            scope.con.execute(f"INSERT INTO {SET_ASIDE} {rows}")
    return findings


def _follow_orphans(scope: Scope, checks: Sequence[RowCheck], first: dict[str, Finding]) -> dict[str, Finding]:
    """A row that is set aside may have been another's parent."""
    findings, latest = dict(first), first
    for _ in range(MAX_GENERATIONS):
        if not any(finding.failing_rows for finding in latest.values()):
            return findings
        latest = _one_pass(scope, checks)
        for check in checks:
            if latest[check.id].result == "undecided":
                findings[check.id] = latest[check.id]
            elif more := latest[check.id].failing_rows:
                total = findings[check.id].failing_rows + more
                findings[check.id] = check.finding(scope, total, total, first[check.id].judged)
    endless = f"Setting rows aside still made new orphans after {MAX_GENERATIONS:,} generations. Use `on_fail: reject`."
    return {id_: replace(finding, result="undecided", message=endless) for id_, finding in findings.items()}
