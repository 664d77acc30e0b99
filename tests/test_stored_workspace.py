"""A workspace that an earlier version wrote. Every later version must open it whole, so never regenerate it."""

import tarfile

from harness import ROOT, column


def test_a_workspace_of_format_1_opens_whole(p):
    with tarfile.open(ROOT / "fixtures" / "workspaces" / "format-1.tar.xz") as archive:
        archive.extractall(p.root, filter="tar")
    held, fourth, waived, quarantining, _, pruned = runs = p.workspace.runs()
    assert [(run.outcome, run.publication) for run in runs] == [
        *[("accepted", None), ("accepted", 4), ("rejected", 3), ("accepted", 2), ("accepted", 1), ("rejected", None)]
    ]
    assert p.workspace.audit_verify(checkpoint=p.root / "checkpoint.json").damage == ()
    assert p.rows() == [("1", "-3.00")]
    assert p.read("SELECT id, waiver_reason FROM audit.checks WHERE waived") == [("t.v.min", "a refund")]
    assert [row.row for row in p.workspace.rows(quarantining.run_id)] == [{"id": "2", "v": "99"}]
    assert [check.id for check in p.workspace.show(pruned.run_id).blocking] == ["t.v.type"]
    assert all(p.workspace.replay(run.run_id).is_same for run in (fourth, waived, quarantining))
    assert p.run(column(-3, 1)).policy_digest == p.workspace.show(held.run_id).policy_digest
    assert p.workspace.publish(held.run_id, reason="at last").publication == 6 and p.rows() == [("1", "5.00")]
    assert p.workspace.audit_verify().damage == ()
