"""The iterations that a choice needs on a whole corpus, from a sample of it."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np

from ..job.building import job_of
from ..spec.arrays import Floats
from ..spec.data_keys import READING_KEYS
from ..spec.scenario import Scenario
from ..spec.training import TopicModelSpec
from .curves import evaluated_every, trained_curve, workload_key
from .growing import Grown, grown, loss_of
from .journal import Needed, fingerprint

_FIRST_LENGTH, _EVALUATIONS = 48, 24
_FLAT_SHARE = 0.2
"""Of a curve's whole fall."""
_LEAST_GAP = 1e-4

_Curve = tuple[Floats, Floats]


def _crossing(iterations: Floats, loss: Floats, bound: float) -> float:
    """Between evaluations, by a straight line. Infinite if the loss never falls so far."""
    if not len(below := np.flatnonzero(loss <= bound)):
        return math.inf
    at = slice(max(0, below[0] - 1), below[0] + 1)
    return float(np.interp(-bound, -loss[at], iterations[at]))


def _losses(scenario: Scenario, measure: str, length: int, path: Path, seed: int) -> _Curve:
    cleared = dict.fromkeys(("shape", "target", "vocabulary", "samples", "burn_in"))
    if path != Path(str(workload_key(scenario, "sample"))):  # a half, which is in our own format
        cleared |= dict.fromkeys(READING_KEYS)
    run = {"data": str(path), "iterations": length, "evaluate_every": -(-length // _EVALUATIONS)}
    iterations, values = trained_curve(
        scenario.model_copy(update={"seed": seed}), measure, **cleared, **run
    )
    return iterations, np.array([loss_of(measure, value) for value in values])


@dataclass(frozen=True)
class _Alone:
    """What one worker needs on the whole, and its curve on the sample."""

    law: Grown
    iterations: tuple[float, float, float]
    """The least, the likeliest and the most."""
    on_sample: _Curve


@lru_cache(maxsize=4)
def _trained_alone(written: str, stamp: str, measure: str, length: int) -> tuple[Grown, _Curve]:
    """All the choices of a study share it. The stamp changes with the files."""
    lone = Scenario.model_validate(json.loads(written))
    spec = lone.workload
    assert isinstance(spec, TopicModelSpec)
    train = cache(partial(_losses, lone, measure, length))
    return grown(spec, measure, lone.seed, train), train(Path(str(spec.sample)), lone.seed)


def _alone(scenario: Scenario, spec: TopicModelSpec, measure: str, bound: float) -> _Alone:
    workload = spec.model_dump(mode="json", exclude={"target"}, exclude_none=True)
    fields = {"cluster": {"nodes": [{}]}, "seed": scenario.seed, "workload": workload}
    stamp, length = fingerprint(Scenario.model_validate(fields)), _FIRST_LENGTH
    while True:
        law, curve = _trained_alone(
            json.dumps(fields), stamp, measure, min(length, spec.iterations)
        )
        least, likeliest, most = (
            _crossing(law.iterations, law.loss, bound + side * law.error) for side in (1, 0, -1)
        )
        if likeliest < math.inf or length >= spec.iterations:
            return _Alone(law, (least, likeliest, most), curve)
        length *= 4


def _flat_from(loss: Floats) -> float:
    return float(loss.min() + _FLAT_SHARE * (loss[0] - loss.min()))


def _slowdown(scenario: Scenario, measure: str, alone: _Alone) -> float:
    """How many times one worker's iterations this choice takes to get as far on the sample.

    Where the curve has flattened, chance would decide that, so it is judged before.
    """
    iterations, loss = alone.on_sample
    level = float(np.interp(alone.iterations[1] - alone.law.delay, iterations, loss))
    level = max(level, _flat_from(loss))
    own, sample = _crossing(iterations, loss, level), Path(workload_key(scenario, "sample"))
    length, most = int(iterations[-1]), workload_key(scenario, "iterations")
    while True:
        taken = _crossing(*_losses(scenario, measure, length, sample, scenario.seed), level)
        if taken < math.inf or length >= most:
            return max(1.0, taken / own)
        length = min(4 * length, most)


def _early_pace(scenario: Scenario) -> float:
    """Stale counts slow the growth of topics out of noise, which is brief in a sample."""
    from ..workloads.lda.fill import stale_pace  # SciPy is slow to import

    job = job_of(scenario)
    strategy = job.settled_strategy()
    copies = len(job.site.ring) if strategy.between_processes in "CD" else 1
    return stale_pace(copies, strategy.syncs_per_iteration)


def needed_by_corpus(
    scenario: Scenario, spec: TopicModelSpec, measure: str, value: float
) -> Needed:
    bound, every = loss_of(measure, value), evaluated_every(scenario)
    alone = _alone(scenario, spec, measure, bound)
    law, (least, likeliest, most) = alone.law, alone.iterations
    span = f"between {least:.0f} and {most:.0f}" if most < math.inf else f"{least:.0f} or more"
    note = f"Extrapolated from a sample to {law.times:,.3g} times its tokens: one worker "
    if likeliest < math.inf:
        note += f"needs about {likeliest:.0f} iterations, and probably {span}. "
    else:
        note += "does not reach the target"
        note += f", though it might after {least:.0f} iterations. " if least < math.inf else ". "
    notes = [note + "A choice needs more if it is slower on the sample, or has stale counts."]
    if most > 2 * least or bound < _flat_from(law.loss):
        notes.append(
            "The target is where the curve flattens, and there a sample says little. Take a "
            "deadline from a larger sample, or from the data itself."
        )
    needed = math.inf
    if likeliest < math.inf:
        delays = law.delay / _early_pace(scenario)
        needed = (likeliest - law.delay) * _slowdown(scenario, measure, alone) + delays
    if needed <= spec.iterations:
        return Needed(min(every * math.ceil(needed / every), spec.iterations), 0.0, tuple(notes))
    worth = spec.iterations * (likeliest / needed if needed < math.inf else 1.0)
    ends_at = np.interp(worth, law.iterations, law.loss)
    gap = abs(ends_at - bound) / (1.0 if measure == "perplexity" else bound)
    return Needed(spec.iterations, max(float(gap), _LEAST_GAP), tuple(notes))
