"""Lower bounds on the time of models A to D.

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

from ..cost.hockney import brief_seconds
from ..cost.lower_bound import least_call, least_long, least_message, least_through_ports
from ..cost.machine import Machine
from ..program import rows
from ..program.tables import Layout, Need
from ..spec.arrays import Array, Floats, Ints
from .row_costs import handling_seconds
from .setting import Setting
from .threads import side_by_side

_SPANS = 4
_DRAWN_VISITS = 0.98
"""A shape's visits are drawn word by word, and its demand sums rare words in bins."""


@dataclass(frozen=True)
class _Wire:
    """The bytes of some messages in the first iteration, and their least in a span."""

    first: Array
    least: Array

    def __getitem__(self, index: Any) -> _Wire:
        return _Wire(self.first[index], self.least[index])

    @property
    def turned(self) -> _Wire:
        return _Wire(self.first.T, self.least.T)


def _spans(setting: Setting, iterations: int) -> Iterator[tuple[int | None, int]]:
    """Epochs, each with the iterations up to it. Sparse rows only shrink, so it bounds them all."""
    if not setting.wire.predicts:
        yield None, iterations
        return
    ends = np.unique(np.geomspace(1, iterations, _SPANS).round().astype(int))
    counts = Counter[int | None]()
    for end, length in zip(ends.tolist(), np.diff(ends, prepend=0).tolist(), strict=True):
        counts[setting.wire.epoch(end - 1)] += length
    yield from counts.items()


def _kernels(machine: Machine, setting: Setting, span: int) -> Floats:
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
        for worker in _likely(np.resize(amount, setting.workers)).tolist():
            kernel, own = offloading.kernel(worker), (worker % len(amount), worker % len(sets))
            seconds[worker] += least_call(machine, worker, kernel, amount[own[0]], sets[own[1]])
            seconds[worker] += (calls - 1) * least_call(machine, worker, kernel, 0, 0)
    return seconds


def _likely(load: Floats) -> Ints:
    return np.unique([0, load.argmax(), len(load) - 1])


def _on_shared_cores(machine: Machine, setting: Setting, kernels: Floats) -> float:
    if setting.offloading:
        return 0.0
    workers = setting.workers
    return float(np.bincount(machine.node_of[:workers], kernels / machine.cores[:workers]).max())


def _coding(
    machine: Machine, layout: Layout, ends: tuple[Array, Array], dense: Array, wire: _Wire
) -> tuple[Floats, Floats]:
    """To encode messages and to decode them, if they are sparse from the first iteration on."""
    encoding, decoding = handling_seconds(machine, layout, ends, (dense, wire.least))
    is_sparse = wire.first < dense
    return encoding * is_sparse, decoding * is_sparse


def _rotation(machine: Machine, setting: Setting, iterations: int) -> float:
    kernels, ring, work = _kernels(machine, setting, 1), setting.ring, setting.work(0, 1)
    if setting.workers == 1:
        return float(iterations * kernels[0])
    ahead, workers = np.roll(ring, -1), _likely(kernels)
    toured = np.unique([0, work.amount.sum(axis=0).argmax()])
    next_of, own, tours = ahead[np.argsort(ring)], np.zeros(len(workers)), np.zeros(len(toured))
    layout, dense = setting.layout, setting.layout.partition_bytes.ravel()
    first = setting.wire.partition_bytes(setting.wire.epoch(0))
    for epoch, count in _spans(setting, iterations):
        sparse = setting.wire.partition_bytes(epoch)
        sizes = dense if sparse is None else sparse
        wire = _Wire(dense if first is None else first, sizes)
        sent = least_message(machine, workers[:, None], next_of[workers, None], sizes)
        handing, awaited = sent.sending.sum(axis=1), sent.awaited.sum(axis=1)
        handing += _coding(
            machine, layout, (workers[:, None], next_of[workers, None]), dense, wire
        )[0].sum(axis=1)
        handing += _coding(
            machine, layout, (next_of[workers, None], workers[:, None]), dense, wire
        )[1].sum(axis=1)
        together = np.add if layout.slices == 1 else np.maximum
        own += count * (handing + together(kernels[workers], awaited))
        hops = least_message(machine, ring, ahead, sizes[toured, None]).whole
        coding = _coding(machine, layout, (ring, ahead), dense[toured, None], wire[toured, None])
        tours += count * (hops + coding[0] + coding[1]).sum(axis=1)
    if setting.offloading is None:
        for place, number in enumerate(toured.tolist()):
            visits = least_long(
                machine, work.kernel, work.amount[:, number], work.rows[:, number], 1
            )
            tours[place] += iterations * visits.sum()
    return float(max(*own, *tours, iterations * _on_shared_cores(machine, setting, kernels)))


_Exchanges = Callable[[Machine, Need, Ints, Ints, _Wire, _Wire], Floats]
"""The seconds of some workers in a round, from the homes and the clients × homes bytes of a fetch
and of a push."""


def _pairwise(
    machine: Machine, need: Need, workers: Ints, homes: Ints, fetched: _Wire, changed: _Wire
) -> Floats:
    own, seconds, layout = workers[:, None], np.zeros(len(workers)), need.layout
    in_memory = np.broadcast_to(need.size_bytes, changed.least.shape)
    for wire, dense, pack, unpack, relayed in (
        (fetched.turned, in_memory.T, rows.GATHER, rows.STORE, need.broadcast_homes),
        (changed, in_memory, rows.SUBTRACT, rows.ADD, homes[:0]),
    ):
        leaving, arriving = wire[workers], wire.turned[workers]
        sent = least_message(machine, own, homes, leaving.least)
        sending = brief_seconds(machine, own, layout.row_kernel(pack), dense[workers])
        sending += _coding(machine, layout, (own, homes), dense[workers], leaving)[0]
        sending += sent.sending + sent.awaited
        taking = brief_seconds(machine, own, layout.row_kernel(unpack), dense.T[workers])
        taking += _coding(machine, layout, (homes, own), dense.T[workers], arriving)[1]
        taking += least_message(machine, homes, own, arriving.least).receiving
        each = sending * ~np.isin(own, relayed) + taking * ~np.isin(homes, relayed)
        seconds += each.sum(axis=1)
    return seconds


def _served(
    machine: Machine, need: Need, workers: Ints, homes: Ints, fetched: _Wire, changed: _Wire
) -> Floats:
    own, layout, kernel = workers[:, None], need.layout, need.layout.row_kernel
    dense = np.broadcast_to(need.size_bytes, changed.least.shape)[workers]
    fetched, changed = fetched[workers], changed[workers]
    pushed = least_message(machine, own, homes, changed.least)
    seconds = (
        least_message(machine, own, homes, 0).whole
        + brief_seconds(machine, homes, kernel(rows.GATHER), dense)
        + np.add(*_coding(machine, layout, (homes, own), dense, fetched))
        + least_message(machine, homes, own, fetched.least).whole
        + brief_seconds(machine, own, kernel(rows.STORE), dense)
        + brief_seconds(machine, own, kernel(rows.SUBTRACT), dense)
        + _coding(machine, layout, (own, homes), dense, changed)[0]
        + pushed.sending
        + pushed.awaited
    )
    return np.asarray(seconds.sum(axis=1))


def _port_bytes(here: Array, homes: Ints, fetched: Array, changed: Array) -> Floats:
    """Out of and into the node of the processes that are `here`."""
    client, home = here[: len(fetched)], here[homes]
    as_client, as_home = np.ix_(client, ~home), np.ix_(~client, home)
    leaving = changed[as_client].sum() + fetched[as_home].sum()
    return np.array([leaving, fetched[as_client].sum() + changed[as_home].sum()], float)


def _on_copies(machine: Machine, setting: Setting, iterations: int, served: bool) -> float:
    exchanges: _Exchanges = _served if served else _pairwise
    kernels = _kernels(machine, setting, setting.layout.workers)
    homes = np.arange(setting.layout.workers) + setting.workers * bool(setting.spec.own_servers)
    workers, shape = _likely(kernels), (setting.workers, len(homes))
    nodes = np.unique(machine.node_of[[0, homes[0]]]).tolist()
    own, crossing = iterations * kernels[workers], np.zeros((len(nodes), 2))
    slices, start = setting.layout.slices, setting.wire.epoch(0)
    firsts = [
        [np.broadcast_to(each, shape) for each in setting.wire.need_bytes(need, n // slices, start)]
        for n, need in enumerate(setting.needs)
    ]
    for epoch, count in _spans(setting, iterations):
        for number, need in enumerate(setting.needs):
            sizes = setting.wire.need_bytes(need, number // slices, epoch)
            fetched, changed = (np.broadcast_to(each, shape) for each in sizes)
            wires = _Wire(firsts[number][0], fetched), _Wire(firsts[number][1], changed)
            own += count * exchanges(machine, need, workers, homes, *wires)
            if not served and len(need.broadcast_homes):
                fetched = fetched * ~np.isin(homes, need.broadcast_homes)
            for place, node in enumerate(nodes):
                here = machine.node_of == node
                crossing[place] += count * _port_bytes(here, homes, fetched, changed)
    ports = (
        least_through_ports(machine, n, each.max()) for n, each in zip(nodes, crossing, strict=True)
    )
    return float(max(*own, *ports, iterations * _on_shared_cores(machine, setting, kernels)))


def _locking(machine: Machine, setting: Setting, iterations: int) -> float:
    """Of a shape, a partition may get one visit fewer than is expected, and that its heaviest."""
    sizes, demand, homes = setting.sizes, setting.sizes.demand[0], np.arange(setting.workers)
    workers = _likely(np.resize(demand.amount.sum(axis=1), setting.workers) * machine.slowdown)
    own, at = workers[:, None], workers % len(demand.rows)
    visits = np.maximum(demand.rows[at] - 1, 0)
    amount = np.maximum(demand.amount[at] - demand.heaviest[at], 0)
    if side_by_side(setting.spec, sizes, np.array(np.inf)):
        amount = amount / setting.spec.thread_count
    asked, row = (least_message(machine, own, homes, size) for size in (0, sizes.row_bytes))
    # In a batch of locks, all but one message pay the latency of an empty one.
    granted = least_message(machine, homes, own, sizes.row_bytes)
    answered = least_message(machine, homes, own, 0).latency
    each = asked.whole + granted.whole - granted.latency + answered + row.sending
    each += np.where(row.eager, 0, asked.latency + row.carrying)
    seconds = (visits * each * (own != homes)).sum(axis=1)
    rates = machine.kernels.rates(sizes.kernel)
    varying = (rates.per_unit * amount + rates.per_row * visits).sum(axis=1)
    computing = rates.per_call * visits.sum(axis=1) + varying * rates.stretch(machine.busy[workers])
    seconds += computing * machine.slowdown[workers]
    return float(_DRAWN_VISITS * iterations * seconds.max())


def least_training_seconds(
    letter: str, setting: Setting, machine: Machine, iterations: int
) -> float:
    if letter == "A":
        return _locking(machine, setting, iterations)
    if letter == "B":
        return _rotation(machine, setting, iterations)
    return _on_copies(machine, setting, iterations, served=letter == "D")
