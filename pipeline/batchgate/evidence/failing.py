"""Keep every failing row, with its file, its line and its cells as they were written."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from batchgate import engine, quoting
from batchgate.engine import ROW
from batchgate.evidence.rows import CHECK, FILE, LINE, Index, Listing
from batchgate.gate.scope import Scope
from batchgate.gate.verdict import Decided
from batchgate.layout import writable
from batchgate.sources.cells import Cells
from batchgate.sources.faults import Fault
from batchgate.sources.table import ReadTable


def keep_failing_rows(scope: Scope, tables: Mapping[str, ReadTable], decided: Sequence[Decided]) -> None:
    listings: dict[str, Listing] = {}
    for number, (name, read) in enumerate(tables.items()):
        sensitive = tuple(scope.policy.tables[name].sensitive_columns)
        if faults := [fault for fault in read.faults if fault.line is not None or fault.detail]:
            path = writable(scope.folder.failing / f"{number}-schema.parquet")
            _write_faults(f"{name}.schema", faults, path)
            # A broken record has no columns to tell the sensitive cells by.
            listings[f"{name}.schema"] = Listing(file=path.name, masked=("record",) if sensitive else ())
        failing = [each for each in decided if each.result.table == name and each.finding.failing_rows]
        if failing and read.cells:
            path = scope.folder.failing / f"{number}.parquet"
            _write_rows(scope, name, read.cells, failing, path)
            listings |= {each.result.id: Listing(file=path.name, masked=sensitive) for each in failing}
    if listings:
        (scope.folder.failing / Index.NAME).write_text(Index(checks=listings).model_dump_json(indent=1), "utf-8")


def _write_faults(check: str, faults: Sequence[Fault], path: Path) -> None:
    rows = [
        {CHECK: check, FILE: fault.file, LINE: fault.line, "problem": fault.message, "record": fault.detail}
        for fault in faults
    ]
    text = pa.string()
    schema = pa.schema({CHECK: text, FILE: text, LINE: pa.int64(), "problem": text, "record": text})
    with path.open("wb") as file:
        pq.write_table(pa.Table.from_pylist(rows, schema), file)


def _write_rows(scope: Scope, name: str, cells: Cells, failing: Sequence[Decided], path: Path) -> None:
    con = scope.con
    con.execute(f"CREATE OR REPLACE TABLE work.failing (id VARCHAR, {ROW} BIGINT)")
    for each in failing:
        con.execute(f"INSERT INTO work.failing SELECT {quoting.text(each.result.id)}, * FROM ({each.finding.origins})")
    written = ", ".join(f"c{i} AS {quoting.name(column)}" for i, column in enumerate(scope.policy.tables[name].columns))
    origin = f"id AS {CHECK}, file AS {FILE}, line AS {LINE}"
    engine.write_parquet(con, f"SELECT {origin}, {written} FROM {cells.relation} JOIN work.failing USING ({ROW})", path)
