"""`from: {sql: …}`."""

from batchgate.policy.section import Section


class SqlSource(Section):
    url: str
    table: str
