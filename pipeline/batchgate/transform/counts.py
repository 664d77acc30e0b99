"""The report's `nodes`. One that was not measured has no numbers."""

from collections.abc import Mapping

from batchgate.policy.model import Policy, Table
from batchgate.policy.steps.graph import Graph
from batchgate.report import NodeReport, TableReport


def sink_id(name: str, table: Table) -> str:
    return f"{'published' if table.publish else 'private'}.{name}"


def unmeasured(policy: Policy, graph: Graph) -> tuple[NodeReport, ...]:
    return (
        *(NodeReport(id=name, kind="source") for name in policy.source_tables),
        *(NodeReport(id=node.id, kind=node.kind) for node in graph.nodes.values() if not node.table),
        *(NodeReport(id=sink_id(n, t), kind="sink") for n, t in policy.tables.items() if t.publish or t.step),
    )


def measured(
    policy: Policy,
    graph: Graph,
    tables: Mapping[str, TableReport],
    steps: Mapping[str, NodeReport],
    fed: Mapping[str, tuple[int, int]],
) -> tuple[NodeReport, ...]:
    counts = {}
    for name, table in policy.tables.items():
        if (read := (report := tables[name]).reading.rows) is None:
            continue
        # A merge publishes no older version and no delete.
        kept = report.increment.added + report.increment.updated if report.increment else report.rows
        if table.step:
            counts["sink", sink_id(name, table)] = {"rows_in": read, "rows_out": kept, "failed": report.quarantined}
        else:
            out, failed = fed.get(name, (report.rows, report.quarantined))
            counts["source", name] = {"rows_in": read, "rows_out": out, "failed": failed}
            counts["sink", sink_id(name, table)] = {
                "rows_in": out,
                "rows_out": kept,
                "failed": report.quarantined - failed,
            }
    return tuple(
        steps.get(node.id, node)
        if node.kind not in ("source", "sink")
        else node.model_copy(update=counts.get((node.kind, node.id)))
        for node in unmeasured(policy, graph)
    )
