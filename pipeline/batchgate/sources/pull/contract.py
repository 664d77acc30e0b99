"""What a source that is not a folder is asked for, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from batchgate.errors import BatchgateError
from batchgate.policy.model import Table
from batchgate.policy.types import ColumnType


class SourceError(BatchgateError):
    """Its message goes into the ledger, so it quotes no cell. Its notes stay in the run's folder."""

    code = "source"


@dataclass(frozen=True)
class Window:
    """Every row whose cursor is at or after `since`, is null or is unreadable. Earlier rows do no harm."""

    column: str
    type: ColumnType
    since: int | date | None
    """With the lookback taken off. None means all rows. A `timestamptz` is in UTC."""


@dataclass(frozen=True)
class Pull:
    name: str
    table: Table
    home: Path
    """The policy's folder."""
    timezone: str
    variables: Mapping[str, object]
    """`reference_date`, `reference_time` and each parameter, as Python values."""
    window: Window | None
    resource_state: Mapping[str, Any] | None
    """What the last committed pull gave."""
    out: Path
    """Where the rows go, once `.parquet` or `.jsonl` is added."""
    scratch: Path


@dataclass(frozen=True)
class Pulled:
    path: Path
    resource_state: Mapping[str, Any] | None = None
    """Plain JSON values."""
    warnings: tuple[str, ...] = ()
