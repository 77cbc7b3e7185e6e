"""Messages that programs send one by one, in virtual time.

How late a process answers because its loop only polls while a long kernel runs.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import simpy

from ..program import operations as op
from ..program.mailbox import Mailbox
from ..program.metrics import Tally
from ..spec.calibration import LoopCosts
from .timeline import Actor, Handle, Steps, Timeline


class Polling:
    """Simulated workers with equal work stay in step, and so never find each other computing.

    Real ones drift apart. A message therefore pays the delay in proportion to the share of its
    time that the other end spends in long kernels.
    """

    def __init__(self, loop: LoopCosts, workers: int) -> None:
        self._loop = loop
        self._long_seconds = [0.0] * workers
        self._awake_until = [0.0] * workers

    def computes(self, worker: int, seconds: float) -> None:
        self._long_seconds[worker] += seconds

    def delay(
        self, now: float, source: int, destination: int, size_bytes: int, reply: bool
    ) -> float:
        """The server is the source of a reply, and otherwise the destination."""
        server = source if reply else destination
        delay = self._loop.busy_per_megabyte * size_bytes / 1e6
        if not reply and now > self._awake_until[server]:
            delay += self._loop.busy_delay
        delay *= min(1.0, self._long_seconds[server] / now) if now else 0.0
        self._awake_until[server] = now + delay + self._loop.busy_delay
        return delay


@dataclass(slots=True)
class _Letter:
    message: op.Message
    destination: int
    sent: Handle
    reply: bool
    """Whether a server sent it."""
    received: Handle | None = None
    launched: bool = False
    fills_stream: bool = False
    arrived_seconds: float | None = None


class Post:
    def __init__(self, time: Timeline, tally: Tally, polling: Polling | None) -> None:
        self._time, self._tally, self._polling = time, tally, polling
        self._machine, self._env = time.machine, time.env
        self._mailboxes: dict[int, Mailbox[_Letter, Handle]] = {}
        self._behind: dict[tuple[int, int], deque[_Letter]] = {}
        """For each stream that a large message fills, the large ones that wait for it."""

    def _mailbox(self, worker: int) -> Mailbox[_Letter, Handle]:
        if worker not in self._mailboxes:
            self._mailboxes[worker] = Mailbox()
        return self._mailboxes[worker]

    def _processor_seconds(self, worker: int, other: int, payload: op.Payload) -> float:
        if payload.seconds:
            return 0.0
        each = payload.size_bytes // payload.times
        return payload.times * self._machine.processor_seconds(worker, other, each)

    def send(self, actor: Actor, send: op.Send) -> Steps:
        source, destination, size = actor.worker, send.destination, send.payload.size_bytes
        yield from self._time.spend(
            source, self._processor_seconds(source, destination, send.payload)
        )
        if source != destination:
            self._tally.workers[source].bytes_sent += size
        message = op.Message(source, send.header, send.payload)
        letter = _Letter(message, destination, Handle(send), reply=bool(actor.name))
        letter.received = self._mailbox(destination).deliver(source, send.tag, letter)
        channel = self._machine.channel(source, destination)
        if size / send.payload.times <= channel.eager_limit and not send.payload.seconds:
            letter.sent.end()
        if channel.stream and not (letter.sent.done or send.payload.seconds):
            self._push(letter)
        elif letter.received or letter.sent.done:
            self._launch(letter)
        return letter.sent

    def _push(self, letter: _Letter) -> None:
        pair, letter.launched = (letter.message.source, letter.destination), True
        if pair in self._behind:
            self._behind[pair].append(letter)
            return
        self._behind[pair], letter.fills_stream = deque(), True
        self._launch(letter)

    def receive(self, actor: Actor, receive: op.Receive) -> Handle:
        handle = Handle(receive)
        if letter := self._mailbox(actor.worker).post(receive.source, receive.tag, handle):
            letter.received = handle
            if letter.arrived_seconds is not None:
                handle.end(letter.message, letter.arrived_seconds)
            elif not letter.launched:
                self._launch(letter)
        return handle

    def _launch(self, letter: _Letter) -> None:
        source, size = letter.message.source, letter.message.payload.size_bytes

        def arrive() -> None:
            letter.arrived_seconds = now = self._env.now
            if source != letter.destination:
                self._tally.workers[letter.destination].bytes_received += size
            if not letter.sent.done:
                letter.sent.end(None, now)
            if letter.received:
                letter.received.end(letter.message, now)
            if letter.fills_stream:
                for waiting in self._behind.pop((source, letter.destination)):
                    self._push(waiting)

        def start(moment: simpy.Event | None = None) -> None:
            self._time.endings[self._time.flows.transfer(source, letter.destination, size)] = arrive

        letter.launched = True
        if source == letter.destination:
            arrive()
        elif fitted := letter.message.payload.seconds:
            self._env.timeout(fitted).callbacks.append(lambda moment: arrive())
        elif delay := self._delay(letter):
            self._env.timeout(delay).callbacks.append(start)
        else:
            start()

    def _delay(self, letter: _Letter) -> float:
        """Beyond one latency: that of the other messages of a batch, and of a polling server."""
        payload, ends = letter.message.payload, (letter.message.source, letter.destination)
        delay = (
            (payload.times - 1) * self._machine.latency_seconds(*ends) if payload.times > 1 else 0
        )
        if self._polling:
            delay += self._polling.delay(self._env.now, *ends, payload.size_bytes, letter.reply)
        return delay

    def wait(self, actor: Actor, wait: op.Wait) -> Steps:
        worker = actor.worker
        handles: Sequence[Handle] = wait.handles  # type: ignore[assignment]
        yield from self._time.block(actor, handles)
        for handle in handles:
            if isinstance(handle.operation, op.Receive):
                source, payload = handle.value.source, handle.value.payload
                yield from self._time.spend(
                    worker, self._processor_seconds(worker, source, payload)
                )
        return [handle.value for handle in handles]
