"""How the peers that write Parquet publish it."""

import os


def publish(work, release):
    """fsync the release, then repoint WORK_DIR/published at it with one rename."""
    for path in (*release.iterdir(), release, release.parent):
        _sync(path)
    link = work / f".next-{release.name}"
    link.symlink_to(release.relative_to(work))
    link.replace(work / "published")
    _sync(work)
    print("published", release.name)


def _sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
