"""A user's workload, behind the seam that the built-in ones have."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..data.corpus import Corpus
from ..data.sparse_rows import grouped
from ..program import rows as row_kernels
from ..program.kernels import Kernel
from ..program.workload import Cut, Guard, Kind, Sizes, Trained
from ..spec.arrays import Array, Ints
from ..spec.errors import RunError
from ..spec.seeds import generator
from ..spec.workloads import CorpusShape
from ..workloads.sparse.expected import NOTE, expected_use
from ..workloads.sparse.partition import CutCorpus, Use, tokens_held, visits_held
from ..workloads.sparse.shards import Part, PartedNumerics
from .calling import called, data_of, model_of, quality_of, refusal
from .protocol import Batch, Data, Expected, Model, Workload

_CALL_SECONDS = 50e-6
"""Assumed: a few dozen calls of NumPy."""
_INDEX_BYTES, _VISIT_BYTES = 16, 24


def _sizes(plugin: Workload, known: Expected, use: Use, cut: Cut, exact: bool) -> Sizes:
    """The unit of work is an entry. A batch holds two copies of its rows, beside the changes."""
    dtype = np.dtype(known.dtype)
    own_bytes = known.owners * known.own_width * dtype.itemsize // cut.workers
    entry_bytes = tokens_held(use) * (known.value_bytes + _INDEX_BYTES)
    visit_bytes = visits_held(use, cut) * (3 * known.width * dtype.itemsize + _VISIT_BYTES)
    working_set = (own_bytes + int(entry_bytes.mean())) // (cut.pieces * cut.threads)
    assumed = _CALL_SECONDS, plugin.entry_seconds
    described = f"The data is {known.entries:,} entries of {known.owners:,} owners"
    return Sizes(
        kernel=Kernel(f"plugin.{plugin.kind}", known.width, working_set, assumed=assumed),
        width=known.width,
        dtype=dtype,
        totals=0,
        data_bytes=own_bytes + entry_bytes + visit_bytes,
        by_unit=cut.singly and not exact,
        all_at_once=plugin.whole_owners,
        notes=(f"{described}, on {known.rows:,} rows.", *[NOTE] * (not exact)),
        **use,
    )


class _Numerics(PartedNumerics):
    def __init__(self, plugin: Workload, data: Data, start: Model, cut: Cut, seed: int) -> None:
        starts, self._by_owner = grouped(data.owner, len(start.own))
        corpus = Corpus(len(start.shared), starts, data.row[self._by_owner].astype(np.int32))
        super().__init__(CutCorpus(corpus, cut))
        self._plugin, self._entries, self._start, self._seed = plugin, data, start, seed
        known = Expected(
            entries=len(data.row),
            rows=len(start.shared),
            owners=len(start.own),
            width=start.shared.shape[1],
            own_width=start.own.shape[1],
            dtype=start.shared.dtype,
            value_bytes=data.value[:1].nbytes,
        )
        self.sizes = _sizes(plugin, known, self._data.use, cut, exact=True)

    def initial_rows(self, first: int, last: int) -> Array:
        return np.ascontiguousarray(self._start.shared[self._data.words[first:last]])

    def _part(self, first: int, last: int) -> Part:
        cut, plugin, seed = self._data, self._plugin, self._seed
        visits, tokens = cut.visits(first, last), cut.tokens(first, last)
        order = grouped(cut.position_of[cut.corpus.words[tokens]], len(cut.words))[1]
        entries = self._by_owner[tokens][order]
        owner, value = self._entries.owner[entries] - first, self._entries.value[entries]
        starts = np.append(0, np.cumsum(visits.amounts))
        visit_of = np.repeat(np.arange(len(visits.amounts)), visits.amounts)
        own, copies = self._start.own[first:last].copy(), cut.copies[visits.positions]
        given = np.zeros((len(copies), self.sizes.width), self.sizes.dtype)
        done = np.zeros(1, np.int64)

        def update(low: int, rows: Array, slots: Ints, totals: Array, guard: Guard | None) -> None:
            if not len(slots):
                return
            span, iteration = (
                slice(starts[low], starts[low + len(slots)]),
                done.item() // len(owner),
            )
            batch = Batch(
                visit_of[span] - low,
                owner[span].copy(),
                values := value[span],
                iteration,
                copies[low : low + len(slots)].copy(),
                partial(generator, seed, "batch", first, iteration, low),
            )
            before = rows[slots]
            gave: object = called(plugin, plugin.update, model := Model(before.copy(), own), batch)
            if isinstance(gave, Model) and gave is not model:
                raise refusal(plugin, "update", "gave a new Model; change the one that it is given")
            if batch.value is not values:
                if np.shape(batch.value) != values.shape:
                    raise refusal(plugin, "update", "changed the shape of the batch's values")
                values[:] = batch.value
            if (np.shape(model.shared), np.shape(model.own)) != (before.shape, own.shape):
                raise refusal(plugin, "update", "changed the shape of the model")
            if model.own is not own:
                own[:] = model.own
            rows[slots] = model.shared
            given[low : low + len(slots)] += rows[slots] - before
            done[0] += len(batch.row)

        return Part(update, visits.positions, given, (own,), {"value": value, "done": done})

    def _trained(self, shared: Array, own: Array) -> Trained:
        if any(table.dtype.kind == "f" and np.isnan(table).any() for table in (shared, own)):
            problem = "left numbers in the model that are NaN; its steps may be too large"
            raise RunError(f"{type(self._plugin).__name__}.update {problem}")
        quality = quality_of(self._plugin, Model(shared, own), self._entries)
        return Trained({"shared": shared, **({"own": own} if own.size else {})}, quality)


class Adapted:
    def __init__(self, plugin: Workload, seed: int) -> None:
        self._plugin, self._seed = plugin, seed

    @cached_property
    def _loaded(self) -> tuple[Data, Model]:
        data = data_of(self._plugin, self._seed)
        return data, model_of(self._plugin, data, self._seed)

    @cached_property
    def _expected(self) -> Expected | None:
        known: Any = called(self._plugin, self._plugin.expected)
        if known is None:
            return None
        if not isinstance(known, Expected):
            raise refusal(self._plugin, "expected", f"gave {known!r:.60}, expected Expected")
        counts = known.entries, known.rows, known.owners, known.width
        if min(counts) < 1 or known.rows >= 2**31 or not 0 <= known.skew <= 10:
            problem = "needs counts of 1 or more, under 2^31 rows, and a skew from 0 to 10"
            raise refusal(self._plugin, "expected", f"gave {known}, and {problem}")
        return known

    def sizes(self, cut: Cut) -> Sizes:
        if (known := self._expected) is None:
            return self.numerics(cut).sizes
        shape = CorpusShape.plain(
            documents=known.owners, vocabulary=known.rows, tokens=known.entries, skew=known.skew
        )
        use = expected_use(shape, known.entries, cut, self._seed)
        return _sizes(self._plugin, known, use, cut, exact=False)

    def numerics(self, cut: Cut) -> _Numerics:
        return _Numerics(self._plugin, *self._loaded, cut, self._seed)

    @property
    def loading_bytes(self) -> float:
        whole = self.sizes(Cut(1, 1))
        return 2.0 * (whole.data_bytes.item() + whole.row_bytes * whole.edges.item(-1))

    def warm_up(self, threads: int = 1) -> None:
        """One small batch, in case the user's code compiles itself when it is first called."""
        small = Adapted(called(self._plugin, self._plugin.reduced), self._seed)
        numerics = small.numerics(Cut(min(16, len(small._loaded[1].own)), 1))
        worker = int(numerics.sizes.demand[0].amount.argmax())
        rows = numerics.initial_rows(0, numerics.sizes.edges.item(-1))
        slots = numerics.sizes.visits(worker, 0).positions
        numerics.shard(worker).update(0, 0, rows, slots, numerics.initial_totals())
        row_kernels.warm_up(rows.dtype)


def _unsound(plugin: Workload, letter: str) -> str | None:
    if plugin.whole_owners and letter in "AB":
        return "an update needs all of an owner's rows at once, and this model brings only some"
    return None


KIND = Kind(Adapted, unsound=_unsound)
