"""The parts from which models A to D build their closed forms: rows' sizes, and their handling."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.collectives import add_collective
from ..cost.hockney import brief_seconds, long_seconds, spread
from ..cost.machine import Machine
from ..program import rows
from ..program.collectives.selection import phases
from ..program.kernels import ELAPSED
from ..program.schedule import Groups
from ..program.tables import Layout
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
