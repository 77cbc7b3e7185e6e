"""The schemas of workloads.

The schemas of what all workloads under models A to D share, and of the topic models.

The schemas of the workloads that descend a gradient: `linear` and `mf`.
"""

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
from .units import Bytes, Count, Index, Iterations, Number, Positive, Seconds, Share


class Target(Section):
    """Training stops at the first evaluation that is this good."""

    perplexity: Positive | None = None
    """Of the held-out tokens."""
    log_likelihood_per_token: Annotated[float, Field(lt=0, allow_inf_nan=False)] | None = None
    """Of the training tokens."""
    objective: Number | None = None
    """The value that the workload lowers."""
    relative_error: Number | None = None
    """Of a factorization."""
    rmse: Number | None = None
    """The root of the mean squared error."""

    @model_validator(mode="after")
    def _names_one_measure(self) -> Self:
        self.require_one_of(*type(self).model_fields)
        return self

    def reached(self, quality: Mapping[str, float | None]) -> bool:
        ((name, bound),) = self.model_dump(exclude_none=True).items()
        value = quality.get(name)
        return value is not None and (value >= bound if bound < 0 else value <= bound)


class TrainingSpec(Section):
    """The keys of every workload that trains a shared model under models A to D."""

    measures: ClassVar[tuple[str, ...]] = ("objective",)
    """The fields of its quality that a target may name."""

    kind: str
    iterations: Iterations = 100
    """Passes over the data; a cap, when there is a target."""
    evaluate_every: Count | None = None
    """Measure the quality after every so many iterations."""
    target: Target | None = None
    """Stop at the first evaluation that is this good."""
    sample: Name | None = None
    """A file with part of the data, from which `plan` and `sweep` learn the iterations needed."""

    @model_validator(mode="after")
    def _can_measure_its_target(self) -> Self:
        if self.target and self.target.model_dump(exclude_none=True).keys() - set(self.measures):
            only = "only an " * (self.measures == ("objective",))
            raise KeyProblem("target", f"{self.kind} has {only}{' and '.join(self.measures)}")
        return self

    @property
    def earlier_samples(self) -> tuple[int, ...]:
        """The iterations after which each worker keeps a snapshot, for the final quality."""
        return ()

    def resolved(self) -> dict[str, Any]:
        """The keys whose defaults follow from other keys, or were settled for the job."""
        return {}

    def notes(self, has_data: bool) -> list[str]:
        return []


class TopicModelSpec(DataKeys, TrainingSpec):
    measures = ("perplexity", "log_likelihood_per_token")

    shape: CorpusShape | None = None
    """The data's dimensions, in place of `data`. A real run generates such data."""
    topics: Annotated[Count, Field(le=2**20)]
    """K, the number of topics."""
    alpha: Annotated[Positive, Field(ge=1e-9, le=1e9)] | None = None
    """The prior of a document's topics; by default 50 / topics."""
    beta: Annotated[Positive, Field(ge=1e-9, le=1e9)] = 0.1
    """The prior of a topic's words."""
    holdout: Annotated[Share, Field(lt=1)] = 0.0
    """The share of the data that is kept out of training, to judge the model."""
    vocabulary: Name | None = None
    """A file of the corpus's words, one a line. The result then has each topic's top words."""

    @model_validator(mode="after")
    def _has_data_or_a_shape(self) -> Self:
        self.require_one_of("data", "shape")
        if self.vocabulary and self.shape:
            raise KeyProblem("vocabulary", "this names the words of a data file; a shape has none")
        if self.target and self.target.perplexity and not self.holdout:
            raise KeyProblem("target", "perplexity needs a holdout, such as 0.1")
        return self

    @property
    def document_prior(self) -> float:
        return self.alpha or 50 / self.topics

    def resolved(self) -> dict[str, Any]:
        return {"alpha": self.document_prior}

    def notes(self, has_data: bool) -> list[str]:
        idle = self.vocabulary is not None and not has_data
        return ["workload.vocabulary has no effect without --numerics or a real run."] * idle


class CvbSpec(TopicModelSpec):
    kind: Literal["cvb"]


class LdaSpec(TopicModelSpec):
    kind: Literal["lda"]
    sampler: Literal["auto", "gibbs", "sparse"] = "auto"
    """`gibbs` is dense and `sparse` is SparseLDA; `auto` takes the quicker. Both are exact."""
    samples: Annotated[Count, Field(le=1000)] = 1
    """The final perplexity averages this many models."""
    burn_in: Index = 0
    """The iterations before the first of those."""

    @model_validator(mode="after")
    def _has_time_for_its_samples(self) -> Self:
        if self.burn_in + self.samples > self.iterations:
            raise KeyProblem(
                "burn_in" if self.burn_in else "samples",
                f"burn_in and samples add up to {self.burn_in + self.samples} iterations, "
                f"and there are {self.iterations}",
            )
        return self

    @property
    def earlier_samples(self) -> tuple[int, ...]:
        """The iterations that end with one, evenly spaced after the burn-in. The last of all is
        the final model."""
        rest, count = self.iterations - self.burn_in, self.samples if self.holdout else 1
        return tuple(self.burn_in + rest * number // count for number in range(1, count))

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | {"sampler": self.sampler}

    def notes(self, has_data: bool) -> list[str]:
        return super().notes(has_data) + self._sample_notes(has_data)

    def _sample_notes(self, has_data: bool) -> list[str]:
        if self.samples == 1:
            return ["workload.burn_in has no effect with one sample."] * bool(self.burn_in)
        if not self.holdout:
            return ["workload.samples has no effect without a holdout."]
        if not has_data:
            return ["Without --numerics, workload.samples only adds to a worker's memory."]
        return [
            f"The final perplexity averages {self.samples} samples, evenly spaced after iteration "
            f"{self.burn_in}. All other measures are of one sample."
        ]


Penalty = Annotated[Number, Field(le=1e12)]


class _Descent(DataKeys, TrainingSpec):
    default_step: ClassVar[float]
    last_step: ClassVar[float]
    """By default, as a share of the first."""

    shape: SkewedShape | None = None
    """The data's dimensions, in place of `data`. A real run generates such data."""
    solver: str
    holdout: Annotated[Share, Field(lt=1)] = 0.0
    """The share of the data that is kept out of training, to judge the model."""
    step: Annotated[Positive, Field(le=1e12)] | None = None
    """The step size of `sgd` in the first iteration; the default suits most data."""
    decay: Annotated[Positive, Field(le=1)] | None = None
    """Each iteration of `sgd` multiplies the step by this; by default it suits `iterations`."""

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
    measures = ("objective", "rmse")
    default_step, last_step = 10.0, 1e-4

    kind: Literal["linear"]
    loss: Literal["hinge", "logistic", "lasso"]
    """A support vector machine, logistic regression, or least squares with an L1 penalty."""
    solver: Literal["cd", "sgd"] = "cd"
    """Cyclic coordinate descent, or stochastic gradient descent."""
    regularization: Annotated[Positive, Field(ge=1e-30, le=1e12)] | None = None
    """The weight of the penalty against the mean loss; by default 1 / the training rows."""
    intercept: bool = True
    """Whether the model has a constant term."""
    label: Column | None = None
    """The column of labels, by name or by position from 1: numbers, or two classes of text."""
    label_column: Literal["first", "last"] | None = None
    """In place of `label`. By default the header shows the labels, or else they are last."""
    iterations: Iterations = 300
    """Passes over the data; a cap, when there is a target."""

    @model_validator(mode="after")
    def _has_one_label_and_an_rmse(self) -> Self:
        if self.label is not None:
            self.require_one_of("label", "label_column")
        if self.target and self.target.rmse is not None and self.loss != "lasso":
            raise KeyProblem("target", f"{self.loss} has only an objective")
        return self

    def notes(self, has_data: bool) -> list[str]:
        idle = bool(self.shape and self.label_column)
        return super().notes(has_data) + ["workload.label_column has no effect on a shape."] * idle


class MfSpec(_Descent):
    measures = ("objective", "rmse")
    default_step, last_step = 0.1, 0.03

    kind: Literal["mf"]
    rank: Annotated[Count, Field(le=2**14)]
    """The number of factors of each user and each item."""
    solver: Literal["sgd", "ccd"] = "sgd"
    """Stochastic gradient descent, or cyclic coordinate descent."""
    regularization: Penalty = 12.0
    """The weight of the factors' squares, against the sum of the squared errors."""
    bias_regularization: Penalty = 4.0
    """The same for the biases."""
    iterations: Iterations = 40
    """Passes over the data; a cap, when there is a target."""


__all__ = [
    "MAX_MODES", "CorpusShape", "CvbSpec", "Id", "LdaSpec", "LinearSpec", "MatrixShape", "MfSpec",
    "SkewedShape", "SparseShape", "Target", "TensorShape", "TopicModelSpec", "TrainingSpec",
]  # fmt: skip
"""The parts that are defined in modules of their own."""


class PointsShape(SparseShape):
    rows: Count
    """How many points there are."""


class KmeansSpec(DataKeys, TrainingSpec):
    kind: Literal["kmeans"]
    shape: PointsShape | None = None
    """The data's dimensions, in place of `data`. A real run generates such data."""
    clusters: Id
    """How many centroids there are."""
    init: Literal["k-means++", "random"] = "k-means++"
    """How the rows of the data that are the first centroids are drawn from the seed."""
    start: Name | None = None
    """A file of first centroids, in place of `init`."""
    iterations: Iterations = 20

    @model_validator(mode="after")
    def _has_enough_data(self) -> Self:
        self.require_one_of("data", "shape")
        if self.shape and self.clusters > self.shape.rows:
            raise KeyProblem("clusters", f"there are only {self.shape.rows} rows to cluster")
        if self.start and self.changed("init"):
            raise KeyProblem("init", "cannot stand beside 'start'; keep one of them")
        return self


class _Factorization(DataKeys):
    kind: str
    rank: Annotated[Count, Field(le=2**14)]
    """k, the width of the factors."""
    start: Name | None = None
    """A model.npz of first factors. By default they are drawn from the seed."""
    regularization: Annotated[Number, Field(le=1e30)] | None = None
    """The weight of the factors' squares in the cost; by default 0, and 1e-9 for `als`."""
    precision: Literal["float32", "float64"] = "float32"
    """Of the factors."""
    iterations: Iterations = 100
    """Passes over the data; a cap, when there is a target."""
    tolerance: Number | None = None
    """Stop when an iteration changes the error by at most this share of itself."""
    evaluate_every: Count | None = None
    """Measure the quality after every so many iterations."""
    target: Target | None = None
    """Stop at the first evaluation that is this good."""
    sample: Name | None = None
    """A file with part of the data, from which `plan` and `sweep` learn the iterations needed."""

    @model_validator(mode="after")
    def _has_data_or_a_shape(self) -> Self:
        self.require_one_of("data", "shape")
        if self.target and self.target.relative_error is None:
            raise KeyProblem("target", f"{self.kind} has only a relative_error")
        return self


class NmfSpec(_Factorization):
    kind: Literal["nmf"]
    shape: SparseShape | None = None
    """The data's dimensions, in place of `data`. A real run generates such data."""
    solver: Literal["mu", "hals"] = "mu"
    """Multiplicative updates, or the best value of each column in turn."""
    metric: Literal["trace", "cells"] = "trace"
    """How the error is computed. `cells` visits every cell, and is as slow as that implies."""
    sparse: bool | None = None
    """Hold a dense file as its non-zeros, which is quicker if most cells are zero."""


class NtfSpec(_Factorization):
    kind: Literal["ntf"]
    shape: TensorShape | None = None
    """The data's dimensions, in place of `data`. A real run generates such data."""
    solver: Literal["als", "mu", "hals"] = "hals"
    """Projected least squares, multiplicative updates, or each column in turn."""


class FlowSpec(Section):
    source: Name
    """The node that sends."""
    destination: Name
    """The node that receives."""
    size: Bytes
    """What it carries."""
    start: Seconds = 0.0
    """When it begins."""


class TrafficSpec(Section):
    kind: Literal["traffic"]
    flows: Annotated[tuple[FlowSpec, ...], Field(min_length=1)]
    """Transfers between nodes, which share the links."""


class ProgramSpec(Section):
    """The program itself is given from Python: a scenario file alone never loads code."""

    kind: Literal["program"]
    iterations: Iterations = 1
    """What the program finds in `worker.iterations`."""


FactorizationSpec = NmfSpec | NtfSpec
WorkloadSpec = Annotated[
    LdaSpec
    | CvbSpec
    | KmeansSpec
    | LinearSpec
    | MfSpec
    | FactorizationSpec
    | StepsSpec
    | TrafficSpec
    | ProgramSpec,
    Field(discriminator="kind"),
]
WORKLOAD_SECTIONS: tuple[type[Section], ...] = get_args(get_args(WorkloadSpec)[0])
FILE_KEYS = ("data", "start", "sample", "vocabulary")
