"""The strategy of a network of layers: its layout, and what follows from its script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...cluster.site import site_of
from ...cost.closed_form import ClosedForm
from ...cost.machine import Machine
from ...cost.script_bound import min_script_seconds
from ...cost.scripts import estimate_script
from ...program.operations import OPERATION_EFFORT
from ...program.requests import REQUEST_EFFORT
from ...program.script import Collective, Request, Step, phase_names
from ...program.script_set import ScriptSet
from ...program.server import Servers
from ...protocols import Context, Kind, LayeredWorkload
from ...spec.arrays import Floats, Ints
from ...spec.errors import InputError
from ...spec.seeds import derived_seed
from ...spec.strategy import ParallelSettings, StrategySpec
from ...spec.transformer import ITEM_BYTES, TransformerSpec
from ...spec.units import show_bytes
from ..base import Details, Family, Memory, TokenWork
from ..script_set import ScriptSetStrategy
from .compute import OperatorSteps
from .layout import layout_words, written_layout
from .memory import (
    RUNTIME_BYTES,
    StageMemory,
    optimizer_bytes,
    optimizer_sharers,
    stage_memory,
    update_bytes,
)
from .script import (
    BACKWARD,
    BUBBLE,
    DATA,
    OPTIMIZER,
    PHASES,
    TENSOR,
    Library,
    ScriptBuilder,
    Training,
)
from .search import ParallelSpace, servers_of, uses_servers

MAX_UNFOLDED_PASSES = 20_000
"""With more forward passes per iteration, over all workers, a prediction folds the ticks too."""
_SHARDED_EFFORT = 10
"""A pass that gathers or reduces counts as so many, since its streams are simulated in Python."""
_OPERATIONS_PER_OVERLAP = 3
_PASSES = "passes"
"""The one phase in which a prediction times all its passes, so that they compile together."""
_TRAINS_NOTHING = (
    "This run trains nothing. It multiplies random matrices of the real shapes, and sends messages "
    "of the real sizes."
)


def _check_model(strategy: StrategySpec) -> None:
    model = strategy.between_processes
    if model not in ("C", "D", "auto") and "model" in strategy.model_fields_set:
        problem = f"found {strategy.model}, but a transformer's gradients are reduced among its "
        problem += "replicas, which is model C, or go to parameter servers, which is model D"
        raise InputError(problem, key=("strategy", "model"))
    if model == "D" and strategy.zero:
        problem = "under model D the servers already share out the optimizer's state; use zero: 0"
        raise InputError(f"{problem}, or model C", key=("strategy", "zero"))


class ParallelStrategy(ScriptSetStrategy):
    """Data, tensor and pipeline parallelism together. Any of them may be on a single worker."""

    workload_spec: TransformerSpec

    def __init__(self, context: Context, kind: Kind) -> None:
        scenario = context.scenario
        _check_model(scenario.strategy)
        super().__init__(context, site_of(scenario, servers_of(scenario)), counts_work=True)
        self._model: LayeredWorkload = kind.build(
            self.workload_spec, scenario.seed, context.loading
        )
        settings, self._uses_servers = self.spec.settings(ParallelSettings), uses_servers(scenario)
        self._layout = layout = written_layout(
            self._model, self.workload_spec, settings, self.site.workers
        )
        self._blocks = self._model.blocks(layout.slicing)
        self._grid = self.site.ring.reshape(layout.pipeline, layout.data, layout.tensor)
        self._is_reference = self.mode.runs_here or scenario.simulation.solver == "plain"
        self.has_servers = layout.data > 1 or self._uses_servers
        self.label = layout_words(layout, self._uses_servers)
        resolved = {"model": "D" if self._uses_servers else "C"}
        self.spec = self.spec.model_copy(update=resolved)
        self._operators = OperatorSteps(self.pricing_machine, self.mode, self.spec)
        is_there = {TENSOR: layout.tensor > 1, BUBBLE: layout.pipeline > 1, DATA: self.has_servers}
        is_there[OPTIMIZER] = not self.site.servers
        self.phase_names = [name for name in PHASES if is_there.get(name, True)]

    @property
    def iterations(self) -> int:
        return self.workload_spec.steps

    @cached_property
    def _training(self) -> Training:
        machine, server_seconds = self.pricing_machine, None
        if servers := self.site.servers:
            # The servers of a node share its memory's bandwidth.
            nodes = self.site.node_of[-servers:]
            share = (machine.fabric.nodes.memory_bandwidth[nodes] / np.bincount(nodes)[nodes]).min()
            updated_bytes = update_bytes(self.workload_spec) * self._model.parameters / servers
            server_seconds = updated_bytes / float(share)
        has_logs = machine.library.has_fits and not self.mode.runs_here
        library: Library = "mpi logs" if has_logs else "rings"
        if self.sends_from_devices and machine.direct:
            library = "nccl logs" if has_logs else "nccl"
        return Training(
            self.workload_spec,
            self._layout,
            self._blocks,
            self._grid,
            self.spec.bucket,
            self._operators.step,
            library,
            self._uses_servers,
            server_seconds,
        )

    @cached_property
    def _predicted_steps(self) -> list[Step]:
        """Jitter is drawn once for each step, so it would not average out in a folded script."""
        if self.context.scenario.cluster.jitter:
            return ScriptBuilder(self._training, folded=False).iteration()
        layout = self._layout
        passes = self.site.workers * layout.micro_batches * layout.interleave
        passes *= _SHARDED_EFFORT if layout.zero >= 2 and layout.data > 1 else 1
        return ScriptBuilder(self._training, folded=True).iteration(passes > MAX_UNFOLDED_PASSES)

    @cached_property
    def _servers(self) -> Servers:
        ranks = list(range(self.site.workers, self.site.processes)) or self.site.ring.tolist()
        return Servers(ranks if self._uses_servers else [], self.site.workers)

    @cached_property
    def scripts(self) -> ScriptSet:
        @cache
        def timed(step: Step) -> Step:
            is_own = step.phase == OPTIMIZER or (step.phase == DATA and not step.overlap)
            return step if is_own else replace(step, phase=_PASSES)

        if not self._is_reference:
            steps = list(map(timed, self._predicted_steps))
        else:
            steps = ScriptBuilder(self._training, folded=False).iteration()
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
        layout = self._layout
        optimizers = optimizer_sharers(layout, self._uses_servers, self.site.servers)
        return [
            stage_memory(layout, self._blocks, self.workload_spec, stage, optimizers)
            for stage in range(layout.pipeline)
        ]

    @property
    def _runtime_bytes(self) -> float:
        is_on_gpus = self.sends_from_devices and not self.machine.accelerators.on_host.any()
        return RUNTIME_BYTES * is_on_gpus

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

    def _cached_bytes(self) -> None:
        """The script reads no files."""

    def _by_name(self, names: Sequence[str], rows: Floats) -> Floats:
        """Return the rows of all `phase_names`, given those of some."""
        found = dict(zip(names, rows, strict=True))
        return np.array([found.get(name, np.zeros(self.site.workers)) for name in self.phase_names])

    def estimate(self, machine: Machine) -> ClosedForm:
        form = estimate_script(
            self._predicted_steps, machine, self.iterations, self._servers, mean_terms=True
        )
        form.phase_seconds = self._by_name(phase_names(self._predicted_steps), form.phase_seconds)
        return form

    def details(self, returned: Sequence[Any] | None, iterations: int) -> Details:
        """A prediction's passes are split by the closed form of each stage's own work.

        What remains is waiting: in the pipeline, or else for the other slices.
        """
        if returned is None:
            return Details()
        names, rows = self.scripts.phase_names, np.array(returned[: self.site.workers]).T
        split = self._by_name(names, rows)
        if not self._is_reference:
            steps = ScriptBuilder(self._training, folded=True).one_micro_batch()
            passes = rows[names.index(_PASSES)]
            form = estimate_script(steps, self.machine, 1, self._servers)
            own = self._by_name(phase_names(steps), form.phase_seconds)
            own *= self._layout.micro_batches * iterations
            own *= passes / np.maximum(own.sum(axis=0), passes).clip(min=np.finfo(float).tiny)
            waiting = next(name for name in (BUBBLE, TENSOR, BACKWARD) if name in self.phase_names)
            own[self.phase_names.index(waiting)] += np.maximum(0, passes - own.sum(axis=0))
            split += own
        return Details(phase_seconds=split)

    def _followed(self, machine: Machine) -> Ints:
        """Return a worker of each stage: the first pipeline, and that of the slowest worker."""
        slowdown = machine.device_slowdown if self.sends_from_devices else machine.slowdown
        columns = self._grid.reshape(self._layout.pipeline, -1)
        return np.asarray(
            columns[:, sorted({0, int(slowdown[columns].max(axis=0).argmax())})].ravel()
        )

    def lower_bound(self, machine: Machine) -> float:
        """An iteration begins at the first stage, where the earliest worker's time repeats."""
        ends = min_script_seconds(machine, self._predicted_steps, self._followed(machine))
        first_stage = ends.reshape(self._layout.pipeline, -1)[0]
        return float((self.iterations - 1) * first_stage.min() + ends.max())

    def variants_bound(self, machine: Machine) -> float:
        """No micro-batch is more efficient than the whole of a replica's share.

        That also holds for NCCL within a node, but need not for any other collective.
        """
        layout, nodes = self._layout, self.site.node_of[self._grid]
        whole = layout.slicing._replace(micro_batch=self.workload_spec.batch // layout.data)
        training = replace(
            self._training, layout=replace(layout, slicing=whole), blocks=self._model.blocks(whole)
        )
        steps = ScriptBuilder(training, folded=True).one_micro_batch()
        if training.library != "nccl" or np.ptp(nodes, axis=2).any():
            steps = [step for step in steps if step.phase != TENSOR]
        ends = min_script_seconds(machine, steps, self._followed(machine))
        return self.iterations * float(ends.max())

    def rough_effort(self) -> float:
        """Count the script's rounds, without compiling it."""

        def each_worker(step: Step) -> float:
            rounds = 2
            if isinstance(step, Collective) and step.groups:
                ranks = step.groups.size
                rounds = 2 * (ranks.bit_length() + 1 if step.by_nccl else step.times * ranks)
            elif isinstance(step, Request):
                rounds = REQUEST_EFFORT * len(self._servers.ranks)
            return rounds + _OPERATIONS_PER_OVERLAP * OPERATION_EFFORT * step.overlap

        workers, counts = self.site.workers, Counter(self._predicted_steps)
        return OPERATION_EFFORT * workers + sum(
            count * len(step.workers_among(workers)) * each_worker(step)
            for step, count in counts.items()
        )

    def token_work(self) -> TokenWork:
        spec = self.workload_spec
        peak = self._operators.peak_flops(self.site.ring, 8 * ITEM_BYTES[spec.precision])
        return TokenWork(spec.tokens_per_iteration, self._model.flops_per_token, peak)

    @property
    def is_periodic(self) -> bool:
        return True

    @property
    def greatest_lead(self) -> float:
        return 0.0

    @property
    def keys(self) -> tuple[str, ...]:
        keys = (*self.worker_keys, "model", *ParallelSettings.model_fields)
        idle = {"sequence_parallel"} if self._layout.tensor == 1 else set()
        idle |= set() if self.has_servers else {"zero", "bucket"}
        return (*(key for key in keys if key not in idle), *["servers"] * self._uses_servers)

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


FAMILY = Family(ParallelStrategy, servers=servers_of, search_space=ParallelSpace)
