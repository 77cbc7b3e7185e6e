"""The iterations that a choice needs to reach a quality target."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from ..job import Job
from ..spec.errors import InputError
from ..spec.loading import LoadedScenario
from ..spec.scenario import Scenario
from ..spec.workloads import TopicModelSpec
from ..workloads.catalogue import kind_of
from .extrapolation import needed_by_corpus, trained_curve, workload_key
from .journal import Needed, fingerprint


def learns(scenario: Scenario) -> bool:
    return bool(
        workload_key(scenario, "target")
        and (workload_key(scenario, "sample") or workload_key(scenario, "data"))
    )


def require_something_to_learn_from(scenario: Scenario) -> None:
    if workload_key(scenario, "target") and not learns(scenario):
        problem = "a shape does not say how fast training converges; give workload.sample, a file "
        problem += "with part of the data, or plan for all the iterations with no target"
        raise InputError(problem, key=("workload", "target"))


def learning_key(job: Job) -> str:
    strategy = job.strategy.spec.model_copy(update={"workers": job.workers})
    races = job.strategy.depends_on_timing
    idle = ("checkpoint", "replications", "simulation", *["cluster"] * (not races))
    scenario = job.scenario.model_copy(update={"strategy": strategy})
    return fingerprint(scenario, "iterations", job.site.ring.tolist(), ignoring=idle)


def _with_workload(scenario: Scenario, **changes: object) -> Scenario:
    return scenario.model_copy(update={"workload": scenario.workload.model_copy(update=changes)})


def with_iterations(loaded: LoadedScenario, iterations: int) -> LoadedScenario:
    scenario = loaded.scenario
    changes = {
        "iterations": iterations,
        "evaluate_every": workload_key(scenario, "evaluation_interval"),
    }
    if (workload_key(scenario, "burn_in") or 0) + (
        workload_key(scenario, "samples") or 0
    ) > iterations:
        changes |= {"burn_in": 0, "samples": 1}
    return replace(loaded, scenario=_with_workload(scenario, **changes))


def _stopped(
    scenario: Scenario, measure: str, bound: float, note: str, **changes: object
) -> Needed:
    """By a run that stops at the target, as a real one does."""
    iterations, values = trained_curve(scenario, measure, target={measure: bound}, **changes)
    reached = values >= bound if bound < 0 else values <= bound
    if reached.any():
        return Needed(int(iterations[reached.argmax()]), 0.0, (note,))
    return Needed(int(iterations[-1]), abs(values[-1] - bound) / (abs(bound) or 1.0), (note,))


def _on_a_sample(scenario: Scenario, measure: str, bound: float) -> Needed:
    """Of points or a matrix, for which no law of growth is known."""
    spec, note = (
        scenario.workload,
        "Extrapolated: the whole is taken to need the sample's iterations",
    )
    if sample_share := kind_of(spec).sample_share:
        share = sample_share(spec)
        bound, note = (
            bound * share,
            f"{note} for {share:.3g} of the objective, its share of the rows",
        )
    sample = {"data": workload_key(scenario, "sample"), "shape": None}
    return _stopped(scenario, measure, bound, f"{note}. More data may need more.", **sample)


def iterations_needed(loaded: LoadedScenario) -> Needed:
    scenario, spec = loaded.scenario, loaded.scenario.workload
    ((measure, bound),) = workload_key(scenario, "target").model_dump(exclude_none=True).items()
    with loaded.origins.locating():
        if workload_key(scenario, "sample") is None:
            note = "Iterations to the target come from training on the data, in virtual time."
            return _stopped(scenario, measure, bound, note)
        if kind_of(spec).has_growth_law:
            return needed_by_corpus(scenario, cast(TopicModelSpec, spec), measure, bound)
        return _on_a_sample(scenario, measure, bound)
