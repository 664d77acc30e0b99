"""The shape of `steps` and `pipelines`."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from batchgate.policy.section import Expression, Param, Section, Texts, Typed, as_text, parsed_by
from batchgate.policy.sql import PolicySql

OnError = Literal["fail", "quarantine", "catch"]

_PER_RECORD = {"input", "on_error", "max_errors"}
# In the order that they are recognised: a pivot has a `group_by` too.
GOES_WITH = {
    "map": _PER_RECORD,
    "select": {"input"},
    "rename": {"input"},
    "filter": _PER_RECORD,
    "lookup": {"input", "using", "take"},
    "join": {"input", "using", "take", "how"},
    "pivot": {"values", "group_by", "aggregate", *_PER_RECORD},
    "group_by": {"input", "aggregate"},
    "aggregate": {"input"},
    "explode": {"how", *_PER_RECORD},
    "sort": _PER_RECORD,
    "dedup": {"input", "keep"},
    "chunk": {"input", "into"},
    "serialize": {"input", "into", "take"},
    "route": _PER_RECORD,
    "union": set(),
    "mask": {"input", "key_env"},
    "assert": _PER_RECORD,
    "sql": {"input"},
    "use": {"with", *_PER_RECORD},
    "guard": {"on_error", "max_errors"},
}
_NEEDS = {"lookup": ["using"], "join": ["using"], "pivot": ["values", "aggregate"], "guard": ["on_error"]}


@dataclass(frozen=True)
class SortKey:
    expression: PolicySql
    order: str

    @classmethod
    def parse(cls, written: str) -> "SortKey":
        match = re.fullmatch(r"(?is)(.*?)(\s+(?:asc|desc))?(\s+nulls\s+(?:first|last))?\s*", written)
        assert match
        return cls(
            PolicySql.expression(match[1]), " ".join(f"{match[2] or 'ASC'} {match[3] or 'NULLS LAST'}".upper().split())
        )

    def __str__(self) -> str:
        return f"{self.expression} {self.order}"


def _as_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _names_mean(value: str | None) -> BeforeValidator:
    """A bare list of names stands for a mapping of each to `value`, or to itself."""

    def expand(given: object) -> object:
        names = _as_list(given)
        is_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return {name: value or name for name in names} if is_names else given  # type: ignore[attr-defined]

    return BeforeValidator(expand)


Expressions = Annotated[dict[str, Expression], Field(min_length=1)]
Names = Annotated[Texts, Field(min_length=1)]


class Step(Section):
    input: str | None = None
    map: Expressions | None = None
    select: Names | None = None
    rename: Annotated[dict[str, str], Field(min_length=1)] | None = None
    filter: Expression | None = None
    lookup: str | None = None
    join: str | None = None
    using: Annotated[dict[str, str], _names_mean(None), Field(min_length=1)] | None = None
    take: Texts | None = None
    how: Literal["inner", "left"] = "inner"
    group_by: Texts | None = None
    aggregate: Expressions | None = None
    pivot: str | None = None
    values: Names | None = None
    explode: Annotated[dict[str, Expression], Field(min_length=1, max_length=1)] | None = None
    sort: (
        Annotated[
            tuple[Annotated[SortKey, parsed_by(SortKey.parse), as_text], ...],
            BeforeValidator(_as_list),
            Field(min_length=1),
        ]
        | None
    ) = None
    dedup: Names | None = None
    keep: Literal["first", "last"] = "first"
    chunk: Annotated[PositiveInt, Field(le=1_000_000)] | None = None
    serialize: Literal["json", "csv"] | None = None
    into: str | None = None
    route: Expressions | None = None
    union: Annotated[Texts, Field(min_length=2)] | None = None
    mask: (
        Annotated[dict[str, Literal["redact", "null", "last4", "hash"]], _names_mean("redact"), Field(min_length=1)]
        | None
    ) = None
    key_env: Annotated[str, Field(pattern="^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    assertion: Annotated[Expression | None, Field(alias="assert")] = None
    sql: Annotated[PolicySql, parsed_by(PolicySql.query), as_text] | None = None
    use: str | None = None
    arguments: Annotated[dict[str, str], Field(alias="with")] = {}
    guard: Names | None = None
    on_error: OnError | None = None
    """None is `fail`, unless a guard says otherwise."""
    max_errors: NonNegativeInt | None = None
    description: str = ""

    @property
    def operation(self) -> str:
        given = next(key for key in GOES_WITH if key in self._keys)
        return "group_by" if given == "aggregate" else given

    @property
    def _keys(self) -> set[str]:
        return {Step.model_fields[name].alias or name for name in self.model_fields_set} - {"description"}

    @model_validator(mode="after")
    def _has_one_operation(self) -> "Step":
        keys = self._keys - ({"on_error"} if self.on_error == "fail" else set())
        if (operation := next((key for key in GOES_WITH if key in keys), None)) is None:
            raise ValueError(f"This step has no operation. Give it one of {', '.join(GOES_WITH)}.")
        if stray := sorted(keys - GOES_WITH[operation] - {operation}):
            if stray[0] in ("on_error", "max_errors"):
                raise ValueError(f"{operation} cannot fail for one record alone. Compute what may fail in a `map`.")
            raise ValueError(f"`{stray[0]}` does not go with {operation}. Take it out, or give it a step of its own.")
        needs = [*_NEEDS.get(operation, []), *(["input"] if "input" in GOES_WITH[operation] and not self.sql else [])]
        if missing := [key for key in needs if key not in keys]:
            raise ValueError(f"{operation} needs `{missing[0]}`{': quarantine or catch' * (missing[0] == 'on_error')}.")
        if self.max_errors is not None and "on_error" not in keys:
            raise ValueError("The first error fails this step. `max_errors` needs `on_error: quarantine` or `catch`.")
        if operation == "group_by" and not (self.group_by or self.aggregate):
            raise ValueError("Give the columns to group by, or an `aggregate`.")
        if self.mask and ("hash" in self.mask.values()) != bool(self.key_env):
            raise ValueError("`hash` and `key_env` go together: without a secret key, a hash is undone by guessing.")
        return self


class InputColumn(Typed):
    required: bool = False


class Pipeline(Section):
    input: Annotated[dict[str, InputColumn], Field(min_length=1)]
    params: dict[str, Param] = {}
    steps: Annotated[dict[str, Step], Field(min_length=1)]
    output: str
    description: str = ""
