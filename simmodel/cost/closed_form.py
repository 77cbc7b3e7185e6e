"""A closed form's terms, for one iteration. docs/explanation/cost-model.md derives them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..program.metrics import COUNTERS, MOVED, PhaseTally
from ..spec.arrays import Floats
from ..spec.results import Term
from .hockney import crowding
from .machine import Machine
from .paths import Stage, longest_path, working
from .sharing import Links, Usage, on_cores

FOLLOWED_WORKERS = 2048
UNEVEN = Term("uneven workers", "compute", "longest path − sum", 0)
_COUNTS = ("compute_seconds", "lock_wait_seconds", "bytes_sent", "bytes_received")
_ROUNDING = 1e-9


def merged(terms: Iterable[Term]) -> list[Term]:
    """Like terms added up, and empty ones left out."""
    totals: dict[Term, float] = {}
    for term in terms:
        like = replace(term, seconds=0.0)
        totals[like] = totals.get(like, 0.0) + float(term.seconds)
    return [replace(like, seconds=seconds) for like, seconds in totals.items() if seconds]


@dataclass
class ClosedForm:
    """Starts empty, and each part of an iteration adds to it."""

    machine: Machine
    terms: list[Term] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    """Through which the longest path is followed."""
    worker_seconds: Floats | None = None
    """Where workers go at their own pace."""
    flow_ends: list[float] = field(default_factory=list)
    phase_seconds: Floats = field(default_factory=lambda: np.zeros(0))
    """Named phases × workers."""
    load: PhaseTally = field(default_factory=PhaseTally)
    evaluate: PhaseTally = field(default_factory=PhaseTally)
    """Unlike all else here, these two are of the whole run."""

    def __post_init__(self) -> None:
        self.compute_seconds, self.lock_wait_seconds, self.bytes_sent, self.bytes_received = (
            np.zeros((4, self.machine.workers))
        )
        self.moved = {way: np.zeros(self.machine.workers) for way in MOVED}
        self.links, self.link_loads = Links(self.machine), np.zeros(len(self.machine.capacity))
        self.follows = self.machine.workers <= FOLLOWED_WORKERS

    def as_phase(self) -> PhaseTally:
        moved = {MOVED[way]: sizes for way, sizes in self.moved.items()}
        counts = [(vars(self) | moved)[name].sum() for name in COUNTERS]
        return PhaseTally(self.seconds, np.array(counts))

    @property
    def seconds(self) -> float:
        return float(sum(term.seconds for term in self.terms))

    def total_terms(self, iterations: int) -> list[Term]:
        return merged(replace(term, seconds=term.seconds * iterations) for term in self.terms)

    def add(self, part: ClosedForm, times: float, phase: str | None = None) -> None:
        """Its terms and its counts, but not its stages."""
        for name in (*_COUNTS, "link_loads"):
            getattr(self, name)[:] += times * getattr(part, name)
        for way, sizes in part.moved.items():
            self.moved[way] += times * sizes
        prefix = f"{phase}: " if phase else ""
        self.terms += [
            replace(term, part=prefix + term.part, seconds=times * term.seconds)
            for term in part.terms
        ]

    def follow(self, stage: Stage) -> None:
        if self.follows:
            self.stages.append(stage)

    def carry(self, usage: Usage, amounts: Floats) -> None:
        loads = usage.loads(amounts)
        self.link_loads[: len(loads)] += loads

    def work(self, seconds: Floats, on_core: bool, jitters: Sequence[float] = ()) -> Stage:
        """Counts each worker's computation, and gives its stage."""
        machine = self.machine
        self.compute_seconds += seconds
        if on_core:
            self.carry(on_cores(machine, np.arange(machine.workers)), seconds / crowding(machine))
        return working(machine, seconds, on_core, jitters)

    def follow_path(self, iterations: int, term: Term = UNEVEN) -> None:
        """Adds, as this term, what the longest path through the stages has more than the sum."""
        if self.follows:
            self.worker_seconds = longest_path(self.machine, self.stages, iterations) / iterations
            self.adjust_to(float(self.worker_seconds.max()), term)
        self.stages = []

    def adjust_to(self, seconds: float, term: Term) -> None:
        """Adds the difference from the sum so far, of either sign, as this term."""
        if abs(difference := seconds - self.seconds) > _ROUNDING * seconds:
            self.terms.append(replace(term, seconds=difference))

    def respect_busiest_link(self) -> None:
        """No iteration is shorter than any one link, disk or processor is busy."""
        busy = self.links.busy_seconds(self.link_loads)
        if (excess := busy.max() - self.seconds) <= 0:
            return
        if busy.argmax() in self.machine.processors:
            term = Term("busiest processor", "compute", "all its work, beyond the rest", 0)
        else:
            term = Term("busiest link", "bandwidth", "all its bytes × β, beyond the rest", 0)
        self.adjust_to(float(busy.max()), term)
        if self.worker_seconds is not None:
            self.worker_seconds = self.worker_seconds + excess
