import sqlite3
from contextlib import closing

import pytest

from batchgate import RequestError
from harness import column

TABLE = (
    "t: {columns: {id: integer, v: {type: integer, min: 0}}, checks: ["
    "{name: q, assert: v <> 99, on_fail: quarantine}, {name: m, metric: sum(v), max_change: 900%}]}"
)
TIGHT = "retention: {runs: 1, publications: 1, grace_minutes: 0}"


def kept(p, reports):
    return [p.folder(report).exists() for report in reports]


def test_without_retention_nothing_goes(p):
    p.declare(TABLE)
    for value in (1, 2, 3):
        p.run(column(value))
    assert p.workspace.prune().paths == ()


@pytest.mark.each_ledger
def test_what_is_live_a_rollback_target_or_a_baseline_stays_and_the_rest_goes(p):
    p.declare(TABLE, TIGHT)
    reports = [p.run(column(value)) for value in (1, -1, 2, 3, 4)]
    planned = p.json("prune", "--dry-run")
    assert kept(p, reports) == [True] * 5 and planned["bytes_freed"] > 0
    assert p.json("prune")["paths"] == planned["paths"]
    assert kept(p, reports) == [False, False, False, True, True] and p.workspace.prune().paths == ()
    assert p.workspace.show(reports[1].run_id) == reports[1]
    assert all(p.workspace.replay(report.run_id).is_same for report in reports[3:])
    for refused in (lambda: p.workspace.replay(reports[0].run_id), lambda: p.workspace.rollback("d", reason="x", to=1)):
        with pytest.raises(RequestError, match=r"pruned|gone"):
            refused()
    assert p.workspace.backup(p.root / "b").damaged == p.workspace.audit_verify().damage == ()
    p.workspace.rollback("d", reason="x")
    assert p.rows() == [("1", "3")]


def test_a_held_run_and_a_quarantine_stay(p):
    p.declare(TABLE, TIGHT)
    reports = [p.run(column(1, 99)), p.run(column(2), hold=True), *(p.run(column(value)) for value in (3, 4, 5))]
    p.workspace.prune()
    assert kept(p, reports) == [True, True, False, True, True] and p.lines(reports[0]) == [3]


def test_an_open_reader_has_a_grace_period(p):
    p.declare(TABLE, TIGHT.replace(", grace_minutes: 0", ""))
    p.run(column(1))
    with p.connect() as reader:
        for value in (2, 3, 4, 5):
            p.run(column(value))
        assert "`retention.grace_minutes` is over: 3 replaced publications." in p.cli("prune").stdout
        assert reader.execute("SELECT v FROM published.t").fetchall() == [(1,)]


def test_an_edited_ledger_is_refused_and_an_older_one_loses_no_data(p):
    p.declare(TABLE, TIGHT)
    ledger = p.workspace.path / "ledger.sqlite"
    p.run(column(1))
    older = ledger.read_bytes()
    p.run(column(2))
    with closing(sqlite3.connect(ledger)) as con, con:
        con.execute("UPDATE datasets SET live = 1")
    for command in (["prune"], ["backup", p.root / "b"]):
        assert "audit verify" in p.cli(*command, exit=2).stderr and p.rows() == [("1", "2")]
    ledger.write_bytes(older)
    assert p.workspace.prune().paths == ()


def test_a_lost_file_of_an_expired_run_is_no_damage_once_pruned(p):
    p.declare(TABLE, TIGHT)
    (p.folder(p.run(column(-1))) / "policy.yaml").unlink()
    p.run(column(1))
    p.workspace.prune()
    assert p.workspace.audit_verify().damage == ()
