"""What a run was asked to do, checked before anything is written."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from batchgate import clock, digests, reference
from batchgate.errors import RequestError
from batchgate.evidence.libraries import library_versions
from batchgate.judge import Case
from batchgate.layout import RunFolder
from batchgate.manifest import Manifest
from batchgate.policy.load import PolicyFile, load_policy
from batchgate.policy.params import resolve_params
from batchgate.report import Retention, RunReport


@dataclass(frozen=True)
class Request:
    policy_file: PolicyFile
    batch: Path
    reference_date: date | str | None
    params: dict[str, str]
    actor: str

    @classmethod
    def of(
        cls,
        policy: Path,
        batch: Path | None,
        reference_date: date | str | None,
        params: Mapping[str, object],
        actor: str,
    ) -> "Request":
        file = load_policy(policy)
        reference.resolve(reference_date, file.policy.timezone)
        if all(table.source_kind != "file" for table in file.policy.tables.values()):
            batch = file.path.parent
        if batch is None and file.policy.batch is None:
            raise RequestError("Name the batch folder with --batch, or give the policy a default with `batch:`.")
        folder = (batch or file.path.parent / str(file.policy.batch)).resolve()
        if not folder.is_dir():
            problem = "is a file" if folder.exists() else "does not exist"
            raise RequestError(f"The batch folder {folder} {problem}. Give --batch the folder that holds the files.")
        return cls(file, folder, reference_date, resolve_params(file.policy, params), actor)

    @property
    def dataset(self) -> str:
        return self.policy_file.policy.dataset

    def begin(self, base: Manifest | None, root: Path) -> tuple[Case, RunReport]:
        policy, now = self.policy_file.policy, clock.now()
        moment = reference.resolve(self.reference_date, policy.timezone)
        report = RunReport(
            run_id=f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}",
            dataset=policy.dataset,
            base_publication=base.publication if base else None,
            actor=self.actor,
            started_at=now,
            batch=_as_text(self.batch),
            policy_path=_as_text(self.policy_file.path),
            policy_digest=self.policy_file.digest,
            reference_date=moment.day,
            reference_time=moment.moment,
            reference_source=moment.source,
            timezone=policy.timezone,
            params=self.params,
            retention=Retention(**policy.retention.model_dump(exclude={"inputs"})),
            versions=library_versions(),
            evidence={RunFolder(Path()).policy.name: digests.of_text(self.policy_file.text)},
        )
        return Case(policy, self.batch, moment, self.params, base, root, self.policy_file.path.parent), report


def _as_text(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
