"""What sweeps and plans share: the processes that run a study, and its resumable output folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from ..api.saving import save_result
from ..program.executor import Progress
from ..spec.errors import InputError
from ..spec.files import read_bytes, read_text
from ..spec.host import is_root_rank
from ..spec.outputs import OutputFolder, lock_output
from ..spec.results import (
    BEST_FILE,
    BEST_FOLDER,
    RESULT_FILE,
    TABLE_FILE,
    check_out,
    require_no_model,
)
from ..spec.scenario import Scenario
from ..spec.studies import Study
from ..spec.study_results import Plan, Row, Sweep, load_rows, setting_text
from ..spec.workloads import file_keys
from .journal import JOURNAL_FILE, Entry, Journal, is_journal
from .points import Point, PointEvaluator, load_kernels, out_of_memory_row
from .pool import TaskPool, pool_size
from .rank_pool import open_pool

Saved = TypeVar("Saved", Sweep, Plan)
Kind: TypeAlias = Literal["sweep", "plan"]
T = TypeVar("T")
R = TypeVar("R")

STUDY_FILE = "study.yaml"
_PROBED_POINTS = 50


@dataclass(frozen=True)
class StudyFolder:
    """A study's locked output folder. Without `out`, it saves nothing."""

    out: OutputFolder | None = None
    replaces: bool = False
    """Whether the files that were there at the start are to be replaced."""
    study_text: str | None = None
    """A study.yaml to write together with the result, because the folder holds another study's."""

    def save(self, record: Saved) -> Saved:
        also = {} if self.study_text is None else {STUDY_FILE: self.study_text}
        return save_result(record, self.out, self.replaces, also)


def _claim_folder(out: OutputFolder, kind: Kind, study: Study, force: bool) -> StudyFolder:
    """Check that the folder may be used. This study's files are resumed; others need `force`."""
    path, text = out.path / STUDY_FILE, study.to_yaml()
    is_source = path.is_file() and study.file is not None and path.samefile(study.file)
    is_same = is_source or (path.is_file() and read_text(path) == text)
    own = _saved_by(out, kind, study) if is_same and not force else set()
    check_out(out, force=force or RESULT_FILE in own)
    names = [TABLE_FILE, JOURNAL_FILE]
    if kind == "plan":
        require_no_model(out.path / BEST_FOLDER)
        names.append(BEST_FILE)
    for name in names:
        out.check_new(name, force or name in own)
    replaces = force or RESULT_FILE in own
    if is_same:
        return StudyFolder(out, replaces)
    if out.has(RESULT_FILE):
        out.check_new(STUDY_FILE, force)
        return StudyFolder(out, replaces, text)
    out.replace({STUDY_FILE: text}, force)
    return StudyFolder(out, replaces)


def _saved_by(out: OutputFolder, kind: Kind, study: Study) -> set[str]:
    """Return the files that an earlier run of this study wrote, as opposed to a user's own."""
    own = {JOURNAL_FILE} if is_journal(out.path / JOURNAL_FILE) else set()
    with suppress(InputError):
        earlier = load_rows(out.path)
        if earlier.kind == kind and _covers(study, earlier):
            own.add(RESULT_FILE)
            if isinstance(earlier, Plan) and earlier.result:
                own.add(BEST_FILE)
            if read_bytes(out.path / TABLE_FILE) == earlier.to_csv().encode():
                own.add(TABLE_FILE)
    return own


def _covers(study: Study, earlier: Sweep | Plan) -> bool:
    """Return whether the study has the saved points and goal, which flags may have changed."""
    saved = [row.settings for row in earlier.rows]
    if isinstance(earlier, Plan):
        goal = study.goal.minimize, study.goal.deadline, study.goal.budget
        if goal != (earlier.minimize, earlier.deadline_seconds, earlier.budget):
            return False
        if study.goal.confidence != earlier.confidence:
            return False
        # A search adds keys of its own.
        saved = [{key: row.settings.get(key) for key in study.vary} for row in earlier.rows]
    points = {setting_text(point) for point in study.points()}
    return all(setting_text(settings) in points for settings in saved)


def sample_scenario(study: Study) -> Scenario | None:
    """Return the scenario of the first point that loads. Raise an error that all points share."""
    points, errors = study.points(), []
    for settings in points[:: -(-len(points) // _PROBED_POINTS)]:
        try:
            return study.load(settings).scenario
        except InputError as error:
            errors.append(error)
    first = errors[0]
    in_a_value = any(first.where == study.place_of(key) for key in study.vary)
    misspelt = first.problem.startswith("unknown key") or "counted from 0" in first.problem
    if len(set(map(str, errors))) == 1 and (misspelt or not in_a_value):
        raise first
    return None


def require_some_valid(study: Study, rows: Sequence[Row]) -> None:
    """Raise if all points are invalid for the same reason, which must lie in the scenario."""
    reasons = {row.reason if row.status == "invalid" else None for row in rows}
    if len(reasons) == 1 and (len(rows) > 1 or not study.vary) and (reason := reasons.pop()):
        raise InputError(reason)


@dataclass
class StudyRunner:
    """Runs a study's tasks in a pool, journals their results and reports progress."""

    evaluator: PointEvaluator
    pool: TaskPool[PointEvaluator]
    journal: Journal
    progress: Progress
    folder: StudyFolder
    has_targets: bool
    """Whether any point may have a quality target."""
    resumed: int = 0

    def map(
        self,
        activity: str,
        task: Callable[[PointEvaluator, T], R],
        items: Sequence[T],
        if_killed: Callable[[T], R] | None = None,
    ) -> Iterator[tuple[int, R]]:
        self.progress(f"{activity} 0 of {len(items):,}", 0.0)
        for done, result in enumerate(self.pool.map(task, items, if_killed), start=1):
            yield result
            self.progress(f"{activity} {done:,} of {len(items):,}", done / len(items))

    def trained(self, points: Sequence[Point]) -> Sequence[Point]:
        """Add the iterations to a target, training once for each group that needs equally many."""
        if not self.has_targets:
            return points
        keys = dict(self.map("checked", PointEvaluator.convergence_key, points))
        first = {key: points[n] for n, key in sorted(keys.items(), reverse=True) if key}
        found = {key: self.journal.earlier[key] for key in first if key in self.journal.earlier}
        tasks = [task for task in first.items() if task[0] not in found]
        for number, entry in self.map(
            "trained", PointEvaluator.train, tasks, lambda t: _killed(t[1])
        ):
            self.journal.append(entry)
            found[tasks[number][0]] = entry
        entries = (found.get(keys[number] or "", Entry()) for number in range(len(points)))
        return [
            replace(point, needed=entry.needed, rejection=entry.row)
            for point, entry in zip(points, entries, strict=True)
        ]

    def simulated(
        self, points: Sequence[Point], activity: str = "simulated"
    ) -> Iterator[tuple[int, Row, tuple[str, ...]]]:
        """Yield each point's index, row and notes, once they are in the journal."""
        for number, entry in self.map(activity, PointEvaluator.simulate, points, _killed):
            assert entry.row
            self.resumed += entry.key in self.journal.earlier
            self.journal.append(entry)
            yield number, entry.row, entry.notes


def _killed(point: Point) -> Entry:
    return Entry(row=out_of_memory_row(point))


def _data_files(scenario: Scenario | None) -> list[str]:
    if scenario is None:
        return []
    named = (getattr(scenario.workload, key, None) for key in file_keys(scenario.workload.kind))
    return [str(name) for name in named if name and os.path.exists(name)]


def _warm_up(study: Study, data_files: Sequence[str]) -> None:
    """Load the kernels. A rank that lacks a file must fail here, or its points would be invalid."""
    if not is_root_rank():
        sample_scenario(study)
        if missing := [name for name in data_files if not os.path.exists(name)]:
            raise InputError(f"there is no file {missing[0]}; all ranks must see the same files")
    load_kernels()


@contextmanager
def open_study(
    kind: Kind,
    study: Study,
    sample: Scenario | None,
    out: str | Path | None,
    force: bool,
    jobs: int | None,
    progress: Progress,
) -> Iterator[StudyRunner]:
    """Lock the output folder and start a runner."""
    processes = pool_size(jobs)
    if out is not None and (path := Path(out)).suffix in (".csv", ".json") and not path.is_dir():
        problem = f"this names a folder; for one file, use --{path.suffix[1:]} > {path}"
        raise InputError(problem, where="--out")
    varies_it = any(key in ("option", "workload") or "target" in key for key in study.vary)
    has_targets = varies_it or sample is None or bool(getattr(sample.workload, "target", None))
    with lock_output(out) as locked:
        folder = _claim_folder(locked, kind, study, force) if locked else StudyFolder()
        journal = Journal(locked.path if locked else None)
        evaluator = PointEvaluator(study, journal.earlier)
        warm_up = partial(_warm_up, study, _data_files(sample))
        # With a process on each core, more threads for matrix products would only spin.
        with threadpool_limits(1), open_pool(evaluator, processes, warm_up) as pool:
            yield StudyRunner(evaluator, pool, journal, progress, folder, has_targets)
