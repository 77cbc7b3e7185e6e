"""Servers of parameters and locks, and a worker's requests to them.

A server has a program for each client, as under model D. Row r's lock is at server r mod S.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...program.kernels import BUFFER_ADD, BUFFER_COPY, BURN
from ...program.operations import Acquire, Compute, Payload, Program, Release, ask, receive, send
from ...spec.arrays import Ints
from .actions import Served, part_bytes
from .scratch import Scratch, burn

_REQUEST, _REPLY = 1, 2
_PUSH, _PULL, _LOCK, _UNLOCK, _DONE = range(5)
_PICOSECONDS = 10**12
_LONGEST_SERVING = 2**62


def _packed(size_bytes: int, scratch: Scratch | None) -> Program[Payload]:
    if not size_bytes:
        return Payload()
    copy = partial(scratch.copy, size_bytes) if scratch else None
    array = yield Compute(BUFFER_COPY, size_bytes, run=copy, brief=True)
    return Payload(size_bytes, array)


def _taken_in(payload: Payload, scratch: Scratch | None, add: bool = False) -> Program[None]:
    if size := payload.size_bytes:
        kernel, run = BUFFER_ADD if add else BUFFER_COPY, None
        if scratch and payload.array is not None:
            run = partial(scratch.unpack, slice(size), payload.array, kernel)
        yield Compute(kernel, size, run=run, brief=True)


def serve(client: int, scratch: Scratch | None) -> Program[None]:
    """A header has what is asked, the bytes of the reply, and a row or the time to serve."""
    while (request := (yield from receive(client, _REQUEST))).header[0] != _DONE:
        action, size_bytes, number = request.header
        yield from _taken_in(request.payload, scratch, add=action == _PUSH)
        if action == _LOCK:
            yield Acquire(number, client)
        elif action == _UNLOCK:
            yield Release(number)
        elif seconds := number / _PICOSECONDS:
            run = partial(burn, seconds) if scratch else None
            yield Compute(BURN, seconds, run=run, brief=True)
        if action in (_PULL, _LOCK):
            yield from send(client, _REPLY, (yield from _packed(size_bytes, scratch)))


@dataclass(frozen=True)
class Client:
    worker: int
    homes: Ints
    scratch: Scratch | None

    def exchange(self, served: Served) -> Program[None]:
        """Each worker starts at a server of its own, so that they spread over all."""
        servers, sizes = len(self.homes), served.size_bytes
        serving = min(round(served.serving_seconds * _PICOSECONDS), _LONGEST_SERVING)
        for distance in range(servers):
            server = (self.worker + distance) % servers
            size = part_bytes(sizes.item(self.worker % len(sizes)), server, servers)
            if served.way == "pull":
                yield from self._fetch(server, (_PULL, size, serving))
            else:
                yield from self._give(server, size, (_PUSH, 0, serving))

    def lock(self, row: int, row_bytes: int) -> Program[None]:
        yield from self._fetch(row % len(self.homes), (_LOCK, row_bytes, row))

    def unlock(self, row: int, row_bytes: int) -> Program[None]:
        yield from self._give(row % len(self.homes), row_bytes, (_UNLOCK, 0, row))

    def settle(self) -> Program[None]:
        """Wait until the servers have dealt with all that this worker has sent them."""
        yield from self.exchange(Served("pull", np.zeros(1, np.int64), 0.0))

    def leave(self) -> Program[None]:
        for distance in range(len(self.homes)):
            yield from self._give((self.worker + distance) % len(self.homes), 0, (_DONE, 0, 0))

    def _fetch(self, server: int, header: tuple[int, ...]) -> Program[None]:
        reply = yield from ask(self.homes.item(server), _REQUEST, _REPLY, header)
        yield from _taken_in(reply.payload, self.scratch)

    def _give(self, server: int, size_bytes: int, header: tuple[int, ...]) -> Program[None]:
        payload = yield from _packed(size_bytes, self.scratch)
        yield from send(self.homes.item(server), _REQUEST, payload, header)
