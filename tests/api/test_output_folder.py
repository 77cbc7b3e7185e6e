"""One command at a time owns an output folder, and no saved work is lost unasked."""

import errno
import fcntl
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from scenes import BIN, cluster, command, invoke, lda, steps

import simmodel
from simmodel import InputError, RunError
from simmodel.spec import results
from simmodel.spec.checkpoints import read_manifest
from simmodel.spec.outputs import lock_folder

TESTS = Path(__file__).parents[1]
SMALL, STUDY = (TESTS / "cases" / "saving" / name for name in ("small.yaml", "study.yaml"))
JOB = steps(cluster(2), {"compute": "1 ms"})


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("verb", "name"),
    [
        ("sweep", "rows.csv"),
        ("sweep", "result.json"),
        ("sweep", "finished.jsonl"),
        ("plan", "rows.csv"),
        ("plan", "best/result.json"),
    ],
)
def test_a_users_own_file_beside_a_study_is_not_overwritten(verb, name, tmp_path):
    shutil.copy(STUDY, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("my,own\n1,2\n")
    before = contents(tmp_path)
    done = invoke(verb, "study.yaml", "--out", ".", cwd=tmp_path)
    assert (done.returncode, contents(tmp_path)) == (2, before)
    assert f"{name} already exists" in done.stderr


def test_a_study_resumes_in_its_own_folder_until_its_table_is_edited_or_it_loses_points(tmp_path):
    study = shutil.copy(STUDY, tmp_path)
    simmodel.sweep(study, out=tmp_path, jobs=1)
    assert simmodel.sweep(study, out=tmp_path, jobs=1).resumed == 2
    with pytest.raises(InputError, match=r"result\.json already exists"):
        simmodel.sweep(study, {"strategy.workers": [2]}, out=tmp_path, jobs=1)
    with (tmp_path / "rows.csv").open("a") as table:
        table.write("my remark\n")
    with pytest.raises(InputError, match=r"rows\.csv already exists"):
        simmodel.sweep(study, out=tmp_path, jobs=1)
    simmodel.sweep(study, out=tmp_path, jobs=1, force=True)
    assert "my remark" not in (tmp_path / "rows.csv").read_text()
    assert Path(study).read_text() == STUDY.read_text()


def test_a_plan_of_the_first_format_is_resumed_in_its_folder(tmp_path):
    out = shutil.copytree(TESTS / "stored" / "plan-1", tmp_path / "out")
    assert simmodel.plan(out / "study.yaml", out=out, jobs=1).best.workers == 2


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    simmodel.run(SMALL, out=(out := tmp_path_factory.mktemp("trained")), resume=True)
    return out


@pytest.fixture
def out(trained, tmp_path):
    """With the model of 200 iterations, and the checkpoint of the first."""
    return shutil.copytree(trained, tmp_path / "r")


def test_resume_does_not_replace_a_longer_run(out):
    before = contents(out)
    done = invoke("run", SMALL, "--out", out, "--resume", "--set", "workload.iterations=2")
    assert (done.returncode, contents(out)) == (2, before)
    assert "holds a run of 200 iterations, and this one has 2" in done.stderr
    assert len(simmodel.load_result(out).iteration_seconds) == 200


def test_nor_does_a_resumed_run_that_a_target_stops_early(out):
    before = (out / "model.npz").read_bytes()
    with pytest.raises(RunError, match="keeps its run of 200"):
        simmodel.run(SMALL, overrides={"workload.target.perplexity": 1e6}, out=out, resume=True)
    assert (out / "model.npz").read_bytes() == before


def test_resume_does_not_replace_a_result_that_no_run_saved(out):
    (out / "model.npz").unlink()
    simmodel.estimate(JOB, out=out, force=True)
    with pytest.raises(InputError, match="is not the result of a run"):
        simmodel.run(SMALL, out=out, resume=True)


def test_of_two_runs_at_once_the_second_is_refused_and_a_kill_frees_the_folder(tmp_path):
    arguments = ["run", SMALL, "--out", tmp_path, "--resume"]
    endless = ["--set", "seed=1", "--set", "workload.iterations=1e6"]
    with subprocess.Popen([BIN / "simmodel", *arguments, *endless]) as first:
        try:
            while first.poll() is None and not (
                (found := read_manifest(tmp_path / "checkpoint")) and found.iteration
            ):
                time.sleep(0.01)
            second = invoke(*arguments, "--set", "seed=2")
        finally:
            first.kill()
    assert (second.returncode, "in use by another command" in second.stderr) == (2, True)
    assert invoke(*arguments, "--set", "seed=1", "--set", "workload.iterations=3").returncode == 0
    assert simmodel.load_result(tmp_path).scenario["seed"] == 1
    assert names_in(tmp_path) == ["checkpoint", "model.npz", "result.json"]


def test_a_disk_with_room_for_the_model_but_not_the_result_keeps_the_old_pair(out):
    model, result = ((out / name).stat().st_size for name in ("model.npz", "result.json"))
    room = (model + result) // 2
    assert 1.2 * model < room < result / 1.2
    before, limits = contents(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        done = invoke("run", SMALL, "--out", out, "--force", "--set", "seed=1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (done.returncode, contents(out)) == (1, before)
    assert f"cannot write {out / 'result.json'}" in done.stderr


WRITERS = {
    "simulate": lambda out, **more: simmodel.simulate(JOB, out=out, **more),
    "run": lambda out, **more: simmodel.run(lda("B", 1), out=out, **more),
    "sweep": lambda out, **more: simmodel.sweep(JOB, {"seed": [1]}, out=out, **more),
    "plan": lambda out, **more: simmodel.plan(JOB, {"seed": [1]}, out=out, **more),
    "batch": lambda out, **more: simmodel.batch(JOB, out=out, **more),
    "validate": lambda out, **more: simmodel.validate(JOB, out=out, repeats=1, **more),
    "estimate": lambda out, **more: simmodel.estimate(JOB, out=out, **more),
    "save": lambda out, **more: simmodel.estimate(JOB).save(out, **more),
}


@pytest.mark.parametrize("name", WRITERS)
def test_not_even_force_takes_a_folder_that_is_in_use(name, tmp_path):
    with lock_folder(tmp_path), pytest.raises(InputError, match="in use by another command"):
        WRITERS[name](tmp_path, force=True)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("name", ["run", "sweep", "plan", "batch", "validate"])
def test_the_folder_is_held_during_the_work(name, tmp_path):
    def rival(activity, done):
        with pytest.raises(InputError, match="in use by another command"):
            WRITERS["estimate"](tmp_path, force=True)
        raise TimeoutError

    with pytest.raises(TimeoutError):
        WRITERS[name](tmp_path, progress=rival)


def test_under_a_launcher_all_ranks_end_when_the_folder_is_in_use(tmp_path):
    with lock_folder(tmp_path):
        done = command("run", SMALL, "--out", tmp_path, launcher=[BIN / "mpiexec", "-n", 2])
    assert (done.returncode, done.stderr.count("in use by another command")) == (2, 1)


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_with_no_locks_has_one_owner_too(number, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with lock_folder(tmp_path), pytest.raises(InputError, match="in use by another command"):
        WRITERS["save"](tmp_path)
    WRITERS["save"](tmp_path)
    assert names_in(tmp_path) == ["result.json"]


def test_bad_input_leaves_no_empty_folder(tmp_path):
    with pytest.raises(InputError, match="unknown key"):
        simmodel.simulate(JOB | {"sede": 1}, out=tmp_path / "a" / "b")
    assert contents(tmp_path) == {}


def test_a_result_that_is_replaced_while_it_is_read_comes_with_its_own_model(out, monkeypatch):
    newer, read_arrays = simmodel.run(lda("B", 1)), results.read_arrays

    def replaced_first(path):
        monkeypatch.undo()
        newer.save(out, force=True)
        return read_arrays(path)

    monkeypatch.setattr(results, "read_arrays", replaced_first)
    opened = simmodel.load_result(out)
    assert opened.quality == newer.quality
    np.testing.assert_equal(opened.model, dict(newer.model))


def test_what_an_interrupted_save_left_cannot_name_a_file_outside_the_folder(tmp_path):
    (tmp_path / "mine").write_text("kept")
    (work := tmp_path / "out" / ".simmodel-saving" / "current").mkdir(parents=True)
    work.with_name("names").write_text('{"../mine": false}')
    with pytest.raises(RunError, match="is damaged; remove it"):
        WRITERS["save"](tmp_path / "out")
    assert (tmp_path / "mine").read_text() == "kept"
