import pytest
from scenes import cluster, machine

from simmodel.engine.driver import Simulation
from simmodel.program.operations import Clock, Sleep
from simmodel.program.server import (
    LOCK,
    PULL,
    PUSH,
    UNLOCK,
    ByteStore,
    Client,
    Servers,
    request_from_all,
    run_with_server,
)


def simulate(servers, main):
    """Run `main(client)` on each worker. Messages take microseconds, and the tests seconds."""
    count = max(servers.workers, max(servers.ranks) + 1)
    clients = [Client(servers, rank, ByteStore(None)) for rank in range(count)]
    programs = [
        run_with_server(client, main(client) if client.rank < servers.workers else iter(()))
        for client in clients
    ]
    return Simulation(machine(cluster(count), count, servers=True)).run(programs).workers


def returned(workers, count):
    return [workers[rank].returned for rank in range(count)]


def test_a_lock_makes_others_wait_for_its_row_and_for_no_other():
    def main(client):
        row = 7 if client.rank < 3 else 8
        yield Sleep(0.1 * client.rank)
        yield from client.request(LOCK, 0, row)
        granted = yield Clock()
        yield Sleep(1)
        yield from client.request(UNLOCK, 0, row)
        return granted

    workers = simulate(Servers([4], workers=4), main)
    assert returned(workers, 4) == pytest.approx([0, 1, 2, 0.3], abs=0.01)


def test_a_push_does_not_wait_for_its_service_and_a_sync_does():
    def main(client):
        yield from request_from_all(client, PUSH, 0, service_seconds=2)
        pushed = yield Clock()
        yield from client.sync()
        return pushed, (yield Clock())

    assert simulate(Servers([1], workers=1), main)[0].returned == pytest.approx((0, 2), abs=0.01)


def test_the_servers_share_the_bytes_of_a_pull():
    workers = simulate(
        Servers([1, 2, 3], workers=1), lambda client: request_from_all(client, PULL, 1000, 0)
    )
    assert [workers[rank].bytes_sent for rank in range(4)] == [0, 333, 333, 334]


@pytest.mark.parametrize(
    ("staleness", "starts"), [(0, [0, 1, 2, 3]), (2, [0, 0, 0, 1]), (None, [0, 0, 0, 0])]
)
def test_a_fast_worker_leads_the_slowest_by_no_more_than_the_staleness(staleness, starts):
    def main(client):
        began = []
        for completed in range(4):
            yield from client.wait_for_slowest(completed)
            began.append((yield Clock()))
            yield Sleep(client.rank)
        return began

    workers = simulate(Servers([0, 1], workers=2, staleness=staleness), main)
    assert workers[0].returned == pytest.approx(starts, abs=0.01)
