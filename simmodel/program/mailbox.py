"""Matches messages with receives, by one rule for every driver.

Words for who waits for what, when programs can go no further.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

from ..spec.errors import DeadlockError
from .operations import ANY_SOURCE, Acquire, Enter, Evaluate, Operation, Receive, Send, Spawn

M = TypeVar("M")
R = TypeVar("R")
X = TypeVar("X")


class _Queues(Generic[X]):
    """For each source and tag, items with the moment at which they came."""

    def __init__(self) -> None:
        self.queues: dict[tuple[int, int], deque[tuple[int, X]]] = {}
        self._moments = itertools.count()

    def add(self, key: tuple[int, int], item: X) -> None:
        self.queues.setdefault(key, deque()).append((next(self._moments), item))

    def take_oldest(self, keys: list[tuple[int, int]]) -> X | None:
        if not keys:
            return None
        key = keys[0] if len(keys) == 1 else min(keys, key=lambda key: self.queues[key][0][0])
        _, item = self.queues[key].popleft()
        if not self.queues[key]:
            del self.queues[key]
        return item


class Mailbox(Generic[M, R]):
    """One worker's messages that no receive has asked for, and receives that have no message."""

    def __init__(self) -> None:
        self._messages: _Queues[M] = _Queues()
        self._receives: _Queues[R] = _Queues()

    def deliver(self, source: int, tag: int, message: M) -> R | None:
        """The oldest receive that wants the message. If there is none, the message stays."""
        posted = self._receives.queues
        keys = [key for key in ((source, tag), (ANY_SOURCE, tag)) if key in posted]
        if (receive := self._receives.take_oldest(keys)) is None:
            self._messages.add((source, tag), message)
        return receive

    def post(self, source: int, tag: int, receive: R) -> M | None:
        """The oldest message that the receive wants. If there is none, the receive stays."""
        if source == ANY_SOURCE:
            keys = [key for key in self._messages.queues if key[1] == tag]
        else:
            keys = [(source, tag)] if (source, tag) in self._messages.queues else []
        if (message := self._messages.take_oldest(keys)) is None:
            self._receives.add((source, tag), receive)
        return message


_SHOWN = 12


def awaited(operation: Operation) -> str:
    match operation:
        case Receive(source, tag):
            sender = "any worker" if source == ANY_SOURCE else f"worker {source}"
            return f"a message from {sender} (tag {tag})"
        case Send(destination, tag):
            return f"worker {destination} to receive its message (tag {tag})"
        case Acquire(row):
            return f"the lock on row {row}"
        case Spawn(name=name):
            return f"its {name} to end"
        case Enter(phase):
            return f"the other workers, to begin the {phase} phase"
        case Evaluate():
            return "the other workers, to evaluate"
    return type(operation).__name__


def deadlock(
    seconds: float, stuck: Sequence[tuple[int, str, Sequence[Operation]]]
) -> DeadlockError:
    """`stuck` has each unfinished program's worker, its name, and what has not happened for it."""
    lines = [
        f"  worker {worker}{f' ({name})' if name else ''} waits for "
        + " and ".join(map(awaited, operations))
        for worker, name, operations in sorted(stuck, key=lambda entry: entry[:2])[:_SHOWN]
    ]
    if len(stuck) > _SHOWN:
        lines.append(f"  … and {len(stuck) - _SHOWN} more")
    return DeadlockError("\n".join([f"deadlock after {seconds:.6g} s:", *lines]))
