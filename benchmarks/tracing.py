"""Time a plain and a traced run of the shop's orders through six steps, in turns.

python benchmarks/tracing.py [--orders 1000000] [--rounds 5]
"""

import argparse
import statistics
import tempfile

from against_dlt import HERE, seconds

POLICY = HERE.parent / "policies" / "revenue.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    times: dict[str, list[float]] = {"plain": [], "traced": []}
    with tempfile.TemporaryDirectory() as data:
        seconds(HERE / "make_shop.py", data, "--orders", options.orders)
        run = ["-m", "batchgate", "run", POLICY, "--batch", data, "--reference-date", "2026-10-01"]
        for _ in range(options.rounds):
            for name, flags in (("plain", []), ("traced", ["--trace"])):
                with tempfile.TemporaryDirectory() as workspace:
                    times[name].append(seconds(*run, "--workspace", workspace, *flags))
    for name, taken in times.items():
        print(f"{name}: {statistics.median(taken):.2f} s (from {min(taken):.2f} to {max(taken):.2f})")
    print(f"ratio: {statistics.median(times['traced']) / statistics.median(times['plain']):.2f}")


if __name__ == "__main__":
    main()
