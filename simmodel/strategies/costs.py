"""The parts from which models A to D build their closed forms: rows' sizes, and their handling.

The parts from which models A to D build lower bounds on their time.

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

from ..cost.closed_form import ClosedForm
from ..cost.collectives import add_collective
from ..cost.hockney import brief_seconds, long_seconds, spread
from ..cost.lower_bound import least_call, least_long, least_through_ports
from ..cost.machine import Machine
from ..program import rows
from ..program.collectives import phases
from ..program.kernels import ELAPSED
from ..program.schedule import Groups
from ..program.tables import Layout, Need
from ..spec.arrays import Array, Floats, Ints
from .setting import Setting

HANDLING = "s L (pack + unpack)"
FETCHING, MERGING = (rows.GATHER, rows.STORE), (rows.SUBTRACT, rows.ADD)
_SPANS, _SAMPLED_ITERATIONS = 3, 100


@dataclass(frozen=True)
class Span:
    """Iterations in a row. Sparse rows enter at their mean size over them."""

    setting: Setting
    iterations: range

    def _mean(self, sizes_at: Any) -> Floats:
        numbers = self.iterations.start + spread(len(self.iterations), _SAMPLED_ITERATIONS)
        epochs = Counter(map(self.setting.wire.epoch, numbers.tolist()))
        total = sum(count * np.asarray(sizes_at(epoch), float) for epoch, count in epochs.items())
        return np.asarray(total / len(numbers))

    def partition_bytes(self) -> Floats:
        if not self.setting.wire.predicts:
            return self.setting.layout.partition_bytes.ravel().astype(float)
        return self._mean(self.setting.wire.partition_bytes)

    def need_bytes(self, number: int) -> Floats:
        """Of a round's fetch and of its changes, each clients × homes."""
        need, piece = self.setting.needs[number], number // self.setting.layout.slices
        return self._mean(lambda epoch: self.setting.wire.need_bytes(need, piece, epoch))


def spans(setting: Setting, iterations: int) -> Iterator[Span]:
    """Sparse rows shrink fastest at first, so the spans grow."""
    ends = np.geomspace(1, iterations + 1, 1 + (_SPANS if setting.wire.predicts else 1))
    edges = np.unique(ends.round().astype(int) - 1).tolist()
    return (Span(setting, each) for each in map(range, edges, edges[1:]))


def handling_seconds(
    machine: Machine,
    layout: Layout,
    ends: tuple[Array, Array],
    sizes: tuple[Array, Array],
    kernels: tuple[str, str] | None = None,
) -> tuple[Floats, Floats]:
    """At the senders of some rows and at their receivers, which are the two `ends`.

    `sizes` are in memory and on the wire. `kernels` take the rows out of a table and put them in.
    Only rows that leave their process are encoded.
    """
    (senders, receivers), (dense, wire) = ends, sizes
    pack, unpack = map(layout.row_kernel, kernels) if kernels else (None, None)
    packing = brief_seconds(machine, senders, pack, dense)
    unpacking = brief_seconds(machine, receivers, unpack, dense)
    if (codec := layout.codec) is None:
        return packing, unpacking
    leaves, stays_dense = senders != receivers, wire == dense
    counting = brief_seconds(machine, senders, codec.count, dense, wire)
    encoding = brief_seconds(machine, senders, codec.encode, dense, wire)
    decoding = brief_seconds(machine, receivers, codec.decode, dense, wire)
    return (
        packing + np.where(stays_dense, counting, encoding) * leaves,
        unpacking + decoding * ~stays_dense * leaves,
    )


def add_totals(form: ClosedForm, setting: Setting) -> None:
    everyone = Groups(setting.ring[None, :])
    add_collective(form, "totals", phases(setting.totals_call, everyone, setting.node_of))


def add_compute_round(form: ClosedForm, setting: Setting, number: int) -> Floats:
    """Of a round of model C or D."""
    piece, stage = divmod(number, setting.layout.slices)
    work = setting.work(piece, setting.layout.workers)
    amount, visits = (
        np.resize(m[:, stage], form.machine.workers) for m in (work.amount, work.rows)
    )
    seconds = long_seconds(form.machine, work.kernel, amount, visits)
    seconds[setting.workers :] = 0
    form.follow(form.work(seconds, work.kernel != ELAPSED, [form.machine.jitter]))
    return seconds


def of_pairs(matrix: Array, clients: Ints, homes: Ints) -> Array:
    return np.asarray(matrix[clients % len(matrix), homes])


def count_bytes(form: ClosedForm, setting: Setting, fetched: Floats, changed: Floats) -> None:
    """Both are clients × homes. What stays within a process is not sent."""
    workers, homes = setting.workers, np.arange(fetched.shape[1])
    for sizes, of_clients, of_homes in (
        (fetched, form.bytes_received, form.bytes_sent),
        (changed, form.bytes_sent, form.bytes_received),
    ):
        own = 0 if setting.servers else of_pairs(sizes, homes, homes)
        of_clients[:workers] += sizes.sum(axis=1) - own
        of_homes[-len(homes) :] += sizes.mean(axis=0) * workers - own


_BOUND_SPANS = 4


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
    ends = np.unique(np.geomspace(1, iterations, _BOUND_SPANS).round().astype(int))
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
