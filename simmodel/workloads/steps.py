"""The `steps` workload: resolves the steps and formulas of a scenario file into scripts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..cost import nccl
from ..cost.kernels import reference_calibration
from ..cost.machine import Machine
from ..program import script
from ..program.collectives import Call
from ..program.kernels import BUFFER_ADD, BUFFER_COPY, BURN, Kernel
from ..program.memory_traffic import of_named
from ..program.operations import PhaseName
from ..program.patterns import segment_count
from ..program.schedule import NOBODY, Groups
from ..program.script import DISK, NETWORK, Label, Step
from ..program.script_set import ScriptSet
from ..program.server import Servers
from ..protocols import Kind, Mode
from ..spec.arrays import Array, Floats, Ints
from ..spec.errors import InputError, Key, dotted, suggestion
from ..spec.formulas import DIMENSIONLESS, FLOP, SIZE, TIME, Dimension, Quantity, parse_formula
from ..spec.host import require_memory
from ..spec.seeds import derived_seed
from ..spec.steps import ComputeTime, Locks, StepSpec, StepsSpec
from ..spec.strategy import StrategySpec
from .scaling import StepsScaling
from .step_work import StepWork

_MAX_SEGMENTS = _MAX_STEPS = 100_000
_MAX_ROWS = 10**7
_MAX_VALUE, _MAX_WORK = 2.0**53, 1e30
_BYTES_PER_WORKER_AND_STEP = 100
_KEY_OF_PHASE: dict[PhaseName, str] = {"load": "load", "train": "steps", "evaluate": "evaluate"}


@dataclass(frozen=True)
class _Scope:
    """A place in the file: its key, the names that formulas may use there, and who is there.

    A value that differs between workers has one number for each of `workers`.
    """

    key: Key
    names: Mapping[str, Quantity]
    workers: Ints
    used_names: set[str] = field(default_factory=set)
    phase: str | None = None
    every: int = 1
    stream: str | None = None

    def at(self, *key: str | int) -> _Scope:
        return replace(self, key=(*self.key, *key))

    def among(self, chosen: Array) -> _Scope:
        """Return the scope of those of its workers for which `chosen` is true."""
        names = {
            name: replace(each, value=each.value[chosen]) if np.ndim(each.value) else each
            for name, each in self.names.items()
        }
        return replace(self, names=names, workers=self.workers[chosen])

    def error(self, problem: str) -> InputError:
        return InputError(problem, key=self.key)

    def quantity(self, text: str, dimension: Dimension | None) -> Quantity:
        formula = parse_formula(text)
        self.used_names.update(formula.names)
        try:
            return formula.of(self.names, dimension)
        except ValueError as error:
            raise self.error(str(error)) from None

    def values(self, written: float | str, dimension: Dimension, least: float = 0) -> Floats:
        value = self.quantity(written, dimension).value if isinstance(written, str) else written
        values = np.atleast_1d(np.asarray(value, float))
        if values.min() < least or values.max() > _MAX_VALUE:
            found = values.min() if values.min() < least else values.max()
            raise self.error(f"'{written}' comes to {found:g}, expected {least:g} to 9e15")
        return values

    def work(self, written: float | str | None, dimension: Dimension) -> Floats:
        """Return FLOP or bytes, which may be written without their unit."""
        found = self.quantity(text := str(written or 0), None)
        if found.dimension != DIMENSIONLESS:
            found = self.quantity(text, dimension)
        values = np.atleast_1d(np.asarray(found.value, float))
        if len(wrong := values[(values < 0) | (values > _MAX_WORK)]):
            raise self.error(f"'{written}' comes to {wrong[0]:g}, expected 0 to {_MAX_WORK:g}")
        return values

    def sizes(self, written: int | str) -> Ints:
        return np.rint(self.values(written, SIZE)).astype(np.int64)

    def integers(self, written: int | str, least: float = -_MAX_VALUE) -> Ints:
        values = self.values(written, DIMENSIONLESS, least)
        if len(broken := values[~np.isclose(values, np.rint(values), rtol=1e-12)]):
            hint = "expected a whole number; ceil() and floor() round"
            raise self.error(f"'{written}' comes to {broken[0]:g}, {hint}")
        return np.rint(values).astype(np.int64)

    def common(self, values: Array) -> Any:
        if (values != values[0]).any():
            raise self.error("this must be the same for all workers")
        return values.item(0)

    def count(self, written: int | str, least: int = 1) -> int:
        return int(self.common(self.integers(written, least)))


class Steps:
    """A job's steps on its machine. The processes after the workers, if any, only serve."""

    def __init__(
        self,
        spec: StepsSpec,
        seed: int,
        ring: Ints,
        machine: Machine,
        mode: Mode,
        strategy: StrategySpec,
    ) -> None:
        self._spec, self._machine = spec, machine
        self._work, self._on_device = StepWork(machine, mode, strategy), strategy.device != "cpu"
        self._predicts_nccl = not mode.runs_here and machine.direct
        self._workers, self._place_in_ring = len(ring), np.argsort(ring)
        self._is_taken: dict[Key, bool] = {}
        """Whether each `only` has ever selected a worker."""
        servers = list(range(len(ring), machine.workers)) or ring.tolist()
        counts = {"workers": len(ring), "servers": len(servers)}
        names = {name: Quantity(np.float64(count)) for name, count in counts.items()}
        names["worker"] = Quantity(np.arange(len(ring), dtype=float))
        self._scope = scope = _Scope(("workload",), names, np.arange(len(ring)))
        for name, written in (spec.let or {}).items():
            names[name] = scope.at("let", name).quantity(str(written), None)
        self.scripts = ScriptSet(
            {
                phase: self._listed(getattr(spec, key) or (), scope.at(key))
                for phase, key in _KEY_OF_PHASE.items()
            },
            Servers(servers if spec.uses_servers else [], len(ring)),
            machine.node_of,
            derived_seed(seed, "step jitter"),
            mode.has_data,
            strategy,
            ("workload", "steps"),
        )
        self.memory_bytes = np.full(machine.workers, float(self.scripts.buffer_bytes))
        """Each process's peak: a worker's as stated, and otherwise the largest buffer."""
        self.memory_bytes[len(ring) :] /= len(servers)
        if spec.memory is not None:
            self.memory_bytes[: len(ring)] = scope.at("memory").sizes(spec.memory)

    def notes(self, iterations: int) -> Iterator[str]:
        steps = list(self._spec.all_steps())
        yield from self._work.notes()
        precisions = {step.compute.precision for step in steps if step.compute}
        if not self._on_device and precisions & {"bf16", "fp16"}:
            yield "A processor computes in fp32, whatever precision a step names."
        for name in self._spec.let or ():
            if name not in self._scope.used_names:
                yield f"workload.let.{name} has no effect: no formula uses it."
        for key, is_taken in self._is_taken.items():
            if not is_taken:
                yield f"{dotted(key)} selects no worker, so its step is never taken."
        if any(step.algorithm == "native" for step in steps):
            yield (
                "algorithm: native is the MPI library's own under the mpi executor, where "
                "its bytes cannot be counted. Elsewhere it is auto, priced by the library's fit "
                "where the cluster was calibrated from logs."
                if self.scripts.allows_native
                else "algorithm: native is auto in a job that has dedicated servers, messages on "
                "several streams, or a collective with `only`."
            )
        if any(step.every > iterations for step in steps):
            yield "A step whose `every` is more than the iterations is never taken."
        if any(step.wait for step in steps) and not self._spec.overlaps:
            yield "wait has no effect: no step overlaps."

    def _listed(self, specs: Sequence[StepSpec], scope: _Scope) -> list[Step]:
        steps: list[Step] = []
        for index, spec in enumerate(specs):
            steps += self._repeated(spec, scope.at(index))
            _require_few(len(steps), scope.at(index))
        return steps

    def _repeated(self, spec: StepSpec, scope: _Scope) -> list[Step]:
        if scope.key[1] != "steps" and (spec.phase or spec.every > 1):
            key = "phase" if spec.phase else "every"
            raise scope.at(key).error(f"applies in training only, and not in {scope.key[1]}")
        scope = replace(
            scope,
            phase=spec.phase or scope.phase,
            every=math.lcm(spec.every, scope.every),
            stream=spec.stream or scope.stream,
        )
        if not spec.changed("repeat"):
            return self._once(spec, scope)
        count, steps = scope.at("repeat").count(spec.repeat, least=0), list[Step]()
        for number in range(count):
            names = {**scope.names, spec.counter: Quantity(np.float64(number))}
            inner = replace(scope, names=names, used_names=set())
            steps += (once := self._once(spec, inner))
            scope.used_names.update(inner.used_names - {spec.counter})
            _require_few(max(1, len(once)) * count, scope.at("repeat"))
            if spec.counter not in inner.used_names:
                return once * count
            if not number:
                needed = _BYTES_PER_WORKER_AND_STEP * self._workers * len(once) * count
                purpose = "writing out each repeat for each worker"
                require_memory(needed, purpose, key=scope.at("repeat").key)
        return steps

    def _once(self, spec: StepSpec, scope: _Scope) -> list[Step]:
        if spec.only is not None:
            chosen = self._selected(spec.only, at := scope.at("only"))
            self._is_taken[at.key] = self._is_taken.get(at.key) or bool(chosen.any())
            if not chosen.any():
                return []
            scope = scope.among(chosen)
        steps = self._listed(spec.steps, scope.at("steps")) if spec.steps else self._of(spec, scope)
        return [self._lock(spec.lock, steps, scope.at("lock"))] if spec.lock else steps

    def _selected(self, only: int | str | tuple[int | str, ...], scope: _Scope) -> Array:
        """Return, for each worker of the scope, whether `only` selects it."""
        chosen = np.zeros(len(scope.workers), bool)
        for item in only if isinstance(only, tuple) else (only,):
            ends = [end.strip() for end in str(item).split("..")]
            if len(ends) > 1:
                first, last = (self._worker_numbers(end, scope) for end in ends)
                if _is_constant(ends[0], scope) and _is_constant(ends[1], scope) and first > last:
                    raise scope.error(f"the range '{item}' is empty; put the lower number first")
                chosen |= (first <= scope.workers) & (scope.workers <= last)
            elif (found := scope.quantity(ends[0], DIMENSIONLESS)).is_condition:
                chosen |= found.value != 0
            elif "worker" in parse_formula(ends[0]).names:
                problem = f"'{item}' is a number that differs between workers; "
                raise scope.error(problem + "write a condition, such as worker % 2 == 1")
            else:
                chosen |= np.isin(scope.workers, self._worker_numbers(ends[0], scope))
        return chosen

    def _worker_numbers(self, text: str, scope: _Scope) -> Ints:
        """A formula may come to a number beyond the workers, but a constant may not."""
        numbers = scope.integers(text)
        if _is_constant(text, scope) and not 0 <= numbers[0] < self._workers:
            hint = "; write a range as 0..3" if "-" in text[1:] else ""
            problem = f"found {numbers[0]}, but the workers are 0 to {self._workers - 1}"
            raise scope.error(problem + hint)
        return numbers

    def _placed(self, scope: _Scope, workers: Ints | None = None) -> dict[str, Any]:
        """Return the fields that say who takes a step, and when."""
        workers = scope.workers if workers is None else workers
        some = workers if len(workers) < self._workers else None
        return {"workers": some, "phase": scope.phase, "every": scope.every}

    def _of(self, spec: StepSpec, scope: _Scope) -> list[Step]:
        """Return the script's steps for one action."""
        here, fields = scope.at(action := spec.action), self._placed(scope)
        if spec.compute:
            fields |= {"workers": scope.workers, "jitter": spec.jitter}
            return [self._compute(spec.compute, here, fields)]
        if spec.wait:
            return [script.Wait(stream=self._awaited_stream(spec.wait, here), **fields)]
        sizes = here.sizes(0 if spec.barrier else getattr(spec, action))
        fields["overlap"] = spec.overlap or scope.stream is not None
        fields["stream"] = scope.stream or (DISK if action in ("read", "write") else NETWORK)
        if action in ("read", "write"):
            label = Label(action, "bytes / D")
            fields["is_input"] = action == "read" and scope.key[:2] == ("workload", "load")
            return [
                script.Transfer(label, "read" if action == "read" else "write", sizes, **fields)
            ]
        if action in ("push", "pull"):
            serving = scope.at("serving")
            service = serving.common(serving.values(spec.serving or 0.0, TIME))
            return [
                script.Request("push" if action == "push" else "pull", sizes, service, **fields)
            ]
        if action == "send":
            return list(self._sends(spec, sizes, scope, fields))
        size, groups = here.common(sizes), self._groups(spec, scope)
        if segment_count(size, spec.segment) > _MAX_SEGMENTS:
            raise scope.at("segment").error(f"this makes over {_MAX_SEGMENTS:,} segments")
        if spec.collective:
            call = Call(spec.collective, size, 1, spec.algorithm, spec.segment)
            fields["by_nccl"] = self._predicts_nccl and spec.algorithm in nccl.ALGORITHMS
            return [script.Collective(Label(action), call, groups=groups, **fields)]
        ranks = np.arange(groups.size) if groups.size > 1 else np.array([NOBODY])
        ends = np.roll(ranks, -1), np.roll(ranks, 1)
        return [script.SendRecv(Label(action, "n β"), *ends, sizes[:1], groups=groups, **fields)]

    def _awaited_stream(self, wait: bool | str, scope: _Scope) -> str:
        if not isinstance(wait, str):
            return ""
        if wait not in (known := [*self._spec.streams, NETWORK, DISK]):
            raise scope.error(f"no step is on the stream '{wait}'; {suggestion(wait, known)}")
        return wait

    def _compute(self, compute: ComputeTime, scope: _Scope, fields: dict[str, Any]) -> Step:
        if compute.is_counted:
            flops = scope.at("flops").work(compute.flops, FLOP)
            size_bytes = scope.at("bytes").work(compute.bytes, SIZE)
            return self._work.counted(flops, size_bytes, compute.precision != "fp32", **fields)
        if compute.each is not None:
            return self._work.timed(scope.values(compute.each, TIME), **fields)
        if compute.total is not None:
            seconds = scope.at("total").values(compute.total, TIME) / self._workers
            return self._work.timed(seconds, **fields)
        return self._named_kernel(compute, scope, fields)

    def _named_kernel(self, compute: ComputeTime, scope: _Scope, fields: dict[str, Any]) -> Step:
        """Return a step with a calibrated kernel's time on the reference core, and its traffic."""
        kernel = Kernel(
            str(compute.kernel),
            scope.at("width").count(1 if compute.width is None else compute.width),
            int(scope.at("working_set").sizes(compute.working_set or 0).max()),
        )
        units = scope.at("units").values(compute.units or 0, DIMENSIONLESS)
        rows = scope.at("rows").values(compute.rows or 0, DIMENSIONLESS)
        known = {*self._machine.calibration.kernels, *reference_calibration().kernels}
        if kernel.name not in known:
            hint = suggestion(kernel.name, sorted(known))
            raise scope.at("kernel").error(f"the cluster has no kernel '{kernel.name}'; {hint}")
        rates, busy = self._machine.kernels.rates(kernel), self._machine.busy[scope.workers]
        varying = rates.per_unit * units + rates.per_row * rows
        seconds = np.asarray(rates.per_call + varying * rates.stretch(busy))
        named = replace(
            kernel, accesses=of_named(kernel.name, kernel.width, kernel.working_set_bytes)
        )
        burn = BURN.standing_for(named, units.mean(), rows.mean(), seconds.mean())
        return self._work.on_processor(seconds, burn, **fields)

    def _groups(self, spec: StepSpec, scope: _Scope) -> Groups:
        """Return the groups of a collective or a shift, each in ring order from its root."""
        workers, members = self._workers, scope.workers[None, :]
        if spec.group:
            size = scope.at("group", "size").count(spec.group.size)
            stride = scope.at("group", "stride").count(spec.group.stride)
            if workers % (span := size * stride):
                problem = f"size × stride is {span}, which does not divide the {workers} workers"
                raise scope.at("group").error(problem)
            members = np.arange(workers).reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size)
            chosen = np.isin(members, scope.workers)
            for row in np.flatnonzero(chosen.any(axis=1) & ~chosen.all(axis=1)):
                raise scope.at("group").error(
                    f"this would deadlock: worker {members[row][chosen[row]][0]} would wait for "
                    f"worker {members[row][~chosen[row]][0]}, which is in its group but is left "
                    "out by `only`; select whole groups"
                )
            members = members[chosen[:, 0]]
        if (root := scope.at("root").count(spec.root, least=0)) >= members.shape[1]:
            raise scope.at("root").error(f"the ranks of the group are 0 to {members.shape[1] - 1}")
        place = self._place_in_ring[members]
        onward = (place - place[:, root, None]) % workers
        return Groups(np.take_along_axis(members, np.argsort(onward, axis=1), axis=1))

    def _sends(
        self, spec: StepSpec, sizes: Ints, scope: _Scope, fields: dict[str, Any]
    ) -> Iterator[Step]:
        """Yield rounds of messages. Those with the same sender or receiver go one after another."""
        ends, workers = [], self._workers
        for key in ("source", "destination"):
            written = "worker" if getattr(spec, key) is None else getattr(spec, key)
            ends.append(end := scope.at(key).integers(written))
            if not isinstance(written, str) and end[0] >= workers:
                raise scope.at(key).error(f"the workers are 0 to {workers - 1}")
        pairs = np.array(np.broadcast_arrays(*ends, sizes))
        inside = ((pairs[:2] >= 0) & (pairs[:2] < workers)).all(axis=0)
        pairs = pairs[:, inside & (pairs[0] != pairs[1])]
        pairs = pairs[:, np.unique(pairs[0] * workers + pairs[1], return_index=True)[1]]
        fields = fields | self._placed(scope, np.union1d(scope.workers, pairs[:2]))
        fields["unpacking"] = BUFFER_ADD if spec.add else BUFFER_COPY
        turns = _count_of_earlier(pairs[0]) * workers + _count_of_earlier(pairs[1])
        for turn in np.unique(turns):
            messages = pairs[:, turns == turn]
            members = np.unique(messages[:2])
            senders, receivers = np.searchsorted(members, messages[:2])
            (to, source), sent = np.full((2, len(members)), NOBODY), np.zeros(len(members), int)
            to[senders], source[receivers], sent[senders] = receivers, senders, messages[2]
            groups = Groups(members[None, :])
            yield script.SendRecv(Label("send", "n β"), to, source, sent, groups=groups, **fields)

    def _lock(self, locks: Locks, body: list[Step], scope: _Scope) -> Step:
        if (rows := scope.at("rows").count(locks.rows)) > _MAX_ROWS:
            raise scope.at("rows").error(f"found {rows:,}, expected {_MAX_ROWS:,} at most")
        size = scope.at("size").common(scope.at("size").sizes(locks.size))
        return script.Lock(rows, locks.skew, size, tuple(body), **self._placed(scope))


def _is_constant(text: str, scope: _Scope) -> bool:
    return parse_formula(text).names.isdisjoint(scope.names)


def _count_of_earlier(values: Ints) -> Ints:
    """Return, for each value, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def _require_few(steps: int, scope: _Scope) -> None:
    if steps > _MAX_STEPS:
        raise scope.error(f"this makes over {_MAX_STEPS:,} steps per iteration")


KIND = Kind(lambda spec, seed, _: partial(Steps, spec, seed), "script", scaling=StepsScaling)
