import shutil
import stat

from batchgate import Workspace
from harness import column

TABLE = "t: {columns: {id: integer, v: {type: integer, min: 0}}}"


def test_a_backup_taken_during_a_run_restores_to_a_working_workspace(p):
    p.declare(TABLE)
    first, _, rejected = (p.run(column(value)) for value in (1, 2, -1))
    made = []
    p.run(column(3), on_progress=lambda m: m == "Running the checks" and made.append(p.workspace.backup(p.root / "b")))
    assert (made[0].runs, made[0].damaged) == (4, ())
    shutil.rmtree(p.workspace.path)
    p.workspace = Workspace((p.root / "b").rename(p.root / "restored"))
    assert [run.outcome for run in p.workspace.runs()] == ["failed", "rejected", "accepted", "accepted"]
    assert (p.rows(), p.lines(rejected)) == ([("1", "2")], [2])
    assert stat.S_IMODE(p.folder(first).stat().st_mode) == 0o700 and p.workspace.replay(first.run_id).is_same
    assert p.workspace.audit_verify().damage == ()
    p.workspace.rollback("d", reason="a test")
    assert p.rows() == [("1", "1")] and p.run(column(4)).publication == 4


def test_a_backup_overwrites_nothing_and_names_damage(p):
    p.declare(TABLE)
    report = p.run(column(1))
    assert "not an empty folder" in p.cli("backup", p.batch(column()), exit=2).stderr
    assert "inside the workspace" in p.cli("backup", p.workspace.path / "b", exit=2).stderr
    (p.folder(report) / "policy.yaml").unlink()
    assert p.json("backup", p.root / "b", exit=1)["damaged"] == [f"runs/{report.run_id}/policy.yaml"]


def test_a_backup_is_as_closed_as_its_folder_and_does_not_read_the_original(p, monkeypatch):
    p.declare(TABLE)
    p.run(column(1))
    (p.root / "b").mkdir(0o700)
    monkeypatch.setenv("BATCHGATE_PUBLIC_ROOT", str(p.workspace.path))
    p.workspace.backup(p.root / "b")
    monkeypatch.delenv("BATCHGATE_PUBLIC_ROOT")
    shutil.rmtree(p.workspace.path)
    p.workspace = Workspace(p.root / "b")
    assert p.workspace.status()[0].publication == 1 and p.rows() == [("1", "1")]
    assert stat.S_IMODE(p.workspace.path.stat().st_mode) == 0o700
