"""The closed form of a training job whose kernels run on devices.

Each call, with its copies, is priced in seconds. The model's own form then treats those as its
computation, and its `update` term is split into what they consist of.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.hockney import brief_seconds, device_seconds
from ..cost.machine import Machine
from ..program import rows
from ..program.kernels import ELAPSED, Kernel, Work
from ..program.offload import Offloading
from ..program.operations import Way
from ..spec.arrays import Floats
from ..spec.results import Term
from .setting import Setting

_UNITS = Term("update", "compute", "W c / P, on the device", 0)
_SETS = Term("sets", "compute", "sets × the fill or barrier of each", 0)
_LAUNCHES = Term("launches", "compute", "calls × launch", 0)
_RECOUNT = Term("recount", "compute", "a launch, and the worker's own counts", 0)
_PACKING = Term("packing", "compute", "2 × rows copied, on the host", 0)
_COPIES = Term("device copies", "copy", "latency + bytes / link, each way", 0)


def _copy_seconds(machine: Machine, workers: range, way: Way, size_bytes: Floats | int) -> Floats:
    paths = [machine.transfer_path(worker, way) for worker in workers]
    a_byte = [
        path.processor_seconds_a_byte * machine.slowdown[worker]
        if path.link is None
        else machine.accelerators.sharers[worker] / machine.capacity[path.link]
        for worker, path in zip(workers, paths, strict=True)
    ]
    return np.asarray(np.c_[[path.latency_seconds for path in paths]] + np.c_[a_byte] * size_bytes)


def _parts(
    setting: Setting, offloading: Offloading, machine: Machine, piece: int
) -> tuple[dict[Term, Floats], Floats]:
    """The seconds of each part, and the bytes of the rows that travel, for workers × calls."""
    sizes, layout = offloading.sizes, setting.layout
    work, count = setting.work(piece, sizes.span), setting.workers
    devices, paces = machine.accelerators, machine.slowdown[:count]
    alike = len(work.amount) == len(devices.models) == 1
    alike &= np.ptp(devices.sharers) == np.ptp(paces) == 0
    workers, calls = range(1 if alike else count), work.amount.shape[1]
    kernels = [offloading.kernel(worker) for worker in workers]

    def on_device(kernels: list[Kernel], amount: Floats, sets: Floats, launches: int) -> Floats:
        return np.array(
            [
                device_seconds(machine, w, kernels[w], amount[w % len(amount)], s, launches)
                for w, s in zip(workers, np.resize(sets, (len(workers), calls)), strict=True)
            ]
        )

    # What a piece does once is spread over its calls.
    zeros, once = np.zeros((1, calls)), np.full(calls, 1 / calls)
    copied = np.rint(work.rows) * (not setting.stays_on_device)
    recounted = zeros + sizes.recount_amount[:, piece, None]
    copies = once * (
        _copy_seconds(machine, workers, "upload", sizes.frozen_bytes)
        + _copy_seconds(machine, workers, "download", sizes.recounted_bytes)
    )
    packing: Floats = zeros
    if not setting.stays_on_device:
        copies += _copy_seconds(machine, workers, "upload", copied * sizes.row_bytes)
        copies += _copy_seconds(machine, workers, "download", copied * sizes.row_bytes)
        kernel = layout.row_kernel(rows.STORE)
        packing = 2 * brief_seconds(machine, np.c_[workers], kernel, copied * layout.row_bytes)
    parts = {
        _UNITS: on_device(kernels, work.amount, zeros, 0),
        _SETS: on_device(kernels, zeros, sizes.sets[piece], 0),
        _LAUNCHES: on_device(kernels, zeros, zeros, 1),
        _RECOUNT: once * on_device([sizes.recount] * len(workers), recounted, zeros, 1),
        _PACKING: packing,
        _COPIES: copies,
    }
    return parts, copied * sizes.row_bytes


def offloaded_form(
    setting: Setting,
    offloading: Offloading,
    machine: Machine,
    form_of: Callable[[Setting], ClosedForm],
) -> ClosedForm:
    sizes, workers = offloading.sizes, setting.workers
    works, totals = [], defaultdict[Term, Floats](lambda: np.zeros(workers))
    moved = np.zeros(workers)
    for piece in range(len(sizes.sets)):
        parts, row_bytes = _parts(setting, offloading, machine, piece)
        seconds = np.sum(np.broadcast_arrays(*parts.values()), axis=0)
        works.append(Work(ELAPSED, seconds, np.zeros_like(seconds)))
        moved += row_bytes.sum(axis=1)
        for term, each in parts.items():
            totals[term] += each.sum(axis=1)
    form = form_of(replace(setting, team_work=lambda _, piece, span: works[piece]))
    form.moved["upload"][:workers] += moved + len(works) * sizes.frozen_bytes
    form.moved["download"][:workers] += moved + len(works) * sizes.recounted_bytes
    form.compute_seconds[:workers] -= totals[_COPIES]
    whole = sum(each.sum() for each in totals.values())
    update = sum(term.seconds for term in form.terms if term.part == "update")
    form.terms = [
        *(
            replace(term, seconds=float(update * each.sum() / whole))
            for term, each in totals.items()
        ),
        *(term for term in form.terms if term.part != "update"),
    ]
    return form
