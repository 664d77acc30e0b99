"""A delete may hold only its key, and so be dropped by a filter, an explode or a join on its way to a merge."""

from collections.abc import Iterator

from batchgate import engine, quoting, wording
from batchgate.engine import ROW
from batchgate.gate.scope import Scope
from batchgate.policy.steps.graph import Graph
from batchgate.policy.steps.streams import SOURCE
from batchgate.transform.landing import landed


def lost_deletes(scope: Scope, graph: Graph) -> Iterator[str]:
    tables = scope.policy.tables
    for name, made in scope.relations.items():
        for root in sorted(graph.roots_of(name)) if tables[name].mode == "merge" and made.kept else ():
            source, key = scope.relations[root], tables[root].key
            if source.is_delete is None:
                continue
            arrived = f"SELECT {ROW} FROM {landed(name)} WHERE {SOURCE} = {list(tables).index(root)}"
            lost = f"(FROM {source.standing} WHERE {source.is_delete} AND {ROW} NOT IN ({arrived}))"
            own = tables[name].columns
            if all(column in own and own[column].type == tables[root].columns[column].type for column in key):
                lost += f" SEMI JOIN {made.kept} USING ({quoting.names(key)})"
            if count := engine.value(scope.con, f"SELECT count(*) FROM {lost}"):
                yield (
                    f"{name}: a step dropped {wording.count(count, 'delete')} of {root}, so those rows stay here. "
                    f"Let deletes pass the steps, or start from {root}.all."
                )
