"""The descriptive dataprof profile and the Arrow schema that are kept of each table."""

import math

import dataprof
import pyarrow.parquet as pq

from batchgate import engine, quoting
from batchgate.engine import ROW
from batchgate.gate.scope import Scope
from batchgate.gate.scores import profiled_value
from batchgate.layout import writable
from batchgate.policy.options import DIMENSIONS

SAMPLE_ROWS = 10_000


def keep_profile(scope: Scope, name: str, rows: int) -> tuple[int, int]:
    """Returns how many rows were profiled, and the stride that picked them."""
    stride = 1 if scope.policy.profile == "full" else max(math.ceil(rows / SAMPLE_ROWS), 1)
    values = []
    for column_name, column in scope.policy.tables[name].columns.items():
        value = profiled_value(column_name, column)
        if column.sensitive:
            value = f"CASE WHEN {value} IS NOT NULL THEN TRUE END"
        values.append(f"{value} AS {quoting.name(column_name)}")
    sample = f"SELECT {', '.join(values)} FROM {scope.relations[name].batch} WHERE {ROW} % {stride} = 0"
    profile = dataprof.profile(engine.stream(scope.con, sample), name=name, quality_dimensions=list(DIMENSIONS))
    profile.save(str(writable(scope.folder.profile(name))))
    return profile.rows, stride


def keep_arrow_schema(scope: Scope, name: str) -> None:
    """A profile calls decimal(12,2) a float (finding: dataprof-source-types)."""
    with scope.folder.loaded(name).open("rb") as file:
        schema = pq.read_schema(file)
    text = "".join(f"{field.name}: {field.type}\n" for field in schema)
    writable(scope.folder.arrow_schema(name)).write_text(text, "utf-8")
