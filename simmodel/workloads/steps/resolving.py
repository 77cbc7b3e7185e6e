"""From the steps as written to actions, once the workers are known."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ...program.collectives.algorithms import segment_count
from ...program.collectives.selection import Call
from ...program.kernels import Kernel
from ...program.schedule import Groups
from ...spec.arrays import Array, Floats, Ints
from ...spec.errors import InputError, Key
from ...spec.formulas import PLAIN, SIZE, TIME, Dimension, Quantity, parse_formula
from ...spec.host import require_memory
from ...spec.steps import ComputeTime, Locks, StepSpec, StepsSpec
from .actions import Action, Burn, Disk, Entry, Join, Locked, Pairs, Served, Together

Pricing: TypeAlias = Callable[[Kernel, Floats, Floats, Key], Floats]
"""Each worker's seconds for its units and rows of a kernel."""

_MAX_SEGMENTS = _MAX_ENTRIES = 100_000
_MAX_ROWS = 10**7
_BYTES_A_WORKERS_STEP = 100
_MAX_VALUE = 2.0**53


@dataclass(frozen=True)
class _Scope:
    """The names that a formula may use, and the key to blame."""

    names: Mapping[str, Quantity]
    key: Key
    used: set[str]

    def at(self, *key: str | int) -> _Scope:
        return replace(self, key=(*self.key, *key))

    def error(self, problem: str) -> InputError:
        return InputError(problem, key=self.key)

    def quantity(self, text: str, dimension: Dimension | None) -> Quantity:
        formula = parse_formula(text)
        self.used.update(formula.names)
        try:
            return formula.of(self.names, dimension)
        except ValueError as error:
            raise self.error(str(error)) from None

    def each(self, written: float | str, dimension: Dimension, least: float = 0) -> Floats:
        value = self.quantity(written, dimension).value if isinstance(written, str) else written
        values = np.atleast_1d(np.asarray(value, float))
        if values.min() < least or values.max() > _MAX_VALUE:
            found = values.min() if values.min() < least else values.max()
            raise self.error(f"'{written}' comes to {found:g}, expected {least:g} to 9e15")
        return values

    def sizes(self, written: int | str) -> Ints:
        return np.rint(self.each(written, SIZE)).astype(np.int64)

    def wholes(self, written: int | str, least: float = 0) -> Ints:
        values = self.each(written, PLAIN, least)
        if len(broken := values[~np.isclose(values, np.rint(values), rtol=1e-12)]):
            hint = "expected a whole number; ceil() and floor() round"
            raise self.error(f"'{written}' comes to {broken[0]:g}, {hint}")
        return np.rint(values).astype(np.int64)

    def one(self, values: Array) -> Any:
        if (values != values[0]).any():
            raise self.error("this must be the same for all workers")
        return values.item(0)

    def count(self, written: int | str, least: int = 1) -> int:
        return int(self.one(self.wholes(written, least)))


@dataclass(frozen=True)
class Steps:
    spec: StepsSpec
    ring: Ints
    homes: Ints
    """The process of each server."""
    pricing: Pricing

    @property
    def workers(self) -> int:
        return len(self.ring)

    @cached_property
    def _scope(self) -> _Scope:
        given = {"workers": self.workers, "servers": len(self.homes)}
        names = {name: Quantity(np.float64(count)) for name, count in given.items()}
        names["worker"] = Quantity(np.arange(self.workers, dtype=float))
        scope = _Scope(names, ("workload",), set())
        for name, written in (self.spec.let or {}).items():
            names[name] = scope.at("let", name).quantity(str(written), None)
        return scope

    @cached_property
    def parts(self) -> dict[str, list[Entry]]:
        """Of `load`, `steps` and `evaluate`."""
        return {
            part: self._listed(getattr(self.spec, part) or (), self._scope.at(part))
            for part in ("load", "steps", "evaluate")
        }

    @cached_property
    def memory_bytes(self) -> Ints | None:
        stated = self.spec.memory
        return None if stated is None else self._scope.at("memory").sizes(stated)

    def unused_names(self) -> list[str]:
        _ = self.parts, self.memory_bytes
        return [name for name in self.spec.let or () if name not in self._scope.used]

    def actions(self) -> Iterator[Action]:
        """Each once, those under locks too."""
        for action in dict.fromkeys(e.action for part in self.parts.values() for e in part):
            yield action
            yield from action.body if isinstance(action, Locked) else ()

    @cached_property
    def phases(self) -> list[str]:
        """If any step names its phase, those that do not are in `other`."""
        named = dict.fromkeys(entry.phase for entry in self.parts["steps"])
        return list(dict.fromkeys(name or "other" for name in named)) if any(named) else []

    def _listed(self, steps: Sequence[StepSpec], scope: _Scope) -> list[Entry]:
        entries: list[Entry] = []
        for index, step in enumerate(steps):
            entries += self._repeated(step, scope.at(index))
            _require_few(len(entries), scope.at(index))
        return entries

    def _repeated(self, step: StepSpec, scope: _Scope) -> list[Entry]:
        if scope.key[1] != "steps" and (step.phase or step.every > 1):
            key = "phase" if step.phase else "every"
            raise scope.at(key).error(f"applies in training only, and not in {scope.key[1]}")
        if not step.changed("repeat"):
            return self._once(step, scope)
        count, entries = scope.at("repeat").count(step.repeat, least=0), list[Entry]()
        for number in range(count):
            names = {**scope.names, step.counter: Quantity(np.float64(number))}
            inner = _Scope(names, scope.key, set())
            entries += (once := self._once(step, inner))
            scope.used.update(inner.used - {step.counter})
            _require_few(max(1, len(once)) * count, scope.at("repeat"))
            if step.counter not in inner.used:
                return once * count
            if not number:
                needed = _BYTES_A_WORKERS_STEP * self.workers * len(once) * count
                require_memory(
                    needed, "writing out each repeat for each worker", key=scope.at("repeat").key
                )
        return entries

    def _once(self, step: StepSpec, scope: _Scope) -> list[Entry]:
        if step.steps:
            entries = self._listed(step.steps, scope.at("steps"))
        else:
            entries = [Entry(each, overlaps=step.overlap) for each in self._actions(step, scope)]
        if step.lock:
            entries = [Entry(_locked(step.lock, entries, scope.at("lock")))]
        placed = {
            entry: replace(
                entry, phase=entry.phase or step.phase, every=math.lcm(entry.every, step.every)
            )
            for entry in set(entries)
        }
        return [placed[entry] for entry in entries]

    def _actions(self, step: StepSpec, scope: _Scope) -> Sequence[Action]:
        if step.compute:
            return [Burn(self._seconds(step.compute, scope.at("compute")), step.jitter)]
        if step.wait:
            return [Join()]
        here = scope.at(action := step.action)
        sizes = here.sizes(0 if step.barrier else getattr(step, action))
        if action in ("read", "write"):
            return [Disk("read" if action == "read" else "write", sizes)]
        if action in ("push", "pull"):
            serving = scope.at("serving")
            seconds = serving.one(serving.each(step.serving or 0.0, TIME))
            return [Served("push" if action == "push" else "pull", sizes, seconds)]
        if action == "send":
            return self._sends(step, sizes, scope)
        size = here.one(sizes)
        if segment_count(size, step.segment) > _MAX_SEGMENTS:
            raise scope.at("segment").error(f"this makes over {_MAX_SEGMENTS:,} segments")
        call = step.collective and Call(step.collective, size, 1, step.algorithm, step.segment)
        return [Together(call, size, self._groups(step, scope))]

    def _seconds(self, compute: ComputeTime, scope: _Scope) -> Floats:
        if compute.each is not None:
            return scope.each(compute.each, TIME)
        if compute.total is not None:
            return scope.at("total").each(compute.total, TIME) / self.workers
        at = scope.at("working_set")
        kernel = Kernel(
            str(compute.kernel),
            scope.at("width").count(1 if compute.width is None else compute.width),
            int(at.sizes(compute.working_set or 0).max()),
        )
        units = scope.at("units").each(compute.units or 0, PLAIN)
        rows = scope.at("rows").each(compute.rows or 0, PLAIN)
        return self.pricing(kernel, units, rows, scope.at("kernel").key)

    def _groups(self, step: StepSpec, scope: _Scope) -> Groups:
        """Each group in ring order, starting from its root."""
        workers, size, stride = self.workers, self.workers, 1
        if step.group:
            size = scope.at("group", "size").count(step.group.size)
            stride = scope.at("group", "stride").count(step.group.stride)
        if workers % (span := size * stride):
            problem = f"size × stride is {span}, which does not divide the {workers} workers"
            raise scope.at("group").error(problem)
        if (root := scope.at("root").count(step.root, least=0)) >= size:
            raise scope.at("root").error(f"the ranks of the group are 0 to {size - 1}")
        members = np.arange(workers).reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size)
        place = np.argsort(self.ring)[members]
        onward = (place - place[:, root, None]) % workers
        return Groups(np.take_along_axis(members, np.argsort(onward, axis=1), axis=1))

    def _sends(self, step: StepSpec, sizes: Ints, scope: _Scope) -> list[Pairs]:
        """Messages with one sender, or one receiver, go in turn."""
        ends = []
        for key in ("source", "destination"):
            written = "worker" if getattr(step, key) is None else getattr(step, key)
            ends.append(end := scope.at(key).wholes(written, least=-_MAX_VALUE))
            if not isinstance(written, str) and end[0] >= self.workers:
                raise scope.at(key).error(f"the workers are 0 to {self.workers - 1}")
        pairs = np.array(np.broadcast_arrays(*ends, sizes))
        inside = ((pairs[:2] >= 0) & (pairs[:2] < self.workers)).all(axis=0)
        pairs = pairs[:, inside & (pairs[0] != pairs[1])]
        pairs = pairs[:, np.unique(pairs[0] * self.workers + pairs[1], return_index=True)[1]]
        turns = _earlier_alike(pairs[0]) * self.workers + _earlier_alike(pairs[1])
        rounds = (pairs[:, turns == turn] for turn in np.unique(turns))
        return [Pairs(senders, receivers, sent, step.add) for senders, receivers, sent in rounds]


def _earlier_alike(values: Ints) -> Ints:
    """For each, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def _require_few(entries: int, scope: _Scope) -> None:
    if entries > _MAX_ENTRIES:
        raise scope.error(f"this makes over {_MAX_ENTRIES:,} steps an iteration")


def _locked(locks: Locks, entries: list[Entry], scope: _Scope) -> Locked:
    if (rows := scope.at("rows").count(locks.rows)) > _MAX_ROWS:
        raise scope.at("rows").error(f"found {rows:,}, expected {_MAX_ROWS:,} at most")
    body = (entry.action for entry in entries if isinstance(entry.action, Burn | Disk | Served))
    size = scope.at("size")
    return Locked(rows, locks.skew, size.one(size.sizes(locks.size)), tuple(body))
