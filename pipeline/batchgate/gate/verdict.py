"""Run the gate."""

from dataclasses import dataclass

from batchgate.gate.check import Check, Finding
from batchgate.gate.evaluate import evaluate
from batchgate.gate.plan import checks_of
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
    result: CheckResult
    finding: Finding


def run_gate(scope: Scope) -> list[Decided]:
    checks = checks_of(scope.policy)
    findings = evaluate(scope, checks)
    return [Decided(_result(check, findings[check.id]), findings[check.id]) for check in checks]


def _result(check: Check, finding: Finding) -> CheckResult:
    only_warns = finding.result == "broken" and check.on_fail == "warn"
    return CheckResult(
        id=check.id,
        table=check.table,
        rule=check.rule,
        columns=check.columns,
        status="warn" if only_warns else _STATUS[finding.result],
        observed=finding.observed,
        unit=finding.unit,
        expected=check.expected() + (f" (tolerating {check.tolerate})" if check.tolerate else ""),
        decided_by=finding.decided_by or check.decider,
        message=finding.message,
        sql=finding.sql,
        failing_rows=finding.failing_rows,
    )
