"""The sizes of an LDA job on a device: its count types, its memory and its conflict-free sets.

A call has as many sets as its most frequent word or its longest document has tokens in it.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...compiled.vectors import LANES
from ...data.synthetic import split_vocabulary, topic_variance, transposed
from ...program.device import Defines
from ...program.kernels import Chain, Footprint, Kernel
from ...program.offload import DeviceSizes
from ...program.workload import PartitionSpec, Sizes
from ...spec.arrays import Array, Floats
from ...spec.workloads import CorpusShape, LdaSpec
from ..sparse.shards import padded

SOURCE = Path(__file__).with_name("sets.cl")
PIPELINE, PARALLEL, RECOUNT = "lda.pipeline", "lda.parallel", "lda.recount"
MAX_GROUP_SIZE = 1024
_MAX_16_BIT = 2**16 - 1

_TEAMS_ABOVE_TOPICS = 64
_FLOPS_PER_TOPIC = 5
_ROUND_TRIPS = 3
"""The memory accesses per token: reading its ids, reading its two rows, and writing its changes."""
_TAIL_GROUPS = 24
_LENGTH_QUANTILES = 32
_GUMBEL_MEAN = 0.56
"""exp(−γ): this many draws are expected above the mean of their maximum."""


def _unsigned(bits: int) -> np.dtype[Any]:
    return np.dtype(f"uint{bits}")


@dataclass(frozen=True)
class DeviceLayout:
    """The sampler's layout on a device: the number of topics, and the bits of each count."""

    topics: int
    word_bits: int
    document_bits: int

    @classmethod
    def of(
        cls, topics: int, bits: Literal["auto", 16, 32], heaviest: float, longest: float
    ) -> DeviceLayout:
        """Choose the bits. A count cannot exceed the tokens of its word or of its document."""
        if bits != "auto":
            return cls(topics, bits, bits)
        word_bits, document_bits = (16 if n <= _MAX_16_BIT else 32 for n in (heaviest, longest))
        return cls(topics, word_bits, document_bits)

    @property
    def width(self) -> int:
        return padded(self.topics)

    @property
    def word_type(self) -> np.dtype[Any]:
        return _unsigned(self.word_bits)

    @property
    def document_type(self) -> np.dtype[Any]:
        return _unsigned(self.document_bits)

    @property
    def topic_type(self) -> np.dtype[Any]:
        return _unsigned(16 if self.topics <= _MAX_16_BIT + 1 else 32)

    @property
    def word_bytes(self) -> int:
        return self.width * self.word_type.itemsize

    @property
    def document_bytes(self) -> int:
        return self.width * self.document_type.itemsize

    @property
    def token_bytes(self) -> int:
        return 4 + 4 + self.topic_type.itemsize

    def team(self, group: int = MAX_GROUP_SIZE) -> int:
        return LANES if self.topics > _TEAMS_ABOVE_TOPICS and group % LANES == 0 else 1

    def defines(self, group: int) -> Defines:
        return {
            "BLOCKS": self.width // LANES,
            "WORD_COUNT": f"u{self.word_bits}",
            "DOCUMENT_COUNT": f"u{self.document_bits}",
            "TOPIC": f"u{8 * self.topic_type.itemsize}",
            "GROUP": group,
            "TEAM": self.team(group),
        }

    def sampler(self, parallel: bool, working_set_bytes: int) -> Kernel:
        """A token reads both its rows, and writes the one or two vectors of each that change."""
        blocks = self.width // LANES
        rows = self.word_bytes, self.document_bytes
        written = [size // blocks for size in rows] * min(blocks, 2)
        footprint = Footprint(
            flops_per_unit=_FLOPS_PER_TOPIC * self.width,
            bytes_per_unit=self.token_bytes + self.topic_type.itemsize,
            bytes_per_row=4,
            scattered_bytes=(*rows, *written),
            chain=Chain(_ROUND_TRIPS, MAX_GROUP_SIZE // self.team() if parallel else 1, blocks),
        )
        return Kernel(PARALLEL if parallel else PIPELINE, self.width, working_set_bytes, footprint)

    def recount(self, working_set_bytes: int) -> Kernel:
        """Return the kernel that recounts the totals. Its unit of work is a document."""
        footprint = Footprint(self.width, self.document_bytes)
        return Kernel(RECOUNT, self.width, working_set_bytes, footprint)


@dataclass(frozen=True)
class Degrees:
    """The largest token counts. Rows are the shared side, and documents the private side."""

    sets: tuple[Array, ...]
    """Each piece's number of sets, as workers × calls."""
    documents: Array
    """Workers × pieces."""
    heaviest_row: float
    longest_document: float


def _expected_maximum(means: Floats, counts: Floats, dispersion: Floats | float) -> Floats:
    """Return each row's expected maximum, over `counts` draws with each of the `means`.

    A draw's variance is `dispersion` times its mean. It is modelled as a scaled Poisson count.
    """
    from scipy.special import gammainc  # SciPy is slow to import

    scale = np.maximum(dispersion, 1e-9)
    low = np.zeros((len(means), 1))
    high = (2 * means + 60 * scale).max(axis=1, keepdims=True)
    for _ in range(24):
        middle = (low + high) / 2
        above = counts * gammainc(middle / scale + 0.5, means / scale)
        too_low = above.sum(axis=1, keepdims=True) > _GUMBEL_MEAN
        low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
    largest_mean = np.where(counts >= 1, means, 0).max(axis=1)
    return np.asarray(np.maximum(low[:, 0], largest_mean))


def _lengths(shape: CorpusShape, documents: float) -> tuple[Floats, Floats]:
    """Return a histogram of document lengths, with finer bins towards the longest."""
    from scipy.special import ndtri

    mean = shape.tokens / shape.documents
    if not shape.length_spread:
        return np.array([np.ceil(mean)]), np.array([documents])
    longer = np.append(0, np.geomspace(min(0.05 / documents, 0.01), 1, _LENGTH_QUANTILES))
    sigma = np.sqrt(np.log1p(shape.length_spread**2))
    normal = -ndtri((longer[:-1] + longer[1:]) / 2)
    return mean * np.exp(sigma * normal - sigma**2 / 2), documents * np.diff(longer)


def _word_maxima(shape: CorpusShape, partitions: int, span: int, tokens: float) -> Floats:
    """Return, for each call, the count of its most frequent word among `tokens` tokens."""
    vocabulary, calls = split_vocabulary(shape, partitions), partitions // span
    call_of = vocabulary.head_owners // span
    order = np.argsort(call_of, kind="stable")
    place = np.arange(len(order)) - np.searchsorted(call_of[order], call_of[order])
    # Each call's most frequent words are taken singly, and the rest in groups that share a mean.
    column = np.where(place < 8, place, 5 + np.log2(np.maximum(place, 1)).astype(int))
    counts, shares = np.zeros((2, calls, column.max() + 1))
    np.add.at(counts, (call_of[order], column), 1)
    np.add.at(shares, (call_of[order], column), vocabulary.head_shares[order])
    bins, tail_counts = len(vocabulary.tail_words), vocabulary.tail_counts
    group = np.arange(bins) * _TAIL_GROUPS // max(1, bins)
    call_shares = tail_counts.reshape(calls, span).sum(axis=1) / max(1, float(tail_counts.sum()))
    tail_words, tail_shares = (
        np.outer(call_shares, np.bincount(group, each, _TAIL_GROUPS))
        for each in (vocabulary.tail_words, vocabulary.tail_words * vocabulary.tail_shares)
    )
    counts, shares = np.hstack([counts, tail_words]), np.hstack([shares, tail_shares])
    means = tokens * shares / np.maximum(counts, 1e-300)
    return _expected_maximum(means, counts, 2 * shape.burstiness - 1)


def expected_degrees(spec: LdaSpec, shape: CorpusShape, cut: PartitionSpec, span: int) -> Degrees:
    """Return a shape's degrees on the slowest worker, for which the others wait."""
    kept, parts, bursts = 1 - spec.holdout, cut.workers * cut.pieces, 2 * shape.burstiness - 1
    training = kept * shape.tokens
    squares = split_vocabulary(shape, 1).sums(lambda share: share[None, :] ** 2)[0].item()

    def longest(documents: float, shares: Floats) -> Floats:
        """A document's tokens in a share of the words vary by its bursts, and by its topics."""
        lengths, counts = _lengths(shape, documents)
        clumps = bursts + topic_variance() * squares * lengths
        dispersion = kept * np.outer(1 - shares, clumps) + spec.holdout
        return _expected_maximum(kept * np.outer(shares, lengths), counts[None, :], dispersion)

    whole = _word_maxima(shape, 1, 1, training).item(), longest(shape.documents, np.ones(1)).item()
    rows = transposed(shape) if cut.shares_documents else shape
    shares = split_vocabulary(rows, cut.partitions).tokens(1.0).reshape(-1, span).sum(axis=1)
    if cut.shares_documents:
        words = shares / shares.mean() * _word_maxima(shape, 1, 1, training * shares.mean())
        documents = longest(shape.documents * span / cut.partitions, np.full(1, 1 / parts))
    else:
        words = _word_maxima(shape, cut.partitions, span, training / parts)
        documents = longest(shape.documents / cut.pieces, shares)
    sets = np.maximum(words, documents).clip(max=shares * training / parts)
    return Degrees(
        (sets[None, :],) * cut.pieces,
        np.full((1, cut.pieces), rows.documents / parts),
        *whole[:: -1 if cut.shares_documents else 1],
    )


def device_sizes(design: DeviceLayout, sizes: Sizes, degrees: Degrees, span: int) -> DeviceSizes:
    tokens = np.sum([piece.amount.sum(axis=1) for piece in sizes.demand], axis=0)
    rows = np.hstack([d.rows.reshape(len(d.rows), -1, span).sum(axis=2) for d in sizes.demand])
    sets = np.hstack(degrees.sets)
    mean_sets = sets.sum(axis=1).mean()
    own_bytes = degrees.documents * design.document_bytes
    working_set = int(own_bytes.mean() + rows.mean() * design.word_bytes)
    frozen_bytes, recounted_bytes = 2 * 4 * design.width, 4 * design.width
    return DeviceSizes(
        span=span,
        single_item=design.sampler(False, working_set),
        parallel=design.sampler(True, working_set),
        sets=degrees.sets,
        recount=design.recount(int(own_bytes.mean())),
        recount_amount=degrees.documents,
        row_bytes=design.word_bytes,
        frozen_bytes=frozen_bytes,
        recounted_bytes=recounted_bytes,
        peak_bytes=tokens * design.token_bytes
        + 4 * (sets.sum(axis=1) + len(degrees.sets))
        + own_bytes.sum(axis=1)
        + rows.max(axis=1) * design.word_bytes
        + (frozen_bytes + recounted_bytes),
        notes=(
            f"A worker samples {mean_sets:,.0f} conflict-free sets per iteration (the fewest "
            f"possible), of {tokens.mean() / max(mean_sets, 1):,.1f} tokens on average. Shared "
            f"counts have {design.word_bits} bits, and private counts {design.document_bits}.",
        ),
    )


def overflow(design: DeviceLayout, degrees: Degrees) -> str | None:
    """Return why the counts could overflow, or None if they cannot."""
    most = max(
        degrees.heaviest_row if design.word_bits == 16 else 0,
        degrees.longest_document if design.document_bits == 16 else 0,
    )
    if most <= _MAX_16_BIT:
        return None
    return f"a word or a document has {most:,.0f} tokens, and 16 bits count to {_MAX_16_BIT:,}"
