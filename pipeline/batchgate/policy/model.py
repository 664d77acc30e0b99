"""The shape of a policy file."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    create_model,
    model_validator,
)

from batchgate.policy import amounts, names, options
from batchgate.policy.amounts import Lookback, Span, Tolerance
from batchgate.policy.calendar import BusinessDays, public_holidays
from batchgate.policy.destinations import Destination
from batchgate.policy.rules import ROW_RULES
from batchgate.policy.schedule import Notify, Schedule
from batchgate.policy.section import Expression, Param, Section, Texts, Type, Typed, as_text, parsed_by
from batchgate.policy.sources import Source
from batchgate.policy.sql import PolicySql
from batchgate.policy.steps.model import Pipeline, Step
from batchgate.report import ColumnSchema, Engine, Mode

Share = Annotated[str, AfterValidator(lambda written: amounts.plain(amounts.share(written)))]
Percentage = Annotated[str, AfterValidator(lambda written: amounts.plain(amounts.change(written)))]
OnFail = Literal["reject", "warn", "quarantine"]


if TYPE_CHECKING:
    _RowRules = Section
else:
    _RowRules = create_model(
        "RowRules",
        __base__=Section,
        **{
            key: (rule.written_as | None, False if rule.written_as is bool else None) for key, rule in ROW_RULES.items()
        },
    )


class Rules(_RowRules):
    """The keys that a column and a long-form check share."""

    max_null_percent: Share | None = None
    references: Texts = ()
    fresh_within: Annotated[Span, parsed_by(Span.parse), as_text] | None = None

    @property
    def row_rules(self) -> dict[str, Any]:
        given = {key: getattr(self, key) for key in ROW_RULES}
        return {key: value for key, value in given.items() if value is not None and value is not False}


class Column(Typed, Rules):
    unique: bool = False
    format: Annotated[str, AfterValidator(options.time_format)] | None = None
    null_values: Texts = ()
    sensitive: bool = False
    description: str = ""


class Check(Rules):
    name: Annotated[str, AfterValidator(names.check)]
    column: Texts = ()
    unique: Texts = ()
    type: Type | None = None
    assertion: Annotated[Expression | None, Field(alias="assert")] = None
    sql: Annotated[PolicySql, parsed_by(PolicySql.query), as_text] | None = None
    metric: Expression | None = None
    max_change: Percentage | None = None
    score: Annotated[str, AfterValidator(options.dimension)] | None = None
    where: Expression | None = None
    on_fail: OnFail = "reject"
    tolerate: Annotated[Tolerance, parsed_by(Tolerance.parse), as_text] | None = None
    description: str = ""

    @property
    def written_sql(self) -> dict[str, PolicySql]:
        given = {"assert": self.assertion, "sql": self.sql, "metric": self.metric, "where": self.where}
        return {key: sql for key, sql in given.items() if sql is not None}


class Calendar(Section):
    country: str | None = None
    subdivision: str | None = None
    market: str | None = None
    weekend: Annotated[Texts, AfterValidator(options.weekdays)] | None = None
    holidays: Annotated[Texts, AfterValidator(options.dates)] = ()

    @model_validator(mode="before")
    @classmethod
    def _expand_a_bare_place(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        country, _, subdivision = given.partition("-")
        return {"country": country, "subdivision": subdivision or None}

    @model_validator(mode="after")
    def _is_a_known_place(self) -> "Calendar":
        if (self.country and self.market) or (self.subdivision and not (self.country or self.market)):
            raise ValueError("Give a `country` or a `market`, not both. A `subdivision` needs its country.")
        self.business_days()
        return self

    def business_days(self) -> BusinessDays:
        public = public_holidays(self.country, self.subdivision, self.market)
        return BusinessDays(public, self.weekend, frozenset(map(date.fromisoformat, self.holidays)))


class ReadOptions(Section):
    delimiter: Annotated[str, AfterValidator(options.delimiter)] | None = None
    encoding: Annotated[str, AfterValidator(options.encoding)] | None = None
    header: Annotated[bool | int, parsed_by(options.header)] | None = None
    """False for none, or the line that it is on. Left out, the declared columns find it."""
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'", ""] | None = None
    null_values: Texts = ()
    trim: bool = True
    compose_accents: bool = True
    sparse: bool = False

    @model_validator(mode="after")
    def _marks_differ(self) -> "ReadOptions":
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` must be different marks.")
        return self


class Watermark(Section):
    column: str
    initial: str | None = None
    lookback: Annotated[Lookback, parsed_by(Lookback.parse), as_text] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_a_bare_column(cls, given: object) -> object:
        return {"column": given} if isinstance(given, str) else given


class Table(Section):
    columns: Annotated[dict[str, Column], Field(min_length=1, max_length=names.MAX_COLUMNS)] = {}
    """A table that a step makes may leave them out. They are filled in as the policy loads."""
    source: Annotated[Source | None, Field(alias="from")] = None
    read: ReadOptions = ReadOptions()
    key: Texts = ()
    min_rows: NonNegativeInt = 1
    max_rows: NonNegativeInt | None = None
    extra_columns: Literal["warn", "reject", "ignore"] = "warn"
    mode: Mode = "replace"
    watermark: Watermark | None = None
    delete_marker: str | None = None
    publish: bool = True
    checks: tuple[Check, ...] = ()
    description: str = ""

    @model_validator(mode="before")
    @classmethod
    def _has_columns_or_a_step(cls, given: Any) -> Any:
        keys = {field.alias or name for name, field in cls.model_fields.items()} - {"columns"}
        # An unknown key is the likelier cause, and has its own error.
        if isinstance(given, dict) and given.keys() <= keys and "step" not in (given.get("from") or ()):
            raise ValueError("`columns` is required, unless a step makes the table.")
        return given

    @property
    def step(self) -> str | None:
        return self.source.step if self.source else None

    @property
    def is_incremental(self) -> bool:
        return self.mode != "replace"

    @property
    def cursor(self) -> str | None:
        return self.watermark.column if self.watermark else None

    @property
    def schema_columns(self) -> tuple[ColumnSchema, ...]:
        return tuple(ColumnSchema(name=n, type=str(c.type), sensitive=c.sensitive) for n, c in self.columns.items())

    @property
    def source_kind(self) -> str:
        return self.source.kind if self.source else "file"

    @property
    def sensitive_columns(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.sensitive]


class Retention(Section):
    inputs: Literal["not_accepted", "all"] = "not_accepted"
    runs: PositiveInt | None = None
    publications: PositiveInt | None = None
    traces: PositiveInt = 20
    days: Annotated[int, Field(ge=0, le=100_000)] = 0
    grace_minutes: Annotated[int, Field(ge=0, le=1_000_000)] = 60


class Policy(Section):
    dataset: Annotated[str, AfterValidator(names.dataset)]
    description: str = ""
    timezone: Annotated[str, AfterValidator(options.timezone)] = "UTC"
    batch: Annotated[str, AfterValidator(options.place)] | None = None
    tables: Annotated[dict[str, Table], Field(min_length=1)]
    steps: dict[str, Step] = {}
    pipelines: dict[str, Pipeline] = {}
    params: dict[str, Param] = {}
    calendar: Calendar = Calendar()
    sql_timeout_seconds: Annotated[int, Field(ge=1, le=86_400)] = 120
    commit_on: Literal["success", "partial"] = "success"
    approval: Literal["automatic", "required"] = "automatic"
    retention: Retention = Retention()
    profile: Literal["sample", "full"] = "sample"
    engine: Engine = "duckdb"
    schedule: Schedule | None = None
    notify: Notify | None = None
    destinations: dict[str, Destination] = {}

    @property
    def incremental_tables(self) -> dict[str, Table]:
        return {name: table for name, table in self.tables.items() if table.is_incremental}

    @property
    def source_tables(self) -> dict[str, Table]:
        return {name: table for name, table in self.tables.items() if table.step is None}

    @property
    def file_tables(self) -> dict[str, Table]:
        return {name: table for name, table in self.tables.items() if table.source_kind == "file"}
