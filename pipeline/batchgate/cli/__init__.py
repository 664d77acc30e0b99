"""The `batchgate` command: a thin shell over `Workspace`."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    # A scheduler's SIGTERM cancels a run as cleanly as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries allocate millions of lasting objects as they load. Searching those for garbage finds none.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        from batchgate.cli.app import app

        app(prog_name="batchgate")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Piped into `head`. Without this, Python complains again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
