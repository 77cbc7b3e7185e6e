"""The schemas of what all workloads under models A to D share, and of the topic models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from .data_keys import DataKeys
from .section import KeyProblem, Name, Section
from .shapes import CorpusShape
from .units import Count, Index, Iterations, Number, Positive, Share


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
