"""The schemas of a scenario's `workload` section, one for each built-in kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from .data import (
    MAX_MODES,
    Column,
    CorpusShape,
    DataKeys,
    Id,
    MatrixShape,
    SkewedShape,
    SparseShape,
    TensorShape,
)
from .section import KeyProblem, Name, Section
from .steps import StepsSpec
from .transformer import TransformerSpec
from .units import Bytes, Count, Index, Iterations, Number, Positive, Seconds, Share


class Target(Section):
    """The quality at which training stops. Exactly one measure must be given."""

    perplexity: Positive | None = None
    """Stop when the perplexity of the held-out tokens falls to this value."""
    log_likelihood_per_token: Annotated[float, Field(lt=0, allow_inf_nan=False)] | None = None
    """Stop when the log-likelihood per training token rises to this value."""
    objective: Number | None = None
    """Stop when the objective that the workload minimizes falls to this value."""
    relative_error: Number | None = None
    """Stop when a factorization's relative error falls to this value."""
    rmse: Number | None = None
    """Stop when the root mean squared error on the held-out data falls to this value."""

    @model_validator(mode="after")
    def _names_one_measure(self) -> Self:
        self.require_one_of(*type(self).model_fields)
        return self

    def reached(self, quality: Mapping[str, float | None]) -> bool:
        """Return whether the measured `quality` is at least as good as this target."""
        ((name, bound),) = self.model_dump(exclude_none=True).items()
        value = quality.get(name)
        return value is not None and (value >= bound if bound < 0 else value <= bound)


class TrainingSpec(Section):
    """The keys of every workload that trains a shared model under models A to D."""

    measures: ClassVar[tuple[str, ...]] = ("objective",)
    """The quality measures that a target may name."""

    kind: str
    iterations: Iterations = 100
    """The number of passes over the data. With a `target`, this is the maximum."""
    evaluate_every: Count | None = None
    """The number of iterations between measurements of the model's quality."""
    target: Target | None = None
    """Stop training at the first evaluation that reaches this quality."""
    sample: Name | None = None
    """A file with part of the data, on which `plan` and `sweep` measure the iterations needed."""

    @model_validator(mode="after")
    def _can_measure_its_target(self) -> Self:
        if self.target and self.target.model_dump(exclude_none=True).keys() - set(self.measures):
            measures = " or ".join(self.measures)
            raise KeyProblem("target", f"a target for {self.kind} must be {measures}")
        return self

    @property
    def evaluation_interval(self) -> int:
        """The iterations between evaluations, in a run that has any."""
        return self.evaluate_every or min(10, max(1, self.iterations // 20))

    @property
    def earlier_samples(self) -> tuple[int, ...]:
        """The iterations after which each worker keeps a snapshot, for the final quality."""
        return ()

    def resolved(self) -> dict[str, Any]:
        """Return the final values of the keys whose defaults depend on other keys or on the job."""
        return {}

    def notes(self, has_data: bool) -> list[str]:
        """Return notes for the result, such as keys that are set but have no effect."""
        return []


class TopicModelSpec(DataKeys, TrainingSpec):
    """The keys that the topic models `lda` and `cvb` share."""

    measures = ("perplexity", "log_likelihood_per_token")

    shape: CorpusShape | None = None
    """The size of the corpus, instead of a `data` file. A real run generates data of this shape."""
    topics: Annotated[Count, Field(le=2**20)]
    """The number of topics, K."""
    alpha: Annotated[Positive, Field(ge=1e-9, le=1e9)] | None = None
    """The Dirichlet prior on each document's topics. The default is 50 / topics."""
    beta: Annotated[Positive, Field(ge=1e-9, le=1e9)] = 0.1
    """The Dirichlet prior on each topic's words."""
    holdout: Annotated[Share, Field(lt=1)] = 0.0
    """The fraction of the data that is held out of training, to evaluate the model."""
    vocabulary: Name | None = None
    """A file of the corpus's words, one per line. The result then lists each topic's top words."""

    @model_validator(mode="after")
    def _has_data_or_a_shape(self) -> Self:
        self.require_one_of("data", "shape")
        if self.vocabulary and self.shape:
            raise KeyProblem("vocabulary", "a shape has no words; this key needs a `data` file")
        if self.target and self.target.perplexity and not self.holdout:
            raise KeyProblem("target", "perplexity needs a holdout, such as 0.1")
        return self

    @property
    def document_prior(self) -> float:
        return self.alpha or 50 / self.topics

    def resolved(self) -> dict[str, Any]:
        return {"alpha": self.document_prior}

    def notes(self, has_data: bool) -> list[str]:
        if self.vocabulary is None or has_data:
            return []
        return ["workload.vocabulary has no effect without --numerics or a real run."]


class CvbSpec(TopicModelSpec):
    """Latent Dirichlet allocation, trained by collapsed variational Bayes."""

    kind: Literal["cvb"]


class LdaSpec(TopicModelSpec):
    """Latent Dirichlet allocation, trained by collapsed Gibbs sampling."""

    kind: Literal["lda"]
    sampler: Literal["auto", "gibbs", "sparse"] = "auto"
    """`gibbs` is dense, `sparse` is SparseLDA, and `auto` picks the faster. Both are exact."""
    samples: Annotated[Count, Field(le=1000)] = 1
    """The number of sampled models that the final perplexity averages."""
    burn_in: Index = 0
    """The number of iterations before the first of the `samples`."""

    @model_validator(mode="after")
    def _has_time_for_its_samples(self) -> Self:
        if self.burn_in + self.samples > self.iterations:
            raise KeyProblem(
                "burn_in" if self.burn_in else "samples",
                f"burn_in and samples add up to {self.burn_in + self.samples} iterations, "
                f"but the job has only {self.iterations}",
            )
        return self

    @property
    def earlier_samples(self) -> tuple[int, ...]:
        """The iterations after which a sample is kept, evenly spaced after the burn-in.

        The last sample is the final model, and is not listed.
        """
        rest, count = self.iterations - self.burn_in, self.samples if self.holdout else 1
        return tuple(self.burn_in + rest * number // count for number in range(1, count))

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"sampler": self.sampler}

    def notes(self, has_data: bool) -> list[str]:
        return super().notes(has_data) + self._sample_notes(has_data)

    def _sample_notes(self, has_data: bool) -> list[str]:
        if self.samples == 1:
            return ["workload.burn_in has no effect with one sample."] if self.burn_in else []
        if not self.holdout:
            return ["workload.samples has no effect without a holdout."]
        if not has_data:
            return ["Without --numerics, workload.samples only adds to a worker's memory."]
        return [
            f"The final perplexity averages {self.samples} samples, evenly spaced after iteration "
            f"{self.burn_in}. All other measures use a single sample."
        ]


Penalty = Annotated[Number, Field(le=1e12)]


class _Descent(DataKeys, TrainingSpec):
    """The keys that `linear` and `mf` share."""

    default_step: ClassVar[float]
    last_step: ClassVar[float]
    """The default step size of the last iteration, as a fraction of the first."""

    shape: SkewedShape | None = None
    """The size of the matrix, instead of a `data` file. A real run generates data of this shape."""
    solver: str
    holdout: Annotated[Share, Field(lt=1)] = 0.0
    """The fraction of the data that is held out of training, to evaluate the model."""
    step: Annotated[Positive, Field(le=1e12)] | None = None
    """The step size of `sgd` in the first iteration. The default suits most data."""
    decay: Annotated[Positive, Field(le=1)] | None = None
    """Each iteration multiplies the step size of `sgd` by this. The default fits `iterations`."""

    @model_validator(mode="after")
    def _has_data_or_a_shape(self) -> Self:
        self.require_one_of("data", "shape")
        if self.target and self.target.rmse is not None and not self.holdout:
            raise KeyProblem("target", "rmse needs a holdout, such as 0.1")
        return self

    @property
    def first_step(self) -> float:
        return self.step or self.default_step

    @property
    def step_decay(self) -> float:
        return self.decay or float(self.last_step ** (1 / self.iterations))

    def resolved(self) -> dict[str, Any]:
        return {"step": self.first_step, "decay": self.step_decay} if self.solver == "sgd" else {}

    def notes(self, has_data: bool) -> list[str]:
        idle = [key for key in ("step", "decay") if self.solver != "sgd" and self.changed(key)]
        return [f"workload.{key} has no effect with solver {self.solver}." for key in idle]


class LinearSpec(_Descent):
    """A linear classifier or regression."""

    measures = ("objective", "rmse")
    default_step, last_step = 10.0, 1e-4

    kind: Literal["linear"]
    loss: Literal["hinge", "logistic", "lasso"]
    """`hinge` (an SVM), `logistic` (logistic regression) or `lasso` (L1-penalized regression)."""
    solver: Literal["cd", "sgd"] = "cd"
    """`cd` is cyclic coordinate descent, and `sgd` is stochastic gradient descent."""
    regularization: Annotated[Positive, Field(ge=1e-30, le=1e12)] | None = None
    """The weight of the penalty relative to the mean loss. The default is 1 / training rows."""
    intercept: bool = True
    """Whether the model has a constant term."""
    label: Column | None = None
    """The column of labels (numbers, or two class names), by name or by position from 1."""
    label_column: Literal["first", "last"] | None = None
    """Where the labels are, instead of `label`. By default the header decides, or they are last."""
    iterations: Iterations = 300
    """The number of passes over the data. With a `target`, this is the maximum."""

    @model_validator(mode="after")
    def _has_one_label_and_an_rmse(self) -> Self:
        if self.label is not None:
            self.require_one_of("label", "label_column")
        if self.target and self.target.rmse is not None and self.loss != "lasso":
            raise KeyProblem("target", f"a target for {self.loss} must be objective")
        return self

    def notes(self, has_data: bool) -> list[str]:
        notes = super().notes(has_data)
        if self.shape and self.label_column:
            notes.append("workload.label_column has no effect on a shape.")
        return notes


class MfSpec(_Descent):
    """Matrix factorization of ratings, as in recommender systems."""

    measures = ("objective", "rmse")
    default_step, last_step = 0.1, 0.03

    kind: Literal["mf"]
    rank: Annotated[Count, Field(le=2**14)]
    """The number of latent factors per user and per item."""
    solver: Literal["sgd", "ccd"] = "sgd"
    """`sgd` is stochastic gradient descent, and `ccd` is cyclic coordinate descent."""
    regularization: Penalty = 12.0
    """The weight of the L2 penalty on the factors, relative to the sum of squared errors."""
    bias_regularization: Penalty = 4.0
    """The weight of the L2 penalty on the biases, relative to the sum of squared errors."""
    iterations: Iterations = 40
    """The number of passes over the data. With a `target`, this is the maximum."""


__all__ = [
    "MAX_MODES", "CorpusShape", "CvbSpec", "Id", "LdaSpec", "LinearSpec", "MatrixShape", "MfSpec",
    "SkewedShape", "SparseShape", "Target", "TensorShape", "TopicModelSpec", "TrainingSpec",
]  # fmt: skip


class PointsShape(SparseShape):
    rows: Count
    """The number of points."""


class KmeansSpec(DataKeys, TrainingSpec):
    """K-means clustering."""

    kind: Literal["kmeans"]
    shape: PointsShape | None = None
    """The size of the data, instead of a `data` file. A real run generates data of this shape."""
    clusters: Id
    """The number of clusters."""
    init: Literal["k-means++", "random"] = "k-means++"
    """How the initial centroids are drawn from the rows of the data."""
    start: Name | None = None
    """A file of initial centroids, instead of `init`."""
    iterations: Iterations = 20

    @model_validator(mode="after")
    def _has_enough_data(self) -> Self:
        self.require_one_of("data", "shape")
        if self.shape and self.clusters > self.shape.rows:
            raise KeyProblem("clusters", f"there are only {self.shape.rows} rows to cluster")
        if self.start and self.changed("init"):
            raise KeyProblem("init", "cannot be used together with 'start'; keep one of them")
        return self


class _Factorization(DataKeys):
    """The keys that `nmf` and `ntf` share."""

    measures: ClassVar[tuple[str, ...]] = ("relative_error",)

    kind: str
    rank: Annotated[Count, Field(le=2**14)]
    """The rank k of the factorization: the number of columns of each factor."""
    start: Name | None = None
    """A model.npz file with the initial factors. By default they are drawn at random."""
    regularization: Annotated[Number, Field(le=1e30)] | None = None
    """The weight of the L2 penalty on the factors. The default is 0, or 1e-9 for `als`."""
    precision: Literal["float32", "float64"] = "float32"
    """The floating-point type of the factors."""
    iterations: Iterations = 100
    """The number of passes over the data. With a `target`, this is the maximum."""
    tolerance: Number | None = None
    """Stop when an iteration changes the error by no more than this fraction."""
    evaluate_every: Count | None = None
    """The number of iterations between measurements of the model's quality."""
    target: Target | None = None
    """Stop training at the first evaluation that reaches this quality."""
    sample: Name | None = None
    """A file with part of the data, on which `plan` and `sweep` measure the iterations needed."""

    @model_validator(mode="after")
    def _has_data_or_a_shape(self) -> Self:
        self.require_one_of("data", "shape")
        if self.target and self.target.relative_error is None:
            raise KeyProblem("target", f"a target for {self.kind} must be relative_error")
        return self

    @property
    def evaluation_interval(self) -> int:
        """The iterations between evaluations, in a run that has any before its end."""
        return self.evaluate_every or min(5, max(1, self.iterations // 20))


class NmfSpec(_Factorization):
    """Non-negative matrix factorization."""

    kind: Literal["nmf"]
    shape: SparseShape | None = None
    """The size of the matrix, instead of a `data` file. A real run generates data of this shape."""
    solver: Literal["mu", "hals"] = "mu"
    """`mu` is multiplicative updates, and `hals` is hierarchical alternating least squares."""
    metric: Literal["trace", "cells"] = "trace"
    """How the error is computed. `cells` visits every cell of the matrix, which is slow."""
    sparse: bool | None = None
    """Store a dense file as a sparse matrix, which is faster if most cells are zero."""


class NtfSpec(_Factorization):
    """Non-negative tensor factorization."""

    kind: Literal["ntf"]
    shape: TensorShape | None = None
    """The size of the tensor, instead of a `data` file. A real run generates data of this shape."""
    solver: Literal["als", "mu", "hals"] = "hals"
    """`als` is projected least squares, `mu` multiplicative updates, `hals` hierarchical ALS."""


class FlowSpec(Section):
    """One transfer between two nodes."""

    source: Name
    """The node that sends."""
    destination: Name
    """The node that receives."""
    size: Bytes
    """The amount of data to send."""
    start: Seconds = 0.0
    """The time at which the transfer starts."""


class TrafficSpec(Section):
    """Network traffic alone, with no computation."""

    kind: Literal["traffic"]
    flows: Annotated[tuple[FlowSpec, ...], Field(min_length=1)]
    """The transfers between nodes. They compete for the links."""


class ProgramSpec(Section):
    """A user's own program. It is passed from Python, because a scenario file never loads code."""

    kind: Literal["program"]
    iterations: Iterations = 1
    """The value that the program reads from `worker.iterations`."""


FactorizationSpec = NmfSpec | NtfSpec
WorkloadSpec = Annotated[
    LdaSpec
    | CvbSpec
    | KmeansSpec
    | LinearSpec
    | MfSpec
    | FactorizationSpec
    | TransformerSpec
    | StepsSpec
    | TrafficSpec
    | ProgramSpec,
    Field(discriminator="kind"),
]
WORKLOAD_SECTIONS: tuple[type[Section], ...] = get_args(get_args(WorkloadSpec)[0])
FILE_KEYS = ("data", "start", "sample", "vocabulary")


def file_keys(kind: object) -> tuple[str, ...]:
    """Return the keys that name files in a kind of workload. A plugin's `config` is its own."""
    return ("config",) if kind == "transformer" else FILE_KEYS
