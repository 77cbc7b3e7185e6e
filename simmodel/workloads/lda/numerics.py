"""A corpus cut among workers, with its random first topics."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.corpus import Corpus
from ...program.device import Device
from ...program.workload import RACING, Cut, Fill, Guard, Quality, Sizes, Trained
from ...spec.arrays import Array, Ints
from ...spec.seeds import derived_seed
from ...spec.workloads import LdaSpec
from ..sparse.partition import CutCorpus
from . import shard as loading
from .corpus import log_likelihood, perplexity, top_words
from .device import LdaOnDevice
from .device_sizes import Degrees, Design
from .shard import sweep_of
from .sizes import Lengths, row_entries, sizes_from
from .sparse_gibbs import fill_lists
from .tokens import SPARSE, Tokens, is_narrow


class LdaShard:
    def __init__(self, pieces: list[Tokens], topics: int) -> None:
        self.pieces, self._topics = pieces, topics

    def update(
        self,
        piece: int,
        first: int,
        rows: Array,
        slots: Ints,
        totals: Array,
        guard: Guard | None = None,
    ) -> None:
        tokens = self.pieces[piece]
        if guard:
            sweep_of(tokens.method, True)(tokens, first, rows, slots, totals, guard)
        else:
            sweep_of(tokens.method, False)(tokens, first, rows, slots, totals)

    def warm_up(self, threads: int) -> None:
        """Calls with nothing to do, since a first call may compile."""
        rows, totals = np.zeros((0, self._topics), np.int32), np.zeros(self._topics, np.int64)
        for guard in (None, Guard(mode=RACING))[:threads]:
            self.update(0, 0, rows, np.zeros(0, np.int64), totals, guard)

    def snapshot(self) -> Ints:
        return np.concatenate([piece.topic for piece in self.pieces])

    def state(self) -> list[Array]:
        """The counts that are not shared, piece by piece."""
        return [loading.document_counts(piece, self._topics) for piece in self.pieces]

    def _tables(self) -> dict[str, Array]:
        listed = ("list_lengths", "list_topics", "list_counts")
        return {
            f"{name}{number}": getattr(piece, name)
            for number, piece in enumerate(self.pieces)
            for name in ("topic", *(listed if piece.method == SPARSE else ["doc_topic"]))
        }

    def save(self) -> dict[str, Array]:
        return self._tables() | {"drawn": np.array([piece.drawn for piece in self.pieces])}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        for name, table in self._tables().items():
            table[:] = arrays[name]
        for piece, drawn in zip(self.pieces, arrays["drawn"], strict=True):
            piece.drawn = drawn


class LdaNumerics:
    """The first topics depend on the seed alone, so every strategy starts from one state."""

    def __init__(
        self, spec: LdaSpec, training: Corpus, held_out: Corpus, cut: Cut, seed: int
    ) -> None:
        self._spec, self._held_out, self._cut, self._seed = spec, held_out, cut, seed
        self._corpus = corpus = training.transposed() if cut.shares_documents else training
        self._data, self._notes = CutCorpus(corpus, cut), training.notes
        self._topic_seed = derived_seed(seed, "first topics")
        self._narrow = is_narrow(spec.topics, np.diff(corpus.starts).max())

    def _fill(self, piece: int, iteration: float) -> Fill:
        tokens, parts = self._data.frequencies[self._data.words], self._cut.partitions
        owner = np.repeat(np.arange(parts), self._data.partition_rows)
        used = row_entries(self._spec, self._cut, tokens, tokens, 1.0, iteration)[0]
        fetched, changed = np.zeros((2, self._cut.workers, parts))
        for worker in range(self._cut.workers):
            visits = self._data.piece_visits(worker, piece)
            entries = row_entries(
                self._spec, self._cut, tokens[visits.positions], visits.amounts, 1.0, iteration
            )
            fetched[worker], changed[worker] = (
                np.bincount(owner[visits.positions], each, parts) for each in entries[1:]
            )
        return Fill(np.bincount(owner, used, parts).astype(float), fetched, changed)

    @functools.cached_property
    def sizes(self) -> Sizes:
        lengths = np.diff(self._corpus.starts).astype(float)
        sizes = sizes_from(
            self._spec,
            self._cut,
            self._data.documents,
            Lengths(lengths.mean(), lengths @ lengths / lengths.sum(), lengths.max()),
            fill=self._fill,
            **self._data.use,
        )
        return replace(sizes, notes=self._notes)

    def initial_rows(self, first: int, last: int) -> Array:
        rows, words = np.zeros((last - first, self._spec.topics), np.int32), self._corpus.words
        loading.count_first_rows(words, self._data.position_of, self._topic_seed, int(first), rows)
        return rows

    def initial_totals(self) -> Array:
        return self._first_totals.copy()

    @functools.cached_property
    def _first_totals(self) -> Ints:
        totals = np.zeros(self._spec.topics, np.int64)
        loading.count_first_totals(int(self._data.frequencies.sum()), self._topic_seed, totals)
        return totals

    def shard(self, worker: int) -> LdaShard:
        ranges = self._data.ranges(worker)
        parts = [self._part(n, *each) for n, each in enumerate(ranges, worker * len(ranges))]
        shard = LdaShard(parts, self._spec.topics)
        if not self._narrow:  # which the workload's tiny trial could not know
            shard.warm_up(self._cut.threads)
        return shard

    def degrees(self, span: int) -> Degrees:
        cut, calls = self._cut, self._cut.partitions // span
        call_of = np.repeat(np.arange(cut.partitions) // span, self._data.partition_rows)
        sets = np.array(
            [d.heaviest.reshape(cut.workers, calls, span).max(axis=2) for d in self.sizes.demand]
        )
        for part, (first, last) in enumerate(self._data.ranges()):
            documents = self._corpus.document_of_tokens(first, last)
            call = call_of[
                self._data.position_of[self._corpus.words[self._data.tokens(first, last)]]
            ]
            pairs, lengths = np.unique(documents * np.int64(calls) + call, return_counts=True)
            np.maximum.at(sets[part % cut.pieces, part // cut.pieces], pairs % calls, lengths)
        return Degrees(
            tuple(sets),
            np.diff(self._data.parts).reshape(cut.workers, cut.pieces),
            self.sizes.heaviest_row_amount,
            float(np.diff(self._corpus.starts).max()),
        )

    def on_device(
        self, worker: int, device: Device, design: Design, parallel: bool, span: int
    ) -> LdaOnDevice:
        edges, pieces = self.sizes.edges[::span], []
        for piece, documents in enumerate(self._data.ranges(worker)):
            first_visits = np.searchsorted(self._data.piece_visits(worker, piece).positions, edges)
            pieces.append((self._part(worker * self._cut.pieces + piece, *documents), first_visits))
        return LdaOnDevice(device, design, parallel, pieces)

    def _part(self, part: int, first: int, last: int) -> Tokens:
        spec, starts = self._spec, self._corpus.starts[first : last + 1]
        alpha, beta = (spec.document_prior, spec.beta)[:: -1 if self._cut.shares_documents else 1]
        tokens = loading.empty_tokens(
            loading.method_for(spec.sampler, spec.topics, self._narrow),
            spec.topics,
            np.diff(starts),
            self._narrow,
            alpha=alpha,
            beta=beta,
            beta_sum=spec.beta * self._held_out.vocabulary,
            seed=derived_seed(self._seed, "sampler", part),
            visit_starts=np.append(0, np.cumsum(self._data.visits(first, last).amounts)),
        )
        words, places = self._corpus.words, self._data.places(first, last)
        loading.lay_out(tokens, starts, words, places, self._topic_seed, spec.topics)
        if tokens.method == SPARSE:
            fill_lists(tokens)
        return tokens

    def release(self) -> None:
        for name in ("_corpus", "_held_out"):
            vars(self).pop(name, None)
        self._data.release()

    def _counts(self, snapshots: Sequence[Any]) -> tuple[Array, Array]:
        """The shared ones, and the private ones."""
        corpus, topics = self._corpus, np.concatenate(snapshots)
        shared = np.zeros((corpus.vocabulary, self._spec.topics), np.int32)
        private = np.zeros((corpus.documents, self._spec.topics), np.int32)
        for first, last in self._data.ranges():
            own, places = topics[self._data.tokens(first, last)], self._data.places(first, last)
            starts = corpus.starts[first : last + 1]
            loading.count_snapshot(own, starts, corpus.words, places, shared, private[first:])
        return shared, private

    def quality(self, snapshots: Sequence[Any]) -> Quality:
        return self._trained(*self._counts(snapshots)).quality

    def averaged(self, trained: Trained, samples: Sequence[Sequence[Any]]) -> Trained:
        """With the perplexity of the final model and these earlier snapshots together."""
        step = -1 if self._cut.shares_documents else 1
        models = itertools.chain(
            [(trained.arrays["word_topic"], trained.arrays["doc_topic"])],
            (self._counts(snapshots)[::step] for snapshots in samples),
        )
        mean = perplexity(self._held_out, models, self._spec.document_prior, self._spec.beta)
        return replace(trained, quality={**trained.quality, "perplexity": mean})

    def finish(self, rows: Array, states: Sequence[Any]) -> Trained:
        private = np.concatenate([piece for state in states for piece in state], dtype=np.int32)
        return self._trained(rows[self._data.position_of], private)

    def _trained(self, shared: Array, private: Array) -> Trained:
        word_topic, doc_topic = (
            (private, shared) if self._cut.shares_documents else (shared, private)
        )
        model = (word_topic, doc_topic, self._spec.document_prior, self._spec.beta)
        quality = {
            "perplexity": perplexity(self._held_out, [model[:2]], *model[2:]),
            "log_likelihood_per_token": log_likelihood(*model) / len(self._corpus.words),
        }
        arrays = {"word_topic": word_topic, "doc_topic": doc_topic}
        return Trained(arrays, quality, top_words(self._spec, word_topic))
