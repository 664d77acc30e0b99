"""What a check is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from batchgate import quoting, wording
from batchgate.engine import ROW
from batchgate.gate.scope import Scope
from batchgate.policy.amounts import Tolerance
from batchgate.policy.model import OnFail
from batchgate.report import Decider

Measured = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Finding:
    result: Literal["met", "broken", "notable", "undecided", "skipped"]
    message: str
    observed: int | float | None = None
    unit: str = ""
    decided_by: Decider | None = None
    """Where it is not the check's usual decider."""
    sql: str | None = None
    failing_rows: int = 0
    origins: str | None = None
    """A query for the ROW of each failing row."""


@dataclass(frozen=True, kw_only=True)
class Check:
    id: str
    table: str
    rule: str
    columns: tuple[str, ...] = ()
    on_fail: OnFail = "reject"
    tolerate: Tolerance | None = None

    decider: ClassVar[Decider] = "sql"
    judges_only_new_rows: ClassVar[bool] = False

    def expected(self) -> str:
        raise NotImplementedError

    def decide(self, scope: Scope, measured: Measured) -> Finding:
        raise NotImplementedError

    def measures(self, scope: Scope) -> dict[str, str]:
        """Aggregates for `decide`. Those of all the checks on a relation share one scan."""
        return {}

    def needs(self) -> dict[str, set[str]]:
        """The tables and columns without which it cannot run."""
        return {self.table: set(self.columns)}

    def relation(self, scope: Scope) -> str:
        relations = scope.relations[self.table]
        return relations.batch if self.judges_only_new_rows else relations.would_publish

    def applies(self, scope: Scope) -> list[str]:
        """Conditions that a row must meet to be judged."""
        return []

    def rows_where(self, scope: Scope, condition: str, select: str = "*") -> str:
        return f"SELECT {select} FROM {self.relation(scope)} WHERE {condition}"


@dataclass(frozen=True, kw_only=True)
class RowCheck(Check):
    """One predicate selects the offending rows. It gives the count, the failing rows and the quarantine."""

    judges_only_new_rows: ClassVar[bool] = True
    quarantine_round: ClassVar[int] = 0
    """Later rounds judge what earlier rounds left."""

    def offends(self, scope: Scope) -> str:
        raise NotImplementedError

    def problem(self, scope: Scope, observed: int) -> str:
        return f"{wording.count(observed, 'row')} did not meet: {self.expected()}."

    def predicate(self, scope: Scope) -> str:
        return quoting.all_of([*self.applies(scope), self.offends(scope)])

    def measures(self, scope: Scope) -> dict[str, str]:
        return {"offending": count_where(self.predicate(scope)), "judged": self.count_judged(scope)}

    def count_judged(self, scope: Scope) -> str:
        return count_where(quoting.all_of(conditions)) if (conditions := self.applies(scope)) else "count(*)"

    def decide(self, scope: Scope, measured: Measured) -> Finding:
        return self.finding(scope, measured["offending"], measured["offending"], measured["judged"])

    def finding(self, scope: Scope, observed: int, listed: int, judged: int) -> Finding:
        message = self.problem(scope, observed) if observed else f"No offending row in {judged:,}."
        result: Literal["met", "broken", "notable"] = "broken" if observed else "met"
        if observed and self.tolerate and not self.tolerate.allows(observed, judged):
            message += f" That is more than the tolerated {self.tolerate}."
        elif observed and self.on_fail == "quarantine":
            result, message = "notable", f"{message} {wording.count(listed, 'row')} set aside."
        elif observed and self.tolerate:
            result, message = "met", f"{message} That is within the tolerated {self.tolerate}."
        return Finding(
            result=result,
            message=message,
            observed=observed,
            unit="rows",
            sql=self.rows_where(scope, self.predicate(scope)),
            failing_rows=listed,
            origins=self.rows_where(scope, self.predicate(scope), ROW),
        )


def count_where(condition: str) -> str:
    # count_if gives NULL, not 0, when no row decides it.
    return f"coalesce(count_if({condition}), 0)"
