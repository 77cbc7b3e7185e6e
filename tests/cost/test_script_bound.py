"""The longest path through a script's followed workers, on scripts that arithmetic can time."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import cluster, machine

from simmodel.cost.script_bound import min_script_seconds
from simmodel.program.collectives import Call
from simmodel.program.kernels import ROOFLINE
from simmodel.program.schedule import NOBODY, Groups
from simmodel.program.script import Collective, Compute, Label, Request, SendRecv, Wait

MB = 10**6
"""It takes 0.1 s on a link."""


def compute(seconds, *workers, **fields):
    own = np.array(workers) if workers else None
    return Compute(Label("work"), ROOFLINE, np.atleast_1d(seconds), workers=own, **fields)


def send(sender, receiver):
    to, source = np.full((2, 4), NOBODY)
    to[sender], source[receiver] = receiver, sender
    return SendRecv(Label("send"), to, source, np.array([MB]), workers=np.sort([sender, receiver]))


def collective(name, **fields):
    return Collective(Label(name), Call(name, MB, algorithm="ring"), **fields)


def ends(*steps, followed=range(4), on=None):
    found = min_script_seconds(machine(on or cluster(4), 4), steps, np.array(followed))
    return pytest.approx(found.tolist(), rel=1e-2)


def test_workers_that_never_meet_add_up_their_own_work():
    on = cluster(4) | {"stragglers": {"worker": 3, "slowdown": 2}}
    step = compute([1.0, 2.0, 0.0, 4.0])
    assert ends(step, compute(5.0, 1), step, on=on) == [2, 9, 0, 16]


def test_a_chain_of_messages_delays_each_later_worker():
    chain = compute(1.0, 0), send(0, 1), compute(2.0, 1), send(1, 2), compute(4.0, 2)
    assert ends(*chain) == [1.1, 3.2, 7.2, 0]
    assert ends(*chain, followed=[2, 1]) == [6.1, 2.1]


def test_an_allreduce_ends_for_none_before_the_last_of_its_group_has_begun():
    pairs = collective("allreduce", groups=Groups(np.array([[0, 1], [2, 3]])))
    assert ends(compute([1.0, 5.0, 2.0, 2.0]), pairs) == [5, 5.1, 2.1, 2.1]


def test_the_root_of_a_broadcast_need_not_wait_for_the_others():
    broadcast = Collective(Label("broadcast"), Call("broadcast", 8))
    found = min_script_seconds(machine(cluster(4), 4), [compute(5.0, 3), broadcast], np.arange(4))
    assert found[0] < 0.01


@pytest.mark.parametrize("times", [1, 7])
def test_a_collective_counts_as_often_as_it_is_made(times):
    assert ends(collective("allreduce", times=times)) == [times * 2 * 3 / 4 * 0.1] * 4


def test_a_stream_runs_beside_the_work_until_it_is_waited_for():
    beside = collective("allreduce", times=20, overlap=True, stream="gradients")
    start = compute(1.0), beside, compute(2.0)
    assert ends(*start, compute(5.0)) == [8] * 4
    assert ends(*start, Wait(stream="another"), compute(5.0)) == [8] * 4
    assert ends(*start, Wait(stream="gradients"), compute(5.0)) == [9] * 4
    assert ends(*start, Wait(workers=np.array([1])), compute(5.0)) == [8, 9, 8, 8]
    assert ends(*start, beside) == [1 + 3 + 3] * 4


def test_requests_and_steps_that_skip_iterations_count_as_nothing():
    skipping = replace(compute(5.0), every=2)
    assert ends(compute(1.0), Request("push", np.array([MB])), skipping) == [1] * 4
