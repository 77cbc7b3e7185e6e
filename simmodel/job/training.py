"""A workload that trains a shared model, joined to a strategy that shares it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..cost.closed_form import ClosedForm
from ..data.cache import forget
from ..program.operations import Program
from ..program.training import Evaluation
from ..program.workload import Averaging, Cut, Numerics, Quality, Trained
from ..spec.arrays import Floats, Ints
from ..spec.errors import InputError, RunError
from ..spec.results import Dependency
from ..spec.scenario import Scenario, Strategy
from ..spec.workloads import LdaSpec, TrainingSpec
from ..strategies.estimates import training_form
from ..strategies.locking.program import Locking
from ..strategies.models import MODELS
from ..strategies.offload_costs import offloaded_form
from ..strategies.setting import Model, Setting
from ..strategies.thread_costs import TeamCosts
from ..strategies.threads import ThreadLocks
from ..workloads.catalogue import kind_of
from ..workloads.lda.workload import Lda
from .base import Job
from .device_plan import DevicePlan, settled_for_device
from .devices import device_shortfall, require_device
from .settling import chosen_model, dependency_of, sound_model, stages_within, stale_copies
from .simulation_size import SimulationSize
from .site import site_of

PLACEMENT_KEYS = ("workers", "workers_per_node", "placement", "ring_order")
_SNAPSHOT_BYTES_A_UNIT = 2


class TrainingJob(Job):
    trains = True

    def __init__(self, scenario: Scenario, spec: TrainingSpec, real: bool) -> None:
        self._traits = traits = kind_of(spec)
        self.device_workloads = (spec.kind,) * traits.on_device
        super().__init__(scenario, site_of(scenario, scenario.strategy.own_servers), real)
        self._notes: list[str] = []
        if traits.settled:
            spec, self._notes = traits.settled(spec, scenario.strategy, scenario.seed)
        self.workload, self._spec = traits.build(spec, scenario.seed), spec
        self._strategy = strategy = self._settled(scenario.strategy)
        self.threads = strategy.thread_count
        # A lone process has nobody to lock rows against, so its threads get all of them at once.
        alone = strategy.between_processes == "A" and self.workers == 1 and self.threads > 1
        if strategy.device != "cpu" and self.workers == 1:  # and they can stay on its device
            syncs_once = strategy.syncs_per_iteration == 1 and strategy.memory_limit is None
            alone = syncs_once or strategy.between_processes == "A"
        if traits.unsound(spec, "B") and self.workers * self.threads == 1:
            # It needs all rows at once, and has them: a copy of them would only cost time.
            alone = strategy.syncs_per_iteration == strategy.slices == 1
        self.letter = "B" if alone else strategy.between_processes
        self._kind = MODELS[self.letter]
        self.has_servers = self._kind.has_servers or (self.letter == "B" and strategy.slices > 1)

    def _settled(self, strategy: Strategy) -> Strategy:
        if strategy.device != "cpu" and isinstance(self._spec, LdaSpec):
            strategy = settled_for_device(strategy, self._spec, self.workers)
        if strategy.threads == "all":
            strategy = strategy.model_copy(update={"threads": self.site.threads_of(strategy)})
        strategy, notes = sound_model(strategy, partial(self._traits.unsound, self._spec))
        self._notes += notes
        if strategy.between_processes == "auto":
            strategy, note = chosen_model(strategy, self.workload, self._cut(MODELS["C"], strategy))
            self._notes.append(note)
        return strategy

    def _cut(self, kind: type[Model], strategy: Strategy, stages: int = 1) -> Cut:
        cut = kind.cut(strategy, len(self.site.ring))
        shares_documents = strategy.shared == "doc-topic"
        return replace(
            cut,
            partitions=cut.partitions * stages,
            threads=strategy.thread_count,
            shares_documents=shares_documents and "shared" in self._traits.strategy_keys,
            copies=stale_copies(strategy, cut.workers),
        )

    def _setting(self, stages: int, real: bool) -> Setting:
        cut, site = self._cut(self._kind, self._strategy, stages), self.site
        numerics = self.workload.numerics(cut) if real else None
        sizes = numerics.sizes if numerics else self.workload.sizes(cut)
        if sizes.row_bytes * int(sizes.edges[-1]) > 2**53:
            raise InputError("the model would be larger than 9 PB", key=("workload",))
        return Setting(
            self._strategy,
            sizes,
            numerics,
            site.ring,
            site.node_of,
            self.scenario.seed,
            team_work=self._teams.work if self.threads > 1 else None,
            evaluation=self._evaluation(numerics) if numerics else None,
            every_lock=real or self.scenario.simulation.solver == "plain",
            checkpoints=self.checkpoints if real else None,
            real_threads=not self.in_virtual_time,
            sampled=self._spec.earlier_samples,
        )

    @cached_property
    def _teams(self) -> TeamCosts:
        return TeamCosts(self.machine, every_lock=self.scenario.simulation.solver == "plain")

    def _evaluation(self, numerics: Numerics) -> Evaluation | None:
        spec = self._spec
        if not (spec.evaluate_every or spec.target or self.in_virtual_time):
            return None

        def judge(snapshots: list[Any]) -> tuple[Quality, bool]:
            quality = numerics.quality(snapshots)
            return quality, spec.target is not None and spec.target.reached(quality)

        return Evaluation(spec.evaluate_every or min(10, max(1, spec.iterations // 20)), judge)

    @cached_property
    def device_plan(self) -> DevicePlan | None:
        if self._strategy.device == "cpu" or not isinstance(self.workload, Lda):
            return None
        setting = self._on_host
        stages = 1 if self.letter == "B" else setting.layout.slices
        span = 1 if self.letter == "B" else setting.layout.workers
        cut = self._cut(self._kind, self._strategy, stages)
        return DevicePlan(self, self.workload, cut, span, setting.sizes, setting.numerics)

    @cached_property
    def setting(self) -> Setting:
        if (plan := self.device_plan) is None:
            return self._on_host
        stays = self.letter == "B" and len(self._on_host.sizes.partition_rows) == 1
        return replace(self._on_host, offloading=plan.offloading, stays_on_device=stays)

    @cached_property
    def _on_host(self) -> Setting:
        stages, limit = 1, self._strategy.memory_limit
        if limit and self.letter == "C" and not self._setting(1, False).sizes.all_at_once:
            stages = stages_within(
                limit, lambda n: float(self._kind(self._setting(n, False)).memory_bytes().max())
            )
            self._notes += [f"Model C goes in {stages} stages, to stay within memory_limit."] * (
                stages > 1
            )
        return self._setting(stages, self.real)

    @cached_property
    def _model(self) -> Model:
        return self._kind(self.setting)

    def programs(
        self, workers: Sequence[int], iterations: int, native: bool = False
    ) -> list[Program[Any]]:
        return [self._model.program(worker, iterations) for worker in workers]

    def memory_bytes(self) -> Floats:
        peak_bytes, setting = np.zeros(self.workers) + self._model.memory_bytes(), self.setting
        amount = sum(piece.amount.sum(axis=1) for piece in setting.sizes.demand)
        peak_bytes[: setting.workers] += _SNAPSHOT_BYTES_A_UNIT * len(setting.sampled) * amount
        return peak_bytes

    def _device_bytes(self, plan: DevicePlan) -> Floats:
        return np.broadcast_to(plan.sizes.peak_bytes, self.setting.workers)

    def check_runnable(self) -> None:
        if plan := self.device_plan:
            plan.require_safe_counts()
            require_device(self._strategy, self._device_bytes(plan))

    def shortfall(self) -> str | None:
        plan = self.device_plan
        return device_shortfall(self, self._device_bytes(plan)) if plan else None

    def closed_form(self) -> ClosedForm:
        def form_of(setting: Setting) -> ClosedForm:
            return training_form(self.letter, setting, self.machine, self.iterations)

        if offloading := self.setting.offloading:
            return offloaded_form(self.setting, offloading, self.machine, form_of)
        return form_of(self.setting)

    def strategy_keys(self) -> tuple[str, ...]:
        keys = ["model", "preset", "threads", "memory_limit", *PLACEMENT_KEYS, *self._kind.keys]
        if self._strategy.device != "cpu":
            keys += ["device", "device_memory", "device_kernel", "count_bits", "pipelined"]
        if self._traits.unsound(self._spec, "B") and self.workers * self.threads == 1:
            keys += ["slices", "syncs_per_iteration"]  # they decide whether it works on a copy
        own = self._traits.strategy_keys
        if self.threads > 1 and self._strategy.among_threads == "A":
            keys += ["lock"] * self._on_host.sizes.takes_guard
        keys = [key for key in keys if key != "encoding" or key in own]
        return (*keys, *(key for key in own if key != "encoding"))

    def settled_strategy(self) -> Strategy:
        return self._strategy

    def settled_workload(self) -> TrainingSpec:
        return self._spec

    def dependency(self) -> Dependency:
        return dependency_of(self.setting.sizes, self.setting.workers)

    def is_periodic(self) -> bool:
        return super().is_periodic() and not self.real and not self.setting.wire.predicts

    def greatest_lead(self) -> float | None:
        if self.letter != "D":
            return None
        return np.inf if self._strategy.staleness is None else self._strategy.staleness

    def thread_locks(self, returned: Sequence[Any] | None, iterations: int) -> list[ThreadLocks]:
        if returned is not None:
            return [each.thread_locks for each in returned if each.thread_locks]
        if self.threads == 1 or not self._teams.locks:
            return []
        replayed = [
            ThreadLocks(
                np.concatenate([piece.positions for piece in pieces]),
                iterations * np.concatenate([piece.counts for piece in pieces]),
                iterations * np.sum([piece.thread_wait_seconds for piece in pieces], axis=0),
            )
            for pieces in self._teams.locks.values()
        ]
        return [replayed[worker % len(replayed)] for worker in range(self.setting.workers)]

    def effort(self) -> float:
        return self._model.effort()

    def simulation_size(self) -> SimulationSize:
        setting, sizes = self.setting, self.setting.sizes
        rows, pieces = int(sizes.edges[-1]), len(sizes.demand)
        # Sparse rows change their sizes, and each epoch of iterations has schedules of its own.
        epochs = setting.wire.epochs(self.iterations)
        size = SimulationSize(
            operations=setting.workers * pieces * setting.layout.slices,
            numbers=sum(piece.amount.size for piece in sizes.demand) * (4 + 3 * epochs),
            rows=rows * (self.threads > 1 and self._strategy.among_threads == "A"),
        )
        if not self._kind.has_servers:
            return replace(size, steps=2 * len(sizes.partition_rows) * pieces * epochs)
        size = replace(size, programs=setting.workers * setting.layout.workers)
        if not isinstance(self._model, Locking):
            return size
        visits = self._model.visits_played
        return replace(size, rows=rows, visits=visits, locks=min(rows, visits))

    def notes(self) -> list[str]:
        sizes, spec = self.setting.sizes, self._spec
        notes = [*self._notes, *sizes.notes]
        notes += self.device_plan.notes() if self.device_plan else []
        notes += spec.notes(self.real)
        if self.threads > 1 and not sizes.takes_guard and self._strategy.among_threads != "C":
            notes.append(f"The threads of {spec.kind} work on copies, as under model C.")
        if (
            "encoding" in self.strategy_keys()
            and self._strategy.encoding != self.setting.layout.encoding_name
        ):
            locks = self._strategy.between_processes == "A"
            where = "under model A" if locks else "above 65,536 topics"
            notes.append(f"strategy.encoding has no effect {where}.")
        if self.letter == "A" and self.threads > 1 and self._strategy.among_threads in "AB":
            notes.append("A worker holds one row at a time, so these threads take turns on it.")
        if self.setting.wire.predicts:
            notes.append("The sizes of sparse rows are those expected of a typical corpus.")
        if isinstance(self._model, Locking) and self._model.in_batches:
            notes.append(
                "Rows that are seldom contended are locked in batches, to simulate faster."
            )
        if not self.real and (spec.target or spec.evaluate_every):
            notes.append("Without --numerics nothing is evaluated, and all iterations are run.")
        if self.setting.evaluation and not self.in_virtual_time and self.letter == "D":
            notes.append("Each evaluation paused all workers, which model D otherwise never does.")
        return notes

    def loading_bytes(self) -> float:
        return self.workload.loading_bytes

    def warm_up(self) -> None:
        self.workload.warm_up(self.threads)
        if self.device_plan:
            self.device_plan.warm_up()

    def release_data(self) -> None:
        if self.setting.numerics and not self.setting.evaluation:
            self.setting.numerics.release()
        del self.workload
        forget()

    def trained(self, returned: Sequence[Any]) -> Trained | None:
        if (numerics := self.setting.numerics) is None:
            return None
        held = {number: rows for each in returned for number, rows in each.partitions.items()}
        rows = np.concatenate([held[number] for number in sorted(held)])
        workers = returned[: self.setting.workers]
        trained = numerics.finish(rows, [each.state for each in workers])
        # Under D, workers that reach a target may have stopped after different iterations.
        samples = list(zip(*(each.samples for each in workers), strict=False))
        if samples and isinstance(numerics, Averaging):
            return numerics.averaged(trained, samples)
        return trained

    def first_quality(self) -> Quality:
        if (numerics := self.setting.numerics) is None:
            return {}
        snapshots = [numerics.shard(worker).snapshot() for worker in range(self.setting.workers)]
        try:
            with np.errstate(all="ignore"):
                return numerics.quality(snapshots)
        except (InputError, RunError):  # a plugin's measure need not be defined for its start
            return {}

    def row_ids(self) -> Ints:
        return self.setting.sizes.row_ids()
