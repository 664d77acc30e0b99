"""Files that a table already holds."""

import pytest

from batchgate import RequestError, digests
from harness import observed
from increments import counts, told

ONE, TWO = "id,v\n1,1\n", "id,v\n2,2\n"


def test_a_known_file_is_skipped_and_a_quiet_folder_is_no_fault(f):
    f.folder_table()
    assert observed(f.run({})) == {"t.schema": 1}
    f.run({"t1.csv": ONE})
    report = f.run({"t1.csv": ONE, "t2.csv": TWO, "t3.csv": ONE})
    assert [file.name for file in report.tables["t"].reading.inputs] == ["t2.csv", "t3.csv"]
    assert [told(f.run(batch)) for batch in ({"t2.csv": TWO}, {})] == [("unchanged", False, "no_records")] * 2
    assert f.values() == [(1, 1), (1, 1), (2, 2)]


def test_the_same_bytes_under_two_names_are_two_deliveries(f):
    f.folder_table()
    for name in ("t1.csv", "t2.csv"):
        f.run({name: ONE})
    assert f.values() == [(1, 1), (1, 1)] and f.workspace.audit_verify().damage == ()


def test_an_untouched_file_is_not_hashed_again(f, monkeypatch):
    f.folder_table()
    f.run(folder := f.batch({"t1.csv": ONE}))
    hashed, of_file = [], digests.of_file
    monkeypatch.setattr(digests, "of_file", lambda path: hashed.append(path.name) or of_file(path))
    assert f.run(folder).disposition == "unchanged" and hashed and "t1.csv" not in hashed


def test_without_a_watermark_a_reset_neither_admits_a_changed_file_nor_drops_a_twin(f):
    f.folder_table()
    f.run({"t.csv": ONE})
    f.reset()
    with pytest.raises(RequestError, match=r"matches\. To rebuild"):
        f.run({"t.csv": TWO})
    assert counts(f.run({"t2.csv": ONE})) == {"added": 1}


def test_append_refuses_a_changed_file_and_a_reset_lets_it_grow(f):
    f.folder_table("mode: append, watermark: id")
    f.run({"t.csv": ONE})
    grown = f.batch({"t.csv": "id,v\n1,1\n1,1\n2,2\n"})
    with pytest.raises(RequestError, match=r"new name.*state reset.*--full-refresh"):
        f.run(grown)
    f.reset()
    assert counts(f.run(grown)) == {"added": 2, "repeated": 1}
    with pytest.raises(RequestError, match="bytes have changed"):
        f.run({"t.csv": TWO})
    f.run({"t.csv": TWO}, full_refresh=True)
    assert (f.values(), f.state.known_files) == ([(2, 2)], 1)


def test_merge_reads_a_changed_file_but_not_an_older_one_again(f):
    f.folder_table("mode: merge, key: id")
    f.run({"t.csv": ONE})
    f.run({"t.csv": "id,v\n1,5\n"})
    report = f.run({"t.csv": ONE})
    assert f.values() == [(1, 5)] and "a newer one has been since" in report.warnings[0]


def test_rejected_and_rolled_back_files_are_read_again(f):
    f.folder_table(columns="id: integer, v: {type: integer, max: 5}")
    f.run({"t1.csv": ONE})
    rejected = f.run({"t1.csv": ONE, "t2.csv": "id,v\n2,9\n"})
    assert f.run({"t2.csv": TWO}).published and f.workspace.replay(rejected.run_id).is_same
    f.workspace.rollback("d", reason="again")
    assert f.run({"t1.csv": ONE, "t2.csv": TWO}).published and f.values() == [(1, 1), (2, 2)]


def test_a_new_file_loses_no_late_row(f):
    f.folder_table("mode: append, watermark: {column: id, initial: 2}")
    f.run({"t1.csv": "id,v\n5,1\n9,1\n"})
    report = f.run({"t2.csv": "id,v\n1,1\n3,1\n5,1\n"})
    assert (counts(report), f.state.value) == ({"too_early": 1, "repeated": 1, "added": 1}, 9)
    assert "--full-refresh" in f.run({"t1.csv": "id,v\n5,1\n9,1\n"}, watermarks={"t": 0}).warnings[0]


def test_a_table_that_was_replaced_knows_its_file(f):
    f.folder_table("mode: replace")
    f.run({"t1.csv": ONE})
    f.folder_table()
    for _ in range(2):
        f.run({"t1.csv": ONE, "t2.csv": TWO})
    assert f.values() == [(1, 1), (2, 2)]
