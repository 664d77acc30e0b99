"""`from: {python: …}`."""

from batchgate.policy.section import Section


class PythonSource(Section):
    function: str
