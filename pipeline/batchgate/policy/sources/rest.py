"""`from: {rest: …}`."""

from batchgate.policy.section import Section


class RestSource(Section):
    url: str
