"""Turn a run's folder into durable, read-only evidence."""

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from batchgate import digests, durable, engine, quoting
from batchgate.engine import ROW
from batchgate.gate.scope import Scope
from batchgate.layout import RunFolder, writable
from batchgate.report import RunReport


def write_sealed_rows(scope: Scope) -> None:
    for name in scope.relations:
        sealed = writable(scope.folder.sealed(name))
        arriving = scope.relations[name].arriving
        if engine.value(scope.con, f"SELECT count(*) FROM {arriving}") != scope.readings[name].rows:
            names = quoting.names(scope.policy.tables[name].columns)
            # From the load file, so that the rows keep their order and the types that they are stored with.
            loaded = f"{quoting.parquet([scope.folder.loaded(name)])} WITH ORDINALITY AS loaded({names}, {ROW})"
            remaining = f"{ROW} - 1 IN (SELECT {ROW} FROM {arriving})"
            engine.write_parquet(scope.con, f"SELECT {names} FROM {loaded} WHERE {remaining} ORDER BY {ROW}", sealed)
        else:
            sealed.hardlink_to(scope.folder.loaded(name))


def seal(folder: RunFolder, report: RunReport, known: Mapping[Path, str], *, keep_input: bool) -> RunReport:
    """Hash and flush every file. From here on the run can be published, or proved, by another process."""
    shutil.rmtree(folder.scratch)
    if not keep_input and folder.input.exists():
        shutil.rmtree(folder.input)
    paths = sorted(path for path in folder.path.rglob("*") if path.is_file() and path not in (folder.lock, folder.log))
    inputs = [file for table in report.tables.values() for file in table.reading.inputs]
    by_inode = {(folder.input / file.name).stat().st_ino: file.digest for file in inputs if keep_input}
    by_inode |= {path.stat().st_ino: digest for path, digest in known.items()}
    unknown = {inode: path for path in paths if (inode := path.stat().st_ino) not in by_inode}
    with ThreadPoolExecutor() as pool:
        hashing = pool.map(digests.of_file, unknown.values())
        for path in paths:
            path.chmod(durable.READ_ONLY)
        durable.sync_tree(folder.path)
        by_inode |= dict(zip(unknown, hashing, strict=True))
    found = {path: by_inode[path.stat().st_ino] for path in paths}
    return report.model_copy(
        update={
            "evidence": {path.relative_to(folder.path).as_posix(): digest for path, digest in found.items()},
            "tables": {
                name: table.model_copy(update={"digest": found.get(folder.sealed(name))})
                for name, table in report.tables.items()
            },
        }
    )
