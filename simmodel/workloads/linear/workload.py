"""The `linear` workload. Its unit of work is a nonzero, and a row of its model is one number."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...data.partition import even_cuts
from ...data.skewed import column_law, column_lengths
from ...data.zipf import split_vocabulary
from ...program.guard import Guard
from ...program.work import Kernel
from ...program.workload import Cut, Sizes, Trained
from ...spec.arrays import Array, Floats, Ints
from ...spec.seeds import derived_seed, generator
from ...spec.workloads import LinearSpec, SkewedShape
from ..sparse.cutting import CutCorpus, Use, balanced_parts, tokens_held, visits_held
from ..sparse.expecting import NOTE, reshaped_use, transposed_use
from ..sparse.parts import Part, PartedNumerics, PartedWorkload
from .examples import Examples
from .steps import HINGE, LASSO, LOGISTIC, Vectors, sweep

_LOSSES = {"hinge": HINGE, "logistic": LOGISTIC, "lasso": LASSO}
_BYTES_A_NONZERO, _BYTES_A_VECTOR, _BYTES_A_VISIT = 8, 48, 56
_LOADING_BYTES_A_NONZERO, _LOADING_BYTES_AN_INDEX = 80, 64
_LEAST_SQUARES = 1e-200
_MOST_RUNS = _SORTED_VECTORS = 256


def kernel_name(solver: str, loss: str) -> str:
    """Under cd, a step of the lasso costs what the hinge's does."""
    is_plain = loss == "hinge" or (solver, loss) == ("cd", "lasso")
    return f"linear.{solver}" + f"-{loss}" * (not is_plain)


def _by_features(spec: LinearSpec) -> bool:
    """Whether the workers divide the features, and share the residuals."""
    return (spec.solver, spec.loss) == ("cd", "lasso")


def _sizes(spec: LinearSpec, cut: Cut, vectors: Array, use: Use, *notes: str) -> Sizes:
    """The kernel's width is a vector's mean length, over which the cost of its step is spread."""
    nonzeros, visits = tokens_held(use), visits_held(use, cut)
    length = max(1, round(float(nonzeros.mean() / max(vectors.mean(), 1e-9))))
    copy_bytes = int(8 * visits.mean() / (cut.pieces * cut.threads))
    return Sizes(
        kernel=Kernel(kernel_name(spec.solver, spec.loss), length, copy_bytes),
        width=1,
        dtype=np.dtype(float),
        totals=0,
        data_bytes=_BYTES_A_NONZERO * nonzeros
        + _BYTES_A_VECTOR * vectors
        + _BYTES_A_VISIT * visits,
        all_at_once=True,
        notes=notes,
        **use,
    )


def _run_starts(count: int) -> Ints:
    return even_cuts(count, max(1, min(count, _MOST_RUNS)))


def _by_length(lengths: Ints, parts: Ints) -> Ints:
    """An order that sorts short stretches of each run, so that a processor can foresee where the
    loop over a vector ends. That saves a third of the time of short vectors."""
    begins = np.arange(len(lengths) + 1) % _SORTED_VECTORS == 0
    for first, last in parts.reshape(-1, 2).tolist():
        begins[first + _run_starts(last - first)] = True
    return np.lexsort((lengths, np.cumsum(begins[:-1])))


class LinearNumerics(PartedNumerics):
    """All weights start at zero."""

    def __init__(self, examples: Examples, cut: Cut, seed: int) -> None:
        self._examples, spec, vectors = examples, examples.spec, examples.features
        numbers = np.arange(vectors.shape[0])
        if _by_features(spec):
            vectors = vectors.transposed()
            used = np.flatnonzero(np.diff(vectors.pattern.starts))
            # Files often number the frequent features first, which would set the workers apart.
            numbers = generator(seed, "features' order").permutation(used if len(used) else 1)
        lengths = np.diff(vectors.pattern.starts)[numbers]
        parts = balanced_parts(np.append(0, np.cumsum(lengths)), cut)
        self._numbers = numbers[_by_length(lengths, parts)]
        """The row or the feature that each vector is."""
        vectors = vectors.taken(self._numbers)
        super().__init__(data := CutCorpus(vectors.pattern, cut, parts))
        self._values, self._seed = vectors.values, seed
        self.sizes = _sizes(spec, cut, data.documents, data.use, *examples.notes)

    def initial_rows(self, first: int, last: int) -> Array:
        if _by_features(self._examples.spec):
            return -self._examples.targets[self._data.words[first:last], None]
        return np.zeros((last - first, 1))

    def _penalties(self, features: Ints) -> Floats:
        """The lasso leaves the intercept free."""
        spec, last = self._examples.spec, self._examples.features.shape[1] - 1
        free = (features == last) & (spec.intercept and spec.loss == "lasso")
        return np.where(free, 0.0, self._examples.penalty)

    @cached_property
    def _first_step(self) -> float:
        spec, values = self._examples.spec, self._values
        squares = float(values @ values) / len(self._examples.targets)
        return spec.first_step / (squares or 1.0)

    def _part(self, first: int, last: int) -> Part:
        examples, data, count = self._examples, self._data, last - first
        spec, positions = examples.spec, data.visits(first, last).positions
        scale = (data.copies[positions] ** -0.5).astype(np.float32)
        visit, root = data.visit_of_tokens(first, last), 1 / scale.astype(float)
        value = self._values[data.tokens(first, last)] * root[visit]
        squares = np.bincount(data.corpus.document_of_tokens(first, last), value**2, count)
        target: Floats
        numbers, run_starts = self._numbers[first:last], _run_starts(count)
        if _by_features(spec):
            target, bound = np.ones(count), self._penalties(numbers)
        else:
            target, bound = examples.targets[numbers], np.full(count, 1 / examples.penalty)
        penalty: Array = np.zeros(0)
        if spec.solver == "sgd":  # a weight's penalty is spread over the rows that have its feature
            features = data.words[positions]
            penalty = self._penalties(features) / data.frequencies[features]
            penalty *= root if spec.loss == "lasso" else root**2
        state = Vectors(
            loss=_LOSSES[spec.loss],
            is_sgd=spec.solver == "sgd",
            decay=spec.step_decay,
            seed=derived_seed(self._seed, "order", first),
            step=[self._first_step],
            passes=[0],
            run_starts=run_starts,
            run_order=np.arange(len(run_starts) - 1),
            starts=data.corpus.starts[first : last + 1] - data.corpus.starts[first],
            visit=visit,
            value=value,
            target=target,
            squares=np.maximum(squares, _LEAST_SQUARES),
            bound=bound,
            variable=np.zeros(count),
            logit=np.zeros(count),
            scale=scale,
            penalty=penalty,
            pull=np.zeros_like(penalty),
            copy=np.zeros(len(positions)),
            given=np.zeros(len(positions)),
        )

        def update(_: int, rows: Array, slots: Ints, totals: Array, guard: Guard | None) -> None:
            sweep(state, rows.reshape(-1)[: len(slots)])

        working = {name: getattr(state, name) for name in ("logit", "step", "passes", "run_order")}
        return Part(update, positions, state.given[:, None], (state.variable,), working)

    def _trained(self, shared: Array, own: Array) -> Trained:
        if not _by_features(self._examples.spec):
            return self._examples.trained(shared[:, 0])
        weights = np.zeros(self._examples.features.shape[1])
        weights[self._numbers] = own
        return self._examples.trained(weights)


class Linear(PartedWorkload[LinearSpec]):
    @cached_property
    def _examples(self) -> Examples:
        return Examples.of(self._spec, self._seed)

    def numerics(self, cut: Cut) -> LinearNumerics:
        return LinearNumerics(self._examples, cut, self._seed)

    def _expected(self, cut: Cut) -> Sizes | None:
        spec = self._spec
        if (shape := spec.shape) is None:
            return None
        vectors = float(rows := max(1, shape.rows - round(spec.holdout * shape.rows)))
        nonzeros, kept = shape.entries + spec.intercept * shape.rows, rows / shape.rows
        columns = shape.columns + spec.intercept
        shape = shape.model_copy(update={"columns": columns, "nonzeros": nonzeros})
        law = column_law(shape).model_copy(update={"documents": rows})
        lengths = column_lengths(shape)
        if _by_features(spec):
            use = transposed_use(law, lambda share: kept * lengths(share), cut, self._seed)
            used = split_vocabulary(law, 1).sums(lambda s: np.minimum(kept * lengths(s), 1)[None])
            vectors = used[0].item()
        else:
            use = reshaped_use(law, lambda share: kept * lengths(share), cut, self._seed)
        return _sizes(spec, cut, np.array([vectors / cut.workers]), use, NOTE)

    def _tiny(self) -> Mapping[str, Any]:
        return {"shape": SkewedShape(rows=2, columns=2)}

    @property
    def loading_bytes(self) -> float:
        shape = self._spec.shape
        nonzeros = shape.entries if shape else len(self._examples.features.values)
        indices = sum(shape.dimensions if shape else self._examples.features.shape)
        return _LOADING_BYTES_A_NONZERO * nonzeros + _LOADING_BYTES_AN_INDEX * indices
