"""What every part of a policy's shape is built from."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator

Texts = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
as_text = PlainSerializer(str)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def parsed_by(parse: Any) -> PlainValidator:
    def validate(written: object) -> object:
        if not isinstance(written, str):
            raise ValueError("Expected a single value here.")
        return parse(written)

    return PlainValidator(validate)
