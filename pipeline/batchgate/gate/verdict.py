"""Run the gate."""

from dataclasses import dataclass

from batchgate.gate.check import Check, Finding, RowCheck
from batchgate.gate.evaluate import evaluate
from batchgate.gate.plan import checks_of
from batchgate.gate.quarantine import set_rows_aside
from batchgate.gate.scope import Scope
from batchgate.report import CheckResult, Status

_STATUS: dict[str, Status] = {
    "met": "pass",
    "broken": "fail",
    "notable": "warn",
    "undecided": "inconclusive",
    "skipped": "skipped",
}


@dataclass(frozen=True)
class Decided:
    check: Check
    result: CheckResult
    finding: Finding


def run_gate(scope: Scope) -> list[Decided]:
    checks = checks_of(scope.policy)
    findings = set_rows_aside(scope, [c for c in checks if isinstance(c, RowCheck) and c.on_fail == "quarantine"])
    findings |= evaluate(scope, [check for check in checks if check.id not in findings])
    return [Decided(check, _result(check, findings[check.id]), findings[check.id]) for check in checks]


def _result(check: Check, finding: Finding) -> CheckResult:
    only_warns = finding.result == "broken" and check.on_fail == "warn"
    where = f" where {check.where}" if check.where else ""
    tolerance = f" (tolerating {check.tolerate})" if check.tolerate else ""
    return CheckResult(
        id=check.id,
        table=check.table,
        rule=check.rule,
        columns=check.columns,
        status="warn" if only_warns else _STATUS[finding.result],
        observed=finding.observed,
        unit=finding.unit,
        expected=f"{check.expected()}{where}{tolerance}",
        decided_by=finding.decided_by or check.decider,
        message=finding.message,
        sql=finding.sql,
        failing_rows=finding.failing_rows,
    )
