"""On `cluster`'s star a megabyte takes 0.1 s, and a message has no latency."""

import pytest
from scenes import cluster, steps

import simmodel
from simmodel.execution.measurement import build_task, measured_result
from simmodel.job import resolve
from simmodel.program.executor import find_executor, silent
from simmodel.spec.loading import load_scenario

PREDICTIONS = pytest.mark.parametrize("predict", [simmodel.simulate, simmodel.estimate])


def with_disks(count):
    on = cluster(count)
    on["nodes"][0]["disk"] = {"bandwidth": "20 MB/s"}
    return on


def with_keys(scenario, **keys):
    return scenario | {"workload": scenario["workload"] | keys}


def named(result):
    return {phase.name: phase.seconds for phase in result.named_phases}


@PREDICTIONS
@pytest.mark.parametrize("workers", [2, 8])
def test_sizes_and_work_scale_with_the_workers(predict, workers):
    scenario = steps(
        cluster(workers),
        {"compute": "work / workers + 1 s * log2(workers)"},
        {"shift": {"total": "size"}},
    )
    result = predict(
        with_keys(scenario, let={"work": "16 s", "size": "8 MB"}, memory="size * 10 / workers")
    )
    assert result.seconds == pytest.approx({2: 8 + 1 + 0.4, 8: 2 + 3 + 0.1}[workers])
    assert result.bytes_sent == 8e6
    assert result.workers[0].peak_memory_bytes == 80e6 / workers


@PREDICTIONS
@pytest.mark.parametrize(("add", "seconds"), [(False, 0.1 + 1 + 1), (True, 0.1 + 1 + 3)])
def test_a_send_is_copied_or_added_where_it_arrives(predict, add, seconds):
    costs = {"buffer.copy": "1 us", "buffer.add": "3 us"}
    kernels = {name: {"points": [{"width": 1, "per_unit": cost}]} for name, cost in costs.items()}
    on = cluster(2) | {"calibration": {"kernels": kernels}}
    scenario = steps(on, {"send": "1 MB", "source": 0, "destination": 1, "add": add})
    assert predict(scenario).seconds == pytest.approx(seconds)


def test_a_name_can_be_set_and_one_that_nothing_uses_gets_a_note():
    scenario = with_keys(steps(cluster(1), {"compute": "a"}), let={"a": "1 s", "b": 2})
    result = simmodel.simulate(scenario, overrides={"workload.let.a": "3 s"})
    assert result.seconds == 3
    assert [n for n in result.notes if "let" in n] == [
        "workload.let.b has no effect: no formula uses it."
    ]


@PREDICTIONS
def test_repeats_count_their_rounds_and_a_step_may_be_seldom(predict):
    listed = {"repeat": 4, "compute": "1 s * round"}, {"every": 3, "compute": "10 s"}
    assert predict(steps(cluster(2), *listed, iterations=7)).seconds == pytest.approx(7 * 6 + 20)
    nested = {"repeat": 3, "counter": "i", "steps": [{"repeat": "i + 1", "compute": "1 s * round"}]}
    assert predict(steps(cluster(2), nested)).seconds == pytest.approx(0 + 1 + 3)


@PREDICTIONS
def test_messages_to_one_worker_go_in_turn_and_those_to_nobody_are_left_out(predict):
    gather = predict(steps(cluster(4), {"send": "1 MB * worker", "destination": 0}))
    assert gather.seconds == pytest.approx(0.6)
    assert [each.bytes_sent for each in gather.workers] == [0, 1e6, 2e6, 3e6]
    onward = predict(steps(cluster(4), {"send": "1 MB", "destination": "worker + 1"}))
    assert (onward.seconds, onward.bytes_sent) == (pytest.approx(0.1), 3e6)


@PREDICTIONS
def test_named_phases_share_out_the_time(predict):
    result = predict(
        steps(
            cluster(2),
            {"phase": "uneven", "compute": "1 s * (1 + worker)"},
            {"phase": "sync", "steps": ["barrier", {"shift": "1 MB"}]},
            {"compute": "0.25 s"},
            iterations=4,
        )
    )
    assert named(result) == pytest.approx({"uneven": 6, "sync": 2.4, "other": 1})
    assert result.named_phases[0].longest_seconds == pytest.approx(8)
    assert result.seconds == pytest.approx(9.4)


def test_named_phases_are_extrapolated_with_the_iterations():
    result = simmodel.simulate(steps(cluster(16), {"phase": "a", "compute": "1 s"}, iterations=1e4))
    assert "Extrapolated" in result.notes[0]
    assert named(result) == pytest.approx({"a": 1e4})


@PREDICTIONS
def test_load_and_evaluate_are_off_the_trainings_clock(predict):
    scenario = steps(with_disks(2), {"shift": "1 MB"}, iterations=3)
    result = predict(with_keys(scenario, load=[{"read": "40 MB"}], evaluate=[{"shift": "5 MB"}]))
    assert (result.seconds, result.total_seconds) == pytest.approx((0.3, 2.8))
    assert (result.bytes_sent, result.phases.evaluate.bytes) == (6e6, 10e6)
    assert result.phases.load.disk_bytes_read == 80e6


@PREDICTIONS
@pytest.mark.parametrize(("compute", "seconds"), [(0.3, 4 * 0.3 + 0.2), (0.1, 0.1 + 4 * 0.2)])
def test_buckets_overlap_all_but_the_last_message_or_the_first_compute(predict, compute, seconds):
    bucket = [{"compute": f"{compute} s"}, {"allreduce": "2 MB", "overlap": True}]
    result = predict(steps(cluster(2), {"repeat": 4, "steps": bucket}, iterations=3))
    assert result.seconds == pytest.approx(3 * seconds)
    assert result.workers[0].compute_seconds == pytest.approx(12 * compute)


@PREDICTIONS
def test_the_disk_and_the_network_are_streams_of_their_own(predict):
    read, shift = {"read": "10 MB", "overlap": True}, {"shift": "3 MB", "overlap": True}

    def seconds(*listed):
        return predict(steps(with_disks(2), *listed)).seconds

    assert seconds(read, {"shift": "3 MB"}) == pytest.approx(0.5)
    assert seconds(read, {"write": "2 MB"}) == pytest.approx(0.6)
    assert seconds(shift, {"compute": "0.1 s"}, {"shift": "1 MB"}) == pytest.approx(0.4)
    assert seconds(read, shift, "wait", {"compute": "1 s"}) == pytest.approx(1.5)


@PREDICTIONS
def test_the_workers_of_a_node_share_its_disk(predict):
    scenario = steps(with_disks(2), {"write": "10 MB"}, strategy={"workers_per_node": 3})
    result = predict(scenario)
    assert (result.seconds, result.workers[5].disk_bytes_written) == (pytest.approx(1.5), 10e6)


@PREDICTIONS
@pytest.mark.parametrize(
    ("servers", "seconds", "sent"), [(0, 2 * 0.3, 24e6), (1, 2 * 1.6, 32e6), (2, 2 * 0.8, 32e6)]
)
def test_the_servers_links_bound_push_and_pull(predict, servers, seconds, sent):
    strategy = {"workers": 4, "servers": servers}
    result = predict(steps(cluster(6), {"pull": "4 MB"}, {"push": "4 MB"}, strategy=strategy))
    assert (result.seconds, result.bytes_sent) == (pytest.approx(seconds), sent)
    assert len(result.servers) == servers


@PREDICTIONS
def test_a_server_takes_its_time_over_each_request(predict):
    strategy = {"workers": 3, "servers": 1}
    result = predict(steps(cluster(4), {"pull": "0 B", "serving": "1 s"}, strategy=strategy))
    assert result.seconds == pytest.approx(3)


@PREDICTIONS
def test_one_lock_lets_one_worker_in_at_a_time(predict):
    locked = {"lock": {"size": "1 MB"}, "compute": "0.8 s"}
    result = predict(steps(cluster(5), locked, strategy={"servers": 1}))
    assert (result.seconds, result.bytes_sent) == (pytest.approx(4), 8e6)
    assert sorted(w.lock_wait_seconds for w in result.workers) == pytest.approx([0, 1, 2, 3])


@PREDICTIONS
def test_workers_that_a_lock_has_put_out_of_step_no_longer_meet_at_it(predict):
    listed = {"compute": "9 s"}, {"lock": 1, "compute": "1 s"}
    assert predict(steps(cluster(4), *listed, iterations=20)).seconds == pytest.approx(203)


@pytest.mark.parametrize(("rows", "skew"), [(8, 0), (1000, 0), (1000, 1), (1000, 2)])
def test_the_closed_form_of_many_locks_is_near_the_simulation(rows, skew):
    locked = {"lock": {"rows": rows, "skew": skew}, "compute": "1 ms", "jitter": 0.2, "repeat": 150}
    simulated = simmodel.simulate(scenario := steps(cluster(8), locked))
    assert simmodel.estimate(scenario).seconds == pytest.approx(simulated.seconds, rel=0.15)
    if skew:
        share = 1 / sum(rank**-skew for rank in range(1, rows + 1))
        assert simulated.locks[0].row == 0
        assert simulated.locks[0].acquisitions == pytest.approx(1200 * share, rel=0.2)


def test_jitter_is_drawn_anew_in_each_iteration_of_a_phase():
    scenario = steps(cluster(1), {"phase": "a", "compute": "1 s", "jitter": 0.5}, iterations=200)
    result = simmodel.simulate(scenario)
    assert len(set(result.iteration_seconds)) == 200
    assert result.seconds == pytest.approx(250, rel=0.03)


def everything(servers):
    listed = [
        {"phase": "fetch", "steps": [{"pull": "90 kB", "serving": "10 us"}, {"read": "5 MB"}]},
        {"repeat": 2, "steps": [{"compute": "1 ms"}, {"allreduce": "60 kB", "overlap": True}]},
        {"write": "1 kB * worker", "overlap": True},
        {"send": "1 kB * worker", "destination": 0},
        {"lock": {"rows": 5, "size": "2 kB"}, "repeat": 3, "push": "10 kB"},
        {"push": "30 kB", "overlap": True, "every": 2},
    ]
    strategy = {"workers": 3 - servers, "servers": servers}
    scenario = steps(cluster(3), *listed, iterations=3, strategy=strategy)
    return with_keys(scenario, load=[{"broadcast": "7 kB"}], evaluate=[{"pull": "3 kB"}])


def moved(result):
    each = [
        (w.bytes_sent, w.bytes_received, w.disk_bytes_read, w.disk_bytes_written)
        for w in (*result.workers, *result.servers)
    ]
    locks = sorted((lock.row, lock.acquisitions) for lock in result.locks)
    return each, locks, result.phases.load.bytes, result.phases.evaluate.bytes


@pytest.mark.parametrize("name", ["threads", "mpi"])
def test_a_real_run_moves_the_simulated_bytes(name):
    executor, scenarios = find_executor(name), [everything(0), everything(1)]
    tasks = [build_task("all", resolve(load_scenario(s).scenario), executor) for s in scenarios]
    for scenario, task, tally in zip(
        scenarios, tasks, executor.execute(tasks, silent), strict=True
    ):
        result = measured_result(task, [tally], executor)
        assert moved(result) == moved(simmodel.simulate(scenario))
        assert result.workers[0].disk_bytes_read == 15e6
        assert named(result)["other"] >= 0.006  # of processor time, which a run burns


@pytest.mark.parametrize("servers", [0, 1])
def test_the_plain_twin_and_the_resolved_scenario_give_the_same_time(servers):
    result = simmodel.simulate(everything(servers))
    plain = simmodel.simulate(result.scenario, overrides={"simulation.solver": "plain"})
    assert plain.seconds == pytest.approx(result.seconds, rel=1e-7)


def test_smaller_buckets_hide_more_of_the_allreduce():
    def run(bucket):
        changes = {"workload.let.bucket": bucket, "workload.iterations": 1}
        return simmodel.simulate("data-parallel", overrides=changes)

    ring = 2 * 15 / 16 * 100e6 / 1.25e9
    assert named(run("100 MB"))["exposed allreduce"] == pytest.approx(ring, rel=0.01)
    assert named(run("25 MB"))["exposed allreduce"] == pytest.approx(ring / 4, rel=0.03)


@pytest.mark.parametrize(
    ("on", "workers"),
    [
        *(("ethernet-tree", workers) for workers in (2, 3, 4, 8, 16, 32, 64)),
        ("infiniband-fat-tree", 64),
        ("local", 8),
    ],
)
def test_nmfs_scheme_3_in_steps_takes_the_time_of_the_built_in(on, workers):
    shape = {"rows": 200000, "columns": 120000, "nonzeros": 2e7}
    changes = {"strategy.workers": workers, "workload.iterations": 2}
    built_in = simmodel.simulate("nmf", cluster=on, overrides=changes | {"workload.shape": shape})
    described = simmodel.simulate("nmf-steps", cluster=on, overrides=changes)
    assert described.seconds == pytest.approx(built_in.seconds, rel=0.01)
    assert described.bytes_sent == pytest.approx(built_in.bytes_sent, rel=1e-3)
