"""The analytic estimate of one iteration. docs/explanation/cost-model.md derives its terms."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..program.kernels import Kernel
from ..program.metrics import COUNTERS, TRANSFER_COUNTERS, PhaseMetrics
from ..spec.arrays import Array, Floats
from ..spec.results import Term
from .machine import Machine
from .paths import Stage, compute_stage, longest_path
from .primitives import workers_per_core
from .sharing import Links, Usage, on_cores

MAX_FOLLOWED_WORKERS = 2048
UNEVEN = Term("uneven workers", "compute", "longest path − sum", 0)
_COUNTERS = ("compute_seconds", "lock_wait_seconds", "bytes_sent", "bytes_received")
_ROUNDING = 1e-9


def merged(terms: Iterable[Term]) -> list[Term]:
    """Add up like terms, and drop those that are zero."""
    totals: dict[Term, float] = {}
    for term in terms:
        like = replace(term, seconds=0.0)
        totals[like] = totals.get(like, 0.0) + float(term.seconds)
    return [replace(like, seconds=seconds) for like, seconds in totals.items() if seconds]


@dataclass
class ClosedForm:
    """The terms and counters of one iteration. It starts empty, and each part adds to it."""

    machine: Machine
    terms: list[Term] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    """The rounds through which the longest path is followed."""
    worker_seconds: Floats | None = None
    """Each worker's time, if workers go at their own pace."""
    flow_ends: list[float] = field(default_factory=list)
    phase_seconds: Floats = field(default_factory=lambda: np.zeros(0))
    """Named phases × workers."""
    load: PhaseMetrics = field(default_factory=PhaseMetrics)
    evaluate: PhaseMetrics = field(default_factory=PhaseMetrics)
    """Unlike the other fields, `load` and `evaluate` cover the whole run."""

    def __post_init__(self) -> None:
        self.compute_seconds, self.lock_wait_seconds, self.bytes_sent, self.bytes_received = (
            np.zeros((4, self.machine.workers))
        )
        self.moved = {way: np.zeros(self.machine.workers) for way in TRANSFER_COUNTERS}
        self.links, self.link_loads = Links(self.machine), np.zeros(len(self.machine.capacity))
        self.follows = self.machine.workers <= MAX_FOLLOWED_WORKERS

    def as_phase(self) -> PhaseMetrics:
        moved = {TRANSFER_COUNTERS[way]: sizes for way, sizes in self.moved.items()}
        counts = [(vars(self) | moved)[name].sum() for name in COUNTERS]
        return PhaseMetrics(self.seconds, np.array(counts))

    @property
    def seconds(self) -> float:
        return float(sum(term.seconds for term in self.terms))

    def total_terms(self, iterations: int) -> list[Term]:
        return merged(replace(term, seconds=term.seconds * iterations) for term in self.terms)

    def add(
        self, part: ClosedForm, times: float, phase: str | None = None, weight: float = 1.0
    ) -> None:
        """Add a part's counters and its weighted terms, `times` over, but not its stages."""
        for name in (*_COUNTERS, "link_loads"):
            getattr(self, name)[:] += times * getattr(part, name)
        for way, sizes in part.moved.items():
            self.moved[way] += times * sizes
        prefix = f"{phase}: " if phase else ""
        self.terms += [
            replace(term, part=prefix + term.part, seconds=weight * times * term.seconds)
            for term in part.terms
        ]

    def follow(self, stage: Stage) -> None:
        if self.follows:
            self.stages.append(stage)

    def carry(self, usage: Usage, amounts: Floats) -> None:
        loads = usage.loads(amounts)
        self.link_loads[: len(loads)] += loads

    def carry_traffic(self, kernel: Kernel, amount: Array, rows: Array) -> None:
        """Count each worker's call of a kernel on the link of its memory."""
        machine = self.machine
        if kernel.accesses and not machine.runs_off_host(0, kernel):
            moved = machine.memory.bytes_moved(np.arange(machine.workers), kernel, amount, rows)
            self.carry(Usage.of(machine.memory.link), moved)

    def work(self, seconds: Floats, on_core: bool, jitters: Sequence[float] = ()) -> Stage:
        """Count each worker's computation, and return its stage."""
        machine = self.machine
        self.compute_seconds += seconds
        if on_core:
            self.carry(
                on_cores(machine, np.arange(machine.workers)), seconds / workers_per_core(machine)
            )
        return compute_stage(machine, seconds, on_core, jitters)

    def follow_path(self, iterations: int, term: Term = UNEVEN) -> None:
        """Add a term for the difference between the longest path and the sum of the terms."""
        if self.follows:
            self.worker_seconds = longest_path(self.machine, self.stages, iterations) / iterations
            self.adjust_to(float(self.worker_seconds.max()), term)
        self.stages = []

    def adjust_to(self, seconds: float, term: Term) -> None:
        """Add a term, of either sign, that brings the sum to `seconds`."""
        if abs(difference := seconds - self.seconds) > _ROUNDING * seconds:
            self.terms.append(replace(term, seconds=difference))

    def respect_busiest_link(self) -> None:
        """Lengthen the iteration to the time for which any one link, disk or processor is busy."""
        busy = self.links.busy_seconds(self.link_loads)
        if (excess := busy.max() - self.seconds) <= 0:
            return
        if busy.argmax() in self.machine.processors:
            term = Term("busiest processor", "compute", "all its work, beyond the rest", 0)
        elif busy.argmax() in self.machine.links.ranges["memory"]:
            term = Term("busiest memory", "memory", "all its bytes / B, beyond the rest", 0)
        else:
            term = Term("busiest link", "bandwidth", "all its bytes × β, beyond the rest", 0)
        self.adjust_to(float(busy.max()), term)
        if self.worker_seconds is not None:
            self.worker_seconds = self.worker_seconds + excess
