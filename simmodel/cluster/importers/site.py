"""What a reader found in a file. None stands for what the file does not say."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ...spec.accelerators import Accelerator
from ...spec.cluster import MAX_NODES
from ...spec.errors import InputError
from ...spec.network import Network, WithinNode
from ...spec.units import parse_bytes, parse_count
from .names import few, plain_name, unused_name

UNLIMITED = 1e15 / 8
"""The bandwidth of a cable that only joins two things, and stands for no real link."""
_MAX_CORES = 2**20


def require_nodes(count: int, where: str) -> None:
    if count > MAX_NODES:
        raise InputError(f"a cluster may have {MAX_NODES:,} nodes at most", where=where)


def parse_cores(value: object) -> int:
    if not 1 <= (cores := parse_count(value)) <= _MAX_CORES:
        raise ValueError(f"found '{value}', expected a whole number from 1 to {_MAX_CORES:,}")
    return cores


def parse_memory(value: object) -> int:
    if not (size := parse_bytes(value)):
        raise ValueError("a node needs more memory than 0 B")
    return size


class Host(NamedTuple):
    cores: int | None = None
    memory_bytes: int | None = None
    speed: float | None = None
    accelerator: Accelerator | None = None


class Cable(NamedTuple):
    tail: str
    head: str
    bandwidth: float | None = None
    latency_seconds: float | None = None
    half_duplex: bool = False


class Backplane(NamedTuple):
    bandwidth: float
    latency_seconds: float = 0.0


@dataclass
class Site:
    subject: str = "file"
    """What the notes call the source."""
    has_network: bool = True
    """False for a file that lists nodes alone."""
    hosts: dict[str, Host] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    """The file and line of each host."""
    switches: dict[str, Backplane | None] = field(default_factory=dict)
    cables: list[Cable] = field(default_factory=list)
    tops: set[str] = field(default_factory=set)
    """The switches that a missing root would join, where the file has levels."""
    regular: Network | None = None
    """Stands in for the cables, where the file itself names a regular network."""
    within_node: WithinNode | None = None
    notes: dict[str, None] = field(default_factory=dict)
    """Sentences in order, each once."""

    def add_host(self, name: str, host: Host, where: str) -> None:
        if name in self.hosts:
            problem = f"two nodes are called {name}; the first is at {self.places[name]}"
            raise InputError(problem, where=where)
        if (host.cores or 0) > _MAX_CORES:
            raise InputError(f"a node may have {_MAX_CORES:,} cores at most", where=where)
        require_nodes(len(self.hosts) + 1, where)
        self.hosts[name], self.places[name] = host, where

    def add_switch(self, name: str, backplane: Backplane | None = None) -> str:
        """Returns a name that is free, so the hosts have to be added first."""
        name = unused_name(plain_name(name), self.hosts, self.switches)
        self.switches[name] = backplane
        return name

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def note_list(self, sentence: str, names: Iterable[str]) -> None:
        """Note the sentence with the first few names after it, if there are any."""
        if listed := few(names):
            self.note(f"{sentence}: {listed}.")
