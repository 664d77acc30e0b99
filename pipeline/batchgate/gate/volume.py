"""Row counts and null rates. dataprof decides the row floor and the null limits, over all rows."""

from concurrent.futures import Executor
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import ClassVar

import dataprof

from batchgate import engine, quoting, wording
from batchgate.engine import ROW
from batchgate.gate.check import Check, Finding, Measured, count_where
from batchgate.gate.scope import Scope
from batchgate.layout import writable
from batchgate.report import Decider

_ROUNDING = Fraction(1, 100)
_DISAGREE = Finding(result="undecided", message="dataprof and SQL count differently, so neither is trusted.")


@dataclass(frozen=True, kw_only=True)
class MinRowsCheck(Check):
    limit: int

    decider: ClassVar[Decider] = "dataprof"

    def expected(self) -> str:
        return f"at least {wording.count(self.limit, 'row')}"

    def measures(self, scope: Scope) -> dict[str, str]:
        return {"rows": "count(*)"}

    def decide(self, scope: Scope, measured: Measured) -> Finding:
        rows, is_met = measured["rows"], measured["rows"] >= self.limit
        if (profile := _presence(scope, self.table)) is not None:
            [floor] = profile.check(min_rows=self.limit).checks
            if floor.observed != rows or floor.status != ("passed" if is_met else "failed"):
                return _DISAGREE
        message = f"The table has {wording.count(rows, 'row')}."
        if not is_met:
            message += " Is the export cut short?" if rows else " To allow an empty table, set `min_rows: 0`."
        return Finding(
            result="met" if is_met else "broken",
            message=message,
            observed=rows,
            unit="rows",
            decided_by="sql" if profile is None else None,
        )


@dataclass(frozen=True, kw_only=True)
class MaxRowsCheck(Check):
    limit: int

    def expected(self) -> str:
        return f"at most {wording.count(self.limit, 'row')}"

    def measures(self, scope: Scope) -> dict[str, str]:
        return {"rows": "count(*)"}

    def decide(self, scope: Scope, measured: Measured) -> Finding:
        return Finding(
            result="met" if measured["rows"] <= self.limit else "broken",
            message=f"The table has {wording.count(measured['rows'], 'row')}.",
            observed=measured["rows"],
            unit="rows",
            sql=f"SELECT count(*) FROM {self.relation(scope)}",
        )


@dataclass(frozen=True, kw_only=True)
class NullRateCheck(Check):
    limit: str

    decider: ClassVar[Decider] = "dataprof"

    def expected(self) -> str:
        return f"at most {self.limit}% null"

    def measures(self, scope: Scope) -> dict[str, str]:
        return {"nulls": count_where(self._predicate(scope)), "rows": count_where(quoting.all_of(self.applies(scope)))}

    def decide(self, scope: Scope, measured: Measured) -> Finding:
        nulls, rows = measured["nulls"], measured["rows"]
        if rows == 0:
            # dataprof would leave this undecided (finding: dataprof-empty-table).
            return Finding(result="met", message="There are no rows.", observed=0, unit="%", decided_by="sql")
        percent, limit = Fraction(100 * nulls, rows), Fraction(self.limit)
        is_met = percent <= limit
        decider: Decider = "sql"
        if (profile := _presence(scope, self.table)) is not None:
            assessed, rate = profile.check(
                require_metrics=["completeness"], max_null_percentage={self.columns[0]: float(limit)}
            ).checks
            if assessed.status != "passed":
                return Finding(result="undecided", message="dataprof did not assess completeness.")
            # It rounds the rate first, so one that rounds to its limit needs the count (finding: dataprof-rounding).
            if not (self.applies(scope) or (nulls and abs(percent - limit) <= _ROUNDING)):
                decider = self.decider
                if profile[self.columns[0]].null_count != nulls or rate.status != ("passed" if is_met else "failed"):
                    return _DISAGREE
        return Finding(
            result="met" if is_met else "broken",
            message=f"{nulls:,} of {wording.count(rows, 'row')} null.",
            observed=int(percent) if percent.denominator == 1 else float(percent),
            unit="%",
            decided_by=decider,
            sql=self.rows_where(scope, self._predicate(scope)),
            failing_rows=0 if is_met else nulls,
            origins=self.rows_where(scope, self._predicate(scope), ROW),
            published_rows=self.published_rows_where(scope, self._predicate(scope)),
        )

    def _predicate(self, scope: Scope) -> str:
        return quoting.all_of([*self.applies(scope), _is_null(scope, self.table, self.columns[0])])


def _is_null(scope: Scope, table: str, column: str) -> str:
    return quoting.all_of([f"{quoting.name(column)} IS NULL", *scope.readable(table, [column])])


def _presence(scope: Scope, name: str) -> dataprof.ProfileReport | None:
    """None for a table with history, where a profile would cost what the whole history costs."""
    return None if scope.relations[name].kept else scope.presence[name].result()


def start_presence_profiles(scope: Scope, pool: Executor) -> None:
    """Of TRUE or NULL in place of values: dataprof takes `NA` for null (finding: dataprof-null-words)."""
    for name, relations in scope.relations.items():
        if relations.kept:
            continue
        table = scope.policy.tables[name]
        limited = [column for column, rules in table.columns.items() if rules.max_null_percent is not None]
        limited += [check.column[0] for check in table.checks if check.max_null_percent is not None]
        projection = [
            f"CASE WHEN NOT ({_is_null(scope, name, column)}) THEN TRUE END AS {quoting.name(column)}"
            for column in dict.fromkeys(limited)
        ]
        # Through a file, so that it can run beside the SQL (finding: dataprof-one-thread).
        path = scope.folder.scratch / f"presence-{len(scope.presence)}.parquet"
        query = f"SELECT {', '.join(projection) or f'TRUE AS {ROW}'} FROM {relations.would_publish}"
        engine.write_parquet(scope.con, query, path)
        scope.presence[name] = pool.submit(_profile, path, name, writable(scope.folder.presence_profile(name)))


def _profile(path: Path, name: str, out: Path) -> dataprof.ProfileReport:
    profile = dataprof.profile(str(path), name=name, metrics=["schema", "quality"], quality_dimensions=["completeness"])
    profile.save(str(out))
    return profile
