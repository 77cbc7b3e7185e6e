"""The schemas of workloads."""

from __future__ import annotations

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from .data_keys import DataKeys
from .descent import LinearSpec, MfSpec
from .section import KeyProblem, Name, Section
from .shapes import MAX_MODES, CorpusShape, Id, MatrixShape, SkewedShape, SparseShape, TensorShape
from .steps import StepsSpec
from .training import CvbSpec, LdaSpec, Target, TopicModelSpec, TrainingSpec
from .units import Bytes, Count, Iterations, Number, Seconds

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
