"""SHA-256 digests, and the canonical JSON that they are taken over."""

import hashlib
import json
from pathlib import Path

PREFIX = "sha256:"


def of_text(text: str) -> str:
    return PREFIX + hashlib.sha256(text.encode()).hexdigest()


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return PREFIX + hashlib.file_digest(file, "sha256").hexdigest()


def is_intact(path: Path, digest: str) -> bool:
    return path.is_file() and of_file(path) == digest


def canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
