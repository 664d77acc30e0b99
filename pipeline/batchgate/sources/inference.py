"""Choose a column's spelling. The cells choose it, never the column's type."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from batchgate.sources import literals, spellings
from batchgate.sources.spellings import DAY_FIRST, MONTH_FIRST, Spelling

Ask = Callable[[str], list[tuple[Any, ...]]]
"""Runs a query on each part of a table, and gives all their rows."""


@dataclass(frozen=True)
class Choice:
    spelling: Spelling | None = None
    """None when the default stands."""
    option: str = ""
    """What would pin the chosen spelling."""
    doubt: str = ""
    """Why no spelling was chosen although some fit."""


def choose(ask: Ask, cells: str, kind: str, in_base: str | None) -> Choice:
    """`cells` is a query for the column's distinct cells, as `t`."""
    candidates = spellings.candidates(kind)
    readings = ", ".join(f"{spelling.to_default('t')} AS r{index}" for index, spelling in enumerate(candidates))
    every = [f"r{index}" for index in range(len(candidates))]
    other = f"coalesce({', '.join(every)})"
    parts = ask(
        f"""SELECT max_by(t, (length(t), t)) FILTER (NOT is_default AND {other} IS NOT NULL),
                   count(*) FILTER (is_default OR {other} IS NOT NULL), count(*) FILTER (is_default),
                   count(*) FILTER (list_unique([{", ".join(every)}]) > 1),
                   {", ".join(f"count({reading})" for reading in every)}
            FROM (SELECT t, {literals.has_default_shape("t", kind)} AS is_default, {readings} FROM ({cells}))"""
    )
    examples, *counts = zip(*parts, strict=True)
    example = max(filter(None, examples), key=lambda cell: (len(cell), cell), default="")
    fit_any, fit_default, disagree, *fits = map(sum, counts)
    if fit_default == fit_any:
        return Choice()
    fitting = [spelling for spelling, count in zip(candidates, fits, strict=True) if count == fit_any]
    if not fitting:
        return Choice(
            doubt="The column mixes spellings, so only plain numbers and ISO dates were read. Use one spelling."
        )
    if len(fitting) > 1 and disagree:
        ways = " or ".join(f"{spelling.option(example)} ({spelling.name})" for spelling in fitting)
        return Choice(doubt=f"The cells can be read in two ways. Say which with {ways}.")
    chosen = fitting[0]
    if len(fitting) == 1 and {chosen.name, in_base} == {DAY_FIRST, MONTH_FIRST}:
        return Choice(
            doubt=f"The cells only fit {chosen.name}, but the live publication was read {in_base}. "
            f"Look for a typo. If the order really changed, set {chosen.option(example)}."
        )
    # Spellings that agree on every cell say nothing about the next batch.
    return Choice(
        chosen, chosen.option(example) if len(fitting) == 1 else " or ".join(s.option(example) for s in fitting)
    )
