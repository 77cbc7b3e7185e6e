"""A simulation of hours says so before it starts."""

import pytest
from scenes import cluster, invoke, lda, steps

import simmodel

JITTERED = {"compute": "1 s", "jitter": "10%"}, {"alltoall": "1 MB"}


def test_hours_of_simulating_are_refused_with_the_ways_out():
    """A million messages an iteration, at three million a second, are four days."""
    with pytest.raises(simmodel.InputError, match=r"time_limit: .* about 4 days.*fewer iter"):
        simmodel.simulate(steps(cluster(1000), *JITTERED, iterations=10**6))


def test_as_many_steady_iterations_are_extrapolated_instead():
    scenario = steps(cluster(100), {"alltoall": "1 MB"}, iterations=10**7)
    limit = {"simulation.time_limit": "5 s"}
    with pytest.raises(simmodel.InputError, match=r"set simulation\.extrapolate: true"):
        simmodel.simulate(scenario, overrides=limit | {"simulation.extrapolate": False})
    scenario["workload"]["iterations"] = 10**5
    assert len(simmodel.simulate(scenario, overrides=limit).iteration_seconds) == 10**5


def test_training_in_virtual_time_counts_its_kernels():
    shape = {"documents": 1000, "vocabulary": 1000, "tokens": 1e6}
    with pytest.raises(simmodel.InputError, match="leave out --numerics"):
        simmodel.simulate(lda("B", 1, shape=shape, iterations=10**7), numerics=True)


def test_minutes_are_announced_first():
    def stop(activity, done):
        raise KeyboardInterrupt(activity, done)

    with pytest.raises(KeyboardInterrupt) as heard:
        simmodel.simulate(steps(cluster(100), *JITTERED, iterations=60_000), progress=stop)
    assert heard.value.args == ("simulating, for about 200 s", 0)


def test_the_command_exits_as_for_bad_input():
    done = invoke("simulate", "allreduce", "--set", "workload.iterations=1e6")
    assert (done.returncode, "simulation.time_limit" in done.stderr) == (2, True)
