"""Iceberg: one snapshot for each table and publication. The table gets its own files, so no prune can reach them."""

import shutil
from collections import Counter
from contextlib import suppress

from pyiceberg import types
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError
from pyiceberg.io.pyarrow import parquet_file_to_data_file
from pyiceberg.schema import Schema
from pyiceberg.table import Table, Transaction
from pyiceberg.table.snapshots import ancestors_of
from pyiceberg.utils.config import Config

from batchgate import digests, quoting
from batchgate.destinations.contract import Delivery, DeliveryError, Mark, Target
from batchgate.manifest import DataFile, PublishedTable
from batchgate.policy.destinations import ToIceberg
from batchgate.policy.types import ColumnType
from batchgate.sources.pull.secrets import Secrets

_OWNER, _MARK = "batchgate.dataset", "batchgate.publication"
_TYPES: dict[str, types.IcebergType] = {
    "text": types.StringType(),
    "json": types.StringType(),
    "integer": types.LongType(),
    "float": types.DoubleType(),
    "boolean": types.BooleanType(),
    "date": types.DateType(),
    "time": types.TimeType(),
    "timestamp": types.TimestampType(),
    "timestamptz": types.TimestamptzType(),
}


def connect(place: ToIceberg, dataset: str, secrets: Secrets) -> Target:
    return _Namespace(place.catalog, place.namespace or dataset, dataset, secrets)


class _Namespace:
    def __init__(self, catalog: str, namespace: str, dataset: str, secrets: Secrets) -> None:
        self._name = catalog
        self._namespace = namespace
        self._dataset = dataset
        self._secrets = secrets
        self._opened: Catalog | None = None

    @property
    def _catalog(self) -> Catalog:
        if self._opened is None:
            for key, value in (Config().get_catalog_config(self._name) or {}).items():
                if key not in ("type", "warehouse") and isinstance(value, str) and len(value) > 7:
                    self._secrets.remember(value)
            self._opened = load_catalog(self._name)
        return self._opened

    def marks(self) -> set[Mark]:
        return {mark for table in self._ours().values() if (mark := _mark_of(table))}

    def deliver(self, delivery: Delivery) -> int:
        self._catalog.create_namespace_if_not_exists(self._namespace)
        ours, sent = self._ours(), 0
        for name, published in delivery.manifest.tables.items():
            table = ours.get(name) or self._create(name, published)
            if delivery.is_forced or _mark_of(table) != delivery.mark:
                sent += _commit(delivery, table, published)
        for name in ours.keys() - delivery.manifest.tables.keys():
            self._catalog.drop_table((self._namespace, name))
        return sent

    def explain(self, error: Exception) -> str | None:
        if self._opened is None and isinstance(error, ValueError):
            return f"pyiceberg has no usable catalog '{self._name}'. Describe it in .pyiceberg.yaml, or its variables."
        is_down = isinstance(error, OSError) or type(error).__name__ == "OperationalError"
        return "The catalog or its storage could not be used. Check that both are up." if is_down else None

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _ours(self) -> dict[str, Table]:
        """A namespace may hold other tables too."""
        tables = {}
        with suppress(NoSuchNamespaceError):
            tables = {name[-1]: self._catalog.load_table(name) for name in self._catalog.list_tables(self._namespace)}
        return {name: table for name, table in tables.items() if table.properties.get(_OWNER) == self._dataset}

    def _create(self, name: str, published: PublishedTable) -> Table:
        if self._catalog.table_exists((self._namespace, name)):
            raise DeliveryError(f"Its table '{name}' is not this dataset's. Move it, or name another `namespace`.")
        fields = (types.NestedField(n, c.name, _type(c.type)) for n, c in enumerate(published.columns, 1))
        return self._catalog.create_table((self._namespace, name), Schema(*fields), properties={_OWNER: self._dataset})


def _mark_of(table: Table) -> Mark | None:
    """A later snapshot may be another tool's compaction."""
    summaries = (snapshot.summary for snapshot in ancestors_of(table.current_snapshot(), table.metadata))
    written = next((summary[_MARK] for summary in summaries if summary and summary[_MARK]), None)
    return Mark.model_validate_json(written) if written else None


def _commit(delivery: Delivery, table: Table, published: PublishedTable) -> int:
    snapshot, sent = table.current_snapshot(), 0
    entries = (e for m in (snapshot.manifests(table.io) if snapshot else ()) for e in m.fetch_manifest_entry(table.io))
    held = {entry.data_file.file_path: entry.data_file for entry in entries}
    with table.transaction() as transaction:
        ids = _evolve(transaction, published)
        # An equal file may come twice, and is other bytes under other field ids.
        seen: Counter[str] = Counter()
        with transaction.update_snapshot({_MARK: delivery.mark.model_dump_json()}).overwrite() as update:
            for file in (file for file in published.files if file.rows):
                seen[file.digest] += 1
                salt = update.commit_uuid if delivery.is_forced else ""
                name = digests.of_text(f"{file.digest} {seen[file.digest]} {ids} {salt}").removeprefix(digests.PREFIX)
                if held.pop(path := table.location_provider().new_data_location(f"{name}.parquet"), None) is None:
                    _write(delivery, table, file, ids, path)
                    update.append_data_file(parquet_file_to_data_file(table.io, transaction.table_metadata, path))
                    sent += file.rows
            for gone in held.values():
                update.delete_data_file(gone)
    return sent


def _evolve(transaction: Transaction, published: PublishedTable) -> dict[str, int]:
    """Returns each column's field id. A column of another type becomes a new field."""
    wanted = {column.name: _type(column.type) for column in published.columns}

    def fields() -> dict[str, types.NestedField]:
        return {field.name: field for field in transaction.table_metadata.schema().fields}

    if [(name, field.field_type) for name, field in fields().items()] != list(wanted.items()):
        kept = {name for name, field in fields().items() if wanted.get(name) == field.field_type}
        with transaction.update_schema(allow_incompatible_changes=True) as update:
            for name in fields().keys() - kept:
                update.delete_column(name)
            for name in (name for name in wanted if name not in kept):
                update.add_column(name, wanted[name])
        with transaction.update_schema() as update:
            for name in reversed(wanted):
                update.move_first(name)
    return {name: field.field_id for name, field in fields().items()}


def _write(delivery: Delivery, table: Table, file: DataFile, ids: dict[str, int], path: str) -> None:
    output = table.io.new_output(path)
    draft = delivery.scratch / "part.parquet"
    fields = ", ".join(f"{quoting.text(name)}: {id_}" for name, id_ in ids.items())
    query = f"SELECT {quoting.names(ids)} FROM {quoting.parquet([delivery.intact(file)])}"
    delivery.con.execute(f"COPY ({query}) TO {quoting.text(draft)} (FORMAT parquet, FIELD_IDS {{{fields}}})")
    # After a rollback an older snapshot has this very file, and may be being read.
    if not output.exists() or len(output) != draft.stat().st_size:
        with draft.open("rb") as source, output.create(overwrite=True) as target:
            shutil.copyfileobj(source, target)


def _type(written: str) -> types.IcebergType:
    kind = ColumnType.parse(written)
    return _TYPES.get(kind.kind) or types.DecimalType(kind.precision, kind.scale)
