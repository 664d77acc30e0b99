"""Write the draft as YAML that a person would keep: a line for each column, and comments where they help."""

import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import yaml

from batchgate import wording
from batchgate.learn.draft import DraftColumn, DraftTable, Setting
from batchgate.learn.facts import ENOUGH_ROWS
from batchgate.policy.types import DATED

_WIDTH = 120
_PLAIN = re.compile(r"[^\W\d][\w./-]*( [\w./-]+)*|\.\.(/[\w.-]+)*|(/[\w.-]+)+")
# batchgate reads these as text, but an editor or another YAML reader would not.
_YAML_WORDS = {"true", "false", "yes", "no", "on", "off", "null"}
_INTRODUCTION = "# Learned from one batch by `batchgate init`. Edit it freely, and try changes with `batchgate check`."
_TIMELINESS = "# To refuse late or misdated batches, give a date column `fresh_within: 2d` and `not_future: true`."


def render(dataset: str, batch: str, tables: Sequence[DraftTable]) -> str:
    has_dates = any(column.type.kind in DATED for table in tables for column in table.columns)
    lines = [_INTRODUCTION, *([_TIMELINESS] if has_dates else [])]
    lines += [f"dataset: {_scalar(dataset)}", f"batch: {_scalar(batch)}", "", "tables:"]
    return "\n".join(lines) + "\n" + "\n".join("\n".join(_table(table)) + "\n" for table in tables)


def _table(table: DraftTable) -> Iterator[str]:
    too_few = ", too few for most rules" if table.rows < ENOUGH_ROWS else ""
    yield from _line(1, f"{_scalar(table.name)}:", f"Learned from {wording.count(table.rows, 'row')}{too_few}.")
    for doubt in table.doubts:
        yield from _comment(2, doubt)
    if table.pattern:
        is_series = "*" in table.pattern.replace("[*]", "")
        remark = "Every match in the batch folder is read." if is_series else ""
        yield from _line(2, f"from: {_mapping({'file': table.pattern})}", remark)
    if table.read:
        yield from _line(2, f"read: {_mapping(table.read)}")
    if table.key:
        yield from _line(2, f"key: {_scalar(table.key if len(table.key) > 1 else table.key[0])}")
    if table.min_rows != 1:
        yield from _line(2, f"min_rows: {table.min_rows}")
    if table.ignores_extra_columns:
        yield from _line(2, "extra_columns: ignore")
    yield from _line(2, "columns:")
    for column in table.columns:
        yield from _line(3, f"{_scalar(column.name)}: {_column(column)}", f"{column.doubt} {column.remark}".strip())


def _column(column: DraftColumn) -> str:
    reading: dict[str, Setting] = {"format": column.format or "", "null_values": column.null_values}
    settings = {key: setting for key, setting in reading.items() if setting} | column.rules
    if column.sensitive:
        settings["sensitive"] = True
    return _mapping({"type": str(column.type), **settings}) if settings else _scalar(str(column.type))


def _line(depth: int, content: str, remark: str = "") -> Iterator[str]:
    line = "  " * depth + content
    if remark and remark.isprintable() and len(beside := f"{line}  # {remark}") <= _WIDTH:
        yield beside
    else:
        yield from _comment(depth, remark)
        yield line


def _comment(depth: int, remark: str) -> list[str]:
    start = "  " * depth + "# "
    printable = "".join(character if character.isprintable() else " " for character in remark)
    return textwrap.wrap(printable, _WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def _mapping(settings: Mapping[str, Setting]) -> str:
    return "{" + ", ".join(f"{key}: {_scalar(setting)}" for key, setting in settings.items()) + "}"


def _scalar(setting: Setting) -> str:
    if isinstance(setting, list):
        return f"[{', '.join(map(_scalar, setting))}]"
    if not isinstance(setting, str):
        return str(setting).lower()
    if _PLAIN.fullmatch(setting) and setting.lower() not in _YAML_WORDS:
        return setting
    return yaml.safe_dump(setting, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
