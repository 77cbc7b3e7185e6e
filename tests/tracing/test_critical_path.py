"""The critical path, timeline and traffic of runs that can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import cluster, lda, steps, traffic

import simmodel
from simmodel.prediction import limits
from simmodel.spec.data import PURE_ZIPF


def explain(scenario, **given):
    return simmodel.simulate(scenario, explain=True, **given)


def parts(result):
    return {part.cause: part.seconds for part in result.critical_path.parts}


def test_the_path_runs_through_the_straggler_and_then_one_message():
    on = cluster(4, link_latency="5 ms") | {"stragglers": [{"worker": 2, "slowdown": 3}]}
    result = explain(steps(on, {"compute": "1 s"}, {"shift": "1 MB"}))
    assert parts(result) == pytest.approx({"compute": 3, "bandwidth": 0.1, "latency": 0.01})
    assert result.critical_path.places[0].what == "worker 2 in burn"
    assert "96% of it is worker 2" in result.critical_path.summary
    assert "average worker computes for only 48%" in result.critical_path.summary  # 1.5 of 3.11


def test_a_shared_link_shows_as_contention():
    """Alone the 20 MB take 2 s. They share the link with 10 MB, and so end after 3 s."""
    flows = ("node1", "node0", "10 MB"), ("node2", "node0", "20 MB")
    result = explain(traffic(cluster(3), *flows))
    assert parts(result) == pytest.approx({"bandwidth": 2, "contention": 1})
    assert result.critical_path.places[0].what == "messages from worker 2 to worker 0"
    assert result.traffic.bytes == [[0, 0, 0], [10e6, 0, 0], [20e6, 0, 0]]


def test_a_late_start_is_on_the_path_of_the_flow_that_ends_last():
    flows = ("node0", "node1", "20 MB"), ("node2", "node3", "10 MB", "5 s")
    assert parts(explain(traffic(cluster(4), *flows))) == pytest.approx(
        {"sleep": 5, "bandwidth": 1}
    )


@pytest.mark.parametrize("solver", ["compiled", "plain"])
def test_the_path_names_the_slow_cable_and_not_its_neighbours(solver):
    links = [{"between": [f"node{n}", f"node{(n + 1) % 4}"]} for n in range(4)]
    links[1]["bandwidth"] = "1 MB/s"
    on = cluster(4, kind="graph", links=links)
    result = explain(steps(on, {"shift": "1 MB"}, iterations=3, simulation={"solver": solver}))
    place = result.critical_path.places[0]
    assert (place.what, place.count) == ("messages from worker 1 to worker 2", 3)
    assert place.seconds == pytest.approx(3)


@pytest.mark.parametrize(
    ("compute", "expected"), [("1 s", {"compute": 1}), ("0.1 s", {"bandwidth": 0.4})]
)
def test_of_two_things_that_overlap_only_the_longer_is_on_the_path(compute, expected):
    listed = {"shift": "4 MB", "overlap": True}, {"compute": compute}
    assert parts(explain(steps(cluster(2), *listed))) == pytest.approx(expected)


def test_the_timeline_has_each_workers_steps_with_the_path_in_capitals():
    on = cluster(2) | {"stragglers": [{"worker": 1, "slowdown": 2}]}
    timeline = explain(steps(on, {"compute": "1 s"}, {"shift": "10 MB"})).timeline
    assert timeline.seconds == pytest.approx(3)
    assert timeline.rows[0].lower() == "c" * 200 + "w" * 400
    assert timeline.rows[1][:400] == "C" * 400
    assert sum(letter.isupper() for row in timeline.rows for letter in row) == 600


def test_steps_shorter_than_a_slice_keep_their_share_of_a_row():
    listed = [{"compute": "1 ms"}, {"shift": "30 kB"}] * 600  # each slice is a quarter compute
    row = explain(steps(cluster(2), *listed)).timeline.rows[0].lower()
    assert row.count("c") == pytest.approx(150, abs=1)


_STEP = st.one_of(
    st.builds(lambda ms: {"compute": f"{ms} ms", "jitter": "50%"}, st.integers(1, 50)),
    st.builds(
        lambda name, size: {name: f"{size} kB"},
        st.sampled_from(["shift", "allreduce", "broadcast", "alltoall", "reduce"]),
        st.integers(1, 300),
    ),
)


@settings(max_examples=12)
@given(st.lists(_STEP, max_size=3), st.integers(2, 6))
def test_the_kernels_log_and_the_watch_give_one_path(listed, workers):
    """With the plain solver every operation passes the watch, and with the other none does."""
    scenario = steps(cluster(workers, link_latency="1 ms"), iterations=2)
    scenario["workload"]["steps"] = [{"compute": "9 ms", "jitter": "90%"}, *listed]
    compiled = explain(scenario)
    plain = explain(scenario, overrides={"simulation.solver": "plain"})
    assert sum(parts(compiled).values()) == pytest.approx(compiled.seconds)
    assert parts(plain)["compute"] == pytest.approx(parts(compiled)["compute"])
    assert plain.traffic == compiled.traffic


def _nmf(**strategy):
    shape = {"rows": 300, "columns": 200, "nonzeros": 3000}
    workload = {"kind": "nmf", "shape": shape, "rank": 4, "iterations": 4, "evaluate_every": 2}
    return {"cluster": cluster(3), "workload": workload, "strategy": {"workers": 3} | strategy}


_FEW_WORDS = {"shape": {"documents": 40, "vocabulary": 30, "tokens": 2000} | PURE_ZIPF}


@pytest.mark.parametrize(
    "scenario",
    [
        *(lda(model, 3, cluster(3), **_FEW_WORDS) for model in "ABCD"),
        lda("D", 3, strategy={"staleness": 1}),
        lda("D", 2, cluster(3), strategy={"servers": 1}),
        _nmf(scheme=3),
    ],
    ids=["A", "B", "C", "D", "D here", "own server", "phases"],
)
def test_watching_changes_no_figure_and_accounts_for_all_time_and_bytes(scenario):
    unwatched, watched = simmodel.simulate(scenario), explain(scenario)
    bare = {"critical_path": None, "timeline": None, "traffic": None}
    assert replace(watched, **bare, provenance=unwatched.provenance) == unwatched
    assert sum(parts(watched).values()) == pytest.approx(watched.seconds)
    assert "messages" not in parts(watched)  # each wait was traced to what ended it
    everyone = [*watched.workers, *watched.servers]
    assert np.sum(watched.traffic.bytes, axis=1).tolist() == [w.bytes_sent for w in everyone]
    assert np.sum(watched.traffic.bytes, axis=0).tolist() == [w.bytes_received for w in everyone]


def test_threads_that_wait_for_locks_inside_a_kernel_count_as_locking():
    result = explain(lda("A", 1, cluster(1, cores=8), {"model": "B+A", "threads": 8}, **_FEW_WORDS))
    assert result.workers[0].lock_wait_seconds > 0
    assert parts(result)["lock"] == pytest.approx(result.workers[0].lock_wait_seconds)


@pytest.mark.parametrize("solver", ["compiled", "plain"])
def test_a_full_log_covers_whole_iterations_and_all_the_traffic(monkeypatch, solver):
    for name in ("_PROGRAM_SPANS", "_SCHEDULE_SPANS"):
        monkeypatch.setattr(limits, name, (0, 30, 30))  # four workers make eight an iteration
    listed = {"compute": "1 s"}, {"shift": "1 MB"}
    result = explain(steps(cluster(4), *listed, iterations=10, simulation={"solver": solver}))
    count = result.critical_path.iterations
    assert count in (3, 4)
    assert parts(result) == pytest.approx({"compute": count, "bandwidth": 0.1 * count})
    assert f"of the first {count} iterations" in result.critical_path.summary
    assert result.traffic.bytes[0] == [0, 10e6, 0, 0]


def test_many_workers_give_a_bounded_record_that_keeps_the_slow_one():
    on = cluster(1000) | {"stragglers": [{"worker": 777, "slowdown": 2}]}
    result = explain(steps(on, {"compute": "1 s"}, {"shift": "1 MB"}))
    assert 777 in result.timeline.workers
    assert len(result.timeline.rows) <= 48
    assert (len(result.traffic.bytes), result.traffic.workers_per_row) == (63, 16)
    assert result.traffic.bytes[0][:3] == [15e6, 1e6, 0]


def test_a_heavy_partition_is_blamed_and_not_the_network():
    """The commonest word has a sixth of the tokens, and so outweighs any other of 32 partitions."""
    shape = {"documents": 1e5, "vocabulary": 300, "tokens": 1e8} | PURE_ZIPF
    result = explain(lda("B", 32, cluster(32, bandwidth="10 GB/s"), shape=shape))
    assert parts(result)["compute"] > 0.95 * result.seconds
    assert result.critical_path.places[0].what == "32 workers in lda.gibbs"
    assert result.bottleneck.startswith("One frequent word")


def test_only_a_saved_simulation_is_watched_unasked(tmp_path):
    scenario = steps(cluster(2), {"shift": "1 MB"})
    assert simmodel.simulate(scenario).critical_path is None
    saved = simmodel.simulate(scenario, out=tmp_path / "a")
    assert simmodel.load_result(tmp_path / "a").critical_path == saved.critical_path is not None
    assert simmodel.simulate(scenario, out=tmp_path / "b", explain=False).timeline is None
