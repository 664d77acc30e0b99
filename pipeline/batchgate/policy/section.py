"""What every part of a policy's shape is built from."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator, model_validator

from batchgate.policy.sql import PolicySql
from batchgate.policy.types import ColumnType

Texts = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
as_text = PlainSerializer(str)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def parsed_by(parse: Any) -> PlainValidator:
    def validate(written: object) -> object:
        if not isinstance(written, str):
            raise ValueError("Expected a single value here.")
        return parse(written)

    return PlainValidator(validate)


Type = Annotated[ColumnType, parsed_by(ColumnType.parse), as_text]
Expression = Annotated[PolicySql, parsed_by(PolicySql.expression), as_text]


class Typed(Section):
    type: Type

    @model_validator(mode="before")
    @classmethod
    def _expand_a_bare_type(cls, given: object) -> object:
        return {"type": given} if isinstance(given, str) else given


class Param(Typed):
    default: str | None = None
    description: str = ""
