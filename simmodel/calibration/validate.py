"""`validate`: predict, run, and compare.

The cases of a validation: where each will run, and which probes flank its runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..api.predict import simulate_loaded
from ..api.saving import saved
from ..cluster.placement import shares_one_machine
from ..execution.measurement import task_of, with_launchers_workers
from ..execution.testbed import as_built, testbed_for
from ..job import Job, JobTask, resolve
from ..program.executor import (
    Executor,
    Progress,
    Task,
    find_executor,
    from_first_rank,
    share_of,
    silent,
    together,
)
from ..program.metrics import Tally
from ..protocols import Mode
from ..results.metrics import from_tally
from ..results.record import provenance, result_of
from ..spec.calibration import Calibration
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.host import launch
from ..spec.loading import LoadedScenario, Overrides, Source, load_cluster, load_scenario
from ..spec.outputs import lock_output
from ..spec.results import LinkResult, check_out
from ..spec.studies import case_name, combinations
from ..spec.units import parse_share
from ..spec.validation import Validation
from . import calibrate, devices
from . import devices as device_probes
from .calibrate import probes_near
from .comparison import Pair, compared, measured_under, mismatches, runs_of
from .placement import Seating, on_testbed, where_launched
from .probe import Probe, Samples


@dataclass(frozen=True)
class Trial:
    loaded: LoadedScenario
    settings: dict[str, Any]
    task: JobTask
    driver: Executor
    seating: Seating
    probes: list[Probe]
    """None are needed if the cluster is calibrated, its device included."""
    notes: list[str]


def trial_of(
    loaded: LoadedScenario, settings: dict[str, Any], driver: Executor, testbed: bool
) -> Trial:
    with loaded.origins.locating():
        scenario = with_launchers_workers(loaded.scenario)
        stored = scenario.cluster.calibration
        if testbed:
            job = resolve(scenario, Mode.PREFLIGHT)
            driver = testbed_for(job, driver.name)
            notes = list(getattr(driver, "notes", ()))
            if stored and not stored.testbed:
                problem = "was not made on a test bed; unset it, or use `calibrate --testbed`"
                raise InputError(problem, key=("cluster", "calibration"))
            seating = on_testbed(as_built(scenario.cluster), job.site)
            job = resolve(scenario.model_copy(update={"cluster": seating.cluster}), Mode.PREFLIGHT)
        else:
            seating, job, notes = _where_it_runs(resolve(scenario, Mode.PREFLIGHT))
        if stored and stored.executor not in (None, "logs", driver.name):
            notes += [f"The calibration measured {stored.executor}; the runs used {driver.name}."]
        task = task_of(case_name(loaded.name, settings), job, driver)
        if not stored:
            probes = probes_near(job, driver, seating)
        elif scenario.strategy.device in stored.devices:
            probes = []
        else:
            probes = devices.near(job, seating.crowd)
    loaded = replace(loaded, scenario=job.scenario)
    return Trial(loaded, settings, task, driver, seating, probes, notes)


def _where_it_runs(job: Job) -> tuple[Seating, Job, list[str]]:
    """The prediction is for the hosts that the runs will have, unless it was calibrated."""
    cluster = job.scenario.cluster
    seating = where_launched(cluster)
    if seating.far:
        if len(seating.node_of) < job.processes or job.kind.names_nodes:
            return seating, job, []
        placement = tuple(str(node) for node in seating.node_of[: job.workers])
        note = "The workers were placed as the launcher placed its ranks."
        moved = tuple(job.site.node_of.tolist()) != seating.node_of[: job.processes]
        return seating, _moved(job, seating.cluster, placement), [note] * moved
    if len(job.site.used_nodes) > 1 and (cluster.calibration or job.kind.names_nodes):
        note = "The prediction is for several nodes, and the runs were on one machine."
        return seating, job, [note + " --testbed builds their network." * (not launch())]
    if cluster.calibration:
        return seating, job, []
    if shares_one_machine(cluster, job.site.fabric.nodes):
        return seating, _moved(job, seating.cluster, job.scenario.strategy.placement), []
    seating = where_launched(load_cluster("local")[0])
    note = "The runs were on this machine, so the prediction is for it too."
    return seating, _moved(job, seating.cluster, "block"), [note]


def _moved(job: Job, cluster: Cluster, placement: object) -> Job:
    if (cluster, placement) == (job.scenario.cluster, job.scenario.strategy.placement):
        return job
    placed = {"workers": job.workers, "placement": placement}
    strategy = job.scenario.strategy.model_copy(update=placed)
    return resolve(
        job.scenario.model_copy(update={"cluster": cluster, "strategy": strategy}), Mode.PREFLIGHT
    )


_Variant = tuple[LoadedScenario, dict[str, Any]]
_Timed = list[tuple[Task, Tally]]


@together()
def validate(
    *scenarios: Source,
    executor: str | None = None,
    testbed: bool = False,
    measured: str | Path | None = None,
    overrides: Overrides | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    cluster: Source | None = None,
    repeats: int = 5,
    max_error: float | str | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Validation:
    """Each scenario, with each combination of `vary`, is predicted and then run `repeats` times.

    Unless its cluster is calibrated, probes run between the runs. No run's time enters a
    prediction. With `measured`, nothing runs, and the results under that folder are the runs.
    """
    bound = _bound(max_error)
    if repeats < 1 or not scenarios:
        raise InputError("validation needs a scenario, and at least one repeat")
    with lock_output(out) as folder:
        check_out(folder, force=force)
        variants = [
            (load_scenario(scenario, {**(overrides or {}), **settings}, cluster), settings)
            for scenario in scenarios
            for settings in combinations(vary or {})
        ]
        if measured is None:
            driver = find_executor(executor or _usual_executor(variants[0][0], testbed))
            trials = [trial_of(*variant, driver, testbed) for variant in variants]
            timed = run_trials(trials, repeats, progress)
            validation = from_first_rank(lambda: judged(trials, timed, bound, progress))
        elif executor or testbed:
            raise InputError(
                "runs nothing, so it takes no --executor or --testbed", where="--measured"
            )
        else:
            validation = _against_saved(variants, measured, bound, progress)
        return saved(validation, folder, force)


def _bound(max_error: float | str | None) -> float | None:
    try:
        return None if max_error is None else parse_share(max_error)
    except ValueError as error:
        raise InputError(str(error), where="--max-error") from None


def _usual_executor(loaded: LoadedScenario, testbed: bool) -> str | None:
    """A stored calibration is judged by the executor that it measured."""
    stored = loaded.scenario.cluster.calibration
    if testbed or (stored and stored.logs):
        return "mpi"
    return stored.executor if stored and not launch() else None


def run_trials(trials: Sequence[Trial], repeats: int, progress: Progress) -> list[_Timed]:
    """For each trial: its runs, and the probes that bear on it. Those on one bed share a launch."""
    numbers: dict[Executor, list[int]] = defaultdict(list)
    for number, trial in enumerate(trials):
        numbers[trial.driver].append(number)
    timed: list[_Timed] = [[] for _ in trials]
    for launched, (driver, own) in enumerate(numbers.items()):
        owners, tasks = zip(*_one_round(trials, own) * repeats, strict=True)
        tallies = driver.execute(tasks, share_of(progress, launched, len(numbers)))
        for concerned, task, tally in zip(owners, tasks, tallies, strict=True):
            for number in concerned:
                timed[number].append((task, tally))
    return timed


def _one_round(trials: Sequence[Trial], numbers: list[int]) -> list[tuple[list[int], Task]]:
    """Tasks, with the trials they concern. A machine's speed drifts, so probes flank each run."""
    tasks: list[tuple[list[int], Task]] = []
    if bare := [n for n in numbers if not trials[n].loaded.scenario.cluster.calibration]:
        first = trials[bare[0]]
        tasks += [(bare, probe) for probe in calibrate.message_probes(first.driver, first.seating)]
    for number in numbers:
        trial = trials[number]
        flanked: list[Task] = [*trial.probes, trial.task, *reversed(trial.probes)]
        tasks += [([number], task) for task in flanked]
    return tasks


def judged(
    trials: Sequence[Trial], timed: Sequence[_Timed], bound: float | None, progress: Progress
) -> Validation:
    pairs = [
        _pair(trial, own, share_of(progress, number, len(trials)))
        for number, (trial, own) in enumerate(zip(trials, timed, strict=True))
    ]
    costs = "between the runs" if any(trial.probes for trial in trials) else "stored"
    hosts = {host for own in timed for _, tally in own for host in tally.hosts}
    notes = [note for trial in trials for note in trial.notes]
    return compared(pairs, bound, notes, provenance(costs, trials[0].driver.name, hosts))


def _pair(trial: Trial, timed: _Timed, progress: Progress) -> Pair:
    scenario, origin = trial.loaded.scenario, provenance(None)
    job = resolve(scenario, Mode.PREFLIGHT)
    runs = [
        result_of(job, trial.task.name, "measured", [from_tally(job, tally)], (), origin)
        for task, tally in timed
        if task is trial.task
    ]
    if trial.probes:
        cluster = _probed(trial, Samples.of_probes(timed))
        scenario = scenario.model_copy(update={"cluster": cluster})
    predicted = simulate_loaded(replace(trial.loaded, scenario=scenario), progress)
    if runs[0].links:
        predicted = replace(
            predicted, links=_payload_on_links(replace(trial.loaded, scenario=scenario))
        )
    return Pair(trial.task.name, trial.settings, predicted, runs)


def _payload_on_links(loaded: LoadedScenario) -> list[LinkResult]:
    """A prediction's links also carry headers, as the measured efficiency. Counters don't."""
    cluster = loaded.scenario.cluster
    costs = (cluster.calibration or Calibration()).model_copy(update={"between_nodes": None})
    ideal = {"cluster": cluster.model_copy(update={"calibration": costs})}
    scenario = loaded.scenario.model_copy(update=ideal)
    return simulate_loaded(replace(loaded, scenario=scenario), what_ifs=False).links


def _probed(trial: Trial, samples: Samples) -> Cluster:
    """A stored calibration gains only the device that it lacked. The runs used that device, and
    not whatever accelerator the nodes name."""
    cluster = trial.loaded.scenario.cluster
    costs: Calibration | None
    if stored := cluster.calibration:
        devices = stored.devices | device_probes.fit_devices(samples)
        costs = stored.model_copy(update={"devices": devices})
    else:
        cluster = calibrate.calibrated(
            samples, trial.driver, replace(trial.seating, cluster=cluster)
        )
        costs = cluster.calibration
    nodes = tuple(group.model_copy(update={"accelerator": None}) for group in cluster.nodes)
    return cluster.model_copy(update={"calibration": costs, "nodes": nodes})


def _against_saved(
    variants: Sequence[_Variant], folder: str | Path, bound: float | None, progress: Progress
) -> Validation:
    saved, pairs = measured_under(folder), []
    for number, (loaded, settings) in enumerate(variants):
        predicted = simulate_loaded(loaded, share_of(progress, number, len(variants)))
        name = case_name(loaded.name, settings)
        pairs.append(Pair(name, settings, predicted, runs_of(predicted, name, saved)))
    notes = [note for pair in pairs for note in mismatches(pair.predicted, pair.measured[0])]
    costs = "stored"
    if any(not loaded.scenario.cluster.calibration for loaded, _ in variants):
        costs = "reference"
        notes.append("The cluster has no calibration, so the costs are the bundled reference's.")
    origins = [run.provenance for pair in pairs for run in pair.measured]
    hosts = {host for origin in origins for host in origin.hosts}
    executors = " and ".join(dict.fromkeys(str(origin.executor) for origin in origins))
    return compared(pairs, bound, [*dict.fromkeys(notes)], provenance(costs, executors, hosts))
