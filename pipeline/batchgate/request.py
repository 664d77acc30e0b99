"""What a run was asked to do, checked before anything is written."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from batchgate import clock, digests, reference, resources
from batchgate.case import Case, Live
from batchgate.errors import RequestError
from batchgate.evidence.libraries import library_versions
from batchgate.incremental.start import Past, Resuming, plan_starts
from batchgate.layout import RunFolder
from batchgate.policy.load import PolicyFile, load_policy
from batchgate.policy.params import resolve_params
from batchgate.policy.steps.graph import graph_of
from batchgate.report import Retention, RunReport
from batchgate.transform import counts


@dataclass(frozen=True)
class Request:
    policy_file: PolicyFile
    batch: Path | None
    reference_date: date | str | None
    params: dict[str, str]
    resuming: Resuming
    actor: str

    @classmethod
    def of(
        cls,
        policy: Path,
        batch: Path | None,
        reference_date: date | str | None,
        params: Mapping[str, object],
        resuming: Resuming,
        actor: str,
    ) -> "Request":
        resources.settings()
        file = load_policy(policy)
        reference.resolve(reference_date, file.policy.timezone)
        resuming = resuming.fitted_to(file.policy)
        folder = _batch_folder(file, batch, resuming.rejudge)
        return cls(file, folder, reference_date, resolve_params(file.policy, params), resuming, actor)

    @property
    def dataset(self) -> str:
        return self.policy_file.policy.dataset

    def begin(self, past: Past) -> tuple[Case, RunReport]:
        policy, now = self.policy_file.policy, clock.now()
        moment = reference.resolve(self.reference_date, policy.timezone)
        starts = plan_starts(policy, past, self.resuming, self.batch, self.params)
        report = RunReport(
            run_id=f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}",
            dataset=policy.dataset,
            base_publication=past.base.publication if past.base else None,
            actor=self.actor,
            started_at=now,
            batch=_as_text(self.batch) if self.batch else None,
            policy_path=_as_text(self.policy_file.path),
            policy_digest=self.policy_file.digest,
            reference_date=moment.day,
            reference_time=moment.moment,
            reference_source=moment.source,
            timezone=policy.timezone,
            params=self.params,
            nodes=counts.unmeasured(policy, graph_of(policy)),
            state={name: start.report for name, start in starts.items()},
            full_refresh=self.resuming.full_refresh,
            rejudges=self.resuming.rejudge,
            retention=Retention(**policy.retention.model_dump(exclude={"inputs", "traces"})),
            versions=library_versions(),
            evidence={RunFolder(Path()).policy.name: digests.of_text(self.policy_file.text)},
        )
        sources = Live(self.batch, self.policy_file.path.parent)
        return Case(policy, sources, moment, now, self.params, past, starts, self.resuming.rejudge), report


def _batch_folder(file: PolicyFile, given: Path | None, rejudge: bool) -> Path | None:
    from_files = [table for table in file.policy.tables.values() if table.source_kind == "file"]
    if all(rejudge and table.is_incremental for table in from_files):
        return None
    if given is None and file.policy.batch is None:
        raise RequestError("Name the batch folder with --batch, or give the policy a default with `batch:`.")
    folder = (given or file.path.parent / str(file.policy.batch)).resolve()
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise RequestError(f"The batch folder {folder} {problem}. Give --batch the folder that holds the files.")
    return folder


def _as_text(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
