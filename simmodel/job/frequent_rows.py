"""Tells when one frequent word or item, and not the amount of work, sets a job's time.

Under models A and B a row has one holder at a time. So all the work on it is done in sequence,
and a row with more than a fair share of the work keeps everyone else waiting.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..spec.limits import Resource
from ..strategies.team import model_among_threads
from .base import Job
from .figures import Figures
from .training import TrainingJob

_OVER_A_FAIR_SHARE = 1.15
_LONG = 0.25
"""A share of the job's time."""
_NAMES = {
    "lda": ("frequent word", "tokens"),
    "cvb": ("frequent word", "pairs of a document and a word"),
    "mf": ("popular item", "ratings"),
}


@dataclass(frozen=True)
class FrequentRow:
    share: float
    """Of all the work."""
    sentence: str


def limiting_row(job: Job, figures: Figures, resource: Resource) -> FrequentRow | None:
    """`resource` is the one whose doubling saves most."""
    if not isinstance(job, TrainingJob):
        return None
    sizes, strategy, workers = job.setting.sizes, job.settled_strategy(), len(job.site.ring)
    amount = workers * sum(float(piece.amount.sum(axis=1).mean()) for piece in sizes.demand)
    share = sizes.heaviest_row_amount / amount if amount else 0.0
    # Under A a worker holds one row at a time, so its threads gain nothing from even rows.
    threads_queue = job.letter != "A" and model_among_threads(strategy, sizes) in "AB"
    rivals = (workers if job.letter in "AB" else 1, job.threads if threads_queue else 1)
    if share * rivals[0] * rivals[1] < _OVER_A_FAIR_SHARE or rivals == (1, 1):
        return None
    if rivals[1] > 1:  # the threads' turns are part of a worker's kernel
        each = job.machine.kernels.rates(sizes.kernel).per_unit * job.machine.slowdown.mean()
        in_sequence = len(figures.iteration_seconds) * amount / workers * share * rivals[0] * each
    else:
        in_sequence = float(figures.compute_seconds[:workers].mean()) * share * rivals[0]
    computes = resource in ("compute", "accelerator") and in_sequence > _LONG * figures.seconds
    if not (computes or _has_most_lock_waits(figures, workers)):
        return None
    return FrequentRow(share, _sentence(job, share, rivals))


def _has_most_lock_waits(figures: Figures, workers: int) -> bool:
    """Whether those waits are long, and mostly for one row. An estimate has no other row's."""
    if figures.lock_wait_seconds[:workers].mean() < _LONG * figures.seconds:
        return False
    waits = figures.locks[:, 2]
    return not len(waits) or bool(2 * waits.max() > waits.sum())


def _sentence(job: TrainingJob, share: float, rivals: tuple[int, int]) -> str:
    spec, strategy = job.settled_workload(), job.settled_strategy()
    row, units = _NAMES.get(spec.kind, ("busy row", "work"))
    if strategy.shared == "doc-topic" and "shared" in job.strategy_keys():
        row = "long document"
    elif spec.kind in _NAMES and getattr(spec, "data", None):
        row += f" (row {job.row_ids()[0]})"  # the heaviest is placed first
    who = "thread" if rivals[1] > 1 else "worker"
    among = " among threads" * (rivals[0] == 1)
    return (
        f"One {row} limits this job: it has {share:.1%} of the {units}, and only one {who} at a "
        f"time can update it. Models C and D have no such wait{among}."
    )
