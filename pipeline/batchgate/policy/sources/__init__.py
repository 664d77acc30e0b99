"""A table's `from`."""

from typing import Annotated

from pydantic import AfterValidator, model_validator

from batchgate.policy import options
from batchgate.policy.section import Section
from batchgate.policy.sources.python import PythonSource
from batchgate.policy.sources.rest import RestSource
from batchgate.policy.sources.sql import SqlSource


class Source(Section):
    file: Annotated[str, AfterValidator(options.glob)] | None = None
    sql: SqlSource | None = None
    rest: RestSource | None = None
    python: PythonSource | None = None
    step: str | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "Source":
        if len(self.model_fields_set) != 1:
            raise ValueError(f"Give exactly one of {', '.join(Source.model_fields)}.")
        return self

    @property
    def kind(self) -> str:
        [kind] = self.model_fields_set
        return kind
