"""Time the shop job on DuckDB and on a standalone Spark cluster of two one-core workers on this machine, in turns.

python benchmarks/spark.py [--orders 10000 1000000 10000000] [--rounds 3]

Run it with a Python that has batchgate's extras `dev` and `spark`.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import DAY, HERE, SHOP, Command, in_turns, shop

sys.path.append(str(HERE.parent / "tests"))
from spark_cluster import SparkCluster


def run(batch: Path, *flags: str) -> Command:
    command = [sys.executable, "-m", "batchgate", "run", SHOP, "--batch", batch, "--reference-date", DAY, "--json"]
    return lambda work: [*command, "--workspace", work, *flags]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, nargs="+", default=[10_000, 1_000_000, 10_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, SparkCluster(Path(folder)).running() as cluster:
        for orders in options.orders:
            on_spark = run(shop(orders), "--engine", "spark", "--master", cluster.url)
            taken = in_turns({"duckdb": run(shop(orders)), "spark": on_spark}, options.rounds)
            output = taken["spark"].output
            stages = json.loads(output[output.index("{") :])["timings"]
            print(f"{orders:,}: DuckDB {taken['duckdb']}. Spark's driver {taken['spark']}, last {stages}", flush=True)


if __name__ == "__main__":
    main()
