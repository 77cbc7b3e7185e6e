import numpy as np
import pytest
from scenes import cluster

import simmodel
from simmodel import InputError, RunError


def scenario(workers, on="local"):
    return {"cluster": on, "workload": {"kind": "program"}, "strategy": {"workers": workers}}


@pytest.fixture(params=["simulated", "threads", "mpi"])
def launch(request):
    if request.param == "simulated":
        return lambda program: simmodel.simulate(scenario(3), program=program)
    return lambda program: simmodel.run(scenario(3), program=program, executor=request.param)


def test_collectives_rotation_and_syncs_give_what_numpy_would(launch):
    def program(worker):
        own = np.full((2, 2), worker.rank + 1.0)
        found = [
            (yield from worker.broadcast(own, root=2)).sum(),
            (yield from worker.allreduce(own)).sum(),
            (yield from worker.allgather(worker.rank)).tolist(),
            (yield from worker.reduce(worker.rank, root=1)),
        ]
        table = worker.global_table(7, 2, int)
        for _ in range(worker.size):
            table.values[:, 0] += np.array(table.rows) * 10**worker.rank
            yield from table.rotate_global()
        local = yield from table.local_table([6, worker.rank, 6])
        yield from table.sync_local_with_global(local)
        found.append(local.values[:, 0].tolist())
        local.values[:, 1] += 1
        yield from table.sync_global_with_local(local)
        return found, table.values[:, 1].tolist()

    returned = launch(program).returned
    for rank, (found, _) in enumerate(returned):
        assert found == [12, 24, [0, 1, 2], 3 if rank == 1 else None, [111 * rank, 666]]
    assert [counted for _, counted in returned] == [[1, 1], [1, 0], [0, 0, 3]]


def test_a_simulation_charges_the_stated_seconds_and_the_real_bytes():
    def program(worker):
        table = worker.global_table(1000, 250)
        for _ in range(2):
            yield from worker.compute(lambda: None, seconds=0.5)
            yield from table.rotate_global()
            yield from worker.end_iteration()

    result = simmodel.simulate(scenario(2, cluster(2)), program=program)
    assert result.iteration_seconds == pytest.approx([0.6, 0.6])


def test_misuse_is_named():
    def program(worker):
        table = worker.global_table(4, 1)
        local = yield from table.local_table([0])
        yield from table.rotate_global()
        yield from table.sync_local_with_global(local)

    with pytest.raises(RunError, match="rotate a whole turn first"):
        simmodel.simulate(scenario(2), program=program)
    with pytest.raises(InputError, match="needs a Python function"):
        simmodel.simulate(scenario(2))
    with pytest.raises(InputError, match="generator function"):
        simmodel.run(scenario(2), program=print)


def forgets_yield_from(worker):
    yield from worker.end_iteration()
    worker.allreduce(1)


def yields_a_call(worker):
    yield worker.allreduce(1)


def lengths_differ(worker):
    yield from worker.allreduce(np.ones(worker.rank + 1))


def calls_differ(worker):
    yield from (worker.allreduce if worker.rank else worker.allgather)(np.ones(3))


@pytest.mark.parametrize("verb", [simmodel.simulate, simmodel.run])
@pytest.mark.parametrize(
    ("program", "message"),
    [
        (forgets_yield_from, r"allreduce\(…\) needs `yield from`"),
        (yields_a_call, "needs `yield from`"),
        (lengths_differ, "in some other call"),
        (calls_differ, "in some other call"),
    ],
)
def test_a_mistake_that_would_give_a_wrong_answer_is_an_error(verb, program, message):
    with pytest.raises(RunError, match=message):
        verb(scenario(2), program=program)
