"""The `mpi` executor, with its ranks on the hosts of a test bed.

What an envelope and the MPI library add to a message, as the bed itself measures it.

What the test bed's interfaces counted while each task trained.
"""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simmodel.cluster.blueprint import Blueprint
from simmodel.program.executor import Progress, Task
from simmodel.program.metrics import Tally
from simmodel.program.operations import Enter, Payload, Program, receive, send
from simmodel.spec.arrays import Floats
from simmodel.spec.errors import InputError

from ..launcher import launch_ranks
from ..mpi import MpiExecutor
from . import network
from .network import HEADER_BYTES, HOST_INTERFACE, NAMESPACES_VARIABLE, inside, interface, recipes

_ROUND_TRIPS, _TAG = 200, 1
_PROBED_BYTES = (0, 1000)
"""A library may frame a message with no data differently."""


@dataclass(frozen=True)
class HeaderProbe:
    """A task in which the first worker and the last exchange messages of one size."""

    workers: int
    size_bytes: int
    name: str = "measuring headers"
    iterations: int = 1

    def warm_up(self) -> None:
        pass

    def programs(self, workers: Sequence[int]) -> list[Program[Any]]:
        return [self._program(worker) for worker in workers]

    def _program(self, worker: int) -> Program[None]:
        last, payload = self.workers - 1, Payload.of(np.zeros(self.size_bytes, np.uint8))
        for _ in range(_ROUND_TRIPS if worker in (0, last) else 0):
            yield from send(last - worker, _TAG, payload)
            yield from receive(last - worker, _TAG)
        yield Enter("evaluate")  # at which the counters are read


def header_probes(blueprint: Blueprint) -> list[HeaderProbe]:
    return [HeaderProbe(1 + blueprint.host_of.index(1), size) for size in _PROBED_BYTES]


def without_headers(blueprint: Blueprint, carried: Floats, tallies: Sequence[Tally]) -> Floats:
    """Of each task's bytes on each link. The last tasks are the probes, and are left out."""
    messages = np.array([_crossings(blueprint, tally) for tally in tallies])
    tasks = len(tallies) - len(_PROBED_BYTES)
    each = carried[tasks:].sum(axis=1) / messages[tasks:].sum(axis=(1, 2))
    return np.asarray(np.maximum(carried - messages @ (each - _PROBED_BYTES), 0)[:tasks])


def _crossings(blueprint: Blueprint, tally: Tally) -> Floats:
    """For each link of the fabric, the messages with no data and those with some."""
    routes = {(route[0].leaves, route[-1].enters): route for route in blueprint.routes}
    crossed = np.zeros((blueprint.links, len(_PROBED_BYTES)))
    for (source, destination, has_data), count in tally.messages.items():
        for hop in routes.get((blueprint.host_of[source], blueprint.host_of[destination]), ()):
            crossed[hop.link, int(has_data)] += count
    return crossed


_READINGS_FILE = "readings"
_SENT_BYTES, _SENT_PACKETS = 9, 10
"""Columns of /proc/net/dev."""


@functools.cache
def _counters() -> list[int]:
    """An open file stays with the namespace in which it was opened."""
    files = []
    for path in os.environ[NAMESPACES_VARIABLE].split():
        with inside(path):
            files.append(os.open("/proc/thread-self/net/dev", os.O_RDONLY))
    return files


def _read(folder: Path, number: int, phase: str) -> None:
    tables = [os.pread(file, 2**16, 0).decode() for file in _counters()]
    with (folder / _READINGS_FILE).open("a") as readings:
        print(json.dumps([number, phase, tables]), file=readings)


@dataclass(frozen=True)
class Metered:
    """A task whose first worker reads all counters as a phase begins."""

    task: Task
    number: int
    folder: Path

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def workers(self) -> int:
        return self.task.workers

    @property
    def iterations(self) -> int:
        return self.task.iterations

    def warm_up(self) -> None:
        self.task.warm_up()

    def programs(self, workers: Sequence[int]) -> list[Program[Any]]:
        programs = self.task.programs(workers)
        if workers[0] == 0:
            _read(self.folder, self.number, "train")
            programs[0] = self._watched(programs[0])
        return programs

    def _watched(self, program: Program[Any]) -> Program[Any]:
        answer = None
        while True:
            try:
                operation = program.send(answer)
            except StopIteration as stop:
                return stop.value
            answer = yield operation
            if isinstance(operation, Enter):
                _read(self.folder, self.number, operation.phase)


def carried_bytes(blueprint: Blueprint, folder: Path, tasks: int) -> Floats:
    """For each task and each link of the fabric: all but the headers of its packets."""
    carried = np.zeros((tasks, blueprint.links))
    readings = [json.loads(line) for line in (folder / _READINGS_FILE).read_text().splitlines()]
    counts = np.diff([_payloads(blueprint, tables) for _, _, tables in readings], axis=0)
    for (number, phase, _), count in zip(readings, counts, strict=False):
        if phase == "train":
            carried[number, [hop.link for hop in blueprint.hops]] += count
    return carried


def _payloads(blueprint: Blueprint, tables: list[str]) -> list[int]:
    rows = {
        (vertex, fields[0]): int(fields[_SENT_BYTES]) - HEADER_BYTES * int(fields[_SENT_PACKETS])
        for vertex, table in enumerate(tables)
        for line in table.splitlines()[2:]
        for fields in [line.replace(":", " ").split()]
    }
    return [rows[hop.leaves, interface(blueprint, hop)] for hop in blueprint.hops]


_PACKAGES = {"ip": "iproute2", "tc": "iproute2", "nsenter": "util-linux", "unshare": "util-linux"}


def _tool(name: str) -> str:
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
    if (found := shutil.which(name, path=path)) is None:
        problem = f"a test bed needs Linux and `{name}`, from the package {_PACKAGES[name]}"
        raise InputError(problem, where="--testbed")
    return found


def isolation() -> list[str]:
    """The start of a command that runs in an empty network namespace, with rights over it."""
    as_root = [["--net"]] * (os.geteuid() == 0)
    for flags in (*as_root, ["--user", "--map-root-user", "--net"]):
        command = [_tool("unshare"), *flags]
        tried = subprocess.run([*command, "true"], capture_output=True, text=True)
        if tried.returncode == 0:
            return command
    raise InputError(
        f"a test bed needs root or user namespaces, and here {tried.stderr.strip()}",
        where="--testbed",
    )


class TestbedExecutor(MpiExecutor):
    """Two are equal if one bed can serve both."""

    def __init__(self, blueprint: Blueprint, notes: tuple[str, ...]) -> None:
        super().__init__()
        self._blueprint, self.notes = blueprint, notes
        self._tools = [_tool(name) for name in ("ip", "tc", "nsenter")]
        self._isolation = isolation()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TestbedExecutor) and other._blueprint == self._blueprint

    def __hash__(self) -> int:
        return hash(self._blueprint)

    def execute(self, tasks: Sequence[Task], progress: Progress) -> list[Tally]:
        with tempfile.TemporaryDirectory(prefix="simmodel-") as name:
            folder = Path(name)

            def start(mpiexec: str, ranks: int, program: list[str]) -> list[str]:
                _require_mpich(mpiexec)
                plan = {
                    "tools": self._tools,
                    "recipes": [asdict(recipe) for recipe in recipes(self._blueprint)],
                    "host_of": self._blueprint.host_of[:ranks],
                    "interface": HOST_INTERFACE,
                }
                (folder / network.PLAN_FILE).write_text(json.dumps(plan))
                builder = [sys.executable, "-P", "-m", network.__name__]
                return [*self._isolation, *builder, name, mpiexec, *program]

            probed: list[Task] = [*tasks, *header_probes(self._blueprint)]
            metered = [Metered(task, number, folder) for number, task in enumerate(probed)]
            tallies = launch_ranks(metered, progress, start)
            carried = carried_bytes(self._blueprint, folder, len(probed))
        counted = without_headers(self._blueprint, carried, tallies)
        for tally, link_bytes in zip(tallies, counted, strict=False):
            tally.link_bytes = link_bytes
        return tallies[: len(tasks)]


def _require_mpich(mpiexec: str) -> None:
    """Open MPI's ranks call their launcher over TCP, which a host with no way out cannot do."""
    told = subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout
    if "HYDRA" not in told:
        problem = f"a test bed needs MPICH, and {mpiexec} is not its launcher"
        raise InputError(f"{problem}; install simmodel's `mpich` extra", where="--testbed")
