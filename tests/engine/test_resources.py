import math

import numpy as np
import pytest
from scenes import Script, cluster, drive, lda, steps

import simmodel
from simmodel import DeadlockError, RunError
from simmodel.program import operations as op
from simmodel.program.collectives import Call, collective_steps
from simmodel.program.kernels import BURN
from simmodel.program.schedule import Groups, Schedule
from simmodel.spec.data import PURE_ZIPF


def test_three_workers_on_two_cores_take_one_and_a_half_times_as_long():
    scenario = steps(cluster(1, 2), {"compute": "1 s"}, strategy={"workers_per_node": 3})
    assert simmodel.simulate(scenario).seconds == pytest.approx(1.5)


def test_a_total_is_shared_out_and_each_node_type_has_its_speed():
    on = cluster(1) | {"nodes": [{"count": 3, "speed": 2}, {"name": "old", "speed": 0.5}]}
    result = simmodel.simulate(steps(on, {"compute": {"total": "8 s"}}))
    assert [worker.compute_seconds for worker in result.workers] == [1, 1, 1, 4]
    assert result.placement == ["node0", "node1", "node2", "old0"]


def test_lock_waits_of_three_who_come_at_0_1_and_2_s_and_hold_for_3():
    def holder(client):
        yield op.Sleep(client)
        yield op.Acquire(7, client)
        yield op.Sleep(3)
        yield op.Release(7)

    def program(worker):
        yield op.Wait(
            ((yield op.Spawn(holder(2))), (yield op.Spawn(holder(0))), (yield op.Spawn(holder(1))))
        )

    (tally,) = drive("compiled", Script(program, 1))
    assert tally.seconds == 9
    assert tally.lock_wait_seconds == {1: 2, 2: 4}
    assert (tally.locks[7].acquisitions, tally.locks[7].contended, tally.locks[7].wait_seconds) == (
        3,
        2,
        6,
    )


def test_lock_waits_under_model_a_when_three_workers_want_one_word():
    """The home holds the row for 1 s. The next waits 0.8 s and holds it for 1 + 2 × 0.2 s."""
    curve = {"points": [{"width": 1, "per_unit": "0.1 s"}]}
    on = cluster(3, link_latency="0.1 s", bandwidth="1e6 GB/s") | {
        "calibration": {"kernels": {"lda.gibbs": curve}}
    }
    shape = {"documents": 3, "vocabulary": 1, "tokens": 30} | PURE_ZIPF
    result = simmodel.simulate(lda("A", 3, on, shape=shape, iterations=1))
    assert sorted(w.lock_wait_seconds for w in result.workers) == pytest.approx(
        [0, 0.8, 2.2], abs=1e-3
    )
    assert (result.locks[0].row, result.locks[0].acquisitions, result.locks[0].contended) == (
        0,
        3,
        2,
    )


def test_a_deadlock_on_locks_names_the_rows():
    def crossed(first, second):
        yield op.Acquire(first, 0)
        yield op.Sleep(1)
        yield op.Acquire(second, 0)

    def program(worker):
        yield op.Spawn(crossed(1, 2), "other")
        yield from crossed(2, 1)

    with pytest.raises(
        DeadlockError, match=r"(?s)after 1 s.*row 1.*\(other\) waits for the lock on row 2"
    ):
        drive("compiled", Script(program, 1))


@pytest.mark.parametrize("driver", ["compiled", "plain"])
def test_a_schedule_that_one_worker_skips_is_a_deadlock(driver):
    pair = np.arange(2)
    barrier = Schedule(collective_steps(Call("barrier", 0), Groups(pair[None, :]), pair))

    def program(worker):
        yield op.Play(barrier) if worker else op.Clock()

    with pytest.raises(DeadlockError, match="worker 1 waits for a message from worker 0"):
        drive(driver, Script(program))


def test_a_time_that_is_no_number_is_refused():
    def program(worker):
        yield op.Compute(BURN, math.nan)

    with pytest.raises(RunError, match="compute for nan s"):
        drive("compiled", Script(program, 1))


@pytest.mark.parametrize("solver", ["compiled", "plain"])
@pytest.mark.parametrize(("kernel", "seconds"), [("1 s", 1.01), ("20 ms", 0.025)])
def test_resuming_after_a_kernel_costs_its_time_but_at_most_a_quarter(solver, kernel, seconds):
    on = cluster(2) | {"calibration": {"loop": {"resume": "10 ms"}}}
    scenario = steps(on, {"compute": kernel}, simulation={"solver": solver})
    assert simmodel.simulate(scenario).seconds == pytest.approx(seconds)
    assert simmodel.estimate(scenario).seconds == pytest.approx(seconds)


@pytest.mark.parametrize("solver", ["compiled", "plain"])
@pytest.mark.parametrize(("stream", "seconds"), [(False, 1.1), (True, 1.0)])
def test_on_a_stream_a_message_travels_while_its_receiver_computes(solver, stream, seconds):
    on = cluster(2) | {"calibration": {"between_nodes": {"stream": stream}}}
    late = {"compute": "worker * 1 s"}, {"broadcast": "1 MB"}
    scenario = steps(on, *late, simulation={"solver": solver})
    assert simmodel.simulate(scenario).seconds == pytest.approx(seconds)
