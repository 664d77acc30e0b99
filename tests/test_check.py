"""`check`: the verdict, with nothing left behind."""

import tempfile

from harness import FIXTURES, SHOP, column, observed


def test_it_needs_no_workspace_and_leaves_nothing(p, monkeypatch):
    (scratch := p.root / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    arguments = ["check", SHOP, "--batch", FIXTURES / "bad", "--reference-date", "2026-10-02"]
    assert "orders.csv:207  -18.50" in p.cli(*arguments, exit=1).stdout
    report = p.json(*arguments, exit=1)
    assert not p.workspace.path.exists() and list(scratch.iterdir()) == [] and "-18.50" not in str(report)
    assert report["checks"] == p.shop("bad").model_dump(mode="json")["checks"]


def test_it_reads_the_baseline_of_a_workspace_and_changes_nothing_in_it(p):
    p.declare("t: {columns: {id: integer, v: text}, checks: [{name: c, metric: count(*), max_change: 10%}]}")
    p.run(column("a"))
    before = {path: path.is_file() and path.read_bytes() for path in p.workspace.path.rglob("*")}
    assert observed(p.workspace.check(p.policy, batch=p.batch(column("a", "b")))) == {"t.c": 2}
    assert p.json("check", p.policy, "--batch", p.batch(column("b")))["published"] is False
    assert before == {path: path.is_file() and path.read_bytes() for path in p.workspace.path.rglob("*")}


def test_it_points_to_no_file_that_it_does_not_keep(p):
    (p.root / "source.py").write_text("def rows():\n    raise KeyError('x')\n")
    p.declare("t: {from: {python: 'source.py:rows'}, columns: {id: integer}}")
    assert "Only `run` keeps that file" in " ".join(p.cli("check", p.policy, exit=3).output.split())
