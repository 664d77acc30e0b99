"""Decide checks, sharing one scan among those on the same relation. A check that crashes is undecided."""

from collections import defaultdict
from collections.abc import Sequence

import duckdb

from batchgate import engine, wording
from batchgate.gate.check import Check, Finding, Measured
from batchgate.gate.scope import Scope


def evaluate(scope: Scope, checks: Sequence[Check]) -> dict[str, Finding]:
    findings = {check.id: skipped for check in checks if (skipped := _why_it_cannot_run(scope, check))}
    runnable = [check for check in checks if check.id not in findings]
    measured = _shared_scans(scope, runnable)
    for check in runnable:
        try:
            with engine.read_only(scope.con):
                own = measured[check.id] if check.id in measured else _scan(scope, [check])[check.id]
                findings[check.id] = check.decide(scope, own)
        except Exception as error:
            findings[check.id] = crashed(scope, check, error)
    return findings


def crashed(scope: Scope, check: Check, error: Exception) -> Finding:
    if engine.is_machine_fault(error) or engine.is_interruption(error):
        raise error
    # The error's text may quote a cell, so it stays out of the report.
    scope.folder.log_error(f"{check.id}: {type(error).__name__}: {error}")
    return Finding(
        result="undecided",
        message=f"The check crashed ({type(error).__name__}). Its error is in the run's {scope.folder.errors.name}.",
    )


def _why_it_cannot_run(scope: Scope, check: Check) -> Finding | None:
    for table, columns in check.needs().items():
        if table not in scope.relations:
            return Finding(result="skipped", message=f"{table} could not be read.")
        if missing := sorted(columns.intersection(scope.readings[table].missing_columns)):
            return Finding(result="skipped", message=f"{table} lacks {wording.listing(missing)}.")
    return None


def _shared_scans(scope: Scope, checks: Sequence[Check]) -> dict[str, Measured]:
    """Leaves out the checks of a scan that failed. They then run alone, so that only the faulty one is undecided."""
    by_relation = defaultdict(list)
    for check in checks:
        if check.needs():
            by_relation[check.relation(scope)].append(check)
    measured: dict[str, Measured] = {}
    for sharing in by_relation.values():
        try:
            with engine.read_only(scope.con):
                measured |= _scan(scope, sharing)
        except duckdb.Error as error:
            if engine.is_interruption(error):
                raise
    return measured


def _scan(scope: Scope, checks: Sequence[Check]) -> dict[str, Measured]:
    measures = {check.id: check.measures(scope) for check in checks}
    aggregates = list(dict.fromkeys(aggregate for named in measures.values() for aggregate in named.values()))
    values = {}
    if aggregates:
        query = f"SELECT {', '.join(aggregates)} FROM {checks[0].relation(scope)}"
        values = dict(zip(aggregates, engine.row(scope.con, query), strict=True))
    return {id_: {name: values[aggregate] for name, aggregate in named.items()} for id_, named in measures.items()}
