"""A whole job as three scripts of sizes: one to load, one per iteration, and one to evaluate."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ..spec.arrays import Floats, Ints
from ..spec.errors import Key
from ..spec.strategy import StrategySpec
from . import operations as op
from .compiler import CompiledScript, Interpreter
from .device import find_device
from .operations import PhaseName, Program
from .products import DeviceMultiplier, HostMultiplier, Multiplier, ProductWork, operand_bytes
from .requests import Requests
from .scratch import Scratch
from .script import Collective, Compute, Lock, Request, SendRecv, Step, Transfer, phase_names
from .script_requests import ScratchStore, requests_of
from .server import Client, Servers, run_with_server

_MAX_ROUNDS = 2_000_000


@dataclass(eq=False)
class ScriptSet:
    """The scripts of `load`, `train` and `evaluate`. A real run gives them scratch data."""

    scripts: Mapping[PhaseName, Sequence[Step]]
    servers: Servers
    node_of: Ints
    seed: int
    real: bool
    strategy: StrategySpec
    """It names the device, or the threads, on which a real run executes matrix products."""
    key: Key
    """The key that makes the scripts as long as they are."""
    _compiled: dict[tuple[PhaseName, bool], CompiledScript] = field(default_factory=dict)

    def compiled(self, phase: PhaseName, native: bool = False) -> CompiledScript:
        if (phase, native) not in self._compiled:
            self._compiled[phase, native] = CompiledScript(
                partial(iter, self.scripts[phase]),
                self.node_of,
                self.real,
                seed=self.seed,
                native=native,
                max_rounds=_MAX_ROUNDS,
                key=self.key,
                requests=self._requests,
            )
        return self._compiled[phase, native]

    @cached_property
    def _requests(self) -> dict[Step, Requests]:
        return requests_of(self.steps, self.servers, self.seed)

    def programs(
        self, processes: Sequence[int], iterations: int, memory_bytes: Floats, native: bool
    ) -> list[Program[Floats]]:
        """Return each process's program, which returns its seconds in each named phase."""
        compiled = {
            each: self.compiled(each, native and self.allows_native) for each in self.scripts
        }
        compiled["train"].as_one_schedule(iterations)  # it may be refused, and takes time to build
        programs = []
        for process in processes:
            scratch = self._scratch(process, int(memory_bytes[process])) if self.real else None
            client = Client(self.servers, process, ScratchStore(scratch) if scratch else None)
            main = self._main(compiled, iterations, client, scratch)
            programs.append(run_with_server(client, main) if self.servers.ranks else main)
        return programs

    def _main(
        self,
        compiled: Mapping[PhaseName, CompiledScript],
        iterations: int,
        client: Client,
        scratch: Scratch | None,
    ) -> Program[Floats]:
        interpreter = Interpreter(client.rank, scratch, client if self.servers.ranks else None)
        if scratch and isinstance(scratch.multiplier, HostMultiplier):
            scratch.multiplier.take_threads()
        for phase, script in compiled.items():
            if self.scripts["load" if phase == "train" else phase]:
                if phase != "load" and self.servers.ranks:
                    yield from client.sync()
                yield op.Enter(phase)
                if self.servers.ranks:  # or a request could reach a server in its old phase
                    yield op.Enter(phase)
            if client.rank < self.servers.workers and phase == "train":
                yield from interpreter.iterations(script, iterations)
            elif client.rank < self.servers.workers:
                yield from interpreter.once(script)
        return np.array([interpreter.phase_seconds[name] for name in self.phase_names])

    def _scratch(self, process: int, memory_bytes: int) -> Scratch:
        sizes = (step.size_bytes.max() for step in self.steps if isinstance(step, Transfer))
        if process >= self.servers.workers:
            return Scratch(max(self.buffer_bytes, memory_bytes))
        works, strategy = self.matrix_works, self.strategy
        multiplier: Multiplier | None = None
        if strategy.device != "cpu":
            device = find_device(strategy.device, process, strategy.device_memory)
            multiplier = DeviceMultiplier(works, process, self.seed, device, memory_bytes)
            memory_bytes = 0
        elif works:
            multiplier = HostMultiplier(works, process, self.seed, strategy.thread_count)
            memory_bytes -= operand_bytes(works, process, on_gpu=False)
        return Scratch(max(self.buffer_bytes, memory_bytes), int(max(sizes, default=0)), multiplier)

    @cached_property
    def matrix_works(self) -> list[ProductWork]:
        """The distinct work of the steps for which a real run executes matrix products."""
        actions = (step.action for step in self.steps if isinstance(step, Compute))
        return list(dict.fromkeys(each for each in actions if isinstance(each, ProductWork)))

    @cached_property
    def steps(self) -> list[Step]:
        """Every distinct step, including those under a lock."""
        listed = dict.fromkeys(step for script in self.scripts.values() for step in script)
        return [inner for step in listed for inner in _with_body(step)]

    @cached_property
    def phase_names(self) -> list[str]:
        return phase_names(self.scripts["train"])

    @cached_property
    def allows_native(self) -> bool:
        """MPI sets up a collective with a blocking call, which all ranks must make in one order."""
        messages = [step for step in self.steps if isinstance(step, SendRecv | Collective)]
        return (
            self.servers.workers == len(self.node_of)
            and len({step.stream for step in messages}) == 1
            and all(step.workers is None for step in messages if isinstance(step, Collective))
        )

    @cached_property
    def buffer_bytes(self) -> int:
        """The largest buffer that any step sends or receives."""
        return max((self._buffer_bytes(step) for step in self.steps), default=0)

    def _buffer_bytes(self, step: Step) -> int:
        match step:
            case Collective(call=call, groups=groups):
                members = groups.size if groups else len(self.node_of)
                return call.buffer_count(members) * call.item_bytes
            case SendRecv() | Request():
                return int(step.size_bytes.max())
            case Lock():
                return step.row_bytes
        return 0

    def file_bytes(self) -> Floats:
        """Return the size of each process's files: the most that a script reads, or writes."""
        volumes = defaultdict[tuple[str, str], Floats](lambda: np.zeros(len(self.node_of)))
        for phase, script in self.scripts.items():
            for outer, count in Counter(script).items():
                for step in _with_body(outer):
                    if isinstance(step, Transfer):
                        workers = step.workers_among(self.servers.workers)
                        volumes[phase, step.way][workers] += count * step.size_bytes
        return np.asarray(np.max([np.zeros(len(self.node_of)), *volumes.values()], axis=0))

    @property
    def is_periodic(self) -> bool:
        """Whether every iteration does the same."""
        return not any(
            step.every > 1 or (isinstance(step, Compute) and step.jitter) for step in self.steps
        )

    def has(self, *kinds: type[Step]) -> bool:
        return any(isinstance(step, kinds) for step in self.steps)

    def effort(self, in_python: bool = False) -> float:
        """Return the cost of simulating one iteration, in messages of a compiled schedule."""
        script, workers = self.compiled("train"), self.servers.workers
        each = op.OPERATION_EFFORT if in_python else 1
        if whole := script.as_one_schedule(1):
            return each * (whole.effort + workers * max(1, len(whole.steps) // 8))
        return sum(
            (each * segment.schedule.effort if segment.schedule else 0)
            + op.OPERATION_EFFORT * min(workers, segment.workers.size)
            for segment in script.segments()
        )


def _with_body(step: Step) -> Iterator[Step]:
    yield step
    if isinstance(step, Lock):
        yield from step.body
