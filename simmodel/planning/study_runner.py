"""What a sweep and a plan both work with: a study's processes, its journal and its folder.

The output folder of a sweep or a plan: whether it may be resumed, and what is saved in it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from ..api.predict import simulate
from ..api.saving import saved
from ..program.executor import Progress
from ..spec.errors import InputError
from ..spec.files import read_bytes, read_text
from ..spec.host import local_cores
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
from .journal import JOURNAL_FILE, Entry, Journal, is_journal
from .points import Judge, Point, too_large_here
from .pool import Pool

Saved = TypeVar("Saved", Sweep, Plan)
Kind: TypeAlias = Literal["sweep", "plan"]

STUDY_FILE = "study.yaml"


@dataclass(frozen=True)
class StudyFolder:
    """With no `out`, it saves nothing."""

    out: OutputFolder | None = None
    replaces: bool = False
    """Whether the files that were there at the start are to be replaced."""
    study_text: str | None = None
    """A study.yaml that waits for its own result, because the folder has another study's."""

    def save(self, record: Saved) -> Saved:
        also = {} if self.study_text is None else {STUDY_FILE: self.study_text}
        return saved(record, self.out, self.replaces, also)


@contextmanager
def study_folder(
    out: str | Path | None, kind: Kind, study: Study, force: bool
) -> Iterator[StudyFolder]:
    """Own the folder. What this very study saved there is resumed, and all else needs `force`."""
    if out is not None and (path := Path(out)).suffix in (".csv", ".json") and not path.is_dir():
        problem = f"this names a folder; for one file, use --{path.suffix[1:]} > {path}"
        raise InputError(problem, where="--out")
    with lock_output(out) as folder:
        yield _claimed(folder, kind, study, force) if folder else StudyFolder()


def _claimed(out: OutputFolder, kind: Kind, study: Study, force: bool) -> StudyFolder:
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
    """The files that an earlier run of this study left, as opposed to a user's of those names."""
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
    """Whether the study has the saved points and goal, which flags change without its file."""
    if isinstance(earlier, Plan):
        goal = study.goal.minimize, study.goal.deadline, study.goal.budget
        if goal != (earlier.minimize, earlier.deadline_seconds, earlier.budget):
            return False
        if not study.vary:
            return True  # a search chooses its own points
    points = {setting_text(point) for point in study.points()}
    return all(setting_text(row.settings) in points for row in earlier.rows)


T = TypeVar("T")
R = TypeVar("R")

_PROBED_POINTS, _MOST_NOTES = 50, 16
_NUMBER = re.compile(r"\d[\d.,]*( ?([kMGT]?B|[mun]?s|min|h)\b)?")


@functools.cache
def _load_kernels() -> None:
    """Once, and not in every process, where the first use would compile them side by side."""
    cluster = {"nodes": [{"count": 2}], "network": {"bandwidth": "1 GB/s"}}
    simulate({"cluster": cluster, "workload": {"kind": "steps", "steps": [{"shift": "1 B"}]}})


def sample_scenario(study: Study) -> Scenario | None:
    """Of the first point that loads. A fault that no value of a varied key can mend is raised."""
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
    """A reason that all points share, whatever their values, is the scenario's own fault."""
    reasons = {row.reason if row.status == "invalid" else None for row in rows}
    if len(reasons) == 1 and (len(rows) > 1 or not study.vary) and (reason := reasons.pop()):
        raise InputError(reason)


@dataclass
class Desk:
    judge: Judge
    pool: Pool[Judge]
    journal: Journal
    progress: Progress
    resumed: int = 0

    def each(
        self,
        activity: str,
        task: Callable[[Judge, T], R],
        items: Sequence[T],
        if_killed: Callable[[T], R] | None = None,
    ) -> Iterator[tuple[int, R]]:
        """With its progress told."""
        self.progress(f"{activity} 0 of {len(items):,}", 0.0)
        for done, result in enumerate(self.pool.map(task, items, if_killed), start=1):
            yield result
            self.progress(f"{activity} {done:,} of {len(items):,}", done / len(items))

    def points(self, settings: Sequence[dict[str, Any]], with_targets: bool) -> list[Point]:
        """Numerics run once for all the points that must need the same iterations."""
        points = [Point(each) for each in settings]
        if not with_targets:
            return points
        keys = dict(self.each("checked", Judge.learning_key, points))
        first = {key: points[n] for n, key in sorted(keys.items(), reverse=True) if key}
        found = {key: self.journal.earlier[key] for key in first if key in self.journal.earlier}
        tasks = [task for task in first.items() if task[0] not in found]
        for number, entry in self.each("trained", Judge.learn, tasks, lambda t: _killed(t[1])):
            self.journal.keep(entry)
            found[tasks[number][0]] = entry
        entries = (found.get(keys[number] or "", Entry()) for number in range(len(points)))
        return [
            replace(point, needed=entry.needed, refusal=entry.row)
            for point, entry in zip(points, entries, strict=True)
        ]

    def simulated(
        self, points: Sequence[Point], activity: str = "simulated"
    ) -> Iterator[tuple[int, Row, tuple[str, ...]]]:
        """Each point's number, row and notes. The journal has it by then."""
        for number, entry in self.each(activity, Judge.simulate, points, _killed):
            assert entry.row
            self.resumed += entry.key in self.journal.earlier
            self.journal.keep(entry)
            yield number, entry.row, entry.notes


def _killed(point: Point) -> Entry:
    return Entry(row=too_large_here(point))


def may_have_targets(study: Study, sample: Scenario | None) -> bool:
    brings_one = any(key in ("option", "workload") or "target" in key for key in study.vary)
    return brings_one or sample is None or bool(getattr(sample.workload, "target", None))


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise InputError(f"found {jobs!r}, expected 1 or more", where="--jobs")


@contextmanager
def open_desk(
    study: Study, folder: StudyFolder, jobs: int | None, progress: Progress
) -> Iterator[Desk]:
    journal = Journal(folder.out.path if folder.out else None)
    judge = Judge(study, journal.earlier)
    with Pool(judge, jobs or local_cores(), _load_kernels) as pool:
        yield Desk(judge, pool, journal, progress)


def shared_notes(notes: Sequence[tuple[str, ...]]) -> list[str]:
    """Of the simulated points, the commonest first. Those that differ in numbers alone are one."""
    alike: dict[str, list[str]] = {}
    for each in notes:
        for pattern, note in {_NUMBER.sub("#", note): note for note in each}.items():
            alike.setdefault(pattern, []).append(note)
    groups, shown = sorted(alike.values(), key=len, reverse=True), []
    for group in groups[:_MOST_NOTES]:
        where = f"In {len(group):,} of {len(notes):,} rows"
        if len(set(group)) > 1:
            shown.append(f"{where}, such as: {group[-1]}")
        else:
            shown.append(group[0] if len(group) == len(notes) else f"{where}: {group[0]}")
    if (rarer := len(groups) - _MOST_NOTES) > 0:
        shown.append(f"{rarer:,} rarer notes are left out; `simulate` shows those of a row.")
    return shown
