"""Predict a scenario by simulation or by closed form."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..job import Job, resolve, resolve_in
from ..prediction.limits import announcing, within_memory
from ..prediction.simulation import shortcut_note, simulated_figures, simulated_tally
from ..prediction.watching import Watcher
from ..prediction.what_ifs import estimated_limit, simulated_limit
from ..program.executor import Progress, share_of, silent
from ..protocols import Context, Mode, UserProgram
from ..results.bottleneck import with_limit
from ..results.metrics import Figures, from_closed_form, from_tally
from ..results.notes import calibration_origin, prediction_notes
from ..results.record import provenance, result_of, with_training
from ..results.traces import explained
from ..spec.errors import InputError
from ..spec.loading import LoadedScenario, Overrides, Source, load_scenario
from ..spec.outputs import check_new, lock_output
from ..spec.results import Result, check_out
from ..spec.seeds import derived_seed
from .saving import model_folder, saved


def simulate(
    scenario: Source,
    *,
    numerics: bool = False,
    program: UserProgram | None = None,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    explain: bool | None = None,
    trace: str | Path | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Result:
    """Predict by discrete events. With `numerics`, also train, in virtual time.

    `scenario` and `cluster` are each a path, a bundled name or a mapping. `overrides` maps dotted
    keys to values, as `--set` does. `out` is a folder to save the result in.

    `explain` adds the critical path, a timeline and the traffic matrix; by default it does so if
    the result is saved. `trace` is a file for Perfetto, and implies it.
    """
    explain = trace is not None or (out is not None if explain is None else explain)
    with lock_output(out) as folder:
        check_out(folder, trains=numerics, force=force)
        check_new(trace, force, "--trace")
        loaded = load_scenario(scenario, overrides, cluster)
        if numerics or program:
            return saved(_with_numerics(loaded, program, progress, explain, trace), folder, force)
        return saved(simulate_loaded(loaded, progress, explain, trace), folder, force)


def _with_numerics(
    loaded: LoadedScenario,
    program: UserProgram | None,
    progress: Progress,
    explain: bool,
    trace: str | Path | None,
) -> Result:
    with loaded.origins.locating(), model_folder() as folder:
        sized = resolve(loaded.scenario, program=program)
        if not (sized.strategy.trains or program):
            raise InputError(f"{loaded.scenario.workload.kind} trains nothing", where="--numerics")
        progress = within_memory(sized, progress, explain, numerics=True)
        job = resolve_in(Context(loaded.scenario, Mode.NUMERICS, program, folder))
        watcher, progress = Watcher(), announcing(job, job.iterations, progress)
        tally = (watcher.tally if explain else simulated_tally)(job, job.iterations, progress)
        notes = [*prediction_notes(job), *_left_out(job)]
        notes += ["With real data there is one replication."] * (loaded.scenario.replications > 1)
        runs, origin = [from_tally(job, tally)], provenance(calibration_origin(job))
        result = result_of(job, loaded.name, "simulated", runs, notes, origin)
        result = with_training(result, job, tally)
        result = explained(result, watcher.seen, trace) if explain else result
        if program:  # running it again would repeat whatever else it does
            return result
        played = len(runs[0].iteration_seconds)
        limit = simulated_limit(sized, runs[0], played, progress, with_data=True)
        return with_limit(result, sized, runs[0], limit)


def simulate_loaded(
    loaded: LoadedScenario,
    progress: Progress = silent,
    explain: bool = False,
    trace: str | Path | None = None,
    what_ifs: bool = True,
) -> Result:
    """Of several replications, the first is the one that is explained.

    Without `what_ifs` the result names no limit, and says only where most of the time goes.
    """
    scenario, count, watcher = loaded.scenario, loaded.scenario.replications, Watcher()
    runs, played = [], []
    with loaded.origins.locating(), _seldom_collecting():
        first = job = resolve(scenario)
        progress = within_memory(first, progress, explain)
        for number in range(count):
            if number:
                seed = derived_seed(scenario.seed, "replication", number)
                job = resolve(scenario.model_copy(update={"seed": seed}))
            simulator = watcher.tally if explain and not number else simulated_tally
            figures, length = simulated_figures(job, share_of(progress, number, count), simulator)
            runs.append(figures)
            played.append(length)
        shortcuts = dict.fromkeys(shortcut_note(first, length) for length in played)
        notes = [*filter(None, shortcuts), *prediction_notes(first)]
        if count > 1 and all(_alike(runs[0], run) for run in runs[1:]):
            notes.append("replications has no effect: all of them gave the same figures.")
        notes += _left_out(first)
        origin = provenance(calibration_origin(first))
        result = result_of(first, loaded.name, "simulated", runs, notes, origin)
        result = explained(result, watcher.seen, trace) if explain else result
        limit = simulated_limit(first, runs[0], played[0], progress) if what_ifs else None
        return with_limit(result, first, runs[0], limit)


def estimate(
    scenario: Source,
    *,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """Predict by closed form. The result's `terms` add up to its seconds."""
    with lock_output(out) as folder:
        check_out(folder, force=force)
        return saved(_estimate_loaded(load_scenario(scenario, overrides, cluster)), folder, force)


def _estimate_loaded(loaded: LoadedScenario) -> Result:
    with loaded.origins.locating():
        job = resolve(loaded.scenario)
        form = job.estimate()
        notes = [*prediction_notes(job), *_left_out(job)]
        if loaded.scenario.replications > 1:
            notes.append("replications has no effect on an estimate.")
        terms = form.total_terms(job.iterations)
        runs, origin = [from_closed_form(job, form)], provenance(calibration_origin(job))
        result = result_of(job, loaded.name, "estimated", runs, notes, origin, terms=terms)
        limit = estimated_limit(job, runs[0], form.seconds)
        return with_limit(result, job, runs[0], limit)


def _alike(one: Figures, other: Figures) -> bool:
    names = "iteration_seconds", "worker_seconds", "compute_seconds", "bytes_sent", "link_bytes"
    return all(np.array_equal(getattr(one, n), getattr(other, n)) for n in (*names, "locks"))


def _left_out(job: Job) -> list[str]:
    if job.strategy.predicts_phases:
        return ["The load phase deals the data out; reading and sorting it is not predicted."]
    alone = "Loading and evaluation are not predicted, so total_seconds is training alone."
    return [alone] * job.strategy.trains


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Python's collector would search the objects of all workers again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 1_000_000))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
