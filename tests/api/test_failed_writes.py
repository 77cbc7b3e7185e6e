"""Whichever write fails, and whenever the process dies, a folder holds one whole result.

Every call that changes the disk is counted, so a write that is added later is tried too.
"""

import errno
import io
import itertools
import json
import os
import shutil
from contextlib import contextmanager

import pytest
from scenes import cluster, lda, steps

import simmodel
from simmodel.planning import planner
from simmodel.spec.checkpoints import read_manifest
from simmodel.spec.outputs import LOCK_FILE, lock_folder

CHANGING = ("mkdir", "link", "symlink", "rename", "replace", "unlink", "rmdir", "fsync", "write")
SAVED = ("result.json", "model.npz", "study.yaml", "rows.csv", "best/result.json")
TOPICS = lda("B", 1, shape={"documents": 10, "vocabulary": 10, "tokens": 100}, topics=2)
KEPT = {"checkpoint.every": 2}


def study(command, workers):
    job = steps(cluster(2), {"compute": {"total": "2 s"}})
    return lambda out: command(job, {"strategy.workers": workers}, out=out, force=True, jobs=1)


def run(overrides, **options):
    return lambda out: simmodel.run(TOPICS, overrides=overrides, out=out, **options)


# The command that saved the old result, and the one that replaces it.
COMMANDS = {
    "first run": (lambda out: out.mkdir(), run({}, force=True)),
    "run": (run(KEPT), run({"seed": 1}, force=True)),
    "resumed run": (run(KEPT), run({"workload.iterations": 5}, resume=True)),
    "sweep": (study(simmodel.sweep, [1]), study(simmodel.sweep, [1, 2])),
    "plan": (study(simmodel.plan, [1]), study(simmodel.plan, [2])),
    "sweep over a plan": (study(simmodel.plan, [1]), study(simmodel.sweep, [2])),
}


@contextmanager
def before_each_write(action, has_links=True):
    """Calls `action` before each change to the disk. A stream's write is then half done."""
    real_open, real_os_open, acting = io.open, os.open, []

    def act():
        if not acting:
            acting.append(True)
            try:
                action()
            finally:
                acting.clear()

    def watched(name, function):
        def call(*arguments, **options):
            if name in ("link", "symlink") and not has_links:
                raise OSError(errno.EPERM, os.strerror(errno.EPERM))
            act()
            return function(*arguments, **options)

        return call

    class Stream(io.FileIO):
        def write(self, content):
            half = super().write(content[: (len(content) + 1) // 2])
            act()
            return half + super().write(content[half:])

    def opened(path, mode="r", *arguments, **options):
        if acting or not set(mode) & set("wax+"):
            return real_open(path, mode, *arguments, **options)
        act()
        stream = io.BufferedWriter(Stream(path, mode.replace("b", "")))
        return stream if "b" in mode else io.TextIOWrapper(stream)

    def os_opened(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR):
            act()
        return real_os_open(path, flags, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in CHANGING:
            patch.setattr(os, name, watched(name, getattr(os, name)))
        patch.setattr(io, "open", opened)
        patch.setattr(os, "open", os_opened)
        yield


def seen_in(folder):
    """As any program sees it, without the times and dates that differ between two runs."""
    seen = {name: (folder / name).read_bytes() for name in SAVED if (folder / name).exists()}
    for name in seen.keys() & {"result.json", "best/result.json"}:
        record = json.loads(seen[name])
        seen[name] = [record.get(key) for key in ("kind", "scenario", "quality", "rows")]
    return seen


def assert_whole(folder, old, new):
    """Also after the next command has taken the folder, and then with plain files alone."""
    seen = seen_in(folder)
    assert seen in (old, new)
    with lock_folder(folder):
        assert seen_in(folder) == seen
        assert [path.name for path in folder.glob(".simmodel*")] == [LOCK_FILE]
        assert not any(path.is_symlink() for path in folder.rglob("*"))
    if seen == old and "model.npz" in old:
        assert read_manifest(folder / "checkpoint").iteration in (2, 4)
    return seen


@pytest.fixture
def case(request, tmp_path, monkeypatch):
    """A folder with the old result, the command to try, and the two results."""
    found, predict_what_ifs = {}, planner.predict_what_ifs

    def once(desk, loaded, row, longest_seconds):
        """A plan's what-ifs write nothing, and take most of its time."""
        if row.workers not in found:
            found[row.workers] = predict_what_ifs(desk, loaded, row, longest_seconds)
        return found[row.workers]

    monkeypatch.setattr(planner, "predict_what_ifs", once)
    first, second = COMMANDS[request.param]
    first(original := tmp_path / "original")
    second(replaced := shutil.copytree(original, tmp_path / "replaced"))
    old, new = seen_in(original), seen_in(replaced)
    assert all(old.get(name) != new[name] for name in new)
    return original, second, old, new


@pytest.mark.parametrize("case", ["run", "resumed run", "sweep", "plan"], indirect=True)
def test_a_failure_at_each_write_leaves_the_old_result_or_the_new_one(case, tmp_path):
    original, command, old, new = case
    outcomes = []
    for failing in itertools.count():
        folder, writes = shutil.copytree(original, tmp_path / str(failing)), itertools.count()

        def fail(failing=failing, writes=writes):
            if next(writes) == failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        try:
            with before_each_write(fail):
                command(folder)
        except simmodel.RunError as error:
            outcomes.append(str(error))
            assert_whole(folder, old, new)
        else:
            assert assert_whole(folder, old, new) == new
        if next(writes) <= failing:
            break
    assert len(outcomes) > 20
    assert all("No space left" in message for message in outcomes)


@pytest.mark.parametrize(
    ("case", "has_links"),
    [*((name, True) for name in COMMANDS), ("run", False), ("sweep over a plan", False)],
    indirect=["case"],
)
def test_a_kill_at_each_write_leaves_the_old_result_or_the_new_one(case, has_links, tmp_path):
    """A copy of the folder at that moment is what a kill would leave."""
    original, command, old, new = case
    copies = []

    def copy():
        copies.append(shutil.copytree(original, tmp_path / str(len(copies)), symlinks=True))

    with before_each_write(copy, has_links):
        command(original)
    if not has_links:  # result.json is absent for a moment, and opening it completes the save
        for folder in copies:
            assert seen_in(folder) in (old, new) or "result.json" not in seen_in(folder)
            (simmodel.load_result if "model.npz" in new else simmodel.load_rows)(folder)
            with lock_folder(folder):
                pass
    is_new = [assert_whole(folder, old, new) == new for folder in copies]
    assert (is_new[0], is_new[-1], is_new) == (False, True, sorted(is_new))
    command(copies[is_new.index(True) - 1])
    assert seen_in(copies[is_new.index(True) - 1]) == new
