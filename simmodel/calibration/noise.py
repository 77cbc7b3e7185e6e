"""Measures again the figures whose timings vary too much, as they do on a busy machine."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from ..program.executor import Executor, Progress, from_first_rank
from ..spec.calibration import DISK_LABEL, Calibration, channel_label, describe_noise, device_label
from ..spec.cluster import Cluster
from ..spec.errors import RunError
from .devices import DeviceTrial
from .disk import DISK_KEYS
from .kernels import Trial
from .messages import OneWay
from .probe import Probe, Samples, Timings

ROUNDS, ATTEMPTS = 3, 3
"""Attempt n has n times the rounds. From three timings alone, Student's interval is so wide that
one cold round on an idle machine can take it over the limit."""


def _figure_of(key: Hashable) -> str | None:
    """The figure that a timing goes into, if that has an uncertainty."""
    if isinstance(key, DeviceTrial):
        return device_label(key.kind, key.trial.kernel.name)
    if isinstance(key, Trial):
        return key.kernel.name
    if isinstance(key, OneWay):
        return channel_label(key.far)
    return DISK_LABEL if key in DISK_KEYS else None


def _rounds(
    probes: list[Probe], rounds: int, driver: Executor, progress: Progress
) -> list[list[Timings]]:
    """Each probe's timings. Rounds are whole, so that a slow spell touches all probes alike."""
    timings = [tally.workers[0].returned for tally in driver.execute(probes * rounds, progress)]
    return [timings[number :: len(probes)] for number in range(len(probes))]


def measured_steadily(
    probes: Sequence[Probe], driver: Executor, fit: Callable[[Samples], Cluster], progress: Progress
) -> Cluster:
    """A probe's new rounds replace all its earlier ones. To keep the quietest rounds of several
    attempts would understate the uncertainty."""
    timings: dict[int, list[Timings]] = {}

    def fitted() -> tuple[Cluster, list[int]]:
        """With the probes to run again."""
        rounds = (one for each in timings.values() for one in each)
        cluster = fit(Samples(pair for one in rounds for pair in one.items()))
        noisy = (cluster.calibration or Calibration()).noisy_measurements().keys()
        figures = {
            n: {_figure_of(key) for one in each for key in one} for n, each in timings.items()
        }
        # Locks and the loop have no uncertainty to judge them by, but ran beside the same load.
        unjudged = {None} if noisy - {DISK_LABEL} else set()
        return cluster, [n for n, own in figures.items() if own & noisy or own == unjudged]

    def again(activity: str, done: float) -> None:
        progress("measuring noisy figures again", done)

    due = list(range(len(probes)))
    for attempt in range(1, ATTEMPTS + 1):
        told = again if attempt > 1 else progress
        found = _rounds([probes[n] for n in due], attempt * ROUNDS, driver, told)
        timings.update(zip(due, found, strict=True))
        cluster, due = from_first_rank(fitted)
        if not due:
            break
    return cluster


def without_noise(calibration: Calibration) -> Calibration:
    """Refuses one that is too noisy. A shared disk varies on an idle machine too, and few jobs
    depend on it, so a noisy one is only left out."""
    if (noisy := calibration.noisy_measurements()).keys() - {DISK_LABEL}:
        raise RunError(
            f"the timings are still too noisy after {ATTEMPTS} attempts, so nothing was saved: "
            f"{describe_noise(noisy)}. Calibrate when the machine is idle, or add --force-noisy "
            "to keep such figures"
        )
    return calibration.model_copy(update={"disk": None}) if noisy else calibration
