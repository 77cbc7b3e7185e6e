"""The estimate of a training job whose kernels run on devices.

The steps of each call are priced in seconds. The strategy's own estimate treats those as its
computation, and its `update` term is then split into their parts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..cost.closed_form import ClosedForm
from ..cost.hockney import brief_seconds, device_seconds
from ..cost.machine import Machine
from ..program import rows
from ..program.kernels import ELAPSED, Work
from ..program.offload import Offloading
from ..program.operations import Way
from ..program.script import Compute, Transfer
from ..spec.arrays import Array, Floats
from ..spec.results import Term
from .offloading import RECOUNT, UPDATE, DeviceScripts
from .setting import Setting

_UNITS = Term(UPDATE.part, "compute", UPDATE.formula, 0)
_SETS = Term("sets", "compute", "sets × the fill or barrier of each", 0)
_LAUNCHES = Term("launches", "compute", "calls × launch", 0)
_RECOUNT = Term(RECOUNT.part, "compute", RECOUNT.formula, 0)
_PACKING = Term("packing", "compute", "2 × rows copied, on the host", 0)
_COPIES = Term("device copies", "copy", "latency + bytes / link, each way", 0)
_TERMS = (_UNITS, _SETS, _LAUNCHES, _RECOUNT, _PACKING, _COPIES)


def _copy_seconds(machine: Machine, worker: int, way: Way, size_bytes: Array) -> Floats:
    """Workers that share a device are assumed to copy at the same time."""
    path = machine.transfer_path(worker, way)
    per_byte = path.processor_seconds_a_byte * machine.slowdown[worker]
    if path.link is not None:
        per_byte = machine.accelerators.sharers[worker] / machine.capacity[path.link]
    return np.asarray((path.latency_seconds + per_byte * size_bytes) * (size_bytes > 0))


def _piece_seconds(
    scripts: DeviceScripts, machine: Machine, piece: int, moved: dict[Way, Floats]
) -> dict[Term, Floats]:
    """Return each term's seconds as workers × calls, and add the bytes copied to `moved`."""
    setting, workers, copied = scripts.setting, range(scripts.workers), scripts.copied_rows[piece]
    calls, layout = copied.shape[1], setting.layout
    seconds: dict[Term, Floats] = {term: np.zeros((len(workers), calls)) for term in _TERMS}
    if not setting.stays_on_device:
        kernel, size = layout.row_kernel(rows.STORE), copied * layout.row_bytes
        seconds[_PACKING] += 2 * brief_seconds(machine, np.c_[workers], kernel, size)
    # What a piece does only once is spread over its calls.
    steps = [(step, 1 / calls) for step in (*scripts.begin(), *scripts.end(piece))]
    for step, share in [*steps, *((step, 1) for step in scripts.update(piece, slice(None)))]:
        if isinstance(step, Transfer):
            sizes = np.c_[step.size_bytes]
            moved[step.way] += sizes.sum(axis=1)
            for worker in workers:
                each = _copy_seconds(machine, worker, step.way, sizes[worker % len(sizes)])
                seconds[_COPIES][worker] += share * each
        elif isinstance(step, Compute):
            amounts, sets = np.c_[step.amount], np.c_[step.rows]
            for index, worker in enumerate(step.workers_among(len(workers)).tolist()):
                price = partial(device_seconds, machine, worker, step.kernel)
                if step.label == RECOUNT:
                    seconds[_RECOUNT][worker] = share * price(amounts[index % len(amounts)], 0, 1)
                else:
                    seconds[_UNITS][worker] = price(amounts[index % len(amounts)], 0, 0)
                    seconds[_SETS][worker] = price(0, sets[index % len(sets)], 0)
                    seconds[_LAUNCHES][worker] = price(0, 0, 1)
    return seconds


def offloaded_form(
    setting: Setting,
    offloading: Offloading,
    machine: Machine,
    form_of: Callable[[Setting], ClosedForm],
) -> ClosedForm:
    """Return the estimate that `form_of` makes when the devices do the computing."""
    workers, devices, pieces = setting.workers, machine.accelerators, setting.sizes.demand
    alike = len(devices.models) == max(len(piece.amount) for piece in pieces) == 1
    alike &= np.ptp(devices.sharers) == np.ptp(machine.slowdown[:workers]) == 0
    scripts = DeviceScripts(setting, offloading, 1 if alike else workers)
    moved: dict[Way, Floats] = {"upload": np.zeros(workers), "download": np.zeros(workers)}
    works, totals = [], {term: np.zeros(workers) for term in _TERMS}
    for piece in range(len(pieces)):
        parts = _piece_seconds(scripts, machine, piece, moved)
        seconds = np.sum(list(parts.values()), axis=0)
        works.append(Work(ELAPSED, seconds, np.zeros_like(seconds)))
        for term, each in parts.items():
            totals[term] += each.sum(axis=1)
    form = form_of(replace(setting, team_work=lambda _, piece, span: works[piece]))
    for way, size_bytes in moved.items():
        form.moved[way][:workers] += size_bytes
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
