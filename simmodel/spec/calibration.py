"""The schema of a calibration: what kernels, messages and a worker's loop cost.

The schema of what `calibrate --logs` found: the logs, and the times of library collectives.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .accelerators import Processor
from .collectives import Collective
from .section import KeyProblem, Name, Section
from .units import Bytes, Count, Index, Number, Positive, Rate, Seconds, Share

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


MOST_UNCERTAINTY = 1.0
"""A figure with more is too noisy. On an idle virtual machine most have from 0.2 to 0.7."""
DISK = "the disk"
_NAMED_FIGURES = 3


def device_figure(kind: str, kernel: str) -> str:
    return f"{kernel} on {kind}"


def channel_figure(between_nodes: bool) -> str:
    return "messages between nodes" if between_nodes else "messages within a node"


def noise_in_words(figures: Mapping[str, float]) -> str:
    worst = sorted(figures, key=lambda name: -figures[name])[:_NAMED_FIGURES]
    named = ", ".join(f"{name} ±{figures[name]:.0%}" for name in worst)
    more = f" and {len(figures) - len(worst)} more" if len(figures) > len(worst) else ""
    return f"{named}{more}, where the limit is ±{MOST_UNCERTAINTY:.0%}"


class KernelPoint(Section):
    """A kernel's cost at one row width and one working set."""

    width: Count
    """The numbers in a row."""
    working_set: Bytes = 0
    """The memory that the kernel goes over."""
    per_unit: Seconds
    """For each unit of work, such as a token."""
    per_row: Seconds = 0.0
    """For each row that it visits."""


class KernelCurve(Section):
    per_call: Seconds = 0.0
    """Whatever the amount of work."""
    crowding: Positive = 1.0
    """How many times slower it runs when every core of the node is busy."""
    uncertainty: Share = 0.0
    """How far one more measurement may lie from the curve, 19 times in 20."""
    points: Annotated[tuple[KernelPoint, ...], Field(min_length=1)]
    """The costs to interpolate between."""


class MessageRange(Section):
    """The cost of messages from `size` up to the next range's size."""

    size: Bytes = 0
    """The least message of the range."""
    overhead: Seconds = 0.0
    """A delay, beyond the route's latency."""
    efficiency: Positive = 1.0
    """The share of the links' bandwidth that is reached."""
    processor: Seconds = 0.0
    """At each end, for a message of exactly `size`."""
    processor_rate: Rate | None = None
    """At each end, for the bytes beyond `size`."""


class Channel(Section):
    eager_limit: Bytes = 0
    """A larger message moves only once its receive is posted."""
    stream: bool = False
    """As over TCP: a larger one moves at once too, behind others to the same worker."""
    largest: Bytes | None = None
    """The largest message that was measured."""
    uncertainty: Share = 0.0
    """How far one more measurement may lie from the fit, 19 times in 20."""
    ranges: Annotated[tuple[MessageRange, ...], Field(min_length=1)] = (MessageRange(),)
    """Costs by the size of a message, from 0 B up."""

    @model_validator(mode="after")
    def _ranges_ascend(self) -> Self:
        sizes = [entry.size for entry in self.ranges]
        if sizes[0] != 0 or sizes != sorted(set(sizes)):
            raise KeyProblem("ranges", "sizes must start at 0 B and rise")
        return self


class LoopCosts(Section):
    """The thread that steps a process's programs, and moves its messages."""

    shared: bool = False
    """One loop serves all the workers of a node, as in the `threads` executor."""
    own_message: Seconds = 0.0
    """At each end of a message from a worker to itself."""
    lock: Seconds = 0.0
    """To lock and unlock a row of one's own."""
    remote_lock: Seconds = 0.0
    """To do so for another worker, beyond the messages."""
    spawn: Seconds = 0.0
    """To start a program beside another."""
    handoff: Seconds = 0.0
    """To pass a long kernel to its thread, and learn that it has ended."""
    resume: Seconds = 0.0
    """To go on after a long kernel has emptied the caches; at most a quarter of its time."""
    busy_delay: Seconds = 0.0
    """Until the loop notices a message while a long kernel runs."""
    busy_per_megabyte: Seconds = 0.0
    """How much longer a large message takes while such a kernel runs at either end."""
    busy_load: Number = 0.0
    """The share by which the loop's polling lengthens that kernel."""


class DeviceCalibration(Section):
    """Its kernels' curves, and those of copies to and from it."""

    name: str
    """As its driver gives it."""
    processor: Processor
    """What sort of device it is."""
    memory: Bytes | None = None
    """Its capacity."""
    profile: Name | None = None
    """The accelerator that it stands for. Without one, any with such a processor."""
    kernels: dict[str, KernelCurve] = Field(default_factory=dict)
    """By name. `copy.upload` and `copy.download` are its copies."""


class DiskCosts(Section):
    """The disk of the temporary folder, past the system's cache."""

    read: Rate
    """Its bandwidth in reading."""
    write: Rate
    """Its bandwidth in writing."""
    latency: Seconds = 0.0
    """Of each request."""
    uncertainty: Share = 0.0
    """How far one more measurement may lie from these, 19 times in 20."""


class Testbed(Section):
    cores: Count
    """All hosts share these."""
    ranks: Count
    """How many shared them when messages were measured."""


class Calibration(Section):
    host: Name | None = None
    """Where it was measured."""
    processor: str | None = None
    """That machine's."""
    date: str | None = None
    """When it was measured."""
    executor: str | None = None
    """Whose messages were measured."""
    kernels: dict[str, KernelCurve] = Field(default_factory=dict)
    """Each kernel's cost on one core, by name."""
    devices: dict[str, DeviceCalibration] = Field(default_factory=dict)
    """By the name that `strategy.device` gives them."""
    loop: LoopCosts = LoopCosts()
    """What the thread that moves a worker's messages spends."""
    within_node: Channel | None = None
    """Messages between the workers of one node."""
    between_nodes: Channel | None = None
    """Messages between nodes."""
    logs: LogFits | None = None
    """What `calibrate --logs` fitted; None without logs."""
    disk: DiskCosts | None = None
    """The disk of the temporary folder."""
    testbed: Testbed | None = None
    """Present if the nodes are the hosts of a test bed."""

    def noisy_figures(self) -> dict[str, float]:
        """The uncertainty of each figure that has too much."""
        figures: dict[str, KernelCurve | Channel | DiskCosts | None] = {
            **self.kernels,
            channel_figure(False): self.within_node,
            channel_figure(True): self.between_nodes,
            DISK: self.disk,
        }
        for kind, device in self.devices.items():
            figures |= {device_figure(kind, name): each for name, each in device.kernels.items()}
        shares = {name: figure.uncertainty for name, figure in figures.items() if figure}
        return {name: share for name, share in shares.items() if share > MOST_UNCERTAINTY}
