"""The schema of a calibration: what kernels, messages and a worker's loop cost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from .accelerators import Processor
from .logs import LogFits
from .section import KeyProblem, Name, Section
from .units import Bytes, Count, Number, Positive, Rate, Seconds, Share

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
