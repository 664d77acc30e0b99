"""The shape of `schedule` and `notify`. Neither can change a verdict."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, model_validator

from batchgate import wording
from batchgate.policy import names, options, timing
from batchgate.policy.amounts import Duration
from batchgate.policy.section import Section, Texts, as_text, parsed_by

Length = Annotated[Duration, parsed_by(Duration.parse), as_text]
Occasion = Literal["rejected", "failed", "stuck", "recovered"]

DEFAULT_TIMEOUT = Duration(6, "h")


class Schedule(Section):
    cron: Annotated[str, AfterValidator(timing.cron)] | None = None
    every: Length | None = None
    after: Annotated[str, AfterValidator(names.dataset)] | None = None
    on_files: bool = False
    timezone: Annotated[str, AfterValidator(options.timezone)] | None = None
    starts: Annotated[str | None, Field(alias="from")] = None
    until: str | None = None
    missed: Literal["once", "each"] = "once"
    quiet_for: Length = Duration(30, "s")
    timeout: Length = DEFAULT_TIMEOUT
    retries: Annotated[int, Field(ge=0, le=20)] = 2
    retry_wait: Length = Duration(1, "m")
    params: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_cause(self) -> "Schedule":
        if sum(map(bool, (self.cron, self.every, self.after, self.on_files))) != 1:
            raise ValueError("Give exactly one of cron, every, after and on_files.")
        if self.missed == "each" and not (self.cron or self.every):
            raise ValueError("`missed: each` goes with `cron` or `every`.")
        if "quiet_for" in self.model_fields_set and not self.on_files:
            raise ValueError("`quiet_for` goes with `on_files: true`.")
        return self

    def timing(self, policy_zone: str) -> timing.Timing:
        """Raises ValueError."""
        zone = self.timezone or policy_zone
        starts, ends = timing.window(self.starts, self.until, zone)
        return timing.Timing(self.cron, self.every, self.after, self.on_files, zone, starts, ends)


def _occasions(written: tuple[str, ...]) -> tuple[str, ...]:
    for each in written:
        if each not in get_args(Occasion):
            raise ValueError(f"Unknown event '{each}'. {wording.suggestion(each, get_args(Occasion))}")
    return written


def _console(written: str) -> str:
    if not re.fullmatch(r"https?://[^\s@<>|?#]+", written):
        raise ValueError("Give the console's address, such as https://batchgate.example.org, with no password.")
    return written.rstrip("/")


class Notify(Section):
    url_env: Annotated[str, AfterValidator(options.variable)]
    events: Annotated[Texts, AfterValidator(_occasions)] = get_args(Occasion)
    console: Annotated[str, AfterValidator(_console)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _holds_no_url(cls, given: object) -> object:
        if isinstance(given, str) or (isinstance(given, dict) and given.keys() & {"url", "webhook"}):
            raise ValueError(
                "A webhook's URL is a secret, and a policy is kept as evidence. "
                "Put the URL in an environment variable, and name that with `notify: {url_env: NAME}`."
            )
        return given
