"""What a reader found in a file. None stands for what the file does not say.

The lines and elements of a file to import, as named values that know their place.

Names of nodes and switches: made safe, sorted, and folded into host lists.

Makes one site of several files: at most one with the network, and any with nodes' figures.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...spec.accelerators import Accelerator
from ...spec.cluster import MAX_NODES
from ...spec.errors import InputError, suggestion
from ...spec.files import read_text
from ...spec.network import Network, WithinNode
from ...spec.units import parse_bytes, parse_count

T = TypeVar("T")

_MAX_FILE_BYTES, _MAX_LINES = 50 * 10**6, 2**20
_PAIR = re.compile(r'(\w++)\s*+[-+*/]?=\s*+(?:"([^"]*+)"(?!\S)|(\S++))|(\S++)')


@dataclass
class Record:
    values: dict[str, str]
    where: str

    def error(self, problem: str) -> InputError:
        return InputError(problem, where=self.where)

    def __getitem__(self, name: str) -> str:
        if name not in self.values:
            raise self.error(f"this entry needs the attribute {name}")
        return self.values[name]

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name) or default

    def parsed(self, name: str, parse: Callable[[str], T], default: str = "") -> T:
        try:
            return parse(self.get(name, default) or self[name])
        except ValueError as error:
            raise self.error(f"{name}: {error}") from None

    def optional(self, name: str, parse: Callable[[str], T]) -> T | None:
        return self.parsed(name, parse) if self.get(name) else None

    def one_of(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        if (value := self.get(name, choices[0]).upper()) not in choices:
            raise self.error(f"{name}: found '{self[name]}', expected one of {', '.join(choices)}")
        return value

    def allow_only(self, known: Collection[str]) -> None:
        for name in self.values:
            if name not in known:
                raise self.error(f"unknown key '{name:.40}'; {suggestion(name, known)}")

    def define(self, name: str, value: T, table: dict[str, T], things: str) -> None:
        if name in table:
            raise self.error(f"two {things} are called {name}")
        table[name] = value

    def look_up(self, name: str, table: Mapping[str, T], thing: str) -> T:
        if name not in table:
            raise self.error(f"there is no {thing} '{name}'; {suggestion(name, table)}")
        return table[name]


def read_source(path: Path) -> str:
    text = read_text(path, _MAX_FILE_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    if text.count("\n") > _MAX_LINES:
        raise InputError(f"a file to import may have {_MAX_LINES:,} lines at most", where=str(path))
    return text


def parse_pairs(line: str, where: str, expected: str) -> Record:
    """Read a line such as `Name=a Reason="no power"`. The keys come in lower case."""
    record = Record({}, where)
    for pair in _PAIR.finditer(line):
        key, quoted, plain, stray = pair.groups("")
        if stray:
            raise record.error(f"found {stray[:40]!r}, expected {expected}")
        if key.lower() in record.values:
            raise record.error(f"this line gives {key} twice")
        record.values[key.lower()] = quoted or plain
    return record


_NUMBER = re.compile(r"[0-9]{1,18}")
_LONGEST_RUN = 2**16  # python-hostlist expands 100,000 names from one pair of brackets at most


def plain_name(text: str) -> str:
    """Without the characters that mean something in a host list."""
    return re.sub(r"[\s,\[\]]+", "_", text.strip()) or "_"


def unused_name(name: str, *taken: Container[str]) -> str:
    candidate, number = name, 1
    while any(candidate in names for names in taken):
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def natural_key(name: str) -> str:
    """Sorts node2 before node10."""
    return _NUMBER.sub(lambda number: number[0].zfill(18), name.lower())


def few(names: Iterable[str]) -> str:
    """The start of a list, for a sentence."""
    listed = list(dict.fromkeys(names))
    if len(listed) <= 6:
        return ", ".join(listed)
    return f"{', '.join(listed[:4])} and {len(listed) - 4:,} more"


def fold_hosts(names: Sequence[str]) -> str:
    """A host list that expands to `names` in their order, which hostlist's own folding loses."""
    return ",".join(_runs(names))


def _runs(names: Sequence[str]) -> Iterator[str]:
    start = 0
    while start < len(names):
        first, numbers = names[start], list[str]()
        for digits in _NUMBER.finditer(first):
            prefix, suffix = first[: digits.start()], first[digits.end() :]
            if len(numbers := _numbers_between(prefix, suffix, names, start)) > 1:
                yield f"{prefix}[{_ranges(numbers)}]{suffix}"
                break
        else:
            yield first
        start += max(1, len(numbers))


def _numbers_between(prefix: str, suffix: str, names: Sequence[str], start: int) -> list[str]:
    numbers = []
    for index in range(start, min(len(names), start + _LONGEST_RUN)):
        name = names[index]
        middle = name[len(prefix) : len(name) - len(suffix)]
        if prefix + middle + suffix != name or not _NUMBER.fullmatch(middle):
            break
        numbers.append(middle)
    return numbers


def _ranges(numbers: Sequence[str]) -> str:
    """A range is padded with zeros to the width of its first number."""
    spans = [[numbers[0], numbers[0]]]
    for number in numbers[1:]:
        first, last = spans[-1]
        if number == str(int(last) + 1).zfill(len(first)):
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)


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


def combine(sites: dict[Path, Site]) -> Site:
    """The file with the network goes first and sets the nodes' order, wherever the user put it."""
    paths = sorted(sites, key=lambda path: not sites[path].has_network)
    for one, other in itertools.combinations(paths, 2):
        _refuse_conflicts(sites[one], sites[other], one, other)
    named = {path: set(sites[path].hosts) for path in paths if sites[path].hosts}
    whole = sites[paths[0]]
    for site in (sites[path] for path in paths[1:]):
        whole.subject = "input"
        whole.notes |= site.notes
        for name, host in site.hosts.items():
            if name in whole.hosts:
                figures = zip(whole.hosts[name], host, strict=True)
                whole.hosts[name] = Host._make(old or new for old, new in figures)
            elif whole.regular or name in whole.switches:
                problem = f"the network of {paths[0]} has no place for a node {name}"
                raise InputError(problem, where=site.places[name])
            else:
                whole.add_host(name, host, site.places[name])
    for path, names in named.items():
        missing = (name for name in whole.hosts if name not in names)
        whole.note_list(f"These nodes are kept, though {path.name} does not name them", missing)
    return whole


def _refuse_conflicts(first: Site, second: Site, one: Path, other: Path) -> None:
    if second.has_network:
        problem = f"this file and {one} both describe the network; give only one of them"
        raise InputError(problem, where=str(other))
    shared = [name for name in second.hosts if name in first.hosts]
    if first.has_network and first.hosts and second.hosts and not shared:
        (known, place), (name, where) = (next(iter(s.places.items())) for s in (first, second))
        problem = f"the files share no node: this one has {name}, and {place} has {known}"
        raise InputError(problem, where=where)
    for name in shared:
        figures = zip(Host._fields, first.hosts[name], second.hosts[name], strict=True)
        for figure, old, new in figures:
            if old and new and old != new:
                problem = f"{name} has {figure} {new!s:.40}, but {first.places[name]} says "
                raise InputError(f"{problem}{old!s:.40}", where=second.places[name])
