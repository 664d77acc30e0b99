"""Who hears of a run or a publication once it is committed. None of them can change it."""

from batchgate import delivery
from batchgate.lineage import Lineage
from batchgate.manifest import Manifest
from batchgate.notify import announce
from batchgate.policy.schedule import Notify
from batchgate.progress import Progress
from batchgate.report import RunReport
from batchgate.stopping import was_ended_from_outside
from batchgate.store import Store


def after_run(
    store: Store, report: RunReport, notify: Notify | None, lineage: Lineage, progress: Progress
) -> RunReport:
    announce(store, notify, report)
    report = report.warned(lineage.ended(report, publication_of(store, report) if lineage.is_on else None))
    if was_ended_from_outside(report):
        return report
    return report.warned(delivery.catch_up(store, report.dataset, report.actor, progress))


def after_decision(store: Store, manifest: Manifest) -> tuple[str, ...]:
    """After `publish` or `rollback`. Returns a warning for each destination that lags."""
    Lineage(store.layout).moved_to(manifest)
    return delivery.catch_up(store, manifest.dataset, manifest.actor, Progress())


def publication_of(store: Store, report: RunReport) -> Manifest | None:
    if not report.published:
        return None
    with store.ledger.reading() as ledger:
        return ledger.manifest(report.dataset, report.publication)
