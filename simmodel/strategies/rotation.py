"""Model B: the partitions rotate around a ring, so that one worker holds each at a time.

Model B as a strategy, with the closed form and the lower bound of a turn of the ring.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.hockney import crowding, long_seconds, message_times, midpoints
from ..cost.lower_bound import least_long, least_message
from ..cost.machine import Machine
from ..cost.paths import Clocks, Stage, exchanging, passing, working
from ..cost.rounds import SHARING, Routes, can_follow, count_loads, repeated, sharing_seconds
from ..cost.sharing import Usage
from ..program.expansion import decoding, encoding
from ..program.kernels import ELAPSED
from ..program.operations import SCHEDULE_TAG, Payload, Program, Receive, Send, Wait
from ..program.schedule import Schedule
from ..program.tables import GlobalTable
from ..program.workload import Cut
from ..spec.arrays import Array, Floats, Ints
from ..spec.results import Term
from ..spec.strategy import RotationSettings
from .costs import (
    Span,
    WireBytes,
    add_totals,
    coding_seconds,
    epoch_spans,
    handling_seconds,
    least_kernel_seconds,
    likely_workers,
    on_shared_cores,
)
from .offloading import OPERATIONS_PER_CALL, DeviceScripts, DeviceWorker
from .setting import OPERATION_EFFORT, Holdings, Setting, Totals
from .table import TableStrategy, estimate_by_spans
from .table_state import TableState
from .thread_costs import update_formula


class Rotation:
    def __init__(self, setting: Setting) -> None:
        self.setting, self._device = setting, DeviceScripts.of(setting)
        self._schedule = cache(self._rotation)

    def _rotation(self, epoch: int | None) -> Schedule:
        setting = self.setting
        return setting.layout.rotation(setting.work(0, 1), setting.wire.partition_bytes(epoch))

    def program(self, worker: int, iterations: int) -> Program[Holdings]:
        setting = self.setting
        self._schedule(setting.wire.epoch(0))
        table, shard, totals = setting.table(worker), setting.shard(worker), Totals(setting)
        device = DeviceWorker(self._device, worker, totals) if self._device else None
        if setting.numerics:
            positions, edges = setting.sizes.visits(worker, 0).positions, setting.layout.edges
            bounds = np.searchsorted(positions, edges)
            slots = np.split(positions - np.repeat(edges[:-1], np.diff(bounds)), bounds[1:-1])

        def rows_of(number: int) -> tuple[Array, Ints]:
            return table.partitions[number], slots[number]

        def visit(number: int) -> None:
            if shard:
                shard.update(0, bounds.item(number), *rows_of(number), totals.values)

        def iteration(number: int) -> Program[None]:
            schedule = self._schedule(setting.wire.epoch(number))
            if device:
                yield from _rotate_on_device(schedule, table, device, rows_of)
            else:
                yield from table.rotate_global(schedule, visit)
            if setting.sizes.totals:
                yield from totals.allreduce()

        resident = device.shard if device and setting.stays_on_device else None

        def to_device() -> None:
            if resident:
                resident.pack(*rows_of(0))
                resident.upload()

        def from_device() -> None:
            if resident:
                resident.download()
                resident.unpack(*rows_of(0))

        to_device()
        data = device.shard if device else shard
        state = TableState(setting, worker, table, totals, data, None, to_device, from_device)
        return state.train(iteration, iterations)

    def memory_bytes(self) -> Floats:
        """Every worker holds the largest partitions in turn, while another one is arriving."""
        largest = self.setting.layout.partition_bytes.max(axis=1)
        arriving = largest.max() if self.setting.workers > 1 else 0
        return np.asarray(self.setting.sizes.data_bytes + largest.sum() + arriving, float)

    def effort(self) -> float:
        workers, partitions = self.setting.workers, len(self.setting.sizes.partition_rows)
        each = OPERATIONS_PER_CALL * OPERATION_EFFORT if self.setting.offloading else 2
        return workers * (each * partitions + 2 * OPERATION_EFFORT)


def _rotate_on_device(
    schedule: Schedule,
    table: GlobalTable,
    device: DeviceWorker,
    rows_of: Callable[[int], tuple[Array, Ints]],
) -> Program[None]:
    """Follow the steps of a rotation with single messages, as a schedule holds no device calls."""
    layout, ring = table.layout, table.layout.ring.tolist()
    place = ring.index(table.worker)
    yield from device.begin(0)
    for step in schedule.steps:
        if hop := step.exchange:
            handles = [(yield Receive(ring[hop.source.at(place)], SCHEDULE_TAG))]
            payload = Payload(hop.size_bytes.at(place))
            if device.shard:
                leaving = hop.sent(place)
                payload = Payload.of(layout.encoding.encode(table.partitions.pop(leaving).ravel()))
            if hop.encoded:
                yield from encoding(hop.encoded.codec, hop.dense_bytes.at(place), payload)
            handles.append((yield Send(ring[hop.to.at(place)], SCHEDULE_TAG, payload)))
            del payload  # only the message keeps the partition in memory
        if step.computation and step.computation.part:
            number = step.computation.part(place)
            yield from device.update(0, number, partial(rows_of, number))
        if hop:
            payload, number = (yield Wait(tuple(handles)))[0].payload, hop.received(place)
            if hop.encoded:
                dense_bytes = hop.dense_bytes.at(hop.source.at(place))
                yield from decoding(hop.encoded.codec, dense_bytes, payload)
            if payload.array is not None:
                rows = layout.encoding.decode(payload.array, layout.partition_rows[number])
                table.partitions[number] = rows.reshape(-1, layout.width)
    yield from device.end(0)


_UNEVEN_BLOCKS = Term("uneven blocks", "compute", "longest path − sum", 0)
_FOLLOWED_STEPS, _FOLLOWED_BLOCKS, _STRETCHES = 384, 2**17, 4


class RotationStrategy(TableStrategy[RotationSettings]):
    """Model B: partitions rotate round a ring, so that each has one holder at a time."""

    Settings = RotationSettings
    brings_all_rows = False

    @property
    def has_servers(self) -> bool:  # type: ignore[override]
        """With several slices, the loop sends one while a kernel works on the next."""
        return self.settings.slices > 1

    def _cut(self) -> Cut:
        workers = self.site.workers
        return Cut(workers, partitions=workers * self.settings.slices, a_call="partition")

    def _build(self, setting: Setting) -> Rotation:
        return Rotation(setting)

    def _device_calls(self, setting: Setting) -> tuple[int, int]:
        return 1, 1

    def _stays_on_device(self, setting: Setting) -> bool:
        return len(setting.sizes.partition_rows) == 1

    def estimate(self, machine: Machine) -> ClosedForm:
        return estimate_by_spans(self, machine, self._add_terms)

    def _add_terms(self, form: ClosedForm, span: Span) -> None:
        _add_rotation(form, span.setting, span.partition_bytes())
        if span.setting.sizes.totals:
            add_totals(form, span.setting)
        form.follow_path(len(span.iterations), _UNEVEN_BLOCKS)

    def lower_bound(self, machine: Machine) -> float:
        return _least_seconds(machine, self.setting, self.iterations)


def _add_rotation(form: ClosedForm, setting: Setting, wire_bytes: Floats) -> None:
    """`wire_bytes` has each partition's size."""
    workers, steps, work = setting.workers, len(wire_bytes), setting.work(0, 1)
    totals = work.amount.sum(axis=1), work.rows.sum(axis=1)
    compute = long_seconds(form.machine, work.kernel, *totals, calls=steps)
    computing = form.work(compute, work.kernel != ELAPSED)
    form.terms.append(Term("update", "compute", update_formula(setting), float(compute.mean())))
    if workers == 1:
        form.follow(computing)
        return
    form.bytes_sent += wire_bytes.sum()
    form.bytes_received += wire_bytes.sum()
    ring = _Ring(form, setting, wire_bytes)
    ring.add_even_turn(float(compute.mean()))
    affordable = min(_FOLLOWED_STEPS, _FOLLOWED_BLOCKS // workers) // setting.layout.slices
    if workers <= affordable:
        form.stages += ring.stages(np.arange(workers))
    else:
        form.adjust_to(workers * ring.turn_seconds(affordable), _UNEVEN_BLOCKS)
        form.follow(passing(np.full(workers, form.seconds)))


class _Ring:
    """Its tables have a column for each worker."""

    def __init__(self, form: ClosedForm, setting: Setting, wire_bytes: Floats) -> None:
        self._form, self._machine, self._setting = form, form.machine, setting
        self._wire_bytes, self._place = wire_bytes, np.argsort(setting.ring)
        self._ends = np.arange(setting.workers), np.roll(setting.ring, -1)[self._place]
        self._routes = Routes(form.machine, *self._ends)
        self._even_hop = message_times(form.machine, *self._ends, wire_bytes.mean())

    def _handling(self, dense: Array, wire: Array) -> tuple[Floats, Floats]:
        return handling_seconds(self._machine, self._setting.layout, self._ends, (dense, wire))

    def add_even_turn(self, compute_seconds: float) -> None:
        """As if all partitions were alike."""
        form, routes, hop = self._form, self._routes, self._even_hop
        layout, steps = self._setting.layout, len(self._wire_bytes)
        packing, unpacking = self._handling(layout.partition_bytes.mean(), self._wire_bytes.mean())
        coding = steps * (packing + unpacking[np.argsort(self._ends[1])])
        form.compute_seconds += coding * crowding(self._machine)
        turn, slowest = repeated(hop, steps, packing, unpacking)[routes.kept], hop.seconds.argmax()
        count_loads(form, routes, turn)
        seconds = steps * np.array([hop.latency[slowest], hop.transfer[slowest], 0])
        seconds[2] = sharing_seconds(form, routes, turn)
        formulas = ["P α", "M β", SHARING]
        if layout.slices > 1 and seconds.any():
            seconds *= 1 - (1 - 1 / steps) * min(1.0, compute_seconds / seconds.sum())
            formulas = [f"{each}, unless computing hides it" for each in ("P S α", *formulas[1:])]
        form.terms += [
            Term("rotation", "latency", formulas[0], seconds[0]),
            Term("rotation", "bandwidth", formulas[1], seconds[1]),
            Term("rotation", "bandwidth", formulas[2], seconds[2]),
            Term("rotation", "compute", "M (encode + decode)", float(coding.mean())),
        ]

    def turn_seconds(self, affordable_turns: int) -> float:
        """The pace in the second half of some turns. Unlike workers take several such stretches."""
        workers, paces = self._setting.workers, []
        stretches = _STRETCHES if np.ptp(self._machine.slowdown) else 1
        half = max(1, affordable_turns // (2 * stretches))
        for middle in midpoints(workers, stretches):
            stages = list(self.stages(middle + np.arange(-half, half + 1)))
            clocks, ends = Clocks(self._machine), []
            each_turn = max(2, self._setting.layout.slices)
            for stage in stages[: 1 + 2 * half * each_turn]:
                stage(clocks)
                ends.append(clocks.free.max())
            paces.append((ends[-1] - ends[half * each_turn]) / half)
        return float(np.mean(paces))

    def stages(self, turns: Ints) -> Iterator[Stage]:
        """With several slices, one is on its way while the next is computed on."""
        machine, setting, work = self._machine, self._setting, self._setting.work(0, 1)
        slices, workers = setting.layout.slices, setting.workers
        homes = setting.ring[(self._place - turns[:, None, None]) % workers]
        held = (np.arange(slices)[:, None] * workers + homes).reshape(-1, workers)
        at = self._ends[0] % len(work.amount), held
        blocks = long_seconds(machine, work.kernel, work.amount[at], work.rows[at])
        computations = [
            working(machine, each, work.kernel != ELAPSED, [machine.jitter]) for each in blocks
        ]
        dense, wire = setting.layout.partition_bytes.ravel()[held], self._wire_bytes[held]
        hops = repeated(message_times(machine, *self._ends, wire), 1, *self._handling(dense, wire))
        usage = self._routes.usage
        if not (self._form.follows and can_follow(self._routes)):
            hops, usage = replace(hops, flight=hops.flight * self._stretch()), Usage.of([])
        yield computations[0]
        for step, following in enumerate([*computations[1:], None]):
            meanwhile = following if slices > 1 else None
            yield exchanging(machine, self._ends, usage, hops[step], meanwhile)
            if following and slices == 1:
                yield following

    def _stretch(self) -> Floats:
        """How many times longer each hop's flight is, when all hops share the links."""
        routes, hop = self._routes, self._even_hop[self._routes.kept]
        usage, flights = routes.usage, hop.flight.copy()
        loads = routes.weight * usage.loads(hop.carried_bytes)
        busy = self._form.links.busy_seconds(loads, np.bincount(usage.links))
        np.maximum.at(flights, usage.flows, busy[usage.links])
        stretch = np.divide(flights, hop.flight, out=np.ones(len(flights)), where=hop.flight > 0)
        return np.interp(self._ends[0], routes.kept, stretch)


def _least_seconds(machine: Machine, setting: Setting, iterations: int) -> float:
    kernels, ring, work = (
        least_kernel_seconds(machine, setting, 1),
        setting.ring,
        setting.work(0, 1),
    )
    if setting.workers == 1:
        return float(iterations * kernels[0])
    ahead, workers = np.roll(ring, -1), likely_workers(kernels)
    toured = np.unique([0, work.amount.sum(axis=0).argmax()])
    next_of, own, tours = ahead[np.argsort(ring)], np.zeros(len(workers)), np.zeros(len(toured))
    layout, dense = setting.layout, setting.layout.partition_bytes.ravel()
    first = setting.wire.partition_bytes(setting.wire.epoch(0))
    for epoch, count in epoch_spans(setting, iterations):
        sparse = setting.wire.partition_bytes(epoch)
        sizes = dense if sparse is None else sparse
        wire = WireBytes(dense if first is None else first, sizes)
        sent = least_message(machine, workers[:, None], next_of[workers, None], sizes)
        handing, awaited = sent.sending.sum(axis=1), sent.awaited.sum(axis=1)
        handing += coding_seconds(
            machine, layout, (workers[:, None], next_of[workers, None]), dense, wire
        )[0].sum(axis=1)
        handing += coding_seconds(
            machine, layout, (next_of[workers, None], workers[:, None]), dense, wire
        )[1].sum(axis=1)
        together = np.add if layout.slices == 1 else np.maximum
        own += count * (handing + together(kernels[workers], awaited))
        hops = least_message(machine, ring, ahead, sizes[toured, None]).whole
        coding = coding_seconds(
            machine, layout, (ring, ahead), dense[toured, None], wire[toured, None]
        )
        tours += count * (hops + coding[0] + coding[1]).sum(axis=1)
    if setting.offloading is None:
        for place, number in enumerate(toured.tolist()):
            visits = least_long(
                machine, work.kernel, work.amount[:, number], work.rows[:, number], 1
            )
            tours[place] += iterations * visits.sum()
    return float(max(*own, *tours, iterations * on_shared_cores(machine, setting, kernels)))
