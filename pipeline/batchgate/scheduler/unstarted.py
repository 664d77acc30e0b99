"""Record a job whose run never began. Nobody is at a terminal to read why, so it goes into the ledger."""

from contextlib import suppress

from batchgate import reference
from batchgate.controls import Withdrawn, require_may_begin
from batchgate.errors import RequestError
from batchgate.incremental.start import Past, Resuming
from batchgate.ledger.writer import LedgerWriter
from batchgate.policy.load import PolicyFile
from batchgate.report import Outcome, RunError, StateReport
from batchgate.request import Request
from batchgate.scheduler.job import Job
from batchgate.store import Store


def record(store: Store, job: Job, file: PolicyFile, outcome: Outcome, error: RunError | None) -> bool:
    """False if it has a run after all, or if it was withdrawn."""
    resuming = Resuming.of(None, False, False, False)
    request = Request(file, None, job.reference_date, {}, resuming, job.actor, job.trigger, run_id=job.run_id)
    moment = reference.resolve(None, file.policy.timezone)
    with suppress(RequestError):
        moment = reference.resolve(job.reference_date, file.policy.timezone)

    def write(ledger: LedgerWriter) -> bool:
        if ledger.outcome(job.run_id) is not None:
            return False
        require_may_begin(ledger, job.dataset, job.trigger)
        past, state = Past.live(ledger, store.layout.root, job.dataset), {}
        for name, table in file.policy.incremental_tables.items():
            mark = past.of(name).state.watermark
            read = mark.value if mark else None
            state[name] = StateReport(read=read, origin="initial" if read is None else "stored", mode=table.mode)
        report = request.first_report(past, moment, state)
        ledger.start_run(report)
        ledger.finish_run(report, outcome, "blocked", error=error)
        return True

    try:
        return store.ledger.write(write)
    except Withdrawn:
        return False
