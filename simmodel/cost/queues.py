"""Waiting at locks and links that workers come to at their own pace."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..spec.arrays import Floats, Ints
from .closed_form import ClosedForm
from .hockney import MessageTimes, message_times
from .paths import Clocks, Stage
from .rounds import Routes
from .sharing import Usage

_GROUPS, _HALVINGS = 4096, 50


def queueing(hold_seconds: Floats) -> Stage:
    """Every worker takes the one lock, in the order of arrival."""

    def stage(clocks: Clocks) -> None:
        free_at = clocks.memory.setdefault("lock", np.zeros(1))
        order = np.argsort(clocks.free[: len(hold_seconds)], kind="stable")
        holds, arrivals = hold_seconds[order], clocks.free[order]
        ahead = holds.cumsum() - holds
        starts = ahead + np.maximum.accumulate(np.maximum(arrivals - ahead, free_at))
        clocks.locked_out[order] += starts - arrivals
        clocks.free[order] = starts + holds
        free_at[0] = starts[-1] + holds[-1]

    return stage


def mean_wait_seconds(workers: float, shares: Floats, hold_seconds: float) -> float:
    """For one of many locks, when workers take one after another. `shares` descend.

    By mean value analysis with Schweitzer's approximation. The other workers keep lock i busy for
    a share u = (P − 1) shares[i] hold / cycle of the time. A worker finds its holder half done, so
    waits hold · u / 2(1 − u), and never more than for all the others.
    """
    if workers == 1 or not hold_seconds:
        return 0.0
    if len(shares) == 1:
        return (workers - 1) * hold_seconds
    cuts = np.unique(np.geomspace(1, len(shares) + 1, _GROUPS).round().astype(int) - 1)
    weights = np.add.reduceat(shares, cuts[:-1])
    loads = (workers - 1) * weights / np.diff(cuts)
    low, high = max(1.0, loads[0]), float(workers)
    for _ in range(_HALVINGS):
        cycle = (low + high) / 2
        busy = np.minimum(loads / cycle, 1 - 1e-12)
        wait = weights @ np.minimum(busy / (2 * (1 - busy)), workers - 1)
        low, high = (cycle, high) if 1 + wait > cycle else (low, cycle)
    return (high - 1) * hold_seconds


def found_ahead(busy_shares: Floats, users: int) -> Floats:
    """How many others a worker finds at something that so many keep busy for this share."""
    by_others = np.minimum(busy_shares, 1) * (1 - 1 / users)
    return np.asarray(by_others / (1 - by_others))


def steady_seconds(own_seconds: float, waits: Callable[[float], float]) -> float:
    """The time that equals a worker's own seconds plus its waits, which fall as that time grows."""
    low, high = own_seconds, own_seconds + waits(own_seconds)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if own_seconds + waits(middle) > middle else (low, middle)
    return high


class ChanceMessages:
    """Messages at random times. Each is slowed by those that it finds on its busiest link."""

    def __init__(self, form: ClosedForm) -> None:
        self._form, self._flights = form, list[tuple[Usage, Floats]]()

    def add(self, senders: Ints, receivers: Ints, size_bytes: int, counts: Floats) -> MessageTimes:
        times = message_times(self._form.machine, senders, receivers, size_bytes)
        routes = Routes(self._form.machine, senders, receivers)
        kept, counts = times[routes.kept], routes.weight * counts[routes.kept]
        self._form.carry(routes.usage, counts * kept.carried_bytes)
        self._flights.append((routes.usage, counts * kept.flight))
        return times

    def busiest_seconds(self) -> float:
        """Of the links that these messages cross."""
        busy = self._form.links.busy_seconds(self._form.link_loads)
        return max(float(busy[usage.links].max(initial=0.0)) for usage, _ in self._flights)

    def waits(self, workers: int, at_once: int) -> Callable[[float], float]:
        """A worker's mean loss, by the seconds in which all these messages are sent."""
        busy = self._form.links.busy_seconds(self._form.link_loads)
        flights = np.zeros(len(busy))
        for usage, seconds in self._flights:
            by_load, busiest = np.argsort(busy[usage.links]), np.zeros(len(seconds), int)
            busiest[usage.flows[by_load]] = usage.links[by_load]
            flights += np.bincount(busiest, seconds / workers, len(busy))
        busy, flights = busy[flights > 0], flights[flights > 0]
        return lambda seconds: float(flights @ found_ahead(busy / seconds, at_once))


def lock_delays(
    messages: ChanceMessages,
    shares: Floats,
    hold_seconds: Floats,
    transfer_seconds: float,
    pause_seconds: float,
) -> tuple[float, float]:
    """What sharing links adds to one hold among many locks, and then the wait for that lock.

    Workers set out in step, and their waits scatter them. So both are taken half way between
    workers that are in step, and workers that meet by chance and may be pausing.
    """
    workers, hold = len(hold_seconds), float(hold_seconds.mean())
    if not hold:
        return 0.0, 0.0
    busy = hold + mean_wait_seconds(workers, shares, hold)
    present = 1 + (workers - 1) * (1 + busy / (busy + pause_seconds)) / 2
    cycle = 1 + mean_wait_seconds(present, shares, hold) / hold
    by_chance = messages.waits(workers, min(workers, len(shares)))
    scattered = steady_seconds(hold, lambda seconds: by_chance(cycle * seconds)) - hold
    in_step = max(scattered, 2 * messages.busiest_seconds() / cycle - transfer_seconds)
    sharing = (scattered + in_step) / 2
    return sharing, (cycle - 1) * (hold + sharing)
