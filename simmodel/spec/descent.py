"""The schemas of the workloads that descend a gradient: `linear` and `mf`."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from .data_keys import Column, DataKeys
from .section import KeyProblem
from .shapes import SkewedShape
from .training import TrainingSpec
from .units import Count, Iterations, Number, Positive, Share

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
