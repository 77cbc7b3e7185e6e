"""The `program` workload: the user's own generator function, written on workers and tables."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from ..cluster.site import site_of
from ..cost.closed_form import ClosedForm
from ..cost.machine import Machine
from ..program.operations import Program
from ..program.worker import Worker, run_on
from ..protocols import Context, Kind
from ..spec.errors import InputError

_KEY = ("workload", "kind")


class UserPrograms:
    """The user's program on every worker. It always has real data, which sizes its messages."""

    flow_bytes: Sequence[int] = ()

    def __init__(self, context: Context) -> None:
        if (program := context.program) is None:
            problem = "kind: program is given from Python, as simulate(scenario, program=…)"
            raise InputError(problem, key=_KEY)
        if not inspect.isgeneratorfunction(program):
            raise InputError("expected a generator function that takes a worker", where="program")
        self._program, self._seed = program, context.scenario.seed
        self.site = site_of(context.scenario)

    def programs(self, processes: Sequence[int], iterations: int) -> list[Program[Any]]:
        workers = (Worker(rank, self.site.workers, iterations, self._seed) for rank in processes)
        return [run_on(worker, self._program) for worker in workers]

    def estimate(self, machine: Machine) -> ClosedForm:
        raise InputError("a program has no closed form; simulate it", key=_KEY)

    def flow_ends(self, returned: Sequence[Any]) -> list[float]:
        return []


KIND = Kind(lambda spec, seed: UserPrograms, "programs", takes_program=True)
