"""Predict the iterations that a whole corpus needs for a quality target, from a sample of it.

More documents change a topic model's learning curve in two ways. It is lower, because topics are
estimated from more tokens: each doubling gains a little less than the sample gains over its halves.
It also falls later, because topics grow out of random differences, which more tokens make smaller.
The constants were fitted to KOS and AP; docs/explanation/accuracy.md has the error on NIPS.
"""

from __future__ import annotations

import functools
import json
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..api.predict import simulate
from ..data.corpus import Corpus, read_corpus
from ..data.reading import DataFile, read_cached
from ..data.scratch import reporting_disk_errors
from ..job import resolve
from ..spec.arrays import Floats, Ints
from ..spec.data import READING_KEYS
from ..spec.errors import InputError
from ..spec.scenario import Scenario
from ..spec.seeds import generator
from ..spec.workloads import TopicModelSpec
from .journal import IterationsNeeded, fingerprint

_REPEATS, _MIN_DOCUMENTS = 4, 8
_GAIN_KEPT = {"perplexity": 0.8, "log_likelihood_per_token": 0.99}
"""The gain of each doubling of the data, as a fraction of the previous doubling's gain."""
_DELAY_ITERATIONS_PER_DOUBLING = 0.6
_GAIN_ERROR = 0.25
_DIVERGED = 1e30
_FIRST_LENGTH, _EVALUATIONS = 48, 24
_FLAT_SHARE = 0.2
"""A curve counts as flat once only this fraction of its total fall remains."""
_MIN_GAP = 1e-4

_Curve = tuple[Floats, Floats]
"""The iterations that were evaluated, and the value at each."""


def loss_of(measure: str, value: float) -> float:
    """Convert a quality measure to nats per token, so that lower is better and losses add."""
    return math.log(value) if measure == "perplexity" else -value


@dataclass(frozen=True)
class ExtrapolatedCurve:
    iterations: Floats
    loss: Floats
    error: float
    """The uncertainty of the loss."""
    token_ratio: float
    delay: float


def write_documents(corpus: Corpus, documents: Ints, path: Path) -> None:
    """Write some documents of a corpus as a UCI bag-of-words file."""
    of_token = corpus.document_of_tokens()
    kept = np.isin(of_token, documents)
    keys = np.searchsorted(documents, of_token[kept]) * np.int64(corpus.vocabulary)
    cells, counts = np.unique(keys + corpus.words[kept], return_counts=True)
    entries = np.c_[cells // corpus.vocabulary + 1, cells % corpus.vocabulary + 1, counts]
    header = f"{len(documents)}\n{corpus.vocabulary}\n{len(cells)}"
    np.savetxt(path, entries, fmt="%d", header=header, comments="")


def _rarity_offset(sample: Corpus, whole: Corpus) -> float:
    """Return how much rarer the sample's words are than the corpus's, which shifts its curve."""
    counts = np.bincount(whole.words, minlength=max(whole.vocabulary, sample.vocabulary))
    surprise = -np.log(np.maximum(counts, 1) / whole.tokens)
    return float(surprise[sample.words].mean() - surprise @ counts / whole.tokens)


def extrapolate_curve(
    spec: TopicModelSpec, measure: str, seed: int, train: Callable[[Path, int], _Curve]
) -> ExtrapolatedCurve:
    """Extrapolate the whole corpus's curve. `train(file, seed)` returns the loss curve of a run."""
    read = functools.partial(read_cached, read_corpus)
    sample = read(DataFile.of(spec, spec.sample), key=("workload", "sample"))
    whole = spec.shape or read(DataFile.of(spec), key=("workload", "data"))
    filled = np.flatnonzero(np.diff(sample.starts))
    if len(filled) < _MIN_DOCUMENTS or sample.tokens > whole.tokens:
        problem = f"it has {len(filled):,} documents and {sample.tokens:,} tokens; a sample needs "
        problem += f"at least {_MIN_DOCUMENTS} documents, and at most the full data's "
        problem += f"{whole.tokens:,} tokens"
        raise InputError(problem, key=("workload", "sample"))
    own, halves = [], []
    with reporting_disk_errors("the halves of the sample"), tempfile.TemporaryDirectory() as folder:
        for repeat in range(_REPEATS):
            iterations, loss = train(Path(str(spec.sample)), seed + repeat)
            own.append(loss)
            shuffled = generator(seed, "halves", repeat).permutation(filled)
            for number, half in enumerate(np.array_split(shuffled, 2)):
                path = Path(folder, f"{repeat}.{number}.txt")
                write_documents(sample, np.sort(half), path)
                halves.append(train(path, seed + repeat)[1])
    doublings, kept = math.log2(whole.tokens / sample.tokens), _GAIN_KEPT[measure]
    mean, later = np.mean(own, axis=0), slice(len(iterations) // 2, None)
    halved = np.mean(np.array(halves)[:, later], axis=1)
    gain = (halved.mean() - mean[later].mean()) * kept * (1 - kept**doublings) / (1 - kept)
    # Two halves differ by twice what a sample differs from the corpus that it was drawn from.
    sampling_error = math.sqrt(np.mean(np.diff(halved)[::2] ** 2) * (1 - 2**-doublings)) / 2
    if isinstance(whole, Corpus):
        mean = mean - _rarity_offset(sample, whole)
    delay = _DELAY_ITERATIONS_PER_DOUBLING * doublings
    # With few documents a topic, halves can beat the sample by giving documents topics of their
    # own. That advantage dies out, so it widens the error and is not extrapolated.
    error, gain = math.hypot(sampling_error, _GAIN_ERROR * gain), max(gain, 0.0)
    return ExtrapolatedCurve(
        iterations + delay, np.minimum.accumulate(mean - gain), error, 2**doublings, delay
    )


def workload_key(scenario: Scenario, name: str) -> Any:
    """Return the value of a workload's key, or None if its kind has no such key."""
    return getattr(scenario.workload, name, None)


def learning_curve(scenario: Scenario, measure: str, **changes: object) -> _Curve:
    """Simulate with numerics, with `changes` to the workload, and return the measure's curve."""
    fields = scenario.model_dump(mode="json", exclude_none=True)
    workload = fields["workload"] | {"sample": None} | changes
    fields["workload"] = {key: value for key, value in workload.items() if value is not None}
    fields["cluster"].pop("failures", None)
    fields.pop("checkpoint", None)
    try:
        curve = simulate(fields, numerics=True).curve
    except InputError as error:
        in_sample = error.key == ("workload", "data") and "data" in changes
        where = None if error.where == "scenario" else error.where
        key = ("workload", "sample") if in_sample else error.key
        raise type(error)(error.problem, where=where, key=key) from None
    iterations, values = np.array([(each["iteration"], each[measure]) for each in curve], float).T
    return iterations, np.nan_to_num(values, nan=_DIVERGED)


def _crossing(iterations: Floats, loss: Floats, bound: float) -> float:
    """Interpolate the iteration at which the loss falls to `bound`, or return infinity."""
    if not len(below := np.flatnonzero(loss <= bound)):
        return math.inf
    at = slice(max(0, below[0] - 1), below[0] + 1)
    return float(np.interp(-bound, -loss[at], iterations[at]))


def _losses(scenario: Scenario, measure: str, length: int, path: Path, seed: int) -> _Curve:
    cleared = dict.fromkeys(("shape", "target", "vocabulary", "samples", "burn_in"))
    if path != Path(str(workload_key(scenario, "sample"))):  # a half, which is in our own format
        cleared |= dict.fromkeys(READING_KEYS)
    run = {"data": str(path), "iterations": length, "evaluate_every": -(-length // _EVALUATIONS)}
    iterations, values = learning_curve(
        scenario.model_copy(update={"seed": seed}), measure, **cleared, **run
    )
    return iterations, np.array([loss_of(measure, value) for value in values])


@dataclass(frozen=True)
class _SerialRun:
    """One worker's extrapolated curve, the iterations that it needs, and its sample curve."""

    fit: ExtrapolatedCurve
    iterations: tuple[float, float, float]
    """The low, central and high estimates."""
    on_sample: _Curve


@lru_cache(maxsize=4)
def _train_serially(
    scenario_json: str, stamp: str, measure: str, length: int
) -> tuple[ExtrapolatedCurve, _Curve]:
    """Train one worker, once for all choices. `stamp` changes whenever a file does."""
    scenario = Scenario.model_validate(json.loads(scenario_json))
    spec = cast(TopicModelSpec, scenario.workload)
    train = cache(partial(_losses, scenario, measure, length))
    return extrapolate_curve(spec, measure, scenario.seed, train), train(
        Path(str(spec.sample)), scenario.seed
    )


def _serial_run(scenario: Scenario, spec: TopicModelSpec, measure: str, bound: float) -> _SerialRun:
    workload = spec.model_dump(mode="json", exclude={"target"}, exclude_none=True)
    fields = {"cluster": {"nodes": [{}]}, "seed": scenario.seed, "workload": workload}
    stamp, length = fingerprint(Scenario.model_validate(fields)), _FIRST_LENGTH
    while True:
        fit, curve = _train_serially(
            json.dumps(fields), stamp, measure, min(length, spec.iterations)
        )
        low, likeliest, high = (
            _crossing(fit.iterations, fit.loss, bound + side * fit.error) for side in (1, 0, -1)
        )
        if likeliest < math.inf or length >= spec.iterations:
            return _SerialRun(fit, (low, likeliest, high), curve)
        length *= 4


def _flat_from(loss: Floats) -> float:
    return float(loss.min() + _FLAT_SHARE * (loss[0] - loss.min()))


def _slowdown(scenario: Scenario, measure: str, serial: _SerialRun) -> float:
    """Return this choice's iterations divided by one worker's, for equal loss on the sample.

    They are compared before the curve flattens, because after that chance would decide the ratio.
    """
    iterations, loss = serial.on_sample
    level = float(np.interp(serial.iterations[1] - serial.fit.delay, iterations, loss))
    level = max(level, _flat_from(loss))
    own, sample = _crossing(iterations, loss, level), Path(workload_key(scenario, "sample"))
    length, limit = int(iterations[-1]), workload_key(scenario, "iterations")
    while True:
        taken = _crossing(*_losses(scenario, measure, length, sample, scenario.seed), level)
        if taken < math.inf or length >= limit:
            return max(1.0, taken / own)
        length = min(4 * length, limit)


def _early_pace(scenario: Scenario) -> float:
    """Return the relative pace at which topics emerge under stale counts, which a sample hides."""
    from ..workloads.lda.sizes import stale_pace  # SciPy is slow to import

    job = resolve(scenario)
    copies = job.workers if job.strategy.reads_stale_rows else 1
    return stale_pace(copies, job.strategy.spec.syncs_per_iteration)


def needed_by_corpus(
    scenario: Scenario, spec: TopicModelSpec, measure: str, value: float
) -> IterationsNeeded:
    bound, every = loss_of(measure, value), workload_key(scenario, "evaluation_interval")
    serial = _serial_run(scenario, spec, measure, bound)
    fit, (low, likeliest, high) = serial.fit, serial.iterations
    span = f"between {low:.0f} and {high:.0f}" if high < math.inf else f"{low:.0f} or more"
    note = f"Extrapolated from a sample to {fit.token_ratio:,.3g} times its tokens: one worker "
    if likeliest < math.inf:
        note += f"needs about {likeliest:.0f} iterations, and probably {span}. "
    else:
        note += "does not reach the target"
        note += f", though it might after {low:.0f} iterations. " if low < math.inf else ". "
    notes = [note + "A choice needs more if it converges more slowly, or reads stale counts."]
    if high > 2 * low or bound < _flat_from(fit.loss):
        notes.append(
            "The target lies where the learning curve flattens, so this prediction is unreliable. "
            "To plan for a deadline, use a larger sample or the data itself."
        )
    needed = math.inf
    if likeliest < math.inf:
        delays = fit.delay / _early_pace(scenario)
        needed = (likeliest - fit.delay) * _slowdown(scenario, measure, serial) + delays
    if needed <= spec.iterations:
        return IterationsNeeded(
            min(every * math.ceil(needed / every), spec.iterations), 0.0, tuple(notes)
        )
    worth = spec.iterations * (likeliest / needed if needed < math.inf else 1.0)
    ends_at = np.interp(worth, fit.iterations, fit.loss)
    gap = abs(ends_at - bound) / (1.0 if measure == "perplexity" else bound)
    return IterationsNeeded(spec.iterations, max(float(gap), _MIN_GAP), tuple(notes))
