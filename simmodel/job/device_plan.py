"""Settles how an LDA job uses its devices: the widths of its counts, and each worker's kernel."""

from __future__ import annotations

import functools

from ..cost.accelerators import roofs_of
from ..program.device import Device, TwinDevice, find_backend
from ..program.kernels import Kernel
from ..program.offload import DeviceShard, Offloading
from ..program.workload import Cut, Numerics, Sizes
from ..spec.accelerators import Processor
from ..spec.errors import InputError
from ..spec.scenario import Strategy
from ..spec.units import show_seconds
from ..spec.workloads import CorpusShape, LdaSpec
from ..workloads.lda.device import twin_kernels
from ..workloads.lda.device_sizes import Design, device_sizes, overflow
from ..workloads.lda.numerics import LdaNumerics
from ..workloads.lda.workload import Lda
from .base import Job
from .devices import device_for


def settled_for_device(strategy: Strategy, spec: LdaSpec, workers: int) -> Strategy:
    """The strategy that a device can follow. It does a worker's computing, with no threads."""
    if spec.sampler != "gibbs":
        problem = f"a device has only the gibbs sampler; choose it, or the cpu for {spec.sampler}"
        raise InputError(problem, key=("workload", "sampler"))
    if strategy.between_processes == "A" and workers > 1:
        raise InputError(
            "model A holds one row at a time, and the tokens of one row conflict, so a device "
            "would have nothing to do at once; choose B, C or D",
            key=("strategy", "model"),
        )
    return strategy.model_copy(update={"threads": 1})


class DevicePlan:
    def __init__(
        self, job: Job, workload: Lda, cut: Cut, span: int, sizes: Sizes, numerics: Numerics | None
    ) -> None:
        self._job, self._strategy, self._span = job, job.scenario.strategy, span
        self._numerics = numerics if isinstance(numerics, LdaNumerics) else None
        degrees = self._numerics.degrees(span) if self._numerics else workload.degrees(cut, span)
        self.design = Design.of(
            sizes.width, self._strategy.count_bits, degrees.heaviest_row, degrees.longest_document
        )
        self.sizes = device_sizes(self.design, sizes, degrees, span)
        self.overflow = overflow(self.design, degrees)
        self._most_tokens = max(piece.amount.sum(axis=1).max() for piece in sizes.demand)
        if numerics:
            self.require_safe_counts()

    def require_safe_counts(self) -> None:
        if self._most_tokens >= 2**31:
            problem = f"a device numbers 2³¹ tokens at most, and would get {self._most_tokens:,.0f}"
            raise InputError(problem, key=("strategy", "workers"))
        if self.overflow:
            raise InputError(f"{self.overflow}; choose auto", key=("strategy", "count_bits"))

    def is_parallel(self, processor: Processor) -> bool:
        choice = self._strategy.device_kernel
        return processor == "gpu" if choice == "auto" else choice == "parallel"

    @property
    def _is_predicted(self) -> bool:
        return self._job.in_virtual_time or not self._job.real

    @functools.cached_property
    def _real_processor(self) -> Processor:
        return find_backend(self._strategy.device).devices()[0].processor

    def processor(self, worker: int) -> Processor:
        if self._is_predicted:
            return self._job.machine.accelerators.model(worker).profile.processor
        return self._real_processor

    def kernel(self, worker: int) -> Kernel:
        parallel = self.is_parallel(self.processor(worker))
        return self.sizes.parallel if parallel else self.sizes.single_item

    @property
    def offloading(self) -> Offloading:
        return Offloading(self.sizes, self.kernel, self._shard if self._numerics else None)

    def _shard(self, worker: int) -> DeviceShard:
        assert self._numerics
        twin = self._job.in_virtual_time
        device = TwinDevice(twin_kernels) if twin else device_for(self._strategy, worker)
        return self._loaded(self._numerics, worker, device, self._span)

    def _loaded(self, numerics: LdaNumerics, worker: int, device: Device, span: int) -> DeviceShard:
        parallel = self.is_parallel(device.info.processor)
        return numerics.on_device(worker, device, self.design, parallel, span)

    def warm_up(self) -> None:
        shape = CorpusShape(documents=1, vocabulary=2, tokens=2)
        tiny = Lda(LdaSpec(kind="lda", shape=shape, topics=self.design.topics), 0)
        self._loaded(tiny.numerics(Cut(1, 1)), 0, device_for(self._strategy, 0), 1)

    def notes(self) -> list[str]:
        notes = list(self.sizes.notes)
        if self.overflow:
            notes.append(f"count_bits: 16 is only a what-if here: {self.overflow}.")
        processors = {self.processor(worker) for worker in range(len(self._job.site.ring))}
        if not self._strategy.pipelined and not (self._is_predicted and "fpga" in processors):
            notes.append("strategy.pipelined has no effect but on the prediction for an FPGA.")
        if (
            self._strategy.changed("device_kernel")
            and self._is_predicted
            and processors == {"fpga"}
        ):
            notes.append("strategy.device_kernel has no effect: an FPGA is priced as a pipeline.")
        return notes + self._limits() if self._is_predicted else notes

    def _limits(self) -> list[str]:
        model, kernel = self._job.machine.accelerators.model(0), self.kernel(0)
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
