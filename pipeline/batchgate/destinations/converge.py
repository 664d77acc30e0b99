"""Bring a destination to what the ledger says is live. A failure is recorded, and undoes nothing."""

import importlib
import shutil
import traceback
from contextlib import closing, suppress

from batchgate import durable, engine
from batchgate.destinations.contract import Delivery, DeliveryError, Mark, Target
from batchgate.errors import RequestError, needs_extra
from batchgate.ledger.events import Kind
from batchgate.ledger.stored import StoredDestination
from batchgate.manifest import Manifest
from batchgate.policy.destinations import Destination
from batchgate.progress import Progress
from batchgate.sources.pull.secrets import Secrets
from batchgate.store import Store

_EXTRAS = {"parquet": "s3"}


def converge(store: Store, stored: StoredDestination, actor: str, progress: Progress, *, force: bool) -> str | None:
    """Idempotent. Returns why it failed."""
    lock = store.layout.delivery_lock(stored.dataset, stored.name)
    with store.ledger.hold(lock, lambda: progress.say(f"Waiting for an earlier delivery to {stored.name}")):
        with store.ledger.reading() as ledger:
            now = [each for each in ledger.destinations(stored.dataset) if each.name == stored.name]
            if not now or (manifest := ledger.live(stored.dataset)) is None:
                return None
        progress.say(f"Delivering to {stored.name}")
        attempt = _Attempt(store, now[0], manifest)
        rows, problem = attempt.make(force)
        if problem or rows or force or now[0].is_lagging:
            kind: Kind = "delivery_failed" if problem else "delivered"
            data = {"destination": stored.name, "place": now[0].place, "publication": manifest.publication}
            told = data | ({"problem": problem} if problem else {"rows_sent": rows, "forced": force})
            store.ledger.write(lambda ledger: ledger.append(kind, actor, told, dataset=stored.dataset))
        return problem


class _Attempt:
    def __init__(self, store: Store, stored: StoredDestination, manifest: Manifest) -> None:
        self._store = store
        self._manifest = manifest
        self._place = Destination.model_validate_json(stored.place)
        self._folder = store.layout.deliveries(stored.dataset, stored.name)
        self._secrets = Secrets(store.layout.root)

    def make(self, force: bool) -> tuple[int, str | None]:
        scratch, details, target = self._folder / "scratch", self._folder / "failure.txt", None
        try:
            durable.make_folder(self._folder, mode=0o700)
            scratch.mkdir(exist_ok=True)
            with self._secrets.kept_from_logs(), closing(target := self._target()), engine.connect(scratch) as con:
                previous = self._previous(target.marks(), force)
                rows = target.deliver(Delivery(self._manifest, previous, force, self._store.layout.root, scratch, con))
            details.unlink(missing_ok=True)
            return rows, None
        except Exception as error:
            if engine.is_interruption(error):
                raise KeyboardInterrupt from None
            if isinstance(error, DeliveryError):
                return 0, str(error)
            # A library's own words may quote cells.
            with suppress(OSError):
                details.write_text(self._secrets.scrub("".join(traceback.format_exception(error))), "utf-8", "replace")
            if isinstance(error, ImportError):
                extra = _EXTRAS.get(self._place.kind, self._place.kind)
                return 0, needs_extra("This destination", extra)
            cause = (target and target.explain(error)) or f"It failed on {type(error).__name__}."
            return 0, f"{cause} The details are in {details}."
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _target(self) -> Target:
        kind = self._place.kind
        module = importlib.import_module(f"batchgate.destinations.{kind}")
        target: Target = module.connect(getattr(self._place, kind), self._manifest.dataset, self._secrets)
        return target

    def _previous(self, marks: set[Mark], force: bool) -> Manifest | None:
        """A copied or restored workspace must not overwrite what another has delivered."""
        if others := sorted({mark.dataset for mark in marks} - {self._manifest.dataset}):
            raise DeliveryError(f"It holds the dataset '{others[0]}'. Give each dataset a place of its own.")
        if force:
            return None
        held = []
        with self._store.ledger.reading() as ledger:
            for mark in marks:
                with suppress(RequestError):
                    held.append(ledger.manifest(self._manifest.dataset, mark.publication))
                if not held or Mark.of(held[-1]) != mark:
                    raise DeliveryError(
                        f"It holds publication {mark.publication} of '{mark.dataset}', which is not in this dataset's "
                        "history here. Name another place, or take it over with `batchgate sync --force`."
                    )
        return held[0] if len(held) == 1 else None
