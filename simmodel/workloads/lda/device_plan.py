"""How an LDA job uses its devices: the widths of its counts, and each worker's kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...cost.accelerators import roofs_of
from ...program.device import Device, TwinDevice, find_backend, find_device
from ...program.kernels import Kernel
from ...program.offload import DeviceShard, Offloading
from ...program.workload import Cut
from ...protocols import DeviceRequest, Mode
from ...spec.accelerators import Processor
from ...spec.errors import InputError
from ...spec.units import show_seconds
from .device import twin_kernels
from .device_sizes import Degrees, Design, device_sizes, overflow
from .numerics import LdaNumerics


class LdaDevicePlan:
    """The design of the sampler for one job, and its shards on the workers' devices."""

    def __init__(
        self, request: DeviceRequest, degrees: Degrees, tiny: Callable[[Cut], LdaNumerics]
    ) -> None:
        """`tiny` loads a corpus of a few tokens, on which the kernels are compiled."""
        self._request, self._strategy, self._tiny = request, request.spec, tiny
        sizes, numerics = request.sizes, request.numerics
        self._numerics = numerics if isinstance(numerics, LdaNumerics) else None
        self.design = Design.of(
            sizes.width, self._strategy.count_bits, degrees.heaviest_row, degrees.longest_document
        )
        self.sizes = device_sizes(self.design, sizes, degrees, request.span)
        self.overflow = overflow(self.design, degrees)
        self._most_tokens = max(piece.amount.sum(axis=1).max() for piece in sizes.demand)
        if numerics:
            self.check_runnable()

    def check_runnable(self) -> None:
        if self._most_tokens >= 2**31:
            problem = f"a device numbers 2³¹ tokens at most, and would get {self._most_tokens:,.0f}"
            raise InputError(problem, key=("strategy", "workers"))
        if self.overflow:
            raise InputError(f"{self.overflow}; choose auto", key=("strategy", "count_bits"))

    def is_parallel(self, processor: Processor) -> bool:
        choice = self._strategy.device_kernel
        return processor == "gpu" if choice == "auto" else choice == "parallel"

    @functools.cached_property
    def _real_processor(self) -> Processor:
        return find_backend(self._strategy.device).devices()[0].processor

    def processor(self, worker: int) -> Processor:
        if accelerators := self._request.accelerators:
            return accelerators.model(worker).profile.processor
        return self._real_processor

    def kernel(self, worker: int) -> Kernel:
        parallel = self.is_parallel(self.processor(worker))
        return self.sizes.parallel if parallel else self.sizes.single_item

    @property
    def offloading(self) -> Offloading:
        return Offloading(self.sizes, self.kernel, self._shard if self._numerics else None)

    def _shard(self, worker: int) -> DeviceShard:
        assert self._numerics
        is_real = self._request.mode is Mode.REAL
        device = self._device(worker) if is_real else TwinDevice(twin_kernels)
        return self._loaded(self._numerics, worker, device, self._request.span)

    def _device(self, worker: int) -> Device:
        return find_device(self._strategy.device, worker, self._strategy.device_memory)

    def _loaded(self, numerics: LdaNumerics, worker: int, device: Device, span: int) -> DeviceShard:
        parallel = self.is_parallel(device.info.processor)
        return numerics.on_device(worker, device, self.design, parallel, span)

    def warm_up(self) -> None:
        self._loaded(self._tiny(Cut(1, 1)), 0, self._device(0), 1)

    def notes(self) -> list[str]:
        notes, is_predicted = list(self.sizes.notes), not self._request.mode.runs_here
        if self.overflow:
            notes.append(f"count_bits: 16 is only a what-if here: {self.overflow}.")
        processors = {self.processor(worker) for worker in range(self._request.cut.workers)}
        if not self._strategy.pipelined and not (is_predicted and "fpga" in processors):
            notes.append("strategy.pipelined has no effect but on the prediction for an FPGA.")
        if self._strategy.changed("device_kernel") and is_predicted and processors == {"fpga"}:
            notes.append("strategy.device_kernel has no effect: an FPGA is priced as a pipeline.")
        return notes + self._limits() if is_predicted else notes

    def _limits(self) -> list[str]:
        assert self._request.accelerators
        model, kernel = self._request.accelerators.model(0), self.kernel(0)
        if model.curve(kernel.name) or not kernel.footprint:
            return []
        roofs = roofs_of(kernel.footprint, model.profile, model.pipelined)
        note = f"On {model.name} a token takes {show_seconds(roofs.per_unit)}, "
        note += f"bound by {roofs.lowest}"
        if model.profile.processor == "fpga":
            note += (
                f", and the pipeline is idle for {1 - roofs.compute / roofs.per_unit:.0%} of that"
            )
        return [f"{note}. Each set adds {show_seconds(roofs.per_row)}."]
