"""Time whole processes, in turns."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
SHOP = HERE.parent / "policies" / "shop.yaml"
FOLDER = Path(os.environ.get("BENCHMARK_FOLDER") or Path.home() / ".cache" / "batchgate-benchmarks").resolve()
"""Data and environments are kept here."""
DAY = "2026-10-01"

Command = Callable[[Path], Sequence[object]]
"""Given a new, empty folder to work in."""


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_gb:.2f} GB"


def measure(command: Sequence[object], exit_code: int = 0) -> Measured:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode != exit_code:
        raise SystemExit(f"{command} exited {process.returncode}, not {exit_code}:\n{output}")
    return Measured(seconds, usage.ru_maxrss * 1024 / 1e9, output)


def in_turns(commands: Mapping[str, Command], rounds: int, rejecting: Sequence[str] = ()) -> dict[str, Measured]:
    """The median time, the greatest peak and the last output of each."""
    taken: dict[str, list[Measured]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            with tempfile.TemporaryDirectory() as work:
                taken[name].append(measure(command(Path(work)), exit_code=int(name in rejecting)))
    return {
        name: Measured(statistics.median(m.seconds for m in each), max(m.peak_gb for m in each), each[-1].output)
        for name, each in taken.items()
    }


def environment(name: str, *requirements: object) -> Path:
    """Its Python. It is made once and kept."""
    python, installed = FOLDER / name / "bin" / "python", FOLDER / name / "installed"
    if not installed.exists() or installed.read_text() != str(requirements):
        print(f"Installing {name}", flush=True)
        measure([sys.executable, "-m", "venv", "--clear", FOLDER / name])
        measure([python, "-m", "pip", "install", *requirements])
        installed.write_text(str(requirements))
    return python


@cache
def _installed() -> Path:
    """As users and the peers have it: compiled, and without the development packages."""
    python = environment("batchgate", "--constraint", HERE.parent / "constraints.txt", HERE.parent)
    measure([python, "-m", "pip", "install", "--no-deps", "--force-reinstall", HERE.parent])
    return python


def batchgate(*arguments: object) -> list[object]:
    return [_installed(), "-I", "-m", "batchgate", *arguments]


def run(policy: Path, batch: Path, *flags: object) -> Command:
    return lambda work: batchgate("run", policy, "--batch", batch, "--reference-date", DAY, "--workspace", work, *flags)


def shop(orders: int, *defects: str) -> Path:
    """A batch, made once and kept."""
    batch = FOLDER / "-".join(["shop", str(orders), *defects])
    if not batch.exists():
        draft = batch.with_suffix(".draft")
        measure([sys.executable, HERE / "make_shop.py", draft, "--orders", orders, *(f"--defect={d}" for d in defects)])
        draft.rename(batch)
    return batch
