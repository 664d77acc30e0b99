"""A publication's folder: a DuckDB file of views, and the manifest. It is derived, and can always be built again."""

import os
import secrets
from pathlib import Path

from pydantic import ValidationError

from batchgate import durable, engine, quoting
from batchgate.layout import Layout
from batchgate.manifest import Manifest
from batchgate.publish.views import publication_views
from batchgate.records import Record

MANIFEST = "manifest.json"
STAMP = "built.json"


class Stamp(Record):
    """Written last, so a folder that has one is complete."""

    publication: str
    workspace: str
    public_root: str


def wanted_stamp(layout: Layout, dataset: str, publication: str) -> Stamp:
    return Stamp(publication=publication, workspace=str(layout.root), public_root=str(_public_root(layout, dataset)))


def public_database(layout: Layout, dataset: str) -> Path:
    """The path that consumers open."""
    return _public_root(layout, dataset) / Layout.RELATIVE.database(dataset)


def _public_root(layout: Layout, dataset: str) -> Path:
    """It stays in force until another is given: not every shell that runs a command has it set."""
    if given := os.environ.get("BATCHGATE_PUBLIC_ROOT"):
        return Path(given).absolute()
    live = stamp_of(layout.link(dataset))
    return Path(live.public_root) if live and live.workspace == str(layout.root) else layout.root


def stamp_of(folder: Path) -> Stamp | None:
    try:
        return Stamp.model_validate_json((folder / STAMP).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def is_built(folder: Path, dataset: str, stamp: Stamp) -> bool:
    return stamp_of(folder) == stamp and (folder / f"{dataset}.duckdb").exists() and (folder / MANIFEST).exists()


def build(layout: Layout, manifest: Manifest) -> Path:
    stamp = wanted_stamp(layout, manifest.dataset, manifest.id)
    folder = layout.versions(manifest.dataset) / f"{manifest.publication}-{secrets.token_hex(4)}"
    durable.make_folder(folder)
    database = folder / f"{manifest.dataset}.duckdb"
    # The consumers' mount may not exist on this machine.
    options = "" if stamp.public_root == stamp.workspace else "WITH (DEFER_BINDING)"
    with engine.connect() as con:
        # The oldest storage format, so that consumers need not upgrade DuckDB with us.
        con.execute(f"ATTACH {quoting.text(database)} AS version (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        con.execute("USE version; BEGIN; CREATE SCHEMA published; CREATE SCHEMA audit")
        for name, query in publication_views(manifest, Path(stamp.public_root)):
            con.execute(f"CREATE VIEW {name} {options} AS {query}")
        con.execute("COMMIT; CHECKPOINT; USE memory; DETACH version")
    database.chmod(durable.READ_ONLY)
    durable.sync(database)
    durable.write_text(folder / MANIFEST, manifest.as_json())
    durable.write_text(folder / STAMP, stamp.model_dump_json())
    return folder
