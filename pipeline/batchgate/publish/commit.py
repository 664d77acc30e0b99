"""The commit: a sealed run, or an earlier publication, becomes the live one."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from batchgate import clock, digests, engine, locks
from batchgate.errors import RequestError, WorkspaceError
from batchgate.layout import Layout
from batchgate.ledger.writer import LedgerWriter
from batchgate.manifest import DataFile, Manifest, PublishedTable, SourceState, Waiver
from batchgate.publish import files, versions
from batchgate.publish.converge import converge
from batchgate.report import RunReport
from batchgate.store import Store


class BaseMoved(RequestError):
    code = "conflict"


def sealed_table(report: RunReport, name: str, waivers: Sequence[Waiver] = ()) -> PublishedTable:
    """A table of a sealed run, in the run's own folder."""
    table = report.tables[name]
    if table.digest is None:
        raise RequestError(f"Run {report.run_id} could not read '{name}', so it has no rows of it.")
    of_this_table = {check.id for check in report.checks if check.table == name}
    file = DataFile(
        path=Layout.RELATIVE.run(report.run_id).sealed(name).as_posix(),
        digest=table.digest,
        rows=table.rows,
        columns=table.columns,
        run_id=report.run_id,
        waivers=tuple(waiver for waiver in waivers if waiver.check in of_this_table),
    )
    return PublishedTable(columns=table.columns, files=(file,))


def repeats(layout: Layout, report: RunReport, live: Manifest) -> bool:
    """Whether publishing the run would give what is live now."""
    scratch = layout.run(report.run_id).scratch
    return live.policy_digest == report.policy_digest and all(
        files.has_same_rows(layout, live.all_tables[name], sealed_table(report, name), scratch)
        for name in report.tables
    )


def commit_run(
    store: Store, report: RunReport, actor: str, reason: str | None = None, waivers: Sequence[Waiver] = ()
) -> None:
    """Needs only the ledger and the run's folder, so any process can do it."""
    manifest = _manifest_of(report, actor, reason, waivers)
    with locks.hold(store.layout.commit_lock):
        with store.ledger.reading() as ledger:
            require_base(ledger.live_number(report.dataset), report)
        files.place(store.layout, manifest)
        with _committing(store, manifest) as ledger:
            ledger.finish_run(
                report, report.verdict or "failed", "published", publication=manifest.publication, actor=actor
            )


def roll_back(store: Store, dataset: str, to: int | None, actor: str, reason: str) -> Manifest:
    with store.ledger.reading() as ledger:
        live = ledger.manifest(dataset)
        if to is None and live.parent is None:
            raise RequestError(f"Publication {live.publication} of '{dataset}' has nothing before it to go back to.")
        target = ledger.manifest(dataset, live.parent if to is None else to)
    if target.publication == live.publication:
        raise RequestError(f"Publication {to} of '{dataset}' is already live. Name an earlier one with --to.")
    files.require_intact(store.layout, target.files, "Choose another publication with --to.")
    changes = {
        "id": secrets.token_hex(8),
        "kind": "rollback",
        "restores": target.publication,
        "actor": actor,
        "reason": reason,
    }
    manifest = target.model_copy(update=changes | {"publication": live.publication + 1, "published_at": clock.now()})
    with locks.hold(store.layout.commit_lock):
        with store.ledger.reading() as ledger:
            if ledger.live_number(dataset) != live.publication:
                raise BaseMoved(f"'{dataset}' was published again just now. See `batchgate status`, then decide again.")
        with _committing(store, manifest):
            pass
    return manifest


def require_base(live: int | None, report: RunReport) -> None:
    if live != report.base_publication:
        judged = f"publication {report.base_publication}" if report.base_publication else "no publication"
        raise BaseMoved(
            f"Run {report.run_id} was judged against {judged}, but publication {live} is live now. "
            "Nothing was published. Run the batch again."
        )


@contextmanager
def _committing(store: Store, manifest: Manifest) -> Iterator[LedgerWriter]:
    """Build the version, commit it together with whatever the caller adds, and converge."""
    if gone := [file.path for file in manifest.files if not (store.layout.root / file.path).exists()]:
        raise RequestError(f"{gone[0]} was pruned just now. Nothing was published.")
    versions.build(store.layout, manifest)
    with store.ledger.writing() as ledger:
        if (ledger.live_number(manifest.dataset) or 0) + 1 != manifest.publication:
            raise BaseMoved(f"'{manifest.dataset}' was published again just now. Nothing was changed. Try again.")
        ledger.publish(manifest)
        yield ledger
    try:
        converge(store, manifest.dataset)
    except (OSError, duckdb.Error) as error:
        raise WorkspaceError(
            f"Publication {manifest.publication} is committed, but consumers may not see it yet: "
            f"{engine.first_line(error)}. Mend that, and any batchgate command finishes the job."
        ) from error


def _manifest_of(report: RunReport, actor: str, reason: str | None, waivers: Sequence[Waiver]) -> Manifest:
    sealed = {name: sealed_table(report, name, waivers) for name in report.tables}
    return Manifest(
        id=secrets.token_hex(8),
        dataset=report.dataset,
        publication=(report.base_publication or 0) + 1,
        parent=report.base_publication,
        kind="run",
        published_at=clock.now(),
        actor=actor,
        reason=reason,
        run_id=report.run_id,
        policy_digest=report.policy_digest,
        reference_date=report.reference_date,
        reference_time=report.reference_time,
        timezone=report.timezone,
        params=report.params,
        tables={name: _made_public(report.dataset, t) for name, t in sealed.items() if report.tables[name].publish},
        private_tables={name: table for name, table in sealed.items() if not report.tables[name].publish},
        state={
            name: SourceState(consumed=table.reading.inputs, spellings=table.reading.spellings)
            for name, table in report.tables.items()
        },
        checks=tuple(check.model_copy(update={"sql": None}) for check in report.checks),
    )


def _made_public(dataset: str, table: PublishedTable) -> PublishedTable:
    paths = [Layout.RELATIVE.data(dataset) / f"{f.digest.removeprefix(digests.PREFIX)}.parquet" for f in table.files]
    moved = (file.model_copy(update={"path": path.as_posix()}) for file, path in zip(table.files, paths, strict=True))
    return table.model_copy(update={"files": tuple(moved)})
