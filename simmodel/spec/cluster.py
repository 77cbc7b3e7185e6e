"""The schema of a cluster file.

The schemas of node failures, and of the checkpoints that limit their harm.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from .accelerators import Accelerator
from .calibration import Calibration
from .files import write_text
from .network import Network
from .outputs import check_new
from .section import FORMAT_VERSION, KeyProblem, Name, Section, Version
from .units import (
    Bytes,
    Count,
    Index,
    Number,
    Positive,
    Rate,
    Seconds,
    Share,
    parse_count,
    parse_seconds,
    write_seconds,
)
from .yaml_files import to_yaml


def _interval(value: object) -> int | float | str:
    if value == "best":
        return "best"
    text = str(value).strip().removesuffix("iterations").removesuffix("iteration").strip()
    try:
        interval = parse_seconds(text) if text[-1:].isalpha() else parse_count(text)
    except ValueError:
        interval = 0
    if not interval:
        raise ValueError(f"found {value!r}, expected a time such as '10 min', iterations, or best")
    return interval


def _written(interval: int | float | str) -> int | str:
    return write_seconds(interval) if isinstance(interval, float) else interval


class Checkpoints(Section):
    every: Annotated[
        int | float | Literal["best"],
        PlainValidator(_interval, json_schema_input_type=int | str),
        PlainSerializer(_written),
    ]
    """A time, a number of iterations, or `best` for the interval that loses least to failures."""
    takes: Seconds | None = None
    """What one costs in a prediction; by default, writing each worker's state to its disk."""


class Failures(Section):
    mtbf: Annotated[Seconds, Field(gt=0)]
    """The mean time between the failures of one node."""
    restart: Seconds = 0.0
    """From a failure until the job works again."""
    shape: Annotated[Positive, Field(ge=0.3, le=10)] = 1.0
    """Weibull's, of the time between the job's failures. Below 1 they come in bursts."""


if TYPE_CHECKING:
    import pandas as pd

MAX_NODES = 2**20


class Disk(Section):
    bandwidth: Rate
    """Which the node's workers share."""
    latency: Seconds = 0.0
    """Of each request."""


def _host_list(value: object) -> object:
    """The names may also come as a list, or one on each line."""
    if isinstance(value, str) and "\n" in value:
        value = [names for line in value.split("\n") if (names := line.strip(" ,"))]
    return ",".join(map(str, value)) if isinstance(value, list) else value


class NodeGroup(Section):
    """Nodes of one type: `name`0, `name`1, …, or the first `count` of the host list `hosts`."""

    name: Name = "node"
    """The nodes are this and a number. Groups of one name go on counting."""
    hosts: Annotated[Name, BeforeValidator(_host_list)] | None = None
    """Real names, as a host list such as `gpu[01-16],login1`."""
    count: Annotated[Count, Field(le=MAX_NODES)] | None = None
    """How many are available; by default one, or all of `hosts`."""
    cores: Annotated[Count, Field(le=2**20)] = 1
    """Runnable threads beyond these share them."""
    memory: Bytes | None = None
    """A job that needs more does not fit; by default there is no limit."""
    speed: Positive = 1.0
    """Relative to the calibration's core."""
    price_per_hour: Number | None = None
    """Of each node in use, in any currency. A job has no cost unless all its nodes have one."""
    disk: Disk | None = None
    """Each node's own disk."""
    accelerator: Accelerator | None = None
    """Each node's GPUs or FPGAs."""


class Straggler(Section):
    """Computes `slowdown` times slower: a named node, a worker, or nodes drawn from the seed."""

    node: Name | None = None
    """The node of this name."""
    worker: Index | None = None
    """The worker of this number."""
    count: Count | None = None
    """This many of the nodes in use."""
    share: Annotated[Share, Field(le=1)] | None = None
    """This share of the nodes in use."""
    slowdown: Annotated[Positive, Field(ge=1)]
    """How many times longer it computes."""

    @model_validator(mode="after")
    def _names_its_victims(self) -> Self:
        self.require_one_of("node", "worker", "count", "share")
        return self


def _listed(value: object) -> object:
    return [value] if isinstance(value, dict) else value


class Cluster(Section):
    version: Version = FORMAT_VERSION
    """The file's format."""
    description: str | None = None
    """A line for people."""
    assumptions: tuple[str, ...] = ()
    """Figures that nobody measured or looked up. Results repeat them in their notes."""
    single_machine: bool = False
    """Any number of workers share the one node."""
    nodes: Annotated[tuple[NodeGroup, ...], Field(min_length=1), BeforeValidator(_listed)]
    """An entry for each type of node."""
    network: Network = Network()
    """What joins them. It is ideal, unless a calibration says otherwise."""
    stragglers: Annotated[tuple[Straggler, ...], BeforeValidator(_listed)] = ()
    """Nodes or workers that compute more slowly throughout."""
    jitter: Share = 0.0
    """Each computation takes up to this much longer, uniformly. Copies and messages do not."""
    failures: Failures | None = None
    """How often nodes fail, and what that costs."""
    calibration: Calibration | None = None
    """Measured costs, as `simmodel calibrate` writes them."""

    @model_validator(mode="after")
    def _is_not_absurdly_large(self) -> Self:
        if sum(group.count or 1 for group in self.nodes) > MAX_NODES:
            raise KeyProblem("nodes", f"a cluster may have {MAX_NODES:,} nodes at most")
        return self

    @model_validator(mode="after")
    def _lists_hosts_in_slurms_notation(self) -> Self:
        """a;b and a shell's n{1..4} would each be one node. An imported name may be anything."""
        is_typed = not (self.description or "").startswith("Imported from")
        for group in self.nodes if is_typed else ():
            if other := re.search(r"[;，、](?= ?[^\W_])|\{\d+\.\.\d+\}", group.hosts or ""):
                problem = f"found '{other[0]:.60}'; write a host list such as gpu[01-16],login1"
                raise KeyProblem("nodes", problem)
        return self

    def written(self) -> dict[str, Any]:
        """The keys and values of its file."""
        return {"version": self.version} | self.model_dump(mode="json", exclude_defaults=True)

    def to_json(self) -> str:
        return json.dumps(self.written(), indent=1)

    def to_frame(self) -> pd.DataFrame:
        """A row for each group of nodes."""
        import pandas as pd

        return pd.DataFrame(map(vars, self.nodes))

    def save(self, path: str | Path, *, force: bool = False) -> None:
        check_new(path, force)
        write_text(Path(path), to_yaml(self.written()))
