"""`--trace`, of simulated and real runs alike."""

import gzip
import itertools
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scenes import cluster, invoke, lda, steps

import simmodel
from simmodel.tracing import chrome

STORED = Path(__file__).parents[1] / "stored"


def slices(trace):
    """(name, start, end) in seconds, by the names of the process and the thread."""
    events = trace["traceEvents"]
    names = {
        (event["pid"], event["name"] == "thread_name" and event["tid"]): event["args"]["name"]
        for event in events
        if event["name"] in ("process_name", "thread_name")
    }
    found = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        where = names[event["pid"], False], names[event["pid"], event["tid"]]
        found[where].append((event["name"], event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6))
    return found


def read(path):
    return json.loads(path.read_text())


def test_a_trace_has_each_step_each_message_and_the_critical_path(tmp_path):
    on = cluster(2) | {"stragglers": [{"worker": 1, "slowdown": 2}]}
    simmodel.simulate(steps(on, {"compute": "1 s"}, {"shift": "5 MB"}), trace=tmp_path / "t.json")
    trace = read(tmp_path / "t.json")
    for found in (slices(trace), slices(read(STORED / "trace-1.json"))):
        first, waiting = found["worker 0 on node0", "main"]
        assert (first, waiting[1:]) == (("burn", 0, 1), (1, 2.5))
        assert found["the run", "critical path"][0] == ("worker 1: burn", 0, 2)
    begun = [event for event in trace["traceEvents"] if event["ph"] == "b"]
    assert sorted((e["ts"], e["args"]["to"], e["args"]["bytes"]) for e in begun) == [
        (2e6, 0, 5e6),
        (2e6, 1, 5e6),
    ]


@pytest.mark.parametrize("executor", ["threads", "mpi"])
def test_a_real_run_does_the_steps_of_its_simulation(tmp_path, executor):
    scenario = steps("local", {"compute": "5 ms"}, {"shift": "1 MB"}, strategy={"workers": 2})
    scenario["workload"]["iterations"] = 3
    result = simmodel.run(scenario, executor=executor, trace=tmp_path / "t.json")
    found = slices(read(tmp_path / "t.json"))
    for worker in (0, 1):
        own = found[f"worker {worker}", "main"]
        assert [name for name, *_ in own].count("burn") == 3
        assert all(one[2] <= other[1] + 1e-8 for one, other in itertools.pairwise(own))
    path = result.critical_path
    assert sum(part.seconds for part in path.parts) == pytest.approx(result.seconds)
    assert {part.cause for part in path.parts} <= {"compute", "messages", "overhead"}
    assert result.traffic.bytes == [[0, 3e6], [3e6, 0]]


def test_a_watched_run_with_checkpoints_trains_the_same_model(tmp_path, corpus):
    scenario = lda("B", 2, data=str(corpus), iterations=4)
    unwatched = simmodel.run(scenario)
    every = {"checkpoint.every": 2}
    watched = simmodel.run(scenario, overrides=every, out=tmp_path, trace=tmp_path / "t.json")
    assert np.array_equal(watched.model["word_topic"], unwatched.model["word_topic"])
    assert np.sum(watched.traffic.bytes) == unwatched.bytes_sent
    assert watched.critical_path.seconds == pytest.approx(watched.seconds)
    assert "checkpoint" in [
        name for name, *_ in slices(read(tmp_path / "t.json"))["the run", "phases"]
    ]


def test_servers_have_threads_of_their_own_and_locks_name_their_rows(tmp_path):
    shape = {"documents": 40, "vocabulary": 10, "tokens": 2000}
    result = simmodel.simulate(lda("A", 3, cluster(3), shape=shape), trace=tmp_path / "t.json.gz")
    found = slices(json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes())))
    assert ("worker 0 on node0", "lock server") in found
    hottest = f"the lock on row {result.locks[0].row}"
    waited = sum(
        end - start for own in found.values() for name, start, end in own if name == hottest
    )
    assert waited == pytest.approx(result.locks[0].wait_seconds, rel=0.01)


def test_a_long_trace_is_cut_and_the_result_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(chrome, "MAX_SPANS", 10)
    scenario = steps(cluster(2), {"compute": "1 s"}, iterations=50)
    result = simmodel.simulate(scenario, trace=tmp_path / "t.json")
    assert any("The trace holds the first 5 s" in note for note in result.notes)
    assert len(slices(read(tmp_path / "t.json"))["worker 1 on node1", "main"]) == 5


def test_the_command_explains_and_keeps_an_earlier_trace(tmp_path):
    done = invoke("simulate", "incast", "--trace", "t.json", cwd=tmp_path)
    assert "queueing for the network" in done.stdout
    again = invoke("simulate", "incast", "--trace", "t.json", cwd=tmp_path)
    assert (again.returncode, "--force" in again.stderr) == (2, True)
