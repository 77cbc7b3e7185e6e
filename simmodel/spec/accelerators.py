"""The schema of a GPU or FPGA: a bundled profile, the user's own values, or a mix of both."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from .section import KeyProblem, Name, Section
from .units import (
    ByteRate,
    Bytes,
    Count,
    Index,
    Number,
    Positive,
    Seconds,
    Share,
    split_quantity,
)

_PREFIXES = {"": 1e0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}


def _unit_parser(unit: str, example: str) -> Callable[[object], float]:
    pattern = re.compile(rf"([kmgtp]?)(?:{unit})", re.IGNORECASE)

    def parse(value: object) -> float:
        number, written = split_quantity(value, f"'{example}'")
        if not (match := pattern.fullmatch(written)) or number < 1e-30:
            raise ValueError(f"found {value!r}, expected something like '{example}'")
        return float(number) * _PREFIXES[match[1].lower()]

    return parse


Flops = Annotated[
    float,
    BeforeValidator(_unit_parser("flop/s|flops", "19.5 TFLOP/s")),
    PlainSerializer(lambda value: f"{value / 1e9:.12g} GFLOP/s"),
]
Hertz = Annotated[
    float,
    BeforeValidator(_unit_parser("hz", "250 MHz")),
    PlainSerializer(lambda value: f"{value / 1e6:.12g} MHz"),
]
Efficiency = Annotated[Share, Field(gt=0, le=1)]
Processor = Literal["cpu", "gpu", "fpga"]


class Matmul(Section):
    """How a device's matrix products approach its peaks as they grow.

    With a = FLOP / (flops_efficiency × peak) and b = bytes / (memory_efficiency × bandwidth), let
    x = (a^overlap + b^overlap)^(1 / overlap). A product takes launch + x + √(ramp × x).
    """

    launch: Seconds
    """The time of the smallest product, in a stream of them."""
    flops_efficiency: Efficiency
    """The fraction of the peak FLOP/s that the largest products approach."""
    memory_efficiency: Efficiency
    """The fraction of the memory bandwidth that the largest products approach."""
    ramp: Seconds
    """A product whose x is this short runs at half the efficiency of the largest."""
    overlap: Annotated[Number, Field(ge=1, le=100)]
    """With 1, the times of arithmetic and memory add up. With more, the longer hides the other."""


class Profile(Section):
    """All that the cost model knows about an accelerator. `Accelerator` describes the keys."""

    processor: Processor = "gpu"
    memory: Bytes
    memory_bandwidth: ByteRate
    flops: Flops
    tensor_flops: Flops | None = None
    matmul: Matmul | None = None
    sustained: Efficiency = 1.0
    attention_efficiency: Efficiency | None = None
    elementwise_efficiency: Efficiency | None = None
    dispatch: Seconds | None = None
    speed: Positive = 1.0
    link_bandwidth: ByteRate
    link_latency: Seconds = 10e-6
    per_host_link: Count = 1
    peer_bandwidth: ByteRate | None = None
    peer_switch: bool = True
    compute_capability: Positive = 8.0
    launch: Seconds = 10e-6
    efficiency: Efficiency = 0.8
    scattered_efficiency: Efficiency = 0.5
    burst: Annotated[Bytes, Field(ge=1)] = 32
    memory_latency: Seconds = 400e-9
    compute_units: Count = 1
    clock: Hertz = 250e6
    arithmetic_clocks: Index = 150


class BundledProfile(Profile):
    """A profile that ships with simmodel."""

    description: str
    sourced: tuple[str, ...] = ()
    """The keys for which the profile's file cites a source. All other values are assumed."""


class Accelerator(Section):
    """A node's accelerators. Any value that is given here overrides the profile's."""

    profile: Annotated[Name, AfterValidator(str.lower)] | None = None
    """The name of a bundled accelerator, as `simmodel list` shows it."""
    count: Count = 1
    """The number of accelerators per node."""
    price_per_hour: Number | None = None
    """The price of each accelerator in use. If none has a price, the node's price covers them."""
    processor: Processor | None = None
    """The type of device. `strategy.device: cuda` needs a `gpu`."""
    memory: Bytes | None = None
    """The capacity of the device's memory."""
    memory_bandwidth: ByteRate | None = None
    """The peak bandwidth of the device's memory, for the roofline."""
    flops: Flops | None = None
    """The peak rate in single precision. If set alone, it also replaces `tensor_flops`."""
    tensor_flops: Flops | None = None
    """The peak rate of dense matrix products in 16 bits, on tensor cores; by default `flops`."""
    matmul: Matmul | None = None
    """The efficiency of matrix products by size. Setting `efficiency` alone makes it constant."""
    sustained: Efficiency | None = None
    """The fraction of that efficiency which a transformer's products keep up in training."""
    attention_efficiency: Efficiency | None = None
    """The fraction of the peak FLOP/s in flash attention. `efficiency` alone also sets it."""
    elementwise_efficiency: Efficiency | None = None
    """The fraction of the memory bandwidth in a transformer's other operators; likewise."""
    dispatch: Seconds | None = None
    """The host's time to launch one operator of a transformer. `launch` alone also sets it."""
    speed: Positive | None = None
    """A `compute` step that states a time takes that time divided by this; by default 1."""
    link_bandwidth: ByteRate | None = None
    """The bandwidth between host and device, in each direction."""
    link_latency: Seconds | None = None
    """The latency of one copy between host and device."""
    per_host_link: Count | None = None
    """How many accelerators share one link to the host, as behind a PCIe switch."""
    peer_bandwidth: ByteRate | None = None
    """Each accelerator's bandwidth to the others of its node, such as NVLink's, each way."""
    peer_switch: bool | None = None
    """`false` if there is no NVSwitch, so that each pair of accelerators has links of its own."""
    compute_capability: Annotated[Positive, Field(le=20)] | None = None
    """The generation of an NVIDIA GPU, such as 9.0. NCCL's choices depend on it."""
    launch: Seconds | None = None
    """The time to launch one kernel."""
    efficiency: Efficiency | None = None
    """The fraction of the peak FLOP/s, memory bandwidth and link bandwidth that is achieved."""
    scattered_efficiency: Efficiency | None = None
    """The fraction of the memory bandwidth that random accesses achieve."""
    burst: Annotated[Bytes, Field(ge=1)] | None = None
    """The smallest amount of data that one memory access transfers."""
    memory_latency: Seconds | None = None
    """The latency of a memory access that the next access depends on."""
    compute_units: Count | None = None
    """The number of compute units (streaming multiprocessors) of a GPU."""
    clock: Hertz | None = None
    """The clock frequency of an FPGA."""
    arithmetic_clocks: Index | None = None
    """The depth of an FPGA's pipeline in clock cycles, not counting waits for memory."""

    @model_validator(mode="after")
    def _check_host_links(self) -> Self:
        if (self.per_host_link or 1) > self.count:
            problem = f"found {self.per_host_link}, but a node's `count` of them is {self.count}"
            raise KeyProblem("per_host_link", f"{problem}; use {self.count}, or raise count")
        return self

    @property
    def figures(self) -> dict[str, Any]:
        """The profile values that are set here, by key."""
        return {
            key: value for key in Profile.model_fields if (value := vars(self)[key]) is not None
        }
