"""The strategy of a network of layers: its layout, and what follows from its script."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...cluster.site import site_of
from ...cost.closed_form import ClosedForm
from ...cost.machine import Machine
from ...cost.scripts import estimate_script
from ...program.script import Step, phase_names
from ...program.script_set import ScriptSet
from ...program.server import Servers
from ...protocols import Context, Kind, LayeredWorkload
from ...spec.arrays import Floats
from ...spec.errors import InputError
from ...spec.scenario import Scenario
from ...spec.seeds import derived_seed
from ...spec.strategy import ParallelSettings
from ...spec.transformer import ITEM_BYTES, TransformerSpec
from ...spec.units import show_bytes
from ..base import Details, Family, Memory, TokenWork
from ..script_set import ScriptSetStrategy
from . import bounds, phases
from .compute import OperatorSteps
from .layout import layout_words, servers_of, written_layout
from .memory import RUNTIME_BYTES, StageMemory, optimizer_bytes, stage_memory, update_bytes
from .script import Library, ScriptBuilder, Training
from .search import ParallelSpace

MAX_UNFOLDED_PASSES = 20_000
"""With more forward passes per iteration, over all workers, a prediction folds the ticks too."""
_GATHERING_EFFORT = 10
"""A pass that gathers weights counts as so many, since its streams are simulated in Python."""
_TRAINS_NOTHING = (
    "This run trains nothing. It multiplies random matrices of the real shapes, and sends messages "
    "of the real sizes."
)


def _require_a_device(scenario: Scenario) -> None:
    """A forgotten `device` would predict on one core per worker, beside idle GPUs."""
    has_accelerators = any(group.accelerator for group in scenario.cluster.nodes)
    if has_accelerators and "device" not in scenario.strategy.model_fields_set:
        problem = "the nodes have accelerators, so say where the model trains; set device: cuda, "
        problem += "with a worker for each GPU of a node in workers_per_node, or device: cpu"
        raise InputError(problem, key=("strategy", "device"))


class ParallelStrategy(ScriptSetStrategy):
    """Data, tensor and pipeline parallelism together. Any of them may be on a single worker."""

    workload_spec: TransformerSpec
    meets_every_iteration = True

    def __init__(self, context: Context, kind: Kind) -> None:
        scenario = context.scenario
        _require_a_device(scenario)
        site = site_of(scenario, servers_of(scenario.strategy))
        super().__init__(context, site, counts_work=True)
        spec = self.workload_spec
        self._model: LayeredWorkload = kind.build(spec, scenario.seed, context.loading)
        self._layout = layout = written_layout(self._model, spec, scenario.strategy, site)
        self._blocks = self._model.blocks(layout.slicing)
        self._grid = site.ring.reshape(layout.pipeline, layout.data, layout.tensor)
        self._is_reference = self.mode.runs_here or scenario.simulation.solver == "plain"
        self.has_servers = layout.synchronizes
        self.label, self.phase_names = layout_words(layout), phases.phases_of(layout)
        self.spec = self.spec.model_copy(update={"model": "D" if layout.uses_servers else "C"})
        self._operators = OperatorSteps(self.pricing_machine, self.mode, self.spec)

    @property
    def iterations(self) -> int:
        return self.workload_spec.steps

    @cached_property
    def _training(self) -> Training:
        machine, server_seconds = self.pricing_machine, 0.0
        if servers := self.site.servers:
            # The servers of a node share its memory's bandwidth.
            nodes = self.site.node_of[-servers:]
            share = (machine.fabric.nodes.memory_bandwidth[nodes] / np.bincount(nodes)[nodes]).min()
            updated_bytes = update_bytes(self.workload_spec) * self._model.parameters / servers
            server_seconds = updated_bytes / float(share)
        has_logs = machine.library.has_fits and not self.mode.runs_here
        library: Library = "mpi logs" if has_logs else "rings"
        if machine.direct:
            library = "nccl logs" if has_logs else "nccl"
        return Training(
            self.workload_spec,
            self._layout,
            self._blocks,
            self._grid,
            self._operators.step,
            library,
            server_seconds,
        )

    @cached_property
    def _predicted_steps(self) -> list[Step]:
        """Jitter is drawn once for each step, so it would not average out in a folded script.

        Under ZeRO stage 2 a pass's reductions may overlap any later pass, so ticks stay apart.
        """
        if self.context.scenario.cluster.jitter:
            return ScriptBuilder(self._training, folded=False).iteration()
        layout = self._layout
        zero = layout.zero if layout.data > 1 else 0
        passes = self.site.workers * layout.micro_batches * layout.interleave
        is_large = passes * (_GATHERING_EFFORT if zero == 3 else 1) > MAX_UNFOLDED_PASSES
        return ScriptBuilder(self._training, folded=True).iteration(is_large and zero != 2)

    @cached_property
    def _servers(self) -> Servers:
        ranks = list(range(self.site.workers, self.site.processes)) or self.site.ring.tolist()
        return Servers(ranks if self._layout.uses_servers else [], self.site.workers)

    @cached_property
    def scripts(self) -> ScriptSet:
        if self._is_reference:
            steps = ScriptBuilder(self._training, folded=False).iteration()
        else:
            steps = phases.with_passes_together(self._predicted_steps)
        return ScriptSet(
            {"load": [], "train": steps, "evaluate": []},
            self._servers,
            self.site.node_of,
            derived_seed(self.context.scenario.seed, "step jitter"),
            self.mode.has_data,
            self.spec,
            ("workload", "batch"),
        )

    @cached_property
    def _stage_memory(self) -> list[StageMemory]:
        layout, spec = self._layout, self.workload_spec
        return [stage_memory(layout, self._blocks, spec, stage) for stage in range(layout.pipeline)]

    @property
    def _runtime_bytes(self) -> float:
        return RUNTIME_BYTES * self.pricing_machine.direct

    def _per_process(self, of_stages: Sequence[float], bytes_per_parameter: int) -> Floats:
        """Return a figure for each worker by its stage, and for each server by its parameters."""
        each = bytes_per_parameter * self._model.parameters / max(1, self.site.servers)
        values = np.full(self.site.processes, each)
        values[self._grid] = np.array(of_stages)[:, None, None]
        return values

    @cached_property
    def stated_bytes(self) -> Floats:
        spec = self.workload_spec
        state_bytes = ITEM_BYTES[spec.precision] + spec.gradient_bytes + optimizer_bytes(spec)
        peaks = [sum(each) + self._runtime_bytes for each in self._stage_memory]
        return self._per_process(peaks, state_bytes)

    def memory(self) -> Memory:
        """The replicas share the writing of a checkpoint: the weights and the optimizer's state."""
        layout, spec = self._layout, self.workload_spec
        saved = ITEM_BYTES[spec.precision] + optimizer_bytes(spec)
        own = 0 if self.site.servers else saved / layout.data
        stages = [own * layout.stage_parameters(s, self._blocks) for s in range(layout.pipeline)]
        return replace(super().memory(), checkpoint_bytes=self._per_process(stages, saved))

    def shortfall(self, peak_bytes: Floats) -> str | None:
        if (reason := super().shortfall(peak_bytes)) is None:
            return None
        fullest = max(self._stage_memory, key=sum)
        ways = "more of `zero`, `tensor` or `pipeline`"
        if 2 * (fullest.activations + fullest.fragmentation) > sum(fullest):
            ways = "a smaller `micro_batch`, `recompute: full` or more of `tensor`"
        return f"{reason} Try {ways}, or let `plan` find a layout that fits."

    def _by_phase(self, steps: Sequence[Step], form: ClosedForm) -> Floats:
        found = dict(zip(phase_names(steps), form.phase_seconds, strict=True))
        return phases.in_order(self.phase_names, found)

    def estimate(self, machine: Machine) -> ClosedForm:
        steps = self._predicted_steps
        form = estimate_script(steps, machine, self.iterations, self._servers, mean_terms=True)
        form.phase_seconds = self._by_phase(steps, form)
        return form

    def details(self, returned: Sequence[Any] | None, iterations: int) -> Details:
        if returned is None:
            return Details()
        rows = np.array(returned[: self.site.workers]).T
        timed = dict(zip(self.scripts.phase_names, rows, strict=True))
        if self._is_reference:
            return Details(phase_seconds=phases.in_order(self.phase_names, timed))
        steps = ScriptBuilder(self._training, folded=True).one_micro_batch()
        own = self._by_phase(steps, estimate_script(steps, self.machine, 1, self._servers))
        own *= self._layout.micro_batches * iterations
        return Details(phase_seconds=phases.split_passes(self.phase_names, timed, own))

    def lower_bound(self, machine: Machine) -> float:
        return bounds.min_seconds(machine, self._training, self._predicted_steps, self.iterations)

    def variants_bound(self, machine: Machine) -> float:
        return self.iterations * bounds.min_variant_seconds(machine, self._training, self._model)

    def rough_effort(self) -> float:
        servers = len(self._servers.ranks)
        return bounds.rough_effort(self._predicted_steps, self.site.workers, servers)

    def token_work(self) -> TokenWork:
        spec = self.workload_spec
        peak = self._operators.peak_flops(self.site.ring, 8 * ITEM_BYTES[spec.precision])
        return TokenWork(spec.tokens_per_iteration, self._model.flops_per_token, peak)

    @property
    def greatest_lead(self) -> float:
        return 0.0

    @property
    def keys(self) -> tuple[str, ...]:
        keys = (*self.worker_keys, "model", *ParallelSettings.model_fields)
        idle = {"sequence_parallel"} if self._layout.tensor == 1 else set()
        idle |= set() if self.has_servers else {"zero", "bucket"}
        return (*(key for key in keys if key not in idle), *["servers"] * self._layout.uses_servers)

    def describe(self) -> str:
        return "on a transformer in this layout"

    def resolved_workload_keys(self) -> dict[str, Any]:
        return self._model.resolved_keys()

    def notes(self) -> list[str]:
        layout, spec = self._layout, self.workload_spec
        stage = int(np.argmax([sum(each) for each in self._stage_memory]))
        weights, gradients, optimizer, activations, slack = map(
            show_bytes, self._stage_memory[stage]
        )
        who = f"A worker of stage {stage}, the fullest," if layout.pipeline > 1 else "A worker"
        held = (
            f"{who} holds {weights} of weights, {gradients} of gradients, {optimizer} of optimizer "
            f"state and {activations} of activations. Fragmentation is assumed to add {slack}"
        )
        if runtime := self._runtime_bytes:
            held += f", and CUDA and NCCL {show_bytes(runtime)}"
        notes = [
            f"The model has {self._model.parameters:,} parameters.",
            f"{held}.",
            *self._model.notes(),
            *self._operators.notes(),
        ]
        if self.mode.runs_here:
            notes.insert(0, _TRAINS_NOTHING)
        if not self._on_device and spec.precision != "fp32":
            notes.append("A processor computes in fp32, whatever the precision.")
        return [*notes, *super().notes()]


FAMILY = Family(
    ParallelStrategy,
    servers=lambda scenario: servers_of(scenario.strategy),
    search_space=ParallelSpace,
)
