"""The other stacks that do the shop job, each in an environment of its own."""

import sys
from pathlib import Path

from measure import HERE, SHOP, Command, measure, run

PEERS = {
    "bare DuckDB": ("floor", ["duckdb==2.0.1"]),
    "Soda": ("soda_contracts", ["soda-duckdb==4.28.0"]),
    "Pandera": ("pandera_polars", ["pandera[polars]==0.37.1"]),
    "dbt": ("dbt_build", ["dbt-duckdb==1.12.0", "dbt-core==1.11.16"]),
    "plain dlt": ("plain_dlt", ["dlt==1.31.0", "dataprof==0.13.0", "duckdb==2.0.1", "pyarrow"]),
    "Great Expectations": ("gx", ["great-expectations==1.25.0", "pandas", "pyarrow"]),
}


def contenders(folder: Path, batch: Path) -> dict[str, Command]:
    return {"batchgate": run(SHOP, batch)} | {name: _peer(folder, name, batch) for name in PEERS}


def _peer(folder: Path, name: str, batch: Path) -> Command:
    script, requirements = PEERS[name]
    python, installed = folder / script / "bin" / "python", folder / script / "installed"
    if not installed.exists() or installed.read_text() != str(requirements):
        print(f"Installing {name}", flush=True)
        measure([sys.executable, "-m", "venv", "--clear", folder / script])
        measure([python, "-m", "pip", "install", *requirements])
        installed.write_text(str(requirements))
    return lambda work: [python, HERE / "peers" / f"{script}.py", batch, work]
