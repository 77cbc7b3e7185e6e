"""`only` and `stream`. On `cluster`'s star a megabyte takes 0.1 s, and a message has no latency."""

import pytest
from scenes import cluster, run_together, steps

import simmodel
from simmodel import InputError
from simmodel.views.results import summary

PREDICTIONS = pytest.mark.parametrize("predict", [simmodel.simulate, simmodel.estimate])


def stage(seconds, size):
    return [{"compute": seconds}, {"send": size, "destination": "worker + 1"}]


def wavefront(batches, seconds="1 s", size="0 B"):
    only = f"0 <= round - worker < {batches}"
    return {"repeat": f"{batches} + workers - 1", "only": only, "steps": stage(seconds, size)}


def stage_by_stage(batches, seconds="1 s", size="0 B"):
    one_batch = {"repeat": "workers", "only": "round", "steps": stage(seconds, size)}
    return {"repeat": batches, "steps": [one_batch]}


PIPELINES = pytest.mark.parametrize("pipeline", [wavefront, stage_by_stage])


@PREDICTIONS
@PIPELINES
@pytest.mark.parametrize(("batches", "seconds"), [(1, 8), (8, 15)])
def test_eight_stages_of_a_second_fill_and_drain(predict, pipeline, batches, seconds):
    result = predict(steps(cluster(8), pipeline(batches)))
    assert result.seconds == pytest.approx(seconds)
    assert [each.compute_seconds for each in result.workers] == pytest.approx([batches] * 8)


def test_the_time_split_of_a_pipeline_counts_its_draining():
    result = simmodel.simulate(steps(cluster(8), wavefront(8)))
    split = dict(summary(result))["time split"]
    assert split.startswith(f"{8 / 15:.0%} computing")
    assert split.endswith(f"{3.5 / 15:.0%} idle after finishing early")


@PREDICTIONS
def test_a_stage_can_compute_while_it_sends_and_still_wait_for_its_input(predict):
    """Each of four stages takes 1 s, and its output 0.5 s, which only the first batch shows."""
    send = {"send": "5 MB", "destination": "worker + 1", "overlap": True}
    listed = [
        "wait",
        send | {"only": "0 < round - 2 * worker <= 8"},
        {"compute": "1 s", "only": "0 <= round - 2 * worker < 8"},
    ]
    result = predict(steps(cluster(4), {"repeat": "8 + 2 * workers", "steps": listed}))
    assert result.seconds == pytest.approx(4 + 3 * 0.5 + 7)


@PREDICTIONS
@PIPELINES
def test_a_stage_waits_for_its_input_to_arrive(predict, pipeline):
    result = predict(steps(cluster(4), pipeline(1, size="5 MB")))
    assert (result.seconds, result.bytes_sent) == (pytest.approx(4 + 3 * 0.5), 15e6)


@PREDICTIONS
@PIPELINES
def test_the_slowest_stage_sets_the_pace(predict, pipeline):
    uneven = pipeline(5, seconds="1 s + 2 s * (worker == 2)")
    assert predict(steps(cluster(4), uneven)).seconds == pytest.approx(6 + 4 * 3)


def test_the_estimate_of_a_pipeline_too_large_to_follow_still_fills_and_drains():
    first_eight = {"only": "0..7", "steps": [wavefront(8) | {"repeat": 15}]}
    assert simmodel.estimate(steps(cluster(2100), first_eight)).seconds == pytest.approx(15)


@PREDICTIONS
@pytest.mark.parametrize("stages", [2, 8])
def test_the_bundled_pipeline_has_the_bubble_of_gpipe(predict, stages):
    changes = {"strategy.workers": stages, "workload.let.activations": "0 B"}
    result = predict("pipeline", cluster=cluster(stages), overrides=changes)
    assert result.seconds == pytest.approx(10 * ((8 + stages - 1) * 1.2 + 0.08) / stages)
    # The last stage waits for the others' forward passes once, and then for their backward too.
    forward, backward = 0.4 / stages, 0.8 / stages
    longest = 10 * (8 + stages - 1) * forward + 9 * (stages - 1) * backward
    assert result.named_phases[0].longest_seconds == pytest.approx(longest)


def test_weak_scaling_keeps_the_time_of_each_stage():
    plan = simmodel.plan(steps(cluster(8), wavefront(3)), {"strategy.workers": [4]}, jobs=1)
    assert [point.total_seconds for point in plan.scaling.weak] == pytest.approx([3, 4, 6, 10])


@PREDICTIONS
@pytest.mark.parametrize(
    ("only", "chosen"),
    [
        (2, {2}),
        ("1..3", {1, 2, 3}),
        ([0, "4..5"], {0, 4, 5}),
        ("workers - 1", {5}),
        ("workers / 2 .. workers + 9", {3, 4, 5}),
        ("worker % 2 == 1", {1, 3, 5}),
        ("worker > 0 and not worker >= 3", {1, 2}),
    ],
)
def test_only_selects_a_number_a_range_a_list_or_a_condition(predict, only, chosen):
    result = predict(steps(cluster(6), {"compute": "1 s * (1 + worker)", "only": only}))
    expected = [1 + worker if worker in chosen else 0 for worker in range(6)]
    assert [each.compute_seconds for each in result.workers] == pytest.approx(expected)


@PREDICTIONS
def test_nested_lists_select_those_in_both_and_formulas_need_hold_only_there(predict):
    inner = {"compute": "1 s / (worker - 1)", "only": "0..2"}
    result = predict(steps(cluster(4), {"only": "2..3", "steps": [inner]}))
    assert [each.compute_seconds for each in result.workers] == pytest.approx([0, 0, 1, 0])


@PREDICTIONS
def test_a_collective_is_among_the_selected_workers_and_the_others_go_on(predict):
    ring = {"allreduce": "3 MB", "algorithm": "ring", "only": "1..3"}
    result = predict(steps(cluster(4), ring, {"compute": "0.3 s", "only": 0}))
    assert result.seconds == pytest.approx(2 * 2 / 3 * 0.3)
    assert [each.bytes_sent for each in result.workers] == [0, 4e6, 4e6, 4e6]
    pairs = {"shift": "1 MB", "group": {"size": 2, "stride": 2}, "only": [1, 3]}
    result = predict(steps(cluster(4), pairs))
    assert [each.bytes_sent for each in result.workers] == [0, 1e6, 0, 1e6]


@PREDICTIONS
def test_only_selects_the_clients_of_servers_and_locks(predict):
    strategy = {"workers": 4, "servers": 1}
    pulled = predict(steps(cluster(5), {"pull": "1 MB", "only": [1, 3]}, strategy=strategy))
    assert pulled.seconds == pytest.approx(0.2)
    assert [each.bytes_received for each in pulled.workers] == [0, 1e6, 0, 1e6]
    locked = {"lock": 1, "compute": "1 s", "only": "1..3"}
    result = predict(steps(cluster(5), locked, strategy=strategy))
    assert result.seconds == pytest.approx(3)
    assert sorted(w.lock_wait_seconds for w in result.workers[1:]) == pytest.approx([0, 1, 2])


@PREDICTIONS
def test_only_selects_those_who_use_the_disk(predict):
    on = cluster(1) | {"nodes": [{"cores": 4, "disk": {"bandwidth": "20 MB/s"}}]}
    written = {"write": "10 MB * worker", "only": "1..2"}
    result = predict(steps(on, written, strategy={"workers": 4, "workers_per_node": 4}))
    assert result.seconds == pytest.approx(1.5)
    assert [each.disk_bytes_written for each in result.workers] == [0, 10e6, 20e6, 0]


def test_a_selection_that_is_always_empty_gets_a_note():
    result = simmodel.estimate(steps(cluster(2), "barrier", {"compute": "1 s", "only": "workers"}))
    assert result.seconds == 0
    assert "workload.steps.1.only selects no worker, so its step is never taken." in result.notes


SLOW_LINKS = cluster(4, link_latency="0.25 s")
"""A barrier takes 1 s here: two rounds, each over two links."""
BARRIER = {"barrier": True}


@PREDICTIONS
def test_two_collectives_overlap_on_two_streams_and_queue_on_one(predict):
    def seconds(first, second):
        listed = BARRIER | first, BARRIER | second
        return predict(steps(SLOW_LINKS, *listed, iterations=3)).seconds / 3

    assert seconds({"stream": "a"}, {"stream": "b"}) == pytest.approx(1)
    assert seconds({"stream": "a"}, {}) == pytest.approx(1)
    assert seconds({"stream": "a"}, {"stream": "a"}) == pytest.approx(2)
    assert seconds({"overlap": True}, {"overlap": True}) == pytest.approx(2)
    assert seconds({"stream": "network"}, {}) == pytest.approx(2)


@PREDICTIONS
def test_streams_share_the_links_that_both_use(predict):
    def seconds(source):
        one = {"send": "2 MB", "source": 0, "destination": 1, "stream": "a"}
        other = {"send": "2 MB", "source": source, "destination": 2, "stream": "b"}
        return predict(steps(cluster(3), one, other)).seconds

    assert (seconds(source=1), seconds(source=0)) == pytest.approx((0.2, 0.4))


@PREDICTIONS
@pytest.mark.parametrize("order", [1, -1])
def test_a_small_collective_ends_first_while_it_shares_links_with_a_large_one(predict, order):
    """Alone they take 0.75 s and 3 s. Each gets half of every link until the small one ends."""
    small = {"allreduce": "5 MB", "algorithm": "ring", "stream": "small"}
    both = [small, small | {"allreduce": "20 MB", "stream": "large"}][::order]
    result = predict(steps(cluster(4), *both, {"wait": "small"}, {"compute": "5 s"}))
    assert result.seconds == pytest.approx(2 * 0.75 + 5)
    assert predict(steps(cluster(4), *both)).seconds == pytest.approx(0.75 + 3)


@PREDICTIONS
@pytest.mark.parametrize(
    ("wait", "seconds"),
    [({"wait": "short"}, 1 + 5), ({"wait": "long"}, 3 + 5), ("wait", 3 + 5), ({"wait": "disk"}, 5)],
)
def test_wait_is_for_one_stream_or_for_all(predict, wait, seconds):
    short = BARRIER | {"stream": "short"}
    long = {"stream": "long", "steps": [BARRIER | {"repeat": 3}]}
    listed = short, long, wait, {"compute": "5 s"}
    result = predict(steps(SLOW_LINKS, *listed))
    assert result.seconds == pytest.approx(seconds)


@PREDICTIONS
def test_a_worker_that_skips_a_wait_does_not_wait(predict):
    listed = BARRIER | {"stream": "a"}, {"wait": "a", "only": 0}
    uneven = {"compute": "2 s + 0.5 s * (worker > 0)"}
    result = predict(steps(SLOW_LINKS, *listed, uneven))
    assert result.seconds == pytest.approx(3)


def test_a_trace_follows_the_critical_path_through_a_stream():
    listed = {"shift": "1 MB", "stream": "a"}, {"shift": "3 MB", "stream": "b"}, "wait"
    result = simmodel.simulate(steps(cluster(4), *listed, {"compute": "1 s"}), explain=True)
    assert result.seconds == pytest.approx(1.4)
    assert sum(part.seconds for part in result.critical_path.parts) == pytest.approx(1.4)


@pytest.mark.parametrize("executor", ["threads", "mpi"])
def test_a_real_pipeline_waits_for_its_inputs_and_real_streams_keep_their_messages(executor):
    pipeline = steps(cluster(3), wavefront(2, "40 ms", "100 kB"))
    streams = steps(
        cluster(3),
        {"compute": "5 ms * worker"},
        {"allreduce": "300 kB", "algorithm": "native", "stream": "a"},
        {"allgather": "7 kB", "stream": "b", "only": "1..2"},
        {"wait": "b"},
        {"shift": "90 kB"},
        iterations=3,
    )
    scenarios = [pipeline, streams]
    results = run_together(executor, scenarios)
    # Each worker computes for 80 ms. Only waiting for its inputs makes the last one end later.
    assert results[0].seconds >= 0.99 * (2 + 3 - 1) * 0.04
    for scenario, result in zip(scenarios, results, strict=True):
        moved = [
            [(each.bytes_sent, each.bytes_received) for each in one.workers]
            for one in (result, simmodel.simulate(scenario))
        ]
        assert moved[0] == moved[1]


@pytest.mark.parametrize(
    ("step", "key", "message"),
    [
        (
            "{barrier: true, group: {size: 2}, only: 0..2}",
            "group",
            "would deadlock: worker 2 would wait for worker 3, .* select whole groups",
        ),
        ("{lock: 1, steps: [{shift: 1 B}]}", "lock", "could deadlock: shift waits for other"),
        ("{compute: 1 s, only: 4}", "only", "found 4, but the workers are 0 to 3"),
        ("{compute: 1 s, only: [1, 2..9]}", "only", "found 9, but the workers are 0 to 3"),
        ("{compute: 1 s, only: 0-3}", "only", "write a range as 0..3"),
        ("{compute: 1 s, only: 3..1}", "only", "the range '3..1' is empty"),
        ("{compute: 1 s, only: 1..}", "only", "found '1..', expected a worker's number, a range"),
        ("{compute: 1 s, only: []}", "only", r"found \[\], expected a worker's number"),
        ("{compute: 1 s, only: true}", "only", "found True, expected a worker's number"),
        ("{compute: 1 s, only: 1 s}", "only", "is a time, expected a plain number"),
        ("{compute: 1 s, only: workers / 3}", "only", "expected a whole number"),
        ("{compute: 1 s, only: stage}", "only", "'stage' has no value here"),
        ("{compute: 1 s, only: worker % 2}", "only", "write a condition, such as worker % 2 == 1"),
        ("{compute: 1 s, only: worker = 0}", "only", "a condition such as worker % 2 == 0"),
        ("{compute: 1 s, only: '0,1'}", "only", r"a list such as \[0, 2\]"),
        ("{barrier: true, stream: ''}", "stream", "expected a name for the stream"),
        ("{compute: 1 s, on: 0}", "on", "`only` selects the workers"),
        ("{lock: 1, steps: [{compute: 1 s, only: 0}]}", "lock", "under a lock take no 'only'"),
        ("{compute: 1 s, stream: a}", "stream", "applies to send, .*; found compute"),
        ("{stream: a, steps: [{pull: 1 B}]}", "stream", "applies to send, .*; found pull"),
        ("{wait: true, stream: a}", "stream", "write wait: a"),
        ("{shift: 1 B, stream: [a]}", "stream", "expected text"),
        ("{wait: grad}", "wait", "no step is on the stream 'grad'; did you mean 'grads'"),
        ("{wait: false}", "wait", "found False, expected true or the name of a stream"),
    ],
)
def test_a_deadlock_or_a_bad_value_is_refused_with_its_line(tmp_path, step, key, message):
    path = tmp_path / "job.yaml"
    lines = ["workload:", "  kind: steps", "  steps:", "    - {shift: 1 B, stream: grads}"]
    path.write_text("\n".join([*lines, f"    - {step}"]))
    with pytest.raises(InputError, match=rf"job.yaml:5: workload.steps.1.{key}: .*{message}"):
        simmodel.simulate(path, cluster=cluster(4))
