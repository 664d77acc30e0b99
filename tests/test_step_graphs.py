"""Graphs of steps, and their traces."""

from stepping import BATCH, declare


def test_a_record_that_arrives_twice_has_one_free_descendant(p):
    declare(p, "twice: {union: [o, o]}, s: {input: twice, select: id}")
    for cap, expected in {3: (3, False, 2), 2: (2, True, 1)}.items():
        trace = p.workspace.trace(p.run(BATCH, trace=True, trace_sample=1, trace_max_records=cap).run_id)
        derived = sum(step.node_id == "s" for step in trace.records[0].steps)
        assert (trace.sample_size, trace.sample_exhausted, derived) == expected
