"""Read a policy file, and say where it is wrong."""

import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from batchgate import wording
from batchgate.errors import PolicyError, RequestError
from batchgate.policy import names
from batchgate.policy.binding import sql_problems
from batchgate.policy.digest import digest_of
from batchgate.policy.document import Document, Location, Problem
from batchgate.policy.model import Policy
from batchgate.policy.params import resolve_params
from batchgate.policy.resolve import name_problems, resolve
from batchgate.policy.steps.nodes import StepProblem

MAX_BYTES = 4 * 2**20

_PLAIN_WORDS = {
    "missing": "This key is required.",
    "string_type": "Expected a single value here.",
    "tuple_type": "Expected a list here, such as [a, b].",
    "dict_type": "Expected a mapping here, such as {name: value}.",
    "model_type": "Expected a mapping here, such as {name: value}.",
    "too_short": "Give at least one.",
    "bool_parsing": "Expected true or false.",
    "int_parsing": "Expected a whole number.",
}


@dataclass(frozen=True)
class PolicyFile:
    path: Path
    text: str
    policy: Policy
    digest: str


def load_policy(path: Path) -> PolicyFile:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise PolicyError(f"{path} is over {MAX_BYTES // 2**20} MiB, the limit for a policy. Is it a data file?")
        text = content.decode("utf-8")
    except OSError as error:
        raise PolicyError(f"Cannot read the policy {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise PolicyError(f"{path} is not UTF-8 text. Save the policy as UTF-8.") from None
    document = Document.parse(text, str(path))
    if blanks := list(_blanks(document.data, ())):
        raise document.error(blanks)
    try:
        policy, problems = resolve(with_steps_checked(Policy.model_validate(document.data)))
    except StepProblem as problem:
        raise document.error([(problem.location, str(problem))]) from None
    except ValidationError as error:
        raise document.error(_explain(details) for details in error.errors()) from None
    if problems := problems or [*_schedule_problems(policy), *_destination_problems(policy), *sql_problems(policy)]:
        raise document.error(problems)
    return PolicyFile(path.absolute(), text, policy, digest_of(policy))


def with_steps_checked(policy: Policy) -> Policy:
    if not policy.steps and policy.source_tables == policy.tables:
        return policy
    from batchgate.policy.steps.dry_run import with_step_columns

    # Names are checked first, or a bad one would show as an error in some step's SQL.
    for location, message in name_problems(policy):
        raise StepProblem(location, message)
    return with_step_columns(policy)


def _schedule_problems(policy: Policy) -> Iterator[Problem]:
    if (schedule := policy.schedule) is None:
        return
    try:
        schedule.timing(policy.timezone)
        resolve_params(policy, schedule.params)
    except (ValueError, RequestError) as error:
        yield ("schedule",), str(error).replace("with --param ", "in `params`, as ").replace("=VALUE", ": VALUE")
    if schedule.after == policy.dataset:
        yield ("schedule", "after"), f"This is a cycle: {policy.dataset} > {policy.dataset}. Name another dataset."
    if schedule.on_files and "://" in (policy.batch or ""):
        yield ("schedule", "on_files"), "Only a folder can be watched, and not S3. Use `every`."
    if schedule.on_files and not policy.file_tables:
        yield ("schedule", "on_files"), "No table of this policy is read from files. Use `cron`, `every` or `after`."


def _destination_problems(policy: Policy) -> Iterator[Problem]:
    published = {name: list(table.columns) for name, table in policy.tables.items() if table.publish}
    for name, destination in policy.destinations.items():
        try:
            names.short(name, "A destination's name")
            problem = destination.problem_with(policy.dataset, published)
        except ValueError as error:
            problem = str(error)
        if problem:
            yield ("destinations", name), problem


def _blanks(data: object, location: Location) -> Iterator[Problem]:
    """A key left without a value must not quietly switch its rule off."""
    if data is None:
        cut_decimal = str(location[-1]).endswith(")")
        yield location, 'Inside { }, quote the type: "decimal(12,2)".' if cut_decimal else "This key has no value."
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _blanks(value, (*location, key))


def _explain(details: ErrorDetails) -> Problem:
    location = details["loc"]
    if details["type"] == "extra_forbidden":
        key, valid = str(location[-1]), _keys_at(location[:-1])
        if near := wording.nearest(key, valid):
            return location, f"Unknown key '{key}'. Did you mean '{near}'?"
        nearest = wording.nearest(key, valid, cutoff=0)
        return location, f"Unknown key '{key}'. The nearest is '{nearest}'; valid here: {', '.join(sorted(valid))}."
    message = _PLAIN_WORDS.get(details["type"], details["msg"].removeprefix("Value error, "))
    return location, message.rstrip(".") + "." if message[-1] not in ".?" else message


def _keys_at(location: Location) -> list[str]:
    section: type[BaseModel] = Policy
    parts = iter(location)
    for part in parts:
        annotation = next(f.annotation for name, f in section.model_fields.items() if (f.alias or name) == part)
        if typing.get_origin(annotation) in (dict, tuple):
            next(parts)
        options: tuple[Any, ...] = (annotation, *typing.get_args(annotation))
        section = next(o for o in options if typing.get_origin(o) is None and issubclass(o, BaseModel))
    return [field.alias or name for name, field in section.model_fields.items()]
