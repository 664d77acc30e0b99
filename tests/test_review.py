"""Reviewing a run: its candidate, its failing rows in a file, its differences and its page."""

import csv
import errno

import pyarrow.parquet as pq
import pytest
from python_calamine import CalamineWorkbook

from batchgate import RequestError, durable
from batchgate.review import formats
from harness import FIXTURES, SHOP, Project, column

SECRET = "t: {key: id, columns: {id: integer, v: {type: text, sensitive: true}}}"
OPEN = "t: {key: id, columns: {id: integer, v: {type: text, max_length: 8}}}"
SHORT = "t: {columns: {id: integer, v: {type: text, max_length: 1}}}"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Publication 1, then a rejected run."""
    project = Project(tmp_path_factory.mktemp("shop"))
    project.shop("good")
    project.shop("bad")
    return project


def read_back(path):
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        lines = [table.column_names, *(row.values() for row in table.to_pylist())]
    elif path.suffix == ".xlsx":
        lines = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(csv.reader(file))
    return [[f"{cell:.0f}" if isinstance(cell, int | float) else cell or "" for cell in line] for line in lines]


def test_query_reads_a_rejected_candidate_and_its_checks(shop):
    count = "SELECT count(*) AS n FROM published.orders"
    assert shop.json("query", "shop", count) == [{"n": 200}]
    assert shop.json("query", "shop", count, "--run", "last") == [{"n": 220}]
    failed = shop.workspace.query("shop", "SELECT id FROM audit.checks WHERE status = 'fail'", run="last")
    assert {id_ for (id_,) in failed.rows} == {check.id for check in shop.workspace.show("last").blocking}
    assert shop.json("query", "shop", "SELECT max(email) AS e FROM customers", "--run", "last") == [{"e": "***"}]


def test_query_reads_history_and_masks_what_became_sensitive(p):
    p.declare(OPEN)
    first = p.run(column("old"))
    p.declare(SECRET)
    p.run(column("new"))
    for version in ({"publication": 1}, {"run": first.run_id}):
        assert p.workspace.query("d", "FROM t", **version).rows == [(1, "***")]
        assert p.workspace.query("d", "FROM t", reveal=True, **version).rows == [(1, "old")]


def test_query_refuses_a_version_that_is_not_there(p):
    p.declare(OPEN)
    unread = p.run({"other.csv": "a\n1\n"})
    p.run(column("a"))
    other = p.workspace.run(SHOP, batch=FIXTURES / "good", reference_date="2026-10-01")
    assert p.workspace.query("d", "SELECT v FROM t", run="last").rows == [("a",)]
    for options, words in [
        (["--run", unread.run_id], "sealed no rows"),
        (["--run", other.run_id], "is of 'shop'"),
        (["--publication", 0], "no publication 0"),
        (["--publication", 1, "--run", "last"], "not both"),
    ]:
        assert words in p.json("query", "d", "FROM t", *options, exit=2)["error"]["message"]


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("flags", [[], ["--reveal"], ["--limit", 3], ["--check", "orders.amount.min"]])
def test_a_file_holds_the_rows_that_the_command_lists(shop, tmp_path, kind, flags):
    out = tmp_path / f"rows.{kind}"
    listed = shop.json("runs", "rows", "last", *flags)
    assert shop.json("runs", "rows", "last", "--out", out, *flags)["rows"] == len(listed) > 0
    headings, *lines = read_back(out)
    assert headings[:3] == ["check", "file", "line"]
    assert lines == [
        [row["check"], row["file"], str(row["line"]), *(row["row"].get(name) or "" for name in headings[3:])]
        for row in listed
    ]
    assert list(tmp_path.iterdir()) == [out]


def test_a_file_masks_sensitive_cells_and_keeps_a_column_named_line(p):
    p.declare("t: {columns: {Line: {type: integer, min: 5}, v: {type: text, sensitive: true}}}")
    p.run({"t.csv": "Line,v\n1,secret\n"})
    assert p.workspace.export_rows("last", p.root / "r.csv").masked == ("v",)
    assert read_back(p.root / "r.csv") == [
        ["check", "file", "line", "Line_", "v"],
        ["t.Line.min", "t.csv", "2", "1", "***"],
    ]


def test_text_stays_text_in_a_spreadsheet(p):
    risky = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "'quoted"]
    plain = ["-7.50", "007", "{=1+1}", "<r>a & b</r>", "_x0041_", "two\nlines", "é€"]
    p.declare(SHORT)
    p.run(column(*risky, *plain))
    for kind, cells in [("xlsx", risky + plain), ("csv", ["'" + cell for cell in risky] + plain)]:
        out = p.workspace.export_rows("last", p.root / f"r.{kind}").path
        assert [line[-1] for line in read_back(out)[1:]] == cells


def test_a_refused_or_failed_write_leaves_the_earlier_file(p, monkeypatch):
    p.declare(SHORT)
    report = p.run(column("ab", "x" * 32_768))
    out = p.root / "out" / "r.xlsx"
    out.parent.mkdir()
    out.write_text("earlier")

    def refused(path, words, **options):
        with pytest.raises(RequestError, match=words):
            p.workspace.export_rows("last", path, **options)
        assert list(out.parent.iterdir()) == [out] and out.read_text() == "earlier"

    def full_disk(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    refused(out, "32,767 characters in a cell, and 'v' has 32,768")
    refused(out.with_suffix(".txt"), "End it in .csv")
    refused(out.parent / "missing" / "r.csv", "No such file")
    refused(p.folder(report) / "sealed" / "t.parquet", "workspace's own files")
    monkeypatch.setattr(formats, "XLSX_ROWS", 2)
    refused(out, "under its headings, and there are 2")
    monkeypatch.setattr(durable, "sync", full_disk)
    refused(out, "No space left", limit=1)


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_a_clean_run_gives_only_headings(shop, tmp_path, kind):
    exported = shop.workspace.export_rows(shop.workspace.runs()[-1].run_id, tmp_path / f"r.{kind}")
    assert (exported.rows, read_back(exported.path)) == (0, [["check", "file", "line"]])
