"""The schema of what `calibrate --logs` found: the logs, and the times of library collectives."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .collectives import Collective
from .section import KeyProblem, Section
from .units import Bytes, Count, Index, Number, Rate, Seconds, Share

LibraryName = Literal["mpi", "nccl"]
Evidence = Literal["log", "name", "flag", "assumed"]
TOLERANCE = 0.05
"""A row is reproduced if its prediction is within this share of it."""


class TimeCurve(Section):
    sizes: Annotated[tuple[Bytes, ...], Field(min_length=1)]
    """Of the whole buffer, which for an allgather is the output, from the smallest up."""
    times: tuple[Seconds, ...]
    """One for each size."""

    @model_validator(mode="after")
    def _has_a_time_for_each_size(self) -> Self:
        if list(self.sizes) != sorted(set(self.sizes)):
            raise KeyProblem("sizes", "list each size once, from the smallest up")
        if len(self.times) != len(self.sizes):
            raise KeyProblem("times", f"found {len(self.times)} for {len(self.sizes)} sizes")
        return self

    @property
    def seconds(self) -> dict[int, float]:
        return dict(zip(self.sizes, self.times, strict=True))


class MeasuredJob(TimeCurve):
    """The median times of its repeats."""

    nodes: Count
    """How many nodes it ran on."""


class CollectiveFit(Section):
    """One collective of one library, at one number of ranks a node."""

    collective: Collective
    """The operation that was measured."""
    library: LibraryName = "mpi"
    """Where both have a fit, a job on a device takes NCCL's, and any other MPI's."""
    ranks_per_node: Count = 1
    """The fit serves jobs with half to twice as many."""
    uncertainty: Share = 0.0
    """How far one more measurement of a measured job may lie from the fit, 19 times in 20."""
    holdout_error: Share | None = None
    """The median error when the largest job is predicted from the others; None for one job."""
    jobs: Annotated[tuple[MeasuredJob, ...], Field(min_length=1)]
    """One for each number of nodes, from the smallest up."""
    per_doubling: TimeCurve
    """What twice the nodes add, beyond the time that more bytes spend on the links."""

    @model_validator(mode="after")
    def _jobs_grow(self) -> Self:
        nodes = [job.nodes for job in self.jobs]
        if nodes != sorted(set(nodes)):
            raise KeyProblem("jobs", "list each number of nodes once, from the smallest up")
        return self


class LoggedBenchmark(Section):
    """The runs of one benchmark on one shape of job."""

    name: str
    """The suite and the benchmark."""
    nodes: Count | None = None
    """None where neither the log nor a flag says."""
    ranks: Count | None = None
    """Over all nodes; None where neither the log nor a flag says."""
    counted_by: Evidence | None = None
    """What the nodes and ranks are taken from; None where they are unknown."""
    runs: Count = 1
    """How often it was repeated."""
    use: str
    """What it was fitted to, or `unused`."""


class UnreproducedRows(Section):
    """The rows of one benchmark that the cluster misses for one cause."""

    benchmark: str
    """The suite and the benchmark."""
    why: str
    """The cause."""
    rows: Count
    """How many. A run or a file with no rows counts as one."""
    lines: tuple[str, ...]
    """For each file, its name and the lines, such as `job.out:4-6,9`."""
    smallest: Bytes | None = None
    """The least size among them; None for rows that were not predicted."""
    largest: Bytes | None = None
    """The greatest size among them; None for rows that were not predicted."""
    worst_ratio: Number | None = None
    """Predicted over measured time, at its worst; None for rows that were not predicted."""


class LogFits(Section):
    benchmarks: tuple[LoggedBenchmark, ...] = ()
    """What the logs held, for the record."""
    latency: Seconds = 0.0
    """Of an empty message between two nodes, for the record."""
    bandwidth: Rate | None = None
    """The most that one node's link carries; None where no log left its node."""
    link_bandwidth: Rate | None = None
    """`network.bandwidth` as it stood; a change in that key moves the fits."""
    link_latency: Seconds = 0.0
    """`network.link_latency` as it stood; a change in that key moves the fits."""
    collectives: tuple[CollectiveFit, ...] = ()
    """They price every collective whose algorithm is `auto` or `native`."""
    reproduced: Index = 0
    """How many rows of the latest logs the cluster predicts within 5%, for the record."""
    unreproduced: tuple[UnreproducedRows, ...] = ()
    """All their other rows, for the record."""
