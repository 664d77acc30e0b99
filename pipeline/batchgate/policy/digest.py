"""A digest of what a policy means.

It leaves out comments, layout, defaults and whatever cannot change a result, so it survives an upgrade
that adds a key.
"""

from batchgate import digests
from batchgate.policy.model import Policy

_NO_EFFECT = {
    "description": True,
    "batch": True,
    "approval": True,
    "retention": True,
    "params": {"__all__": {"description"}},
    "tables": {
        "__all__": {
            "description": True,
            "columns": {"__all__": {"description"}},
            "checks": {"__all__": {"description"}},
        }
    },
}


def digest_of(policy: Policy) -> str:
    meaning = policy.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=_NO_EFFECT)  # type: ignore[arg-type]
    for table in meaning["tables"].values():
        # The one mapping whose order shows in the published table.
        table["columns"] = list(table["columns"].items())
    return digests.of_text(digests.canonical_json(meaning))
