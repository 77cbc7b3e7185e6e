"""The longest path through `steps`, some of which overlap with the next ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..spec.arrays import Floats
from ..workloads.steps.actions import Entry, Stream
from .machine import Machine
from .paths import Clocks, Stage, longest_path


class StepPath:
    """Stages on the workers' clocks, and on those of the streams that overlap with them."""

    def __init__(self, machine: Machine, phases: list[str]) -> None:
        self._machine, processes = machine, machine.workers
        self._phases, self._stages, self._passes, self._rounds = phases, list[Stage](), 0, 0
        self._streams: dict[Stream, Floats] = {}
        self._since, self.lock_wait_seconds = np.zeros((2, processes))
        self._phase, self.phase_seconds = 0, np.zeros((len(phases), processes))

    def add(self, entry: Entry, stages: Sequence[Stage]) -> None:
        name = entry.phase or "other"
        phase = self._phases.index(name) if name in self._phases else None

        def stage(clocks: Clocks) -> None:
            own = clocks.beside() if entry.overlaps else clocks
            self._join(own.free, entry.streams)
            for inner in stages:
                inner(own)
            if entry.overlaps:
                self._streams[entry.streams[0]] = own.free
            self._phase = phase or 0
            self._charge(clocks.free)

        self._stages.append(stage)
        self._rounds += len(stages)

    def _join(self, clocks: Floats, streams: Sequence[Stream]) -> None:
        for stream in streams:
            np.maximum(clocks, self._streams.pop(stream, 0.0), out=clocks)

    def _charge(self, clocks: Floats) -> None:
        if self._phases:
            self.phase_seconds[self._phase] += clocks - self._since
            self._since[:] = clocks

    def ends(self, iterations: int) -> Floats:
        """When each process ends. The phases and the waits are then those of one iteration."""

        def end(clocks: Clocks) -> None:
            self._join(clocks.free, ("network", "disk"))
            self._charge(clocks.free)
            self._passes += 1
            self.lock_wait_seconds = clocks.locked_out / self._passes

        ends = longest_path(self._machine, [*self._stages, end], iterations, self._rounds)
        self.phase_seconds /= self._passes
        return ends
