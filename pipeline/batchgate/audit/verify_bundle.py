"""Verify a bundle, without a workspace. Nothing in it is extracted."""

import json
import lzma
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from batchgate import digests, wording
from batchgate.audit import bundle, checkpoints, files
from batchgate.audit.history import MALFORMED, History, replayed
from batchgate.audit.results import Checkpoint, Findings, Verification
from batchgate.errors import RequestError
from batchgate.ledger.stored import StoredEvent
from batchgate.report import RunReport

# RuntimeError is what zipfile raises for an encrypted member or an unknown method.
_BROKEN_ZIP = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError, OverflowError)
_MOST_RECORD_BYTES = 1 << 26
_IF_SHORT = "The bundle was cut off, or was exported before the checkpoint was taken. Export it again."
_ADVICE = "Name a file that `batchgate audit export` wrote, or copy it again."


def verify_bundle(path: Path, checkpoint: Checkpoint | None) -> Verification:
    findings = Findings()
    with _open(path) as archive:
        index = _index_of(archive, path)
        with replayed(_events(archive, findings), findings) as history:
            if (history.head, history.hashes.get(history.head)) != (index.head.seq, index.head.hash):
                findings.damaged(bundle.EVENTS, f"It does not end with the event that {bundle.INDEX} names.")
            if checkpoint:
                checkpoints.compare(history, checkpoint, findings, if_short=_IF_SHORT)
                _note_uncovered(history, index.run_id, checkpoint, findings)
            else:
                findings.note("checkpoint", "None was given, so this shows only that the bundle agrees with itself.")
            compared = _check_run(archive, index, history, findings)
    return Verification(
        events=len(history.hashes),
        files=compared,
        run_id=index.run_id,
        checkpoint=checkpoint,
        damage=tuple(findings.damage),
        notes=tuple(findings.notes),
    )


def _open(path: Path) -> ZipFile:
    try:
        return ZipFile(path)
    except OSError as error:
        raise RequestError(f"Cannot read the bundle {path}: {error.strerror}. {_ADVICE}") from error
    except _BROKEN_ZIP as error:
        raise RequestError(f"{path} is not a whole zip file. {_ADVICE}") from error


def _index_of(archive: ZipFile, path: Path) -> bundle.Index:
    try:
        with archive.open(bundle.INDEX) as member:
            return bundle.Index.model_validate_json(member.read(_MOST_RECORD_BYTES))
    except (KeyError, *_BROKEN_ZIP) as error:
        raise RequestError(f"{path} has no {bundle.INDEX} that this batchgate can read. {_ADVICE}") from error


def _events(archive: ZipFile, findings: Findings) -> Iterator[StoredEvent]:
    with _reading(bundle.EVENTS, findings), archive.open(bundle.EVENTS) as member:
        for seq, line in enumerate(iter(lambda: member.readline(_MOST_RECORD_BYTES), b""), 1):
            yield StoredEvent(seq, line.removesuffix(b"\n"), None)


def _note_uncovered(history: History, run_id: str, checkpoint: Checkpoint, findings: Findings) -> None:
    """Anyone can add events after a checkpoint, so passing against an early one must not read as proof of the run."""
    if any(event.run_id == run_id and event.seq > checkpoint.seq for event in history.ledger.events()):
        findings.note(f"run {run_id}", "It has events after the checkpoint, which does not vouch for them.")


def _check_run(archive: ZipFile, index: bundle.Index, history: History, findings: Findings) -> int:
    """Returns how many files it compared."""
    try:
        report = history.ledger.report(index.run_id)
    except MALFORMED:
        report = None
    if report is None or report.run_id != index.run_id:
        findings.damaged(f"run {index.run_id}", "The events hold no report of it, so its files were not checked.")
        return 0
    with _reading(bundle.REPORT, findings), archive.open(bundle.REPORT) as member:
        if not _is_report(member.read(_MOST_RECORD_BYTES), report):
            findings.damaged(bundle.REPORT, "It is not the report that the events give.")
    held = {bundle.EVIDENCE + name: digest for name, digest in bundle.contents(report, index.with_rows).items()}
    for name, recorded in held.items():
        with _reading(name, findings), archive.open(name) as member:
            if digests.of_stream(member) != recorded:
                findings.damaged(name, files.CHANGED)
    for name, times in Counter(name for name in archive.namelist() if not name.endswith("/")).items():
        if name not in held and name not in (bundle.INDEX, bundle.EVENTS, bundle.REPORT):
            findings.damaged(name, "It is not part of this bundle.")
        elif times > 1:
            findings.damaged(name, f"The zip file holds it {times} times, and only one was checked.")
    if withheld := len(report.evidence) - len(held):
        findings.note(
            f"run {report.run_id}", f"Exported without rows: {wording.count(withheld, 'file')} stayed behind."
        )
    return len(held)


def _is_report(text: bytes, report: RunReport) -> bool:
    try:
        # As values, so that a later batchgate with more fields agrees. The model does not read `published`.
        return RunReport.model_validate_json(text) == report and json.loads(text).get("published") is report.published
    except ValueError:
        return False


@contextmanager
def _reading(name: str, findings: Findings) -> Iterator[None]:
    try:
        yield
    except KeyError:
        findings.damaged(name, "Missing.")
    except _BROKEN_ZIP:
        findings.damaged(name, "It cannot be unpacked.")
