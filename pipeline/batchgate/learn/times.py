"""Choose a type, and a format where one is needed, for a column of dates or times."""

import re
from functools import partial

from batchgate import engine
from batchgate.learn.draft import DraftColumn
from batchgate.learn.values import Values
from batchgate.policy.types import ColumnType
from batchgate.sources import inference, literals, spellings

_SHORT_YEAR = r"[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}|[0-9]{1,2}[- ][A-Za-z]{3}[- ][0-9]{2}"
_FORMAT = re.compile('`format: "([^"]+)"`')


def learn_time(column: DraftColumn, values: Values) -> bool:
    """True if the cells are dates or times, even if their type stays in doubt."""
    if values.all_match(_SHORT_YEAR):
        column.doubt = 'Dates with a two-digit year? Set `type: date` and a `format`, such as "%d/%m/%y".'
        return True
    for kind, shape in (("timestamp", ".*[0-9]{4}.*"), ("time", "[0-9]{1,2}:.*")):
        if not values.all_match(shape):
            continue
        if values.all(literals.has_default_shape("t", kind)):
            _settle(column, values, kind, None)
            return True
        readable = [f"{each.to_default('t')} IS NOT NULL" for each in spellings.candidates(kind)]
        if values.all(" OR ".join([literals.has_default_shape("t", kind), *readable])):
            _learn_format(column, values, kind)
            return True
    return False


def _learn_format(column: DraftColumn, values: Values, kind: str) -> None:
    choice = inference.choose(partial(engine.rows, values.con), values.written, kind, None)
    formats = _FORMAT.findall(choice.option or choice.doubt)
    if len(formats) > 1:
        wanted = "timestamp" if "%M" in formats[0] else "date"
        ways = " or ".join(f'`format: "{each}"`' for each in formats)
        column.doubt = f"Day first or month first? Set `type: {wanted}` with {ways}."
    elif formats and values.respelled(rewriter := spellings.StrptimeFormat(formats[0], kind == "time")).all(
        "t NOTNULL"
    ):
        _settle(column, values.respelled(rewriter), kind, formats[0])
    else:
        column.doubt = "Dates or times in more than one spelling. Once they have one, set `type` and `format`."


def _settle(column: DraftColumn, plain: Values, kind: str, written_as: str | None) -> None:
    if kind == "timestamp":
        has_clock = "%M" in written_as if written_as else plain.any("contains(t, ':')")
        has_offsets = plain.all_match(".*:.*(Z|UTC|[+-][0-9:]+)")
        kind = "timestamptz" if has_offsets else "timestamp" if has_clock else "date"
    if plain.are_exactly(ColumnType(kind)):
        column.type, column.format = ColumnType(kind), written_as
    else:
        column.doubt = f"Not every cell is exactly a {kind}. Set `type: {kind}`, and `batchgate check` shows which."
