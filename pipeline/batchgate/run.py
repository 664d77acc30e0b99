"""A run's lifecycle: record it, judge the batch, seal the evidence, and publish only if accepted."""

import shutil
from contextlib import suppress

from batchgate import durable, engine, failures, locks
from batchgate.evidence.seal import seal, write_sealed_rows
from batchgate.judge import Case, judge, profile
from batchgate.layout import RunFolder
from batchgate.progress import Progress
from batchgate.publish.commit import BaseMoved, commit_run, repeats, require_base
from batchgate.publish.recover import recover
from batchgate.report import Cancelled, RunError, RunReport
from batchgate.request import Request
from batchgate.store import Store


def run(store: Store, request: Request, progress: Progress, *, hold: bool) -> RunReport:
    layout = store.layout
    with locks.hold(layout.dataset_lock(request.dataset), lambda: progress.say("Waiting for an earlier run")):
        with store.ledger.reading() as ledger:
            case, report = request.begin(ledger.live(request.dataset), layout.root)
        folder = layout.run(report.run_id)
        durable.make_folder(folder.path, mode=0o700)
        with locks.hold(folder.lock):
            durable.write_text(folder.policy, request.policy_file.text)
            with store.ledger.writing() as ledger:
                ledger.start_run(report)
            try:
                report = _judge_and_seal(case, report, folder, progress)
                _conclude(store, case, report, progress, hold=hold or case.policy.approval == "required")
            except BaseException as error:
                _break_off(store, report.run_id, error)
            finally:
                shutil.rmtree(folder.scratch, ignore_errors=True)
        with store.ledger.reading() as ledger:
            return ledger.report(report.run_id)


def _judge_and_seal(case: Case, report: RunReport, folder: RunFolder, progress: Progress) -> RunReport:
    with judge(case, report, folder, progress) as (scope, report):
        with progress.stage("profile", "Profiling"):
            report = profile(scope, report)
        with progress.stage("seal", "Sealing the evidence"):
            write_sealed_rows(scope, report.tables)
    with progress.stage("seal", "Sealing the evidence"):
        report = seal(folder, report, keep_input=report.verdict != "accepted" or case.policy.retention.inputs == "all")
    return report.model_copy(update={"timings": progress.seconds})


def _conclude(store: Store, case: Case, report: RunReport, progress: Progress, *, hold: bool) -> None:
    with store.ledger.writing() as ledger:
        ledger.record_verdict(report)
        if report.verdict != "accepted":
            ledger.finish_run(report, report.verdict or "inconclusive", "blocked")
            return
    progress.say("Publishing")
    try:
        is_unchanged = case.base is not None and repeats(store.layout, report, case.base)
        if is_unchanged or hold:
            with store.ledger.writing() as ledger:
                require_base(ledger.live_number(report.dataset), report)
                ledger.finish_run(report, "accepted", "unchanged" if is_unchanged else "held")
        else:
            commit_run(store, report, report.actor)
    except BaseMoved as moved:
        with store.ledger.writing() as ledger:
            ledger.finish_run(report, "accepted", "stale", error=RunError(code=moved.code, message=str(moved)))


def _break_off(store: Store, run_id: str, error: BaseException) -> None:
    """Record why the run stopped. What went wrong after its commit is raised, and changes no outcome."""
    folder = store.layout.run(run_id)
    shutil.rmtree(folder.scratch, ignore_errors=True)
    is_cancelled = engine.is_interruption(error)
    with store.ledger.writing() as ledger:
        report = ledger.report(run_id)
        had_finished = report.outcome != "running"
        if is_cancelled and not had_finished:
            ledger.finish_run(report, "cancelled", "blocked")
        elif not had_finished:
            ledger.finish_run(report, "failed", "blocked", error=failures.describe(error, folder))
        report = ledger.report(run_id)
    if is_cancelled:
        with suppress(Exception):
            recover(store)
        raise Cancelled(report) from None
    if had_finished or not isinstance(error, Exception):
        raise error
