"""Settings for a process that is batchgate's own, and not a caller's."""

import atexit
import gc
import signal


def prepare() -> None:
    # A scheduler's SIGTERM cancels a run as cleanly as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries allocate millions of lasting objects as they load. Searching those for garbage finds none.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
