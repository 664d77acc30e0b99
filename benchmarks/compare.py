"""Time batchgate against its peers, and on batches of every size and shape.

python benchmarks/compare.py [--only peers rejected huge shapes commands] [--rounds 3] [--chart docs/performance.svg]

The data and the peers' environments are kept in BENCHMARK_FOLDER, by default ~/.cache/batchgate-benchmarks.
They take about 10 GB, and the largest run 20 GB more while it lasts.
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path

from chart import chart
from measure import SHOP, Command, Measured, batchgate, in_turns, measure, run, shop
from rivals import contenders

MILLION = 1_000_000


def show(title: str, taken: Mapping[str, Measured], against: str) -> None:
    print(f"\n{title}")
    for name, measured in taken.items():
        print(f"  {name:28} {measured}, {measured.seconds / taken[against].seconds:.2f} times {against}", flush=True)


def peers(options: argparse.Namespace) -> None:
    for name, command in contenders(shop(10_000, "one-negative")).items():
        with tempfile.TemporaryDirectory() as work:
            # A crash exits 1 as well, and would not name the column.
            output = measure(command(Path(work)), exit_code=1).output
        if "amount" not in output or "Traceback" in output:
            raise SystemExit(f"{name} did not reject the defective batch:\n{output}")
    print("Every tool rejects the defective batch. Each timed run must accept the clean one.")
    by_size = {}
    for orders in (10_000, MILLION, 10 * MILLION):
        by_size[orders] = in_turns(contenders(shop(orders)), options.rounds)
        show(f"{orders:,} orders", by_size[orders], "batchgate")
    if options.chart:
        options.chart.write_text(chart(by_size))


def rejected(options: argparse.Namespace) -> None:
    batches = {"accepted": [], "rejected, 8% bad rows": ["negative-amounts"]}
    runs = {name: run(SHOP, shop(10 * MILLION, *defects)) for name, defects in batches.items()}
    show("10,000,000 orders", in_turns(runs, options.rounds, rejecting=list(batches)[1:]), "accepted")


def huge(options: argparse.Namespace) -> None:
    large, limited = run(SHOP, shop(100 * MILLION)), ["env", "BATCHGATE_MEMORY_LIMIT=2GB"]
    runs: dict[str, Command] = {
        "10M": run(SHOP, shop(10 * MILLION)),
        "100M, limited to 2 GB": lambda work: [*limited, *large(work)],
    }
    show("One run each", in_turns(runs, 1), "10M")


def shaped(options: argparse.Namespace) -> None:
    # Late, since a child's peak memory is never below its parent's.
    import shapes

    wide = {f"{columns} columns": run(*shapes.wide(columns)) for columns in (50, 500)}
    show("100,000 rows", in_turns(wide, options.rounds), "50 columns")
    many = {f"{files} files": run(*shapes.many_files(files)) for files in (100, 1000)}
    show("100 rows a file", in_turns(many, options.rounds), "100 files")


def commands(options: argparse.Namespace) -> None:
    import shapes

    workspace = ["--workspace", shapes.long_history(10_000)]
    timed: dict[str, Command] = {
        "a 10k run": run(SHOP, shop(10_000)),
        "--help": lambda _: batchgate("--help"),
        "status": lambda _: batchgate("status", *workspace),
        "runs list": lambda _: batchgate("runs", "list", *workspace),
    }
    show("With 10,000 runs in the ledger", in_turns(timed, options.rounds), "a 10k run")


def main() -> None:
    parts = {"peers": peers, "rejected": rejected, "huge": huge, "shapes": shaped, "commands": commands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    for part in options.only:
        parts[part](options)


if __name__ == "__main__":
    main()
