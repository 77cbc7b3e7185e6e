"""Workers that each ask servers in turn, at their own pace."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..program.schedule import NOBODY
from ..spec.arrays import Floats, Ints
from ..spec.results import Term
from .closed_form import ClosedForm
from .hockney import MessageTimes, message_times
from .machine import Machine
from .paths import Clocks, Stage, passing
from .rounds import Routes, can_follow, count_loads, repeated, sampled_rounds, sharing_seconds
from .sharing import on_loops


@dataclass(frozen=True)
class Turn:
    """Each client's request to one server, which stands for `count` of its turns."""

    number: int
    clients: Ints
    homes: Ints
    """The number of each client's server among the servers."""
    servers: Ints
    count: float = 1.0


def turns(clients: int, servers: Ints) -> list[Turn]:
    """Each client starts at a server of its own."""
    every, (numbers, count) = np.arange(clients), sampled_rounds(len(servers), clients)
    homes = [(every + number) % len(servers) for number in numbers]
    return [Turn(n, every, each, servers[each], count) for n, each in enumerate(homes)]


class Requests:
    """Adds them to a form, and keeps each client's seconds as if no one were in its way."""

    def __init__(self, form: ClosedForm) -> None:
        self._form, self._machine = form, form.machine
        self.latency, self.transfer, self.handling = np.zeros((3, form.machine.workers))
        self.at_links = self.at_servers = 0.0
        """What the busiest link and the busiest server add, were all clients in step."""

    @property
    def waits(self) -> Term:
        """For what the longest path adds. It is of the kind that the clients compete for most."""
        moving = self.at_links + self.transfer.max()
        on_processors = self.at_servers + self.handling.max() > moving
        part = "waits for the servers' processors" if on_processors else "waits for links"
        return Term(part, "compute" if on_processors else "bandwidth", "longest path − sum", 0)

    def fetch(self, turn: Turn, size_bytes: Floats, at_server: Floats, at_client: Floats) -> None:
        machine, nothing = self._machine, np.zeros(len(turn.clients))
        routes = Routes(machine, turn.servers, turn.clients)
        asking = message_times(machine, turn.clients, turn.servers, 0)
        asking = self._add(turn, None, asking, nothing, nothing)
        reply = message_times(machine, turn.servers, turn.clients, size_bytes)
        reply = self._add(turn, routes, reply, at_server, at_client)
        self._count_handling(turn, at_client, at_server)
        self._queue(turn, asking.receiving + reply.sending)
        self._follow(
            routes, asking.seconds + reply.seconds, _fetching(machine, turn, routes, asking, reply)
        )

    def push(self, turn: Turn, size_bytes: Floats, at_client: Floats, at_server: Floats) -> None:
        machine = self._machine
        routes = Routes(machine, turn.clients, turn.servers)
        sent = message_times(machine, turn.clients, turn.servers, size_bytes)
        sent = self._add(turn, routes, sent, at_client, at_server)
        self._count_handling(turn, at_client, at_server)
        self._queue(turn, sent.receiving)
        self._follow(routes, sent.seconds, _pushing(machine, turn, routes, sent))

    def _add(
        self, turn: Turn, routes: Routes | None, plain: MessageTimes, before: Floats, after: Floats
    ) -> MessageTimes:
        self.latency[turn.clients] += turn.count * plain.latency
        self.transfer[turn.clients] += turn.count * plain.transfer
        times = repeated(plain, turn.count, before, after)
        if routes:
            count_loads(self._form, routes, times[routes.kept])
            self.at_links += sharing_seconds(self._form, routes, times[routes.kept])
        return times

    def _count_handling(self, turn: Turn, at_client: Floats, at_server: Floats) -> None:
        """A server's work counts as its computing only in a process of its own."""
        computing, apart = self._form.compute_seconds, turn.servers >= len(turn.clients)
        computing[turn.clients] += turn.count * at_client
        np.add.at(computing, turn.servers, turn.count * at_server * apart)
        self.handling[turn.clients] += turn.count * (at_client + at_server)

    def _queue(self, turn: Turn, serving: Floats) -> None:
        busiest = self._form.links.round_seconds(on_loops(self._machine, turn.servers), serving)
        self.at_servers += max(0.0, busiest - float(serving.max()))

    def _follow(self, routes: Routes, seconds: Floats, stage: Stage) -> None:
        padded = np.pad(seconds, (0, self._machine.workers - len(seconds)))
        self._form.follow(stage if can_follow(routes) else passing(padded))


def _heard(
    machine: Machine, clocks: Clocks, turn: Turn, now: Floats, times: MessageTimes, wakes: bool
) -> Floats:
    """When messages that are sent now begin to flow.

    A server notices them late for the share of its time that it spends in long kernels. A request
    `wakes` it, and it then stays awake for a while.
    """
    loop, servers = machine.loop, turn.servers
    if not (machine.polls and (loop.busy_delay or loop.busy_per_megabyte)):
        return now + times.delay
    since, until = clocks.memory.setdefault("awake", np.zeros((2, machine.workers)))
    asleep = wakes & ((now > until[servers]) | (now < since[servers]))
    late = loop.busy_per_megabyte * times.carried_bytes / 1e6 + loop.busy_delay * asleep
    elapsed = np.maximum(np.maximum(now, clocks.free[servers]), np.finfo(float).tiny)
    late *= (servers != turn.clients) * np.minimum(elapsed, clocks.computed[servers]) / elapsed
    since[servers[asleep]], until[servers] = now[asleep], now + late + loop.busy_delay
    return np.asarray(now + late + times.delay)


def _pending(clocks: Clocks, turn: Turn) -> Floats:
    """When the server is done with each client's last push, which comes before its next fetch."""
    return clocks.memory.setdefault(("pushed", turn.number), np.zeros(len(turn.clients)))


def _fetching(
    machine: Machine, turn: Turn, routes: Routes, asking: MessageTimes, reply: MessageTimes
) -> Stage:
    clients = turn.clients
    at_clients, at_servers = on_loops(machine, clients), on_loops(machine, turn.servers)

    def stage(clocks: Clocks) -> None:
        now = clocks.after_work(at_clients, clients, clocks.free[clients], asking.sending)
        now = np.maximum(_heard(machine, clocks, turn, now, asking, True), _pending(clocks, turn))
        now = clocks.after_work(at_servers, clients, now, asking.receiving + reply.sending)
        now = _heard(machine, clocks, turn, now, reply, False)
        now = clocks.traffic.ends(routes.usage, clients, now, reply.carried_bytes, reply.flight)
        clocks.free[clients] = clocks.after_work(at_clients, clients, now, reply.receiving)
        clocks.catch_up()

    return stage


def _pushing(machine: Machine, turn: Turn, routes: Routes, sent: MessageTimes) -> Stage:
    clients, nobody = turn.clients, np.full_like(turn.clients, NOBODY)
    at_clients, at_servers = on_loops(machine, clients), on_loops(machine, turn.servers)

    def stage(clocks: Clocks) -> None:
        pending = _pending(clocks, turn)
        ready = clocks.after_work(at_clients, clients, clocks.free[clients], sent.sending)
        now = np.where(sent.unasked, ready, np.maximum(ready, pending))
        now = _heard(machine, clocks, turn, now, sent, True)
        now = clocks.traffic.ends(routes.usage, clients, now, sent.carried_bytes, sent.flight)
        clocks.free[clients] = np.where(sent.eager, ready, now)
        pending[:] = clocks.after_work(at_servers, nobody, np.maximum(now, pending), sent.receiving)
        np.maximum.at(clocks.served, turn.servers, pending)
        clocks.catch_up()

    return stage


def keeping_within(staleness: int, workers: int, round_trip_seconds: Floats) -> Stage:
    """Begins an iteration, once all workers have ended the one that is `staleness` before."""

    def stage(clocks: Clocks) -> None:
        free = clocks.free[:workers]
        ends = clocks.memory["ended"] = np.append(clocks.memory.get("ended", ()), free.max())
        if len(ends) > 1:
            free[:] = np.maximum(free, ends[max(len(ends) - 1 - staleness, 0)]) + round_trip_seconds

    return stage
