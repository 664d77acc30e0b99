"""Each dataset's schedule, and the dataset that each event is about."""

import json
from contextlib import suppress

from alembic import op
from sqlalchemy import Boolean, Column, ForeignKey, Integer, Text, text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "schedules",
        Column("dataset", Text, primary_key=True),
        Column("timing", Text),
        Column("since", Text),
        Column("timing_seq", Integer, ForeignKey("events.seq")),
        Column("last_run", Text),
        Column("is_external", Boolean, nullable=False),
        Column("pause", Text),
        Column("pause_seq", Integer, ForeignKey("events.seq")),
        Column("is_archived", Boolean, nullable=False),
    )
    subjects = op.create_table(
        "subjects",
        Column("seq", Integer, ForeignKey("events.seq"), primary_key=True, autoincrement=False),
        Column("dataset", Text, nullable=False),
    )
    op.create_index("subjects_by_dataset", "subjects", ["dataset", "seq"])
    rows = []
    for seq, body in op.get_bind().execute(text("SELECT seq, body FROM events")):
        # A damaged event is for `audit verify` to name.
        with suppress(ValueError, TypeError, KeyError):
            if isinstance(dataset := json.loads(body)["dataset"], str):
                rows.append({"seq": seq, "dataset": dataset})
    op.bulk_insert(subjects, rows)
