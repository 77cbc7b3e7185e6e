"""The parameter and lock server, and its client.

Models A and D and the `push`, `pull` and `lock` steps all use this protocol:

| request | it carries | the server                           | the reply carries |
|---------|------------|--------------------------------------|-------------------|
| PULL    | nothing    | packs the data                       | the data          |
| PUSH    | changes    | unpacks and adds them                | (no reply)        |
| LOCK    | nothing    | waits for the row's lock, packs it   | the row           |
| UNLOCK  | the row    | unpacks the row, releases its lock   | (no reply)        |
| SYNC    | nothing    | replies at once                      | nothing           |
| CLOSE   | nothing    | stops serving this client            | (no reply)        |

A server runs one program for each client. So it serves each client's requests in order, and a
client that waits for a lock holds up no other. The service time is that of the kernels with which
a `Store` packs and unpacks.

With bounded staleness (Ho et al., 2013), the first server also counts each worker's iterations,
and holds back a worker that is too far ahead of the slowest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from . import operations as op
from .kernels import BUFFER_ADD, BUFFER_COPY, BURN
from .operations import Payload, Program
from .schedule import Buffers

T = TypeVar("T")

PULL, PUSH, LOCK, UNLOCK, SYNC, CLOSE = range(6)
_REQUEST_TAG, _REPLY_TAG, _CLOCK_TAG, _PROCEED_TAG = range(1, 5)
_MAX_HEADER_VALUE = 2**62
_PICOSECONDS_PER_SECOND = 10**12
_EMPTY = Payload()


@dataclass(slots=True)
class Request:
    """A request as both ends see it. Its message's header is `kind`, `key` and `argument`."""

    kind: int
    client: int
    server: int
    """The server's number, which need not be its rank."""
    key: int
    """The row, for LOCK and UNLOCK. Otherwise the store defines its meaning."""
    argument: int
    """The store defines its meaning."""
    times: int
    """In a simulation, one LOCK may stand for this many in succession."""


class Store(Protocol):
    """The data that requests move, as one process holds it.

    The server packs for PULL and LOCK, and the client for PUSH and UNLOCK. The other end unpacks.
    """

    def pack(self, request: Request) -> Program[Payload]: ...

    def unpack(self, request: Request, payload: Payload) -> Program[None]: ...


@dataclass(frozen=True)
class Servers:
    """Where a job's servers run. Ranks below `workers` are clients, and the others only serve."""

    ranks: Sequence[int]
    workers: int
    staleness: int | None = None
    """The most iterations that a worker may be ahead of the slowest."""
    local_locks: bool = False
    """A worker locks its own server's rows directly, and sends that server no requests."""


class Client:
    """One process's connection to the servers. A process that only serves sends no requests."""

    def __init__(self, servers: Servers, rank: int, store: Store) -> None:
        self.servers, self.rank, self.store = servers, rank, store
        count = len(servers.ranks) if rank < servers.workers else 0
        self.order = (
            [server for server in range(count) if servers.ranks[server] != rank]
            if servers.local_locks
            else [(rank + distance) % count for distance in range(count)]
        )
        """The servers that it uses. Clients start at different ones, which spreads the load."""

    def request(
        self, kind: int, server: int, key: int, argument: int = 0, times: int = 1
    ) -> Program[None]:
        """Send a PULL, PUSH, LOCK or UNLOCK, and unpack the reply if there is one."""
        request = Request(kind, self.rank, server, key, argument, times)
        rank, header = self.servers.ranks[server], (kind, key, argument)
        if kind in (PULL, LOCK):
            posted = yield op.Receive(rank, _REPLY_TAG)
            payload = _EMPTY if times == 1 else Payload(times=times)
            reply, _ = yield op.Wait((posted, (yield op.Send(rank, _REQUEST_TAG, payload, header))))
            yield from self.store.unpack(request, reply.payload)
        else:
            payload = yield from self.store.pack(request)
            yield op.Wait(((yield op.Send(rank, _REQUEST_TAG, payload, header)),))

    def sync(self) -> Program[None]:
        """Wait until the servers have carried out all of this client's earlier requests."""
        for server in self.order:
            yield from op.ask(self.servers.ranks[server], _REQUEST_TAG, _REPLY_TAG, (SYNC, 0, 0))

    def wait_for_slowest(self, completed: int) -> Program[None]:
        """Wait until the staleness bound lets this worker go beyond `completed` iterations."""
        if self.servers.staleness is not None and completed:
            yield from op.ask(self.servers.ranks[0], _CLOCK_TAG, _PROCEED_TAG, (completed,))

    def close(self) -> Program[None]:
        ranks = self.servers.ranks
        if self.servers.staleness is not None and self.order:
            yield from op.send(ranks[0], _CLOCK_TAG, header=(_MAX_HEADER_VALUE,))
        for server in self.order:
            yield from op.send(ranks[server], _REQUEST_TAG, header=(CLOSE, 0, 0))


def run_with_server(client: Client, main: Program[T]) -> Program[T]:
    """Run a process's main program beside its server, if it has one, and return its result.

    The client is closed after `main`. The server goes on until all clients have closed.
    """
    servers, rank, handles = client.servers, client.rank, []
    if rank in servers.ranks:
        server = servers.ranks.index(rank)
        name = "lock server" if servers.local_locks else "server"
        name = name if rank < servers.workers else op.DEDICATED_SERVER
        for worker in range(servers.workers):
            if not (servers.local_locks and worker == rank):
                handles.append((yield op.Spawn(_serve(client.store, server, worker), name)))
        if server == 0 and servers.staleness is not None:
            program = _bound_staleness(servers.workers, servers.staleness)
            handles.append((yield op.Spawn(program, "clock server")))
    result = yield from main
    yield from client.close()
    yield op.Wait(tuple(handles))
    return result


def _serve(store: Store, server: int, client: int) -> Program[None]:
    next_request = op.Receive(client, _REQUEST_TAG)
    while True:
        (message,) = yield op.Wait(((yield next_request),))
        kind, key, argument = message.header
        request = Request(kind, client, server, key, argument, message.payload.times)
        if kind == LOCK:
            yield op.Acquire(key, client, request.times)
        if kind in (PULL, LOCK):
            yield op.Wait(((yield op.Send(client, _REPLY_TAG, (yield from store.pack(request)))),))
        elif kind in (PUSH, UNLOCK):
            yield from store.unpack(request, message.payload)
        elif kind == SYNC:
            yield from op.send(client, _REPLY_TAG)
        else:
            return
        if kind == UNLOCK:
            yield op.Release(key)


def _bound_staleness(workers: int, staleness: int) -> Program[None]:
    """A worker that has closed reports an endless count of iterations, and waits for no reply."""
    completed, waiting = [0] * workers, list[int]()
    while min(completed) < _MAX_HEADER_VALUE:
        report = yield from op.receive(op.ANY_SOURCE, _CLOCK_TAG)
        completed[report.source] = report.header[0]
        if report.header[0] < _MAX_HEADER_VALUE:
            waiting.append(report.source)
        allowed = min(completed) + staleness
        for worker in [worker for worker in waiting if completed[worker] <= allowed]:
            waiting.remove(worker)
            yield from op.send(worker, _PROCEED_TAG)


@dataclass(frozen=True)
class ByteStore:
    """A store for requests that are described only by their size and their service time.

    A request's argument is its size in bytes. The key of a PULL or PUSH is its service time in
    picoseconds. A real run copies from and to the start of `buffer`, which also burns that time.
    """

    buffer: Buffers | None

    def pack(self, request: Request) -> Program[Payload]:
        if request.kind == PULL:
            yield from self._service(request)
        if not (size := request.argument):
            return _EMPTY
        run = partial(self.buffer.pack, slice(size)) if self.buffer else None
        return Payload(size, (yield op.Compute(BUFFER_COPY, size, run=run, brief=True)))

    def unpack(self, request: Request, payload: Payload) -> Program[None]:
        if size := payload.size_bytes:
            kernel, run = BUFFER_ADD if request.kind == PUSH else BUFFER_COPY, None
            if self.buffer and payload.array is not None:
                run = partial(self.buffer.unpack, slice(size), payload.array, kernel)
            yield op.Compute(kernel, size, run=run, brief=True)
        if request.kind == PUSH:
            yield from self._service(request)

    def _service(self, request: Request) -> Program[None]:
        if seconds := request.key / _PICOSECONDS_PER_SECOND:
            run = partial(self.buffer.compute, None, seconds) if self.buffer else None
            yield op.Compute(BURN, seconds, run=run, brief=True)


def request_from_all(
    client: Client, kind: int, size_bytes: int, service_seconds: float
) -> Program[None]:
    """Send each server of a `ByteStore` in turn a PULL or PUSH for its part of the bytes."""
    count = len(client.servers.ranks)
    picoseconds = min(round(service_seconds * _PICOSECONDS_PER_SECOND), _MAX_HEADER_VALUE)
    for server in client.order:
        part_bytes = size_bytes * (server + 1) // count - size_bytes * server // count
        yield from client.request(kind, server, picoseconds, part_bytes)
