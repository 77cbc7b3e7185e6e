"""The quality curve of a whole corpus, extrapolated from runs on a sample of its documents.

More documents change a topic model's curve in two ways. It falls, since topics are estimated from
more tokens: by what the sample gains on its halves, and a little less at each further doubling. And
it comes later, since topics grow out of random differences that more tokens make smaller. The
constants were fitted to KOS and AP; docs/targets.md has the error on NIPS.
"""

from __future__ import annotations

import functools
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.corpus import Corpus, read_corpus
from ..data.reading import DataFile
from ..data.remembered import remembered
from ..data.spill import using_disk
from ..spec.arrays import Floats, Ints
from ..spec.errors import InputError
from ..spec.seeds import generator
from ..spec.training import TopicModelSpec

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
    read = functools.partial(remembered, read_corpus)
    sample = read(DataFile.of(spec, spec.sample), key=("workload", "sample"))
    whole = spec.shape or read(DataFile.of(spec), key=("workload", "data"))
    filled = np.flatnonzero(np.diff(sample.starts))
    if len(filled) < _LEAST_DOCUMENTS or sample.tokens > whole.tokens:
        problem = f"it has {len(filled):,} documents and {sample.tokens:,} tokens; a sample needs "
        problem += f"{_LEAST_DOCUMENTS} documents, and at most the whole's {whole.tokens:,} tokens"
        raise InputError(problem, key=("workload", "sample"))
    own, halves = [], []
    with using_disk("the halves of the sample"), tempfile.TemporaryDirectory() as folder:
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
