"""A topic model's corpus, the tokens held out of it, and the words that name its topics."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...data.corpus import Corpus, read_corpus
from ...data.reading import DataFile
from ...data.remembered import remembered
from ...data.vocabulary import read_vocabulary
from ...data.zipf import generate_corpus
from ...spec.arrays import Array
from ...spec.errors import InputError
from ...spec.seeds import generator
from ...spec.workloads import TopicModelSpec

_TOP_WORDS = 10


def corpus_of(spec: TopicModelSpec, seed: int) -> Corpus:
    if spec.shape:
        return generate_corpus(spec.shape, generator(seed, "corpus"))
    corpus = remembered(read_corpus, DataFile.of(spec), key=("workload", "data"))
    _vocabulary(spec, corpus.vocabulary)  # a wrong one is refused before the training
    return corpus


def split(spec: TopicModelSpec, corpus: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """The training tokens, and those held out."""
    count = round(spec.holdout * corpus.tokens)
    if count == corpus.tokens:
        raise InputError("this leaves no token to train on", key=("workload", "holdout"))
    return corpus.holding_out(count, generator(seed, "holdout"))


def _vocabulary(spec: TopicModelSpec, size: int) -> list[str]:
    """A word too many, such as a title, would shift every name. So the numbers must agree."""
    if spec.vocabulary is None:
        return []
    key = "workload", "vocabulary"
    words = remembered(read_vocabulary, Path(spec.vocabulary), key=key)
    if len(words) != size:
        problem = f"{Path(spec.vocabulary).name} has {len(words):,} words, and the corpus {size:,}"
        raise InputError(problem + "; it must list just those, one a line", key=key)
    return words


def top_words(spec: TopicModelSpec, word_topic: Array) -> list[list[str]]:
    """Each topic's most frequent words, of those that it has. Nothing without a vocabulary."""
    if not (words := _vocabulary(spec, len(word_topic))):
        return []
    found, count = [], min(_TOP_WORDS, len(words))
    for counts in word_topic.T:
        best = np.argpartition(-counts, count - 1)[:count].tolist()
        best.sort(key=lambda word: (-counts[word], word))
        found.append([words[word] for word in best if counts[word] > 0])
    return found
