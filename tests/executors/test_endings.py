"""However a real run ends, no rank stays behind, and what it kept can be resumed."""

import os
import re
import signal
import subprocess
import time
from functools import partial

import numpy as np
import psutil
import pytest
from scenes import BIN, command, lda

import simmodel
from simmodel.spec.checkpoints import read_manifest
from simmodel.spec.yaml_files import to_yaml

ENDLESS = {"iterations": 100_000}


def iteration_kept(out):
    return manifest.iteration if (manifest := read_manifest(out / "checkpoint")) else 0


def still_running(processes):
    return [p for p in psutil.wait_procs(processes, timeout=20)[1] if p.status() != "zombie"]


def test_a_killed_rank_ends_the_job_and_the_resumed_run_equals_an_uninterrupted_one(tmp_path):
    started, mapped = [], []

    def kill_a_rank(activity, done):
        if not started and iteration_kept(tmp_path):
            started.extend(psutil.Process().children(recursive=True))
            mapped.extend(m.path for each in started for m in each.memory_maps())
            next(each for each in started if each.environ().get("PMI_RANK") == "1").kill()

    endless = lda("C", 2, **ENDLESS) | {"checkpoint": {"every": 2}}
    with pytest.raises(simmodel.RunError, match=r"a rank was killed.*\n--resume goes on from"):
        simmodel.run(endless, executor="mpi", out=tmp_path, progress=kill_a_rank)
    assert still_running(started) == []
    shared = [path for path in mapped if path.startswith("/dev/shm/mpich")]
    assert shared
    assert not any(map(os.path.exists, shared))
    whole = lda("C", 2, iterations=iteration_kept(tmp_path) + 3)
    resumed, plain = simmodel.run(whole, out=tmp_path, resume=True), simmodel.run(whole)
    np.testing.assert_equal(dict(resumed.model), dict(plain.model))
    assert resumed.bytes_sent == plain.bytes_sent
    assert len(list((tmp_path / "checkpoint").iterdir())) == 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_rank_no_scratch_file_and_no_traceback(stop, tmp_path):
    (tmp_path / "job.yaml").write_text(to_yaml(lda("B", 1, **ENDLESS)))
    (scratch := tmp_path / "scratch").mkdir()
    line = [BIN / "simmodel", "run", "job.yaml", "--executor", "mpi", "--out", ".", "--resume"]
    with subprocess.Popen(
        line,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits SIGINT ignored.
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not iteration_kept(tmp_path):
            time.sleep(0.05)
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert process.wait(30) == (-stop if stop == signal.SIGKILL else 128 + stop)
        assert "Traceback" not in process.stderr.read()
    assert (len(started), still_running(started), list(scratch.iterdir())) == (3, [], [])


def test_a_file_that_one_host_lacks_ends_all_ranks_with_one_message(corpus, tmp_path):
    (tmp_path / "job.yaml").write_text(to_yaml(lda("B", 2, data="absent")))
    run = [BIN / "simmodel", "run", tmp_path / "job.yaml", "--set", f"workload.data={corpus.name}"]
    ranks = ["-n", "1", "-wdir", corpus.parent, *run, ":", "-n", "1", "-wdir", tmp_path, *run]
    done = subprocess.run([BIN / "mpiexec", *ranks], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr.count("error: rank 1, on ")) == (2, 1)
    assert f"there is no file {tmp_path / corpus.name}" in done.stderr


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}, "sees 1.*give srun the --mpi"),
        (
            {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_RANK": "0"},
            "does not support its PMIx.*use the mpiexec that came",
        ),
    ],
)
def test_a_launcher_of_another_mpi_is_refused(told, message):
    """With what srun, and Open MPI's mpiexec, tell a rank."""
    done = command("run", "lda", env=os.environ | told)
    assert done.returncode == 2
    assert re.fullmatch(
        f"error: the launcher started 2 ranks, and MPICH.*{message}.*\n", done.stderr
    )
