from batchgate.policy import types
from batchgate.policy.rules.base import RowRule

RULES = (
    RowRule(
        "not_future",
        bool,
        types.DATED,
        lambda column, _: f"{column.sql} > {column.literal_at(column.reference.end_of_day)}",
        lambda _: "not after the reference date",
    ),
)
