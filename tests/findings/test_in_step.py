"""findings.md, the tests in this folder and the comments in the source name the same findings."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FIELDS = ["Version", "Evidence", "Glue", "Smallest upstream change", "Belongs upstream"]

_, *SECTIONS = re.split(r"^## (.*)\n", (ROOT / "findings.md").read_text("utf-8"), flags=re.MULTILINE)
IDS = SECTIONS[::2]
ENTRIES = dict(zip(IDS, SECTIONS[1::2], strict=True))


def parts(finding):
    """An entry's statement, and its fields as (label, text)."""
    statement, *rest = re.split(r"^- \*\*(.+?)\*\*:", ENTRIES[finding], flags=re.MULTILINE)
    return statement.strip(), [(label, text.strip()) for label, text in zip(rest[::2], rest[1::2], strict=True)]


@pytest.fixture(scope="module")
def commented():
    """The files that carry each id. A comment that wraps gives a malformed id, so it cannot go unnoticed."""
    files = defaultdict(set)
    for path in (ROOT / "pipeline").rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            for finding in re.findall(r"\(finding: ?([^)]*)\)", path.read_text("utf-8", errors="replace")):
                files[finding].add(path.relative_to(ROOT).as_posix())
    return dict(files)


def test_no_entry_is_written_twice():
    assert list(ENTRIES) == IDS


def test_entries_and_comments_name_the_same_findings(commented):
    assert set(ENTRIES) == set(commented)


def test_entries_and_tests_name_the_same_findings():
    tested = {
        name.partition("__")[0].replace("_", "-")
        for path in HERE.glob("test_*.py")
        if path.name != Path(__file__).name
        for name in re.findall(r"^def test_(\w+)", path.read_text("utf-8"), flags=re.MULTILINE)
    }
    assert set(ENTRIES) == tested


@pytest.mark.parametrize("finding", ENTRIES)
def test_an_entry_is_complete(finding):
    statement, fields = parts(finding)
    assert statement
    assert [label for label, text in fields if text] == FIELDS
    assert re.match(r"(Yes|No|Partly)\. \S", dict(fields)["Belongs upstream"]), "Give a verdict, then its reason."


@pytest.mark.parametrize("finding", ENTRIES)
def test_an_entry_lists_exactly_the_files_with_its_comment(finding, commented):
    _, fields = parts(finding)
    listed = set(re.findall(r"`([^`]*/[^`]*)`", dict(fields)["Glue"]))
    assert [path for path in listed if not (ROOT / path).is_file()] == []
    assert listed == commented.get(finding)
