"""Read another tool's YAML with every value as written, and say where it is wrong (finding: odcs-models)."""

from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from pydantic import BaseModel, ValidationError

from batchgate.errors import PolicyError, RequestError
from batchgate.policy.document import Document, Location
from batchgate.policy.load import MAX_BYTES

Model = TypeVar("Model", bound=BaseModel)


class Foreign(Document):
    """Unlike a policy, these files tell null from the text "null"."""

    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Foreign":
        """A file that holds no mapping has no keys."""
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise RequestError(f"{path} is over {MAX_BYTES // 2**20} MiB. Is it a data file?")
            text = content.decode("utf-8")
        except OSError as error:
            raise RequestError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise RequestError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        try:
            return cast("Foreign", cls.parse(text, str(path)))
        except PolicyError as error:
            if _holds_no_mapping(text):
                return cls(str(path), {})
            raise RequestError(str(error).replace("A policy holds", "A file holds")) from None

    def shaped(self, model: type[Model], data: dict[str, Any]) -> Model:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            problems = self.error((details["loc"], f"{details['msg']}.") for details in error.errors())
            raise RequestError(f"{problems}\nNothing was written. Correct the file, then try again.") from None

    def _convert(self, node: yaml.Node, location: Location, line: int) -> object:
        value = super()._convert(node, location, line)
        return None if node.tag == "tag:yaml.org,2002:null" else value


def _holds_no_mapping(text: str) -> bool:
    try:
        return not isinstance(yaml.compose(text, Loader=yaml.SafeLoader), yaml.MappingNode)
    except (yaml.YAMLError, RecursionError):
        return False
