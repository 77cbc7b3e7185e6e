"""The parts from which models A to D build lower bounds on their time.

Each is the longest of some things that must happen one after another: a worker's kernels and the
messages that it waits for, a partition's tour of the ring, and the bytes through a node's links.
Any worker gives a bound, so only a few likely ones are summed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cost.lower_bound import least_call, least_long, least_through_ports
from ..cost.machine import Machine
from ..program.tables import Layout, Need
from ..spec.arrays import Array, Floats, Ints
from .row_costs import handling_seconds
from .setting import Setting

_SPANS = 4


@dataclass(frozen=True)
class WireBytes:
    """The bytes of some messages in the first iteration, and their least in a span."""

    first: Array
    least: Array

    def __getitem__(self, index: Any) -> WireBytes:
        return WireBytes(self.first[index], self.least[index])

    @property
    def turned(self) -> WireBytes:
        return WireBytes(self.first.T, self.least.T)


def epoch_spans(setting: Setting, iterations: int) -> Iterator[tuple[int | None, int]]:
    """Epochs, each with the iterations up to it. Sparse rows only shrink, so it bounds them all."""
    if not setting.wire.predicts:
        yield None, iterations
        return
    ends = np.unique(np.geomspace(1, iterations, _SPANS).round().astype(int))
    counts = Counter[int | None]()
    for end, length in zip(ends.tolist(), np.diff(ends, prepend=0).tolist(), strict=True):
        counts[setting.wire.epoch(end - 1)] += length
    yield from counts.items()


def least_kernel_seconds(machine: Machine, setting: Setting, span: int) -> Floats:
    """Of each worker in an iteration, whose calls cover `span` partitions each."""
    seconds = np.zeros(setting.workers)
    for piece in range(len(setting.sizes.demand)):
        work = setting.work(piece, span)
        amount, calls = work.amount.sum(axis=1), work.amount.shape[1]
        if (offloading := setting.offloading) is None:
            each = least_long(machine, work.kernel, amount, work.rows.sum(axis=1), calls)
            seconds += each[: setting.workers]
            continue
        sets = offloading.sizes.sets[piece].sum(axis=1)
        for worker in likely_workers(np.resize(amount, setting.workers)).tolist():
            kernel, own = offloading.kernel(worker), (worker % len(amount), worker % len(sets))
            seconds[worker] += least_call(machine, worker, kernel, amount[own[0]], sets[own[1]])
            seconds[worker] += (calls - 1) * least_call(machine, worker, kernel, 0, 0)
    return seconds


def likely_workers(load: Floats) -> Ints:
    return np.unique([0, load.argmax(), len(load) - 1])


def on_shared_cores(machine: Machine, setting: Setting, kernels: Floats) -> float:
    if setting.offloading:
        return 0.0
    workers = setting.workers
    return float(np.bincount(machine.node_of[:workers], kernels / machine.cores[:workers]).max())


def coding_seconds(
    machine: Machine, layout: Layout, ends: tuple[Array, Array], dense: Array, wire: WireBytes
) -> tuple[Floats, Floats]:
    """To encode messages and to decode them, if they are sparse from the first iteration on."""
    encoding, decoding = handling_seconds(machine, layout, ends, (dense, wire.least))
    is_sparse = wire.first < dense
    return encoding * is_sparse, decoding * is_sparse


_Exchanges = Callable[[Machine, Need, Ints, Ints, WireBytes, WireBytes], Floats]
"""The seconds of some workers in a round, from the homes and the clients × homes bytes of a fetch
and of a push."""


def _port_bytes(here: Array, homes: Ints, fetched: Array, changed: Array) -> Floats:
    """Out of and into the node of the processes that are `here`."""
    client, home = here[: len(fetched)], here[homes]
    as_client, as_home = np.ix_(client, ~home), np.ix_(~client, home)
    leaving = changed[as_client].sum() + fetched[as_home].sum()
    return np.array([leaving, fetched[as_client].sum() + changed[as_home].sum()], float)


def least_on_copies(
    machine: Machine, setting: Setting, iterations: int, exchanges: _Exchanges, broadcasts: bool
) -> float:
    """Bound a model that fetches copies of rows. With `broadcasts`, some go down a tree."""
    kernels = least_kernel_seconds(machine, setting, setting.layout.workers)
    homes = np.arange(setting.layout.workers) + setting.workers * bool(setting.servers)
    workers, shape = likely_workers(kernels), (setting.workers, len(homes))
    nodes = np.unique(machine.node_of[[0, homes[0]]]).tolist()
    own, crossing = iterations * kernels[workers], np.zeros((len(nodes), 2))
    slices, start = setting.layout.slices, setting.wire.epoch(0)
    firsts = [
        [np.broadcast_to(each, shape) for each in setting.wire.need_bytes(need, n // slices, start)]
        for n, need in enumerate(setting.needs)
    ]
    for epoch, count in epoch_spans(setting, iterations):
        for number, need in enumerate(setting.needs):
            sizes = setting.wire.need_bytes(need, number // slices, epoch)
            fetched, changed = (np.broadcast_to(each, shape) for each in sizes)
            wires = WireBytes(firsts[number][0], fetched), WireBytes(firsts[number][1], changed)
            own += count * exchanges(machine, need, workers, homes, *wires)
            if broadcasts and len(need.broadcast_homes):
                fetched = fetched * ~np.isin(homes, need.broadcast_homes)
            for place, node in enumerate(nodes):
                here = machine.node_of == node
                crossing[place] += count * _port_bytes(here, homes, fetched, changed)
    ports = (
        least_through_ports(machine, n, each.max()) for n, each in zip(nodes, crossing, strict=True)
    )
    return float(max(*own, *ports, iterations * on_shared_cores(machine, setting, kernels)))
