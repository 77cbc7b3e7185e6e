"""Runs LDA on one worker's device, in conflict-free sets of tokens.

`reference_kernels` implements the kernels of sets.cl on the CPU, with the same rounding.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...compiled.hashing import uniform
from ...compiled.jit import inlined, kernel
from ...compiled.vectors import LANES
from ...program.device import Defines, Device, DeviceBuffer
from ...spec.arrays import Array, Floats, Ints
from .conflict_free_sets import conflict_free_sets
from .device_sizes import MAX_GROUP_SIZE, SOURCE, DeviceLayout
from .gibbs import Tokens

_RECOUNT_RUN, _RECOUNT_GROUP = 64, 64
_SAVED_BUFFERS = ("topic", "doc_topic")
_TYPES = {"u16": np.uint16, "u32": np.uint32}


@kernel
def _pack(rows: Ints, slots: Ints, staged: Ints) -> None:
    for number in range(len(slots)):
        row, copy = rows[slots[number]], staged[number]
        for topic in range(len(row)):
            copy[topic] = row[topic]


@kernel
def _unpack(rows: Ints, slots: Ints, staged: Ints) -> None:
    for number in range(len(slots)):
        row, copy = rows[slots[number]], staged[number]
        for topic in range(len(row)):
            row[topic] = copy[topic]


@dataclass
class _Piece:
    order: Ints
    """The host's number of each of the device's tokens."""
    first_sets: list[int]
    """The first set of each call, followed by the number of sets."""
    set_starts: DeviceBuffer
    words: DeviceBuffer
    documents: DeviceBuffer
    topic: DeviceBuffer
    doc_topic: DeviceBuffer
    totals: Ints
    """The topic totals of this piece's tokens, at its last recount."""
    seed: int
    calls_made: int = 0


def _arrange_in_sets(tokens: Tokens, first_visits: Ints) -> tuple[Ints, Ints, Ints, list[int]]:
    """Return the tokens' order, their rows in their calls, the set starts and `first_sets`."""
    orders, words, starts, first_sets = [], [], [np.zeros(1, np.int64)], [0]
    for first, last in itertools.pairwise(first_visits):
        bounds = tokens.visit_starts[first : last + 1]
        counts = np.diff(bounds)
        order, set_starts = conflict_free_sets(counts, tokens.document[bounds[0] : bounds[-1]])
        orders.append(bounds[0] + order)
        words.append(np.repeat(np.arange(len(counts), dtype=np.uint32), counts)[order])
        starts.append(bounds[0] + set_starts[1:])
        first_sets.append(first_sets[-1] + len(set_starts) - 1)
    return np.concatenate(orders), np.concatenate(words), np.concatenate(starts), first_sets


class LdaOnDevice:
    """One worker's shard, with its tokens and its own counts in device memory."""

    def __init__(
        self,
        device: Device,
        design: DeviceLayout,
        parallel: bool,
        pieces: Sequence[tuple[Tokens, Ints]],
    ) -> None:
        """Each piece comes with the first visit of each call, followed by the number of visits."""
        self.device, self._design = device, design
        group = min(MAX_GROUP_SIZE, device.info.largest_group)
        self._module = device.build(SOURCE, design.defines(group))
        self._sampler = ("sample_in_parallel", group) if parallel else ("sample_in_a_pipeline", 1)
        self._pieces = [self._upload_piece(*piece) for piece in pieces]
        first = pieces[0][0]
        self._priors = np.array([first.alpha, first.beta], np.float32)
        self._beta_sum = first.beta_sum
        max_rows = max(np.diff(first_visits).max() for _, first_visits in pieces)
        self._staging = np.zeros((max_rows, design.width), design.word_type)
        self._staged, self._rows = self._staging[:0], device.allocate(self._staging.nbytes)
        self._inverses = np.zeros((2, design.width), np.float32)
        self._frozen = device.allocate(self._inverses.nbytes)
        # The sums are never cleared, and may wrap round: each recount is the difference of two.
        self._last_sums = np.zeros(design.width, np.uint32)
        self._sums = device.copy_of(self._last_sums)
        self._warm_up()

    def _upload_piece(self, tokens: Tokens, first_visits: Ints) -> _Piece:
        design = self._design
        order, words, set_starts, first_sets = _arrange_in_sets(tokens, first_visits)
        return _Piece(
            order.astype(np.uint32),
            first_sets,
            self.device.copy_of(set_starts.astype(np.uint32)),
            self.device.copy_of(words),
            self.device.copy_of(tokens.document[order].astype(np.uint32)),
            self.device.copy_of(tokens.topic[order].astype(design.topic_type)),
            self.device.copy_of(tokens.doc_topic.astype(design.document_type)),
            np.bincount(tokens.topic, minlength=design.topics),
            int(tokens.seed),
        )

    def _warm_up(self) -> None:
        """Make empty calls, since a first call may compile."""
        nothing = np.zeros((0, self._design.topics), np.int32), np.zeros(0, np.int64)
        self.pack(*nothing)
        self.unpack(*nothing)
        self.sample_nothing()
        self.recount_nothing()

    def sample_nothing(self) -> None:
        self._sample(self._pieces[0], 0, 0)

    def recount_nothing(self) -> None:
        self._recount(self._pieces[0], 0)

    def freeze(self, totals: Array) -> int:
        self._inverses[0, : len(totals)] = 1 / (totals + self._beta_sum)
        self._inverses[1, : len(totals)] = 1 / (np.maximum(totals - 1, 0) + self._beta_sum)
        return self.device.upload(self._frozen, self._inverses)

    def pack(self, rows: Array, slots: Ints) -> None:
        self._staged = self._staging[: len(slots)]
        _pack(rows, slots, self._staged)

    def upload(self) -> int:
        return self.device.upload(self._rows, self._staged)

    def download(self) -> int:
        return self.device.download(self._staged, self._rows)

    def unpack(self, rows: Array, slots: Ints) -> None:
        _unpack(rows, slots, self._staged)

    def update(self, piece: int, call: int) -> None:
        own = self._pieces[piece]
        own.calls_made += 1
        self._sample(own, *own.first_sets[call : call + 2])

    def _sample(self, piece: _Piece, first_set: int, last_set: int) -> None:
        (name, group), key = self._sampler, uniform(piece.seed, 0, piece.calls_made) * 2**53
        self.device.launch(
            self._module,
            name,
            group,
            group,
            piece.set_starts,
            np.uint32(first_set),
            np.uint32(last_set),
            piece.words,
            piece.documents,
            piece.topic,
            self._rows,
            piece.doc_topic,
            self._frozen,
            np.int32(self._design.topics),
            *self._priors,
            np.uint64(key),
        )
        self.device.finish()

    def recount(self, piece: int) -> None:
        own = self._pieces[piece]
        self._recount(own, own.doc_topic.size_bytes // self._design.document_bytes)

    def _recount(self, piece: _Piece, documents: int) -> None:
        rows = piece.doc_topic.size_bytes // self._design.document_bytes
        self.device.launch(
            self._module,
            "recount",
            -(-rows // _RECOUNT_RUN) * self._design.width,
            min(_RECOUNT_GROUP, self.device.info.largest_group),
            piece.doc_topic,
            np.int64(documents),
            np.int32(_RECOUNT_RUN),
            self._sums,
        )
        self.device.finish()

    def thaw(self, piece: int, totals: Array) -> int:
        own, sums = self._pieces[piece], np.empty_like(self._last_sums)
        copied = self.device.download(sums, self._sums)
        counted = (sums - self._last_sums)[: len(totals)].astype(np.int64)
        totals += counted - own.totals
        own.totals, self._last_sums = counted, sums
        return copied

    def snapshot(self) -> Ints:
        """Return the tokens' topics, in the host's order."""
        pieces = []
        for piece in self._pieces:
            topics = np.empty(len(piece.order), self._design.topic_type)
            self.device.download(topics, piece.topic)
            pieces.append(np.empty(len(topics), np.int32))
            pieces[-1][piece.order] = topics
        return np.concatenate(pieces)

    def state(self) -> list[Array]:
        design, pieces = self._design, []
        for piece in self._pieces:
            documents = piece.doc_topic.size_bytes // design.document_bytes
            counts = np.empty((documents, design.width), design.document_type)
            self.device.download(counts, piece.doc_topic)
            pieces.append(counts[:, : design.topics].astype(np.int32))
        return pieces

    def save(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for number, piece in enumerate(self._pieces):
            for name in _SAVED_BUFFERS:
                buffer: DeviceBuffer = getattr(piece, name)
                arrays[f"{name}{number}"] = copy = np.empty(buffer.size_bytes, np.uint8)
                self.device.download(copy, buffer)
            arrays[f"totals{number}"] = piece.totals
            arrays[f"calls_made{number}"] = np.array(piece.calls_made)
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        for number, piece in enumerate(self._pieces):
            for name in _SAVED_BUFFERS:
                self.device.upload(getattr(piece, name), arrays[f"{name}{number}"])
            piece.totals = arrays[f"totals{number}"].copy()
            piece.calls_made = int(arrays[f"calls_made{number}"])


@inlined
def _uniform(key: np.uint64, place: int) -> np.float32:
    bits = key + np.uint64(place + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(bits >> np.uint64(40)) * np.float32(2.0**-24)


@inlined
def _draw(weights: Floats, sums: Floats, share: np.float32) -> int:
    sums[:] = 0
    for topic in range(len(weights)):
        sums[topic % LANES] += weights[topic]
    for lane in range(1, LANES):
        sums[lane] += sums[lane - 1]
    target, before, topic = share * sums[-1], np.float32(0), 0
    while topic + 1 < min(LANES, len(weights)) and sums[topic] <= target:
        before, topic = sums[topic], topic + 1
    while topic + LANES < len(weights):
        before += weights[topic]
        if before > target:
            break
        topic += LANES
    return topic


@kernel
def _sample(
    first: int,
    last: int,
    words: Ints,
    documents: Ints,
    topic_of: Ints,
    word_topic: Ints,
    doc_topic: Ints,
    inverses: Floats,
    topics: int,
    alpha: np.float32,
    beta: np.float32,
    key: np.uint64,
) -> None:
    weights, sums = np.empty(topics, np.float32), np.empty(LANES, np.float32)
    for place in range(first, last):
        word, document, old = word_topic[words[place]], doc_topic[documents[place]], topic_of[place]
        for topic in range(topics):
            own = np.float32(1 if topic == old else 0)
            of_document = np.float32(document[topic]) - own + alpha
            counts = of_document * (np.float32(word[topic]) - own + beta)
            weights[topic] = counts * inverses[1 if topic == old else 0, topic]
        topic_of[place] = new = _draw(weights, sums, _uniform(key, place))
        word[old] -= 1
        document[old] -= 1
        word[new] += 1
        document[new] += 1


def reference_kernels(defines: Defines) -> dict[str, Callable[..., None]]:
    """Return CPU functions that take the same arguments as the kernels of sets.cl."""
    width = LANES * int(defines["BLOCKS"])

    def table(memory: Array, define: str) -> Array:
        return memory.view(_TYPES[str(defines[define])]).reshape(-1, width)

    def sample(set_starts: Array, first_set: int, last_set: int, *rest: Any) -> None:
        words, documents, topic_of, word_topic, doc_topic, inverses, *scalars = rest
        first, last = set_starts.view(np.uint32)[[first_set, last_set]].tolist()
        _sample(
            first,
            last,
            words.view(np.uint32),
            documents.view(np.uint32),
            topic_of.view(_TYPES[str(defines["TOPIC"])]),
            table(word_topic, "WORD_COUNT"),
            table(doc_topic, "DOCUMENT_COUNT"),
            inverses.view(np.float32).reshape(2, width),
            *scalars,
        )

    def recount(doc_topic: Array, documents: int, run: int, sums: Array) -> None:
        counts = table(doc_topic, "DOCUMENT_COUNT")[:documents]
        sums.view(np.uint32)[:] += counts.sum(axis=0, dtype=np.uint32)

    return {"sample_in_a_pipeline": sample, "sample_in_parallel": sample, "recount": recount}
