"""Time `batchgate run` and plain dlt on the shop job, in turns, and print the medians.

python benchmarks/against_dlt.py [--orders 1000000] [--rounds 5]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
POLICY = HERE.parent / "policies" / "shop.yaml"


def seconds(*arguments: object) -> float:
    """Whole-process wall time. Both tools exit 0 only if they accepted the batch."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as data:
        seconds(HERE / "make_shop.py", data, "--orders", options.orders)
        run = ["-m", "batchgate", "run", POLICY, "--batch", data, "--reference-date", "2026-10-01"]
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as work:
                ours.append(seconds(*run, "--workspace", Path(work) / "batchgate"))
                theirs.append(seconds(HERE / "plain_dlt.py", data, Path(work) / "dlt"))
    for name, times in {"batchgate": ours, "plain dlt": theirs}.items():
        print(f"{name}: {statistics.median(times):.2f} s (from {min(times):.2f} to {max(times):.2f})")
    print(f"ratio: {statistics.median(ours) / statistics.median(theirs):.2f}")


if __name__ == "__main__":
    main()
