"""The closed form of a script: a sum over its stages, each as long as its slowest worker."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from ..program.collectives.selection import phases
from ..program.schedule import NOBODY, Groups
from ..program.script import Collective, Compute, Repeat, Script, SendRecv, Step, Transfer
from ..spec.results import Term
from .closed_form import ClosedForm, merged
from .collectives import add_collective
from .hockney import brief_seconds, long_seconds
from .machine import Machine
from .paths import carrying, in_step
from .rounds import Routes, add_round, sampled_rounds
from .sharing import Usage


def script_form(script: Script, machine: Machine, iterations: int = 1) -> ClosedForm:
    form = ClosedForm(machine)
    for _, group in itertools.groupby(_sampled(script, machine.workers, 1.0), _pairing):
        stages, times = zip(*group, strict=True)
        match stage := stages[0]:
            case Compute():
                _run(form, stage, times[0])
            case SendRecv():
                _swaps(form, cast(Sequence[SendRecv], stages), sum(times))
            case Transfer():
                add_move(form, stage, times[0])
            case Collective():
                everyone = Groups(np.arange(machine.workers)[None, :])
                listed = phases(stage.call, everyone, machine.node_of)
                add_collective(form, stage.label.part, listed, times[0])
            case Repeat():
                form.follow(in_step(np.arange(machine.workers)[None, :]))
    form.terms = merged(form.terms)
    form.follow_path(iterations)
    form.respect_busiest_link()
    return form


def _sampled(script: Script, workers: int, times: float) -> Iterator[tuple[Step, float]]:
    """Each stage, and how many it stands for. A repeat comes before those that are its sample."""
    for stage in script:
        if not isinstance(stage, Repeat):
            yield stage, times
            continue
        sample, each = sampled_rounds(len(stage.numbers), workers)
        if each > 1:
            yield stage, times
        for index in sample.tolist():
            yield from _sampled(stage.body(stage.numbers[index]), workers, times * each)


def _pairing(counted: tuple[Step, float]) -> object:
    """The pieces of one array go between the same workers, and are summed together."""
    stage = counted[0]
    return (stage.label, id(stage.to)) if isinstance(stage, SendRecv) else object()


def _run(form: ClosedForm, run: Compute, times: float) -> None:
    machine = form.machine
    seconds = long_seconds(machine, run.kernel, run.amount, run.rows)
    seconds = times * seconds * (run.amount + run.rows > 0)
    form.follow(form.work(seconds, run.kernel.footprint is None, [machine.jitter]))
    form.terms.append(Term(run.label.part, "compute", run.label.formula, float(seconds.max())))


def _swaps(form: ClosedForm, pieces: Sequence[SendRecv], times: float) -> None:
    machine, swap = form.machine, pieces[0]
    senders = np.flatnonzero(swap.to != NOBODY)
    receivers = swap.to[senders]
    sizes = np.mean([piece.size_bytes[senders] for piece in pieces], axis=0)
    form.bytes_sent[senders] += times * sizes
    form.bytes_received[receivers] += times * sizes
    if swap.call and (fitted := machine.library.seconds(swap.call)):
        form.terms += machine.library.terms(swap.label.part, swap.call, times)
        form.follow(in_step(swap.call.groups.members, times * fitted))
        return
    handling = (
        brief_seconds(machine, senders, swap.packing, sizes),
        brief_seconds(machine, receivers, swap.unpacking, sizes),
    )
    seconds = add_round(form, Routes(machine, senders, receivers), sizes, handling, times)
    form.terms += seconds.terms(
        swap.label.part, "α a message", swap.label.formula, "copying and adding"
    )


def add_move(form: ClosedForm, move: Transfer, times: float = 1.0) -> None:
    """Workers that share a disk or a bus share its bandwidth."""
    machine, sizes = form.machine, times * move.size_bytes
    form.moved[move.way] += sizes
    if not sizes.any():
        return
    latency, links, a_byte = machine.transfer_paths(move.way)
    before = (times * move.calls * latency + sizes * a_byte * machine.slowdown) * (sizes > 0)
    usage = Usage.of(links)
    form.carry(usage, sizes)
    form.follow(carrying(usage, sizes, before))
    seconds = before.copy()
    seconds[usage.flows] += form.links.busy_seconds(usage.loads(sizes))[usage.links]
    on_disk, label = move.way in ("read", "write"), move.label
    form.terms.append(Term(label.part, "disk" if on_disk else "copy", label.formula, seconds.max()))
