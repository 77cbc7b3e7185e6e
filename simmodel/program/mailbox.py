"""Message matching and deadlock reports, which all drivers share."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

from ..spec.errors import DeadlockError
from .operations import ANY_SOURCE, Acquire, Enter, Evaluate, Operation, Receive, Send, Spawn

_MAX_LISTED = 12
M = TypeVar("M")
R = TypeVar("R")
X = TypeVar("X")


class _Queues(Generic[X]):
    """A queue for each source and tag, whose items are numbered in order of arrival."""

    def __init__(self) -> None:
        self.queues: dict[tuple[int, int], deque[tuple[int, X]]] = {}
        self._sequence = itertools.count()

    def add(self, key: tuple[int, int], item: X) -> None:
        self.queues.setdefault(key, deque()).append((next(self._sequence), item))

    def take_oldest(self, keys: list[tuple[int, int]]) -> X | None:
        if not keys:
            return None
        key = keys[0] if len(keys) == 1 else min(keys, key=lambda key: self.queues[key][0][0])
        _, item = self.queues[key].popleft()
        if not self.queues[key]:
            del self.queues[key]
        return item


class Mailbox(Generic[M, R]):
    """One worker's unmatched messages and unmatched receives."""

    def __init__(self) -> None:
        self._messages: _Queues[M] = _Queues()
        self._receives: _Queues[R] = _Queues()

    def deliver(self, source: int, tag: int, message: M) -> R | None:
        """Return the oldest receive that matches, or else queue the message."""
        posted = self._receives.queues
        keys = [key for key in ((source, tag), (ANY_SOURCE, tag)) if key in posted]
        if (receive := self._receives.take_oldest(keys)) is None:
            self._messages.add((source, tag), message)
        return receive

    def post(self, source: int, tag: int, receive: R) -> M | None:
        """Return the oldest message that matches, or else queue the receive."""
        if source == ANY_SOURCE:
            keys = [key for key in self._messages.queues if key[1] == tag]
        else:
            keys = [(source, tag)] if (source, tag) in self._messages.queues else []
        if (message := self._messages.take_oldest(keys)) is None:
            self._receives.add((source, tag), receive)
        return message


def _describe_wait(operation: Operation) -> str:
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
    """Return the error for programs that are `stuck`, each as (worker, name, what it awaits)."""
    lines = [
        f"  worker {worker}{f' ({name})' if name else ''} waits for "
        + " and ".join(map(_describe_wait, operations))
        for worker, name, operations in sorted(stuck, key=lambda entry: entry[:2])[:_MAX_LISTED]
    ]
    if len(stuck) > _MAX_LISTED:
        lines.append(f"  … and {len(stuck) - _MAX_LISTED} more")
    return DeadlockError("\n".join([f"deadlock after {seconds:.6g} s:", *lines]))
