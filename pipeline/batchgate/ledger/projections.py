"""How each event changes the ledger's other tables. Nothing else writes them."""

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from batchgate.ledger.events import Event
from batchgate.ledger.schema import datasets, pruned, publications, runs


def apply(con: Connection, event: Event) -> None:
    this_run = update(runs).where(runs.c.run_id == event.run_id)
    match event.kind:
        case "run_started":
            if con.scalar(select(datasets.c.name).where(datasets.c.name == event.dataset)) is None:
                con.execute(insert(datasets).values(name=event.dataset))
            known = ("run_id", "dataset", "outcome", "reference_date", "started_at")
            started = {column: event.data["report"][column] for column in known}
            con.execute(insert(runs).values(**started, start_seq=event.seq, report_seq=event.seq))
        case "run_judged":
            con.execute(this_run.values(report_seq=event.seq))
        case "run_finished":
            ending = {column: event.data[column] for column in ("outcome", "disposition", "publication", "finished_at")}
            con.execute(this_run.values(**ending, finish_seq=event.seq))
        case "published" | "rolled_back":
            number, id_ = event.data["manifest"]["publication"], event.data["manifest"]["id"]
            con.execute(insert(publications).values(dataset=event.dataset, number=number, id=id_, seq=event.seq))
            con.execute(update(datasets).where(datasets.c.name == event.dataset).values(live=number))
            # The same rows, published again, bring their file back.
            tables = event.data["manifest"]["tables"].values()
            _forget_pruned(con, [file["path"] for table in tables for file in table["files"]])
        case "pruned":
            _forget_pruned(con, event.data["paths"])
            con.execute(insert(pruned), [{"path": path} for path in event.data["paths"]])


def _forget_pruned(con: Connection, paths: list[str]) -> None:
    con.execute(delete(pruned).where(pruned.c.path == bindparam("gone")), [{"gone": path} for path in paths])
