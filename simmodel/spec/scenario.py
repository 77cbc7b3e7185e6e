"""The schema of a scenario file."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from .cluster import Checkpoints, Cluster
from .fit_summary import FitSummary
from .plugins import read_workload, write_workload
from .section import FORMAT_VERSION, Name, Section, Version, validated_by
from .strategy import PRESETS, StrategySpec
from .transformer import TransformerSpec
from .units import Count, Index, Seconds
from .workloads import WorkloadSpec


class SimulationSettings(Section):
    extrapolate: bool = True
    """Let a few steady iterations stand for the rest."""
    time_limit: Seconds = 7200.0
    """A simulation that is expected to take longer than this is refused before it starts."""
    solver: Literal["compiled", "plain"] = "compiled"
    """`plain` is the slow reference implementation: no shortcut for networks, locks or samples."""


class Scenario(Section):
    version: Version = FORMAT_VERSION
    """The version of the file format."""
    description: str | None = None
    """A line of free text that describes the scenario."""
    cluster: Cluster
    """`local` for this machine, a bundled name, a path from this file, or a cluster's keys."""
    seed: Index = 0
    """The seed from which every random number is derived."""
    workload: Annotated[WorkloadSpec, validated_by(read_workload, write_workload)]
    """What is computed. Its `kind` decides its other keys."""
    strategy: StrategySpec = StrategySpec()
    """How the workers share the work and the model."""
    replications: Annotated[Count, Field(le=10_000)] = 1
    """Simulate with this many seeds, or run this often, for a mean and an interval."""
    checkpoint: Checkpoints | None = None
    """When checkpoints are saved."""
    simulation: SimulationSettings = SimulationSettings()
    """Which shortcuts the simulator may take, and how long it may run."""
    options: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """Named sets of overrides, for `--set option=NAME` and `--vary option=…`."""
    fit: FitSummary | None = None
    """Written by `simmodel fit`. Predictions take their interval from it."""

    @field_validator("strategy")
    @classmethod
    def _check_parallel_keys(cls, strategy: StrategySpec, info: ValidationInfo) -> StrategySpec:
        if isinstance(info.data.get("workload"), TransformerSpec):
            strategy.check_parallel_keys()
        return strategy

    @model_validator(mode="before")
    @classmethod
    def _fill_in_a_preset(cls, value: Any) -> Any:
        """Fill in the keys of a preset that the scenario does not state."""
        strategy = value.get("strategy") if isinstance(value, dict) else None
        if not isinstance(strategy, dict) or str(strategy.get("preset")).lower() not in PRESETS:
            return value
        sampler, keys = PRESETS[strategy["preset"].lower()]
        value = value | {"strategy": keys | strategy}
        if isinstance(workload := value.get("workload"), dict) and workload.get("kind") == "lda":
            value["workload"] = {"sampler": sampler} | workload
        return value
