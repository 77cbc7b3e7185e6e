"""The quality curve of a whole corpus, extrapolated from runs on a sample of its documents.

More documents change a topic model's curve in two ways. It falls, since topics are estimated from
more tokens: by what the sample gains on its halves, and a little less at each further doubling. And
it comes later, since topics grow out of random differences that more tokens make smaller. The
constants were fitted to KOS and AP; docs/targets.md has the error on NIPS.

The iterations that a choice needs on a whole corpus, from a sample of it.

Quality against iterations, from numerics in virtual time.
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
from typing import Any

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
from .journal import Needed, fingerprint

_REPEATS, _LEAST_DOCUMENTS = 4, 8
_GAIN_KEPT = {"perplexity": 0.8, "log_likelihood_per_token": 0.99}
"""By each doubling, of the gain of the one before."""
_DELAY_A_DOUBLING = 0.6
"""In iterations."""
_GAIN_ERROR = 0.25

Trainer = Callable[[Path, int], tuple[Floats, Floats]]
"""From a file and a seed to iterations, and the loss at each."""


def loss_of(measure: str, value: float) -> float:
    """In nats a token, so that both measures fall, and add."""
    return math.log(value) if measure == "perplexity" else -value


@dataclass(frozen=True)
class Grown:
    iterations: Floats
    loss: Floats
    error: float
    """How far the whole's loss may lie from it."""
    times: float
    """The whole's tokens over the sample's."""
    delay: float


def write_documents(corpus: Corpus, documents: Ints, path: Path) -> None:
    """As a UCI file."""
    of_token = corpus.document_of_tokens()
    kept = np.isin(of_token, documents)
    keys = np.searchsorted(documents, of_token[kept]) * np.int64(corpus.vocabulary)
    cells, counts = np.unique(keys + corpus.words[kept], return_counts=True)
    entries = np.c_[cells // corpus.vocabulary + 1, cells % corpus.vocabulary + 1, counts]
    header = f"{len(documents)}\n{corpus.vocabulary}\n{len(cells)}"
    np.savetxt(path, entries, fmt="%d", header=header, comments="")


def _unusualness(sample: Corpus, whole: Corpus) -> float:
    """How much rarer the sample's words are than the whole's, which moves all of its curve."""
    counts = np.bincount(whole.words, minlength=max(whole.vocabulary, sample.vocabulary))
    surprise = -np.log(np.maximum(counts, 1) / whole.tokens)
    return float(surprise[sample.words].mean() - surprise @ counts / whole.tokens)


def grown(spec: TopicModelSpec, measure: str, seed: int, train: Trainer) -> Grown:
    read = functools.partial(read_cached, read_corpus)
    sample = read(DataFile.of(spec, spec.sample), key=("workload", "sample"))
    whole = spec.shape or read(DataFile.of(spec), key=("workload", "data"))
    filled = np.flatnonzero(np.diff(sample.starts))
    if len(filled) < _LEAST_DOCUMENTS or sample.tokens > whole.tokens:
        problem = f"it has {len(filled):,} documents and {sample.tokens:,} tokens; a sample needs "
        problem += f"{_LEAST_DOCUMENTS} documents, and at most the whole's {whole.tokens:,} tokens"
        raise InputError(problem, key=("workload", "sample"))
    own, halves = [], []
    with reporting_disk_errors("the halves of the sample"), tempfile.TemporaryDirectory() as folder:
        for repeat in range(_REPEATS):
            iterations, loss = train(Path(str(spec.sample)), seed + repeat)
            own.append(loss)
            shuffled = generator(seed, "halves", repeat).permutation(filled)
            for number, half in enumerate(np.array_split(shuffled, 2)):
                write_documents(
                    sample, np.sort(half), path := Path(folder, f"{repeat}.{number}.txt")
                )
                halves.append(train(path, seed + repeat)[1])
    doublings, kept = math.log2(whole.tokens / sample.tokens), _GAIN_KEPT[measure]
    mean, later = np.mean(own, axis=0), slice(len(iterations) // 2, None)
    halved = np.mean(np.array(halves)[:, later], axis=1)
    gain = (halved.mean() - mean[later].mean()) * kept * (1 - kept**doublings) / (1 - kept)
    # Two halves differ by twice what a sample differs from the corpus that it was drawn from.
    luck = math.sqrt(np.mean(np.diff(halved)[::2] ** 2) * (1 - 2**-doublings)) / 2
    if isinstance(whole, Corpus):
        mean = mean - _unusualness(sample, whole)
    delay = _DELAY_A_DOUBLING * doublings
    # With few documents a topic, halves can beat the sample by giving documents topics of their
    # own. That advantage dies out, so it widens the error and is not carried on.
    error, gain = math.hypot(luck, _GAIN_ERROR * gain), max(gain, 0.0)
    return Grown(iterations + delay, np.minimum.accumulate(mean - gain), error, 2**doublings, delay)


_DIVERGED = 1e30


def workload_key(scenario: Scenario, name: str) -> Any:
    """None where its kind of workload has no such key."""
    return getattr(scenario.workload, name, None)


def trained_curve(scenario: Scenario, measure: str, **changes: object) -> tuple[Floats, Floats]:
    """The iterations that were evaluated, and the measure at each."""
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
    iterations, values = np.array(
        [(point["iteration"], point[measure]) for point in curve], float
    ).T
    return iterations, np.nan_to_num(values, nan=_DIVERGED)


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
    from ..workloads.lda.sizes import stale_pace  # SciPy is slow to import

    job = resolve(scenario)
    copies = job.workers if job.strategy.reads_stale_rows else 1
    return stale_pace(copies, job.strategy.spec.syncs_per_iteration)


def needed_by_corpus(
    scenario: Scenario, spec: TopicModelSpec, measure: str, value: float
) -> Needed:
    bound, every = loss_of(measure, value), workload_key(scenario, "evaluation_interval")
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
