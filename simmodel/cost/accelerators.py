"""The accelerators that a job's workers use, and what kernels and copies cost on them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cluster.nodes import Nodes
from ..cluster.placement import local_ranks, shares_one_machine
from ..program.kernels import DOWNLOAD, UPLOAD, Footprint, Grid, Kernel
from ..spec.accelerators import Accelerator, BundledProfile, Processor, Profile
from ..spec.arrays import Floats, Ints
from ..spec.bundled import bundled_files
from ..spec.calibration import DeviceCalibration, KernelCurve
from ..spec.cluster import Cluster
from ..spec.errors import InputError, Key, suggestion
from ..spec.results import Origin
from ..spec.strategy import StrategySpec
from ..spec.yaml_files import read_document
from .kernels import Rates, rates_from, reference_calibration
from .occupancy import resident_threads
from .products import operator_seconds, product_seconds

_DEFAULT_PROFILES = {"cpu": "host", "gpu": "a100", "fpga": "de5-net"}
"""These supply what a device's calibration lacks, on a node that names no profile."""
_CHAIN_KEYS = {
    "cpu": (),
    "gpu": ("memory_latency", "compute_units"),
    "fpga": ("memory_latency", "clock", "arithmetic_clocks"),
}
_LINK_KEYS = ("link_bandwidth", "link_latency", "efficiency")
_PEER_KEYS = ("peer_bandwidth", "peer_switch", "compute_capability")


@dataclass(frozen=True)
class Roofs:
    """A unit's seconds if each limit were the only one, and the seconds per row and per call."""

    compute: float
    memory: float
    latency: float
    per_row: float
    per_call: float

    @property
    def per_unit(self) -> float:
        return max(self.compute, self.memory, self.latency)

    @property
    def lowest(self) -> str:
        return max(("compute", "memory", "latency"), key=lambda name: getattr(self, name))


def resident_on(profile: Profile, grid: Grid) -> int | None:
    """Return the threads that a GPU runs at once, unless its compute units are not known."""
    if profile.processor != "gpu" or "compute_units" not in profile.model_fields_set:
        return None
    return profile.compute_units * resident_threads(grid, profile.compute_capability)


def build_roofline(footprint: Footprint, profile: Profile, pipelined: bool = True) -> Roofs:
    """Return a kernel's roofline (Williams, Waterman and Patterson, 2009) on an accelerator.

    A kernel that goes set by set also waits once per set for a unit's whole chain of steps. That is
    the fill of an FPGA's pipeline, and on a GPU the wait at a barrier.

    A kernel that fills a GPU has as many units in flight as its occupancy allows. The GPU drains at
    the end of each batch, which takes one thread's chain of memory accesses.
    """
    flops, streaming = (profile.efficiency * r for r in (profile.flops, profile.memory_bandwidth))
    bursts = sum(-(-size // profile.burst) for size in footprint.scattered_bytes)
    scattered = bursts * profile.burst / (profile.scattered_efficiency * profile.memory_bandwidth)
    compute, memory = footprint.flops_per_unit / flops, footprint.bytes_per_unit / streaming
    memory += scattered
    per_row = max(footprint.flops_per_row / flops, footprint.bytes_per_row / streaming)
    launch = profile.launch
    if grid := footprint.grid:
        waits = 0.0 if profile.processor == "cpu" else grid.round_trips * profile.memory_latency
        latency = waits / (resident_on(profile, grid) or np.inf)  # Little's law
        per_call = grid.launches * launch + grid.batches * waits
        return Roofs(compute, memory, latency, per_row, per_call)
    if (chain := footprint.chain) is None or profile.processor == "cpu":
        return Roofs(compute, memory, 0.0, per_row, launch)
    waits = chain.round_trips * profile.memory_latency
    if profile.processor == "gpu":  # Little's law, for one work-group on one compute unit
        latency = waits / chain.units_at_once
        return Roofs(compute * profile.compute_units, memory, latency, per_row + waits, launch)
    intake = max(compute, chain.clocks_per_unit / profile.clock)
    depth = waits + profile.arithmetic_clocks / profile.clock
    if pipelined:
        return Roofs(intake, memory, 0.0, per_row + depth, launch)
    return Roofs(intake, memory, intake + depth, 0.0, launch)


def _keys_that_price(footprint: Footprint, profile: Profile) -> set[str]:
    """Return the keys of a profile that a kernel's time depends on."""
    if footprint.seconds_per_unit:
        return {"speed"}
    keys = {"flops", "memory_bandwidth", "efficiency", "launch"}
    if footprint.matrix_bits == 16 and profile.tensor_flops:
        keys = keys - {"flops"} | {"tensor_flops"}
    if footprint.matrix_bits and profile.matmul:
        keys = keys - {"efficiency", "launch"} | {"matmul"}
    if footprint.operators:
        keys |= {"sustained", "elementwise_efficiency", "dispatch"}
        if any(each.kind == "attention" for each in footprint.operators.listed):
            keys.add("attention_efficiency")
    if footprint.scattered_bytes:
        keys |= {"scattered_efficiency", "burst"}
    if footprint.grid and profile.processor != "cpu":
        keys.add("memory_latency")
        if resident_on(profile, footprint.grid):
            keys |= {"compute_units", "compute_capability"}
    return keys | set(_CHAIN_KEYS[profile.processor] if footprint.chain else ())


@functools.cache
def bundled_profile(name: str) -> BundledProfile:
    return BundledProfile(**read_document(bundled_files("accelerator")[name]).value)


def _overridden(profile: Profile, figures: dict[str, Any]) -> Profile:
    """Apply the user's figures. A general one also replaces the profile's more specific one."""
    implied: dict[str, Any] = {}
    if "flops" in figures:
        implied["tensor_flops"] = None
    if "efficiency" in figures:
        implied |= {"matmul": None, "sustained": 1.0}
        implied |= {"attention_efficiency": None, "elementwise_efficiency": None}
    elif "launch" in figures and profile.matmul:
        implied["matmul"] = profile.matmul.model_copy(update={"launch": figures["launch"]})
    if "launch" in figures:
        implied["dispatch"] = None
    return profile.model_copy(update=implied | figures)


def resolve_profile(accelerator: Accelerator, key: Key) -> Profile:
    known = bundled_files("accelerator")
    if accelerator.profile in known:
        return _overridden(bundled_profile(accelerator.profile), accelerator.figures)
    required = [name for name, field in Profile.model_fields.items() if field.is_required()]
    if not (missing := [name for name in required if name not in accelerator.figures]):
        return Profile.model_construct(None, **accelerator.figures)
    own = f"an accelerator of your own needs {', '.join(missing)}"
    if accelerator.profile is None:
        raise InputError(f"name a profile ({', '.join(known)}); {own}", key=key)
    hint = suggestion(accelerator.profile, known)
    problem = f"there is no profile '{accelerator.profile}'; {hint}"
    if accelerator.figures or hint.startswith("choose"):
        problem = f"there is no profile '{accelerator.profile}', and {own}; {hint}"
    raise InputError(problem, key=(*key, "profile"))


def described_processor(nodes: Nodes, node: int) -> Processor | None:
    """Return the type of a node's accelerators, if its description has any."""
    group = nodes.group_of.item(node)
    if (written := nodes.groups[group].accelerator) is None:
        return None
    return resolve_profile(written, ("cluster", "nodes", group, "accelerator")).processor


@dataclass(frozen=True, eq=False)
class DeviceModel:
    """One kind of accelerator, as a job uses it."""

    name: str
    written: Accelerator
    profile: Profile
    measured: DeviceCalibration | None
    pipelined: bool

    @property
    def on_host(self) -> bool:
        return self.profile.processor == "cpu"

    def curve(self, name: str) -> KernelCurve | None:
        return self.measured.kernels.get(name) if self.measured else None

    def rates(self, kernel: Kernel) -> Rates:
        if curve := self.curve(kernel.name):
            return rates_from(curve, kernel.width, kernel.working_set_bytes)
        footprint, profile = kernel.footprint, self.profile
        assert footprint
        if footprint.seconds_per_unit:
            return Rates(per_unit=footprint.seconds_per_unit / profile.speed)
        if footprint.operators:
            return Rates(per_unit=operator_seconds(profile, footprint.operators))
        if bits := footprint.matrix_bits:
            work = footprint.flops_per_unit, footprint.bytes_per_unit
            launch = (profile.matmul or profile).launch
            return Rates(launch, float(product_seconds(profile, bits, *work)))
        roofs = build_roofline(footprint, profile, self.pipelined)
        return Rates(roofs.per_call, roofs.per_unit, roofs.per_row)

    def copying(self, way: str) -> tuple[float, float]:
        """Return the latency of a copy, and its bytes per second."""
        if curve := self.curve(UPLOAD if way == "upload" else DOWNLOAD):
            return curve.per_call, 1 / max(curve.points[0].per_unit, 1e-15)
        return self.profile.link_latency, self.profile.link_bandwidth * self.profile.efficiency


def _build_model(cluster: Cluster, nodes: Nodes, group: int, strategy: StrategySpec) -> DeviceModel:
    key, written = ("cluster", "nodes", group, "accelerator"), nodes.groups[group].accelerator
    measured = cluster.calibration.devices.get(strategy.device) if cluster.calibration else None
    if written is None and measured:
        written = Accelerator(profile=_DEFAULT_PROFILES[measured.processor])
        profile = resolve_profile(written, key)
        if measured.memory and measured.processor != "cpu":
            profile = profile.model_copy(update={"memory": measured.memory})
        return DeviceModel(measured.name, written, profile, measured, strategy.pipelined)
    if written is None:
        if strategy.device != "opencl" or not shares_one_machine(cluster, nodes):
            raise InputError(
                f"{strategy.device} needs an accelerator, and the nodes named "
                f"{nodes.groups[group].name} have none: "
                f"set cluster.nodes.{group}.accelerator.profile to one of "
                f"{', '.join(bundled_files('accelerator'))}, or use a cluster from "
                f"`simmodel calibrate --device {strategy.device}`",
                key=("strategy", "device"),
            )
        written, borrowed = Accelerator(profile="host"), reference_calibration().devices
        profile = resolve_profile(written, key)
        return DeviceModel(
            "the processor", written, profile, borrowed.get("opencl"), strategy.pipelined
        )
    profile, name = resolve_profile(written, key), written.profile or "the accelerator"
    if strategy.device == "cuda" and profile.processor != "gpu":
        problem = f"cuda needs a GPU, and {name} takes opencl"
        raise InputError(problem, key=("strategy", "device"))
    if measured and (
        measured.processor != profile.processor or measured.profile not in (None, written.profile)
    ):
        measured = None
    return DeviceModel(name, written, profile, measured, strategy.pipelined)


class Accelerators:
    """A node's workers take its accelerators round-robin, and share their time and memory."""

    def __init__(
        self, cluster: Cluster, nodes: Nodes, node_of: Ints, strategy: StrategySpec
    ) -> None:
        self._cluster, self._strategy = cluster, strategy
        groups, self.model_of = np.unique(nodes.group_of[node_of], return_inverse=True)
        self.models = [_build_model(cluster, nodes, group, strategy) for group in groups.tolist()]
        self.on_host = np.array([model.on_host for model in self.models])[self.model_of]
        counts = np.array([model.written.count for model in self.models])[self.model_of]
        ranks = local_ranks(node_of)
        slots = node_of * np.int64(len(node_of)) + np.where(self.on_host, ranks, ranks % counts)
        _, self.device_of, sharers = np.unique(slots, return_inverse=True, return_counts=True)
        self.count, self.sharers = len(sharers), sharers[self.device_of]
        per_link = np.array([model.profile.per_host_link for model in self.models])[self.model_of]
        slots = node_of * np.int64(len(node_of)) + np.where(
            self.on_host, ranks, ranks % counts // per_link
        )
        _, self.host_link_of, sharers = np.unique(slots, return_inverse=True, return_counts=True)
        """Each worker's link to the host, as an index into `link_bandwidths`."""
        self.link_sharers = sharers[self.host_link_of]
        """For each worker, how many workers copy over its link to the host."""
        self._spans_nodes = bool(np.ptp(node_of) or strategy.servers)
        self._rates: dict[tuple[DeviceModel, Kernel], Rates] = {}

    def model(self, worker: int) -> DeviceModel:
        return self.models[self.model_of.item(worker % len(self.model_of))]

    def rates(self, worker: int, kernel: Kernel) -> Rates:
        if (key := (self.model(worker), kernel)) not in self._rates:
            self._rates[key] = key[0].rates(kernel)
        return self._rates[key]

    def shares_of(
        self, footprint: Footprint, workers: Ints, flops: Floats, size_bytes: Floats
    ) -> Floats:
        """Return the times of these workers' matrix products, in units of a footprint's product."""
        shares, bits = np.zeros(len(workers)), footprint.matrix_bits
        for number, model in enumerate(self.models):
            seconds = functools.partial(product_seconds, model.profile, bits)
            unit = seconds(footprint.flops_per_unit, footprint.bytes_per_unit)
            own = self.model_of[workers] == number
            shares = np.where(own, seconds(flops, size_bytes) / unit, shares)
        return shares

    def link_bandwidths(self, way: str) -> list[float]:
        """Return the bandwidth of each link to the host, for "upload" or "download"."""
        models = np.zeros(self.host_link_of.max() + 1, int)
        models[self.host_link_of] = self.model_of
        bandwidths = [model.copying(way)[1] for model in self.models]
        return [bandwidths[number] for number in models.tolist()]

    def origin(self) -> Origin | None:
        """Return where the kernels' costs so far come from, or None if the user stated them."""
        priced = [(model, kernel) for model, kernel in self._rates if kernel.footprint]
        if unmeasured := [k.footprint for model, k in priced if not model.curve(k.name)]:
            if not all(each and (each.matrix_bits or each.seconds_per_unit) for each in unmeasured):
                return "assumed"  # only the efficiency of matrix products was measured on GPUs
            return "datasheet" if any(each and each.matrix_bits for each in unmeasured) else None
        is_own = self._cluster.calibration and self._cluster.calibration.devices
        return ("calibrated" if is_own else "borrowed") if priced else None

    def notes(self) -> Iterator[str]:
        """Yield where the costs of the kernels that were priced so far come from."""
        for model in self.models:
            yield from self._source_notes(model)
        if self.sharers.max() > 1:
            yield (
                f"Up to {self.sharers.max()} workers share an accelerator, and each is taken to "
                "get an equal share of its time."
            )

    def _used_keys(self, model: DeviceModel) -> tuple[set[str], set[str]]:
        """Return the keys of a profile that price this job's kernels, and those for its copies."""
        kernels = {kernel for _, kernel in self._rates if not model.curve(kernel.name)}
        footprints = [kernel.footprint for kernel in kernels if kernel.footprint]
        computing = {key for each in footprints for key in _keys_that_price(each, model.profile)}
        copying = set[str]()
        if any(not (each.matrix_bits or each.seconds_per_unit) for each in self._footprints()):
            copying |= {*_LINK_KEYS}  # a built-in workload copies to and from its device
        has_peers = len(self.model_of) + self._strategy.servers > 1
        direct = self._strategy.gpu_direct and has_peers and not self.on_host.any()
        if direct and (self._spans_nodes or not model.profile.peer_bandwidth):
            copying |= {"link_bandwidth", "efficiency"}
        shares_link = copying and model.written.count > 1 and not model.on_host
        if model.curve(UPLOAD) and model.curve(DOWNLOAD):
            copying.clear()
        if shares_link or direct:
            copying.add("per_host_link")
        return computing, copying | ({*_PEER_KEYS} if direct else set())

    def _footprints(self) -> list[Footprint]:
        return [kernel.footprint for _, kernel in self._rates if kernel.footprint]

    def _source_notes(self, model: DeviceModel) -> Iterator[str]:
        written, calibration, profile = model.written, self._cluster.calibration, model.profile
        own = calibration.devices.get(self._strategy.device) if calibration else None
        if model.measured and not own:
            yield (
                "The device is taken to be the processor, with the reference machine's costs. "
                "Run `simmodel calibrate --device opencl` to measure this machine."
            )
        elif own and not model.measured:
            yield f"The calibration measured {own.name}, and is not used for {model.name}."
        computing, copying = self._used_keys(model)
        used = computing | copying | {"memory"}
        if computing - {"speed"} or (copying and not model.measured):
            known = {*getattr(profile, "sourced", ()), *written.figures, "speed"}
            keys = (key for key in Profile.model_fields if getattr(profile, key) is not None)
            assumed = ", ".join(key for key in keys if key in used - known)
            costs = "Device costs that the calibration lacks" if model.measured else "Device costs"
            name = written.profile or model.name
            yield f"{costs} come from the figures of {name}, and were not measured here." + (
                f" Assumed: {assumed}." if assumed else ""
            )
        if "matmul" in used and "matmul" not in written.figures:
            used.add("launch")  # it replaces the curve's
        for key in sorted(written.figures.keys() - used - {"processor"}):
            why = "its costs are calibrated" if model.measured else "this job does not use it"
            yield f"The accelerator's {key} has no effect: {why}."
