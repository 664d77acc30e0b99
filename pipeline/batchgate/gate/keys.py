"""Uniqueness and references, in SQL: dataprof only counts whole repeated rows (finding: dataprof-column-rules)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from batchgate import engine, quoting, wording
from batchgate.gate.check import Finding, Measured, RowCheck
from batchgate.gate.scope import Scope


@dataclass(frozen=True, kw_only=True)
class UniqueCheck(RowCheck):
    judges_only_new_rows: ClassVar[bool] = False
    quarantine_round: ClassVar[int] = 1

    def expected(self) -> str:
        return "no repeats"

    def offends(self, scope: Scope) -> str:
        return f"{_as_one(self.columns)} IN ({self._repeats(scope, _as_one(self.columns))})"

    def problem(self, scope: Scope, observed: int) -> str:
        return f"{wording.count(observed, 'surplus row')}: {' + '.join(self.columns)} repeats."

    def measures(self, scope: Scope) -> dict[str, str]:
        return {"judged": self.count_judged(scope)}

    def decide(self, scope: Scope, measured: Measured) -> Finding:
        repeats = self._repeats(scope, "count(*) AS times")
        listed, values = engine.row(scope.con, f"SELECT coalesce(sum(times), 0), count(*) FROM ({repeats})")
        return self.finding(scope, listed - values, listed, measured["judged"])

    def _repeats(self, scope: Scope, select: str) -> str:
        judged = self.rows_where(scope, quoting.all_of([*self.applies(scope), _filled(self.columns)]), select)
        return f"{judged} GROUP BY {quoting.names(self.columns)} HAVING count(*) > 1"


@dataclass(frozen=True, kw_only=True)
class ReferenceCheck(RowCheck):
    parent: str
    parent_columns: tuple[str, ...]

    judges_only_new_rows: ClassVar[bool] = False
    quarantine_round: ClassVar[int] = 2

    def expected(self) -> str:
        return "found in " + " + ".join(f"{self.parent}.{column}" for column in self.parent_columns)

    def needs(self, scope: Scope) -> dict[str, set[str]]:
        needs = super().needs(scope)
        needs.setdefault(self.parent, set()).update(self.parent_columns)
        return needs

    def offends(self, scope: Scope) -> str:
        # One null among the parents would make NOT IN hide every orphan.
        parents = f"{scope.relations[self.parent].would_publish} WHERE {_filled(self.parent_columns)}"
        is_orphan = f"{_as_one(self.columns)} NOT IN (SELECT {_as_one(self.parent_columns)} FROM {parents})"
        return f"{_filled(self.columns)} AND {is_orphan}"

    def problem(self, scope: Scope, observed: int) -> str:
        return f"{wording.count(observed, 'row')} with no parent in {self.parent}."


def _filled(columns: Sequence[str]) -> str:
    return " AND ".join(f"{quoting.name(column)} IS NOT NULL" for column in columns)


def _as_one(columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return quoting.name(columns[0])
    return "{" + ", ".join(f"'k{index}': {quoting.name(column)}" for index, column in enumerate(columns)) + "}"
