"""The schema of an accelerator: a bundled profile, the user's own figures, or some of each."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from .section import Name, Section
from .units import Bytes, Count, Index, Number, Rate, Seconds, Share, split_quantity

_PREFIXES = {"": 1e0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}


def _in_units(unit: str, example: str) -> Callable[[object], float]:
    pattern = re.compile(rf"([kmgtp]?)(?:{unit})", re.IGNORECASE)

    def parse(value: object) -> float:
        number, written = split_quantity(value, f"'{example}'")
        if not (match := pattern.fullmatch(written)) or number < 1e-30:
            raise ValueError(f"found {value!r}, expected something like '{example}'")
        return float(number) * _PREFIXES[match[1].lower()]

    return parse


Flops = Annotated[
    float,
    BeforeValidator(_in_units("flop/s|flops", "19.5 TFLOP/s")),
    PlainSerializer(lambda value: f"{value / 1e9:.12g} GFLOP/s"),
]
Hertz = Annotated[
    float,
    BeforeValidator(_in_units("hz", "250 MHz")),
    PlainSerializer(lambda value: f"{value / 1e6:.12g} MHz"),
]
Efficiency = Annotated[Share, Field(gt=0, le=1)]
Processor = Literal["cpu", "gpu", "fpga"]


class Profile(Section):
    """All that the cost model knows of an accelerator. docs/accelerators.md says what each does."""

    processor: Processor = "gpu"
    memory: Bytes
    memory_bandwidth: Rate
    flops: Flops
    link_bandwidth: Rate
    link_latency: Seconds = 10e-6
    launch: Seconds = 10e-6
    efficiency: Efficiency = 0.8
    scattered_efficiency: Efficiency = 0.5
    burst: Annotated[Bytes, Field(ge=1)] = 32
    memory_latency: Seconds = 400e-9
    compute_units: Count = 1
    clock: Hertz = 250e6
    arithmetic_clocks: Index = 150


class BundledProfile(Profile):
    description: str
    sourced: tuple[str, ...] = ()
    """The figures whose source its file names. All others are assumed."""


class Accelerator(Section):
    """Figures that are given replace the profile's."""

    profile: Annotated[Name, AfterValidator(str.lower)] | None = None
    """A bundled accelerator, from `simmodel list`."""
    count: Count = 1
    """How many each node has."""
    price_per_hour: Number | None = None
    """Of each one in use. If no accelerator has one, they are part of their nodes' price."""
    processor: Processor | None = None
    """What sort it is. Only a `gpu` takes `cuda`."""
    memory: Bytes | None = None
    """Its capacity."""
    memory_bandwidth: Rate | None = None
    """Its memory roof."""
    flops: Flops | None = None
    """Its compute roof."""
    link_bandwidth: Rate | None = None
    """To the host, each way."""
    link_latency: Seconds | None = None
    """Of a copy."""
    launch: Seconds | None = None
    """Of a kernel."""
    efficiency: Efficiency | None = None
    """The share of the roofs and of the link that is reached."""
    scattered_efficiency: Efficiency | None = None
    """The share of the memory's bandwidth that scattered accesses reach."""
    burst: Annotated[Bytes, Field(ge=1)] | None = None
    """The least that an access moves."""
    memory_latency: Seconds | None = None
    """Of one access that the next must wait for."""
    compute_units: Count | None = None
    """Of a GPU."""
    clock: Hertz | None = None
    """Of an FPGA."""
    arithmetic_clocks: Index | None = None
    """The depth of an FPGA's pipeline, beyond the waits for memory."""

    @property
    def figures(self) -> dict[str, Any]:
        return {
            key: value for key in Profile.model_fields if (value := vars(self)[key]) is not None
        }
