"""Give each column the type that holds every one of its cells exactly, or leave it text."""

from functools import partial

from batchgate import engine, quoting
from batchgate.learn import meanings
from batchgate.learn.draft import TEXT, DraftColumn, DraftTable
from batchgate.learn.numbers import number_type
from batchgate.learn.personal import why_sensitive
from batchgate.learn.times import learn_time
from batchgate.learn.values import Values
from batchgate.policy.model import Column
from batchgate.policy.types import FALSE_WORDS, NUMBERS, TRUE_WORDS, ColumnType
from batchgate.sources import inference, literals, spellings
from batchgate.sources.cleaning import USUAL_NULLS

_PLACEHOLDERS = ("-", "--", "?", ".", "n/a", "na", "n.a.", "#N/A", "null", "none")
_NUMBER = Column.model_validate("float")
_IS_PLAIN_NUMBER = literals.has_default_shape("t", "float")
_IS_A_NUMBER = quoting.any_of(
    [_IS_PLAIN_NUMBER, *(f"{each.to_default('t')} IS NOT NULL" for each in spellings.candidates("float"))]
)
_SHARE_OF_A_NUMBER_COLUMN = 0.9


def learn_types(table: DraftTable, cells: dict[str, Values]) -> None:
    filled = {name: values.without([*USUAL_NULLS, *_PLACEHOLDERS]) for name, values in cells.items()}
    numbers = []
    for column in table.columns:
        values = filled[column.name]
        if not values.any("TRUE"):
            column.is_blank, column.type = True, table.stored_types.get(column.name, column.type)
            column.remark = "No value to learn from." if table.rows else ""
            continue
        column.remark = why_sensitive(column.name, values)
        column.sensitive = bool(column.remark)
        is_stored_as_number = table.stored_types.get(column.name, TEXT).kind in NUMBERS
        if is_stored_as_number or (not _learn_other_than_number(column, values) and _holds_numbers(column, values)):
            numbers.append(column)
    _learn_numbers(table, numbers, filled)
    _learn_null_words(table, cells)


def _learn_other_than_number(column: DraftColumn, values: Values) -> bool:
    if _is_boolean(values):
        column.type, column.sensitive, column.remark = ColumnType("boolean"), False, ""
    elif values.all_match(r"(?s)[\[{].*") and values.are_exactly(ColumnType("json")):
        # A typed source that holds JSON as text would give a JSON string.
        if values.all("is_typed OR NOT has_types"):
            column.type = ColumnType("json")
    elif values.all_match("[0-9]+"):
        is_day = meanings.is_date(column.name) and values.all_match("(19|20)[0-9]{2}[01][0-9][0-3][0-9]")
        return is_day and values.all("NOT is_typed") and learn_time(column, values)
    else:
        return learn_time(column, values)
    return True


def _is_boolean(values: Values) -> bool:
    """A lone F or NO is more likely a code, and 0 and 1 may be counts."""
    if not values.all(f"lower(t) IN ({quoting.texts(w for w in TRUE_WORDS + FALSE_WORDS if w.isalpha())})"):
        return False
    words, true = values.measure(
        "count(DISTINCT lower(t))", f"count(DISTINCT lower(t)) FILTER (lower(t) IN ({quoting.texts(TRUE_WORDS)}))"
    )
    return (words, true) == (2, 1) or values.all("lower(t) IN ('true', 'false')")


def _holds_numbers(column: DraftColumn, values: Values) -> bool:
    if values.all_match(r"\+?[0-9]+([eE][0-9]+)?"):
        has_zeros = values.any_match("0[0-9].*")
        is_code = meanings.is_code(column.name) or column.sensitive or values.all("has_types AND NOT is_typed")
        column.is_digit_code = has_zeros or is_code or values.any_match(r"\+[0-9]{7,}|.*[eE].*|[0-9]{19,}")
        column.remark = column.remark or ("Text, to keep its leading zeros." if has_zeros else "")
        return not column.is_digit_code
    if values.all(_IS_PLAIN_NUMBER) or values.all(_IS_A_NUMBER):
        return values.any_match(".*[0-9].*") and not values.any_match("[+-]?0[0-9].*")
    count, numbers = values.measure("count(*)", f"count_if({_IS_PLAIN_NUMBER})")
    if numbers >= _SHARE_OF_A_NUMBER_COLUMN * count and not meanings.is_id(column.name):
        column.doubt = "Mostly numbers. If the other cells mean null, list them in `null_values` and set `type`."
    return False


def _learn_numbers(table: DraftTable, columns: list[DraftColumn], filled: dict[str, Values]) -> None:
    """`read.decimal` holds for the whole table, so its columns have to agree."""
    choices = {
        c.name: inference.choose(partial(engine.rows, filled[c.name].con), filled[c.name].written, "float", None)
        for c in columns
    }
    spelled = [choice for choice in choices.values() if choice.spelling]
    commas = [choice for choice in spelled if choice.spelling and choice.spelling.name == spellings.DECIMAL_COMMA]
    if spelled:
        table.read["decimal"] = "," if commas else "."
    rewriter = spellings.pinned(_NUMBER, table.read_options)
    for column in columns:
        values, choice = filled[column.name], choices[column.name]
        if "two ways" in choice.doubt:
            ways = " or ".join(each.option("") for each in spellings.candidates("float"))
            column.doubt = f"Thousands or decimals? Set a number `type`, with {ways}."
        elif choice.doubt:
            column.doubt = "Numbers in more than one spelling. Once they have one, set `type` and `read.decimal`."
        elif commas and choice not in commas and values.any("NOT is_typed AND contains(t, '.')"):
            column.doubt = "Has dots where other columns have decimal commas. If they mark thousands, set `type`."
        elif found := number_type(column.name, values.respelled(rewriter), table.stored_types.get(column.name)):
            column.type = found
        else:
            column.remark = column.remark or "Text, as no number type holds every cell exactly."


def _learn_null_words(table: DraftTable, cells: dict[str, Values]) -> None:
    """In text, NA may be Namibia. It is null only if other columns use it so, and it is like no code here."""
    found = {c.name: cells[c.name].among([*USUAL_NULLS, *_PLACEHOLDERS]) for c in table.columns}
    proven = {word for c in table.columns if c.type.kind != "text" or c.is_digit_code for word in found[c.name]}
    for column in table.columns:
        words = found[column.name]
        if column.type.kind != "text":
            column.null_values = [word for word in words if word not in USUAL_NULLS]
        elif column.is_digit_code:
            column.null_values = words
        elif usual := [word for word in words if word in USUAL_NULLS]:
            has_codes = cells[column.name].without(words).any_match("[A-Z]{2,4}")
            column.null_values = [word for word in usual if word in proven and not (word == "NA" and has_codes)]
            if (kept := [word for word in usual if word not in column.null_values]) and not has_codes:
                column.remark = column.remark or f"{kept[0]} is kept as text. If it means null, add `null_values`."
