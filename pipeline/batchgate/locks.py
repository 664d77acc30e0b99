"""OS file locks. The kernel drops them when their process dies, so none is ever left stale."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def hold(
    path: Path, on_wait: Callable[[], None] = lambda: None, while_waiting: Callable[[], None] | None = None
) -> Iterator[None]:
    """`while_waiting` is called again and again, and can give up by raising."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        if not _takes(file):
            on_wait()
            while while_waiting and not _takes(file):
                while_waiting()
                time.sleep(0.05)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _takes(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            # Shared, so that two probes do not take each other for the holder.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
