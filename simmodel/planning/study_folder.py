"""The output folder of a sweep or a plan: whether it may be resumed, and what is saved in it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from ..api.saving import saved
from ..spec.choices import Plan, Sweep, load_rows, setting_text
from ..spec.errors import InputError
from ..spec.files import read_bytes, read_text
from ..spec.outputs import OutputFolder, owning
from ..spec.results import (
    BEST_FILE,
    BEST_FOLDER,
    RESULT_FILE,
    TABLE_FILE,
    check_out,
    require_no_model,
)
from ..spec.studies import Study
from .journal import JOURNAL_FILE, is_journal

R = TypeVar("R", Sweep, Plan)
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

    def save(self, record: R) -> R:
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
    with owning(out) as folder:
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
