"""`sweep`: every combination of some values, simulated."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..program.executor import Progress, silent
from ..results.record import provenance
from ..spec.loading import Overrides, Source
from ..spec.studies import Study, Variations, load_study
from ..spec.study_results import Row, Sweep, setting_text
from .study_runner import (
    check_jobs,
    may_have_targets,
    open_desk,
    require_some_valid,
    sample_scenario,
    shared_notes,
    study_folder,
)


class SweepInterrupt(KeyboardInterrupt):
    """Ctrl-C in a sweep. `finished` has the rows that it had by then."""

    def __init__(self, finished: Sweep, points: int) -> None:
        super().__init__()
        self.finished, self.points = finished, points


def ignored_keys(study: Study, rows: Sequence[Row]) -> Iterator[str]:
    """Of the varied keys, those whose values never changed a time or a cost."""
    for key in study.vary:
        groups = defaultdict[str, list[object]](list)
        for row in rows:
            others = setting_text([value for name, value in row.settings.items() if name != key])
            if row.status == "ok":
                groups[others].append((row.total_seconds, row.cost))
        compared = [set(group) for group in groups.values() if len(group) > 1]
        complete = all(row.status != "pruned" for row in rows)
        if compared and complete and max(map(len, compared)) == 1:
            hint = " It is what is available; strategy.workers says how many are used."
            yield f"{key} changed no time and no cost." + hint * key.endswith(".count")


class SweepRunner:
    """Runs a sweep, and can give its finished rows at any moment, even to another thread."""

    def __init__(self, study: Study) -> None:
        self._study, self.points = study, study.points()
        self._done: dict[int, tuple[Row, tuple[str, ...]]] = {}
        self._resumed = 0

    def so_far(self) -> Sweep:
        done = [each for _, each in sorted(self._done.copy().items())]
        rows = [row for row, _ in done]
        notes = shared_notes([notes for row, notes in done if row.status == "ok"])
        return Sweep(
            name=self._study.name,
            varied=list(self._study.vary),
            rows=rows,
            resumed=self._resumed,
            notes=[*ignored_keys(self._study, rows), *notes],
            provenance=provenance(None),
        )

    def run(
        self, out: str | Path | None, force: bool, jobs: int | None, progress: Progress
    ) -> Sweep:
        study = self._study
        with_targets = may_have_targets(study, sample_scenario(study))
        check_jobs(jobs)
        with study_folder(out, "sweep", study, force) as folder:
            try:
                with open_desk(study, folder, jobs, progress) as desk:
                    for number, row, notes in desk.simulated(
                        desk.points(self.points, with_targets)
                    ):
                        self._done[number], self._resumed = (row, notes), desk.resumed
            except KeyboardInterrupt:
                raise SweepInterrupt(self.so_far(), len(self.points)) from None
            result = self.so_far()
            require_some_valid(study, result.rows)
            return folder.save(result)


def sweep(
    scenario: Source,
    vary: Variations | None = None,
    *,
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    out: str | Path | None = None,
    force: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Sweep:
    """Simulate every combination of the values in `vary`, in `jobs` processes.

    `scenario` may also be a study. `vary` maps dotted keys to lists, or to text such as "2..64x2".
    The folder `out` gets each row as it ends, and the same call resumes from there.
    """
    return SweepRunner(load_study(scenario, vary, overrides, cluster)).run(
        out, force, jobs, progress
    )
