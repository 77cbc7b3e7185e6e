"""Ctrl-C and SIGTERM end a prediction whatever it is doing, and a sweep prints its finished rows.

Left alone, each of these commands would go on for minutes or for ever. They get more than the
promised 2 s, since the machine may be busy; benchmarks/stopping.py holds them to that.
"""

import json
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from scenes import cluster, invoke, steps

from simmodel.spec.yaml_files import to_yaml

PATIENCE_SECONDS = 6.0

# The command, but a simulation of four workers never returns to Python, as in an endless kernel.
STUCK = """
import ctypes, pathlib
from simmodel.__main__ import main
from simmodel.engine.driver import Simulation

def run(self, programs, *more, run=Simulation.run):
    if len(programs) == 4:
        mutex, library = ctypes.create_string_buffer(64), ctypes.CDLL(None)
        library.pthread_mutex_lock(mutex)
        pathlib.Path("started").touch()
        library.pthread_mutex_lock(mutex)
    return run(self, programs, *more)

Simulation.run = run
main()
"""
# The command as it is, which tells when it has begun its long simulation.
BUSY = """
import pathlib
from simmodel.__main__ import main
from simmodel.engine.kernel.flows import CompiledFlows

def advance(self, until, advance=CompiledFlows.advance):
    reached = advance(self, until)
    if len(self.draws) > 100:
        pathlib.Path("started").touch()
    return reached

CompiledFlows.advance = advance
main()
"""
JOB = steps(
    cluster(1000), {"compute": "1 s", "jitter": "10%"}, {"alltoall": "1 MB"}, iterations=999
)


def stopped(script, arguments, number, folder, rows=0):
    """What the command printed. Its status, its promptness and its processes are checked here."""
    (folder / "job.yaml").write_text(to_yaml(JOB))
    journal = folder / "out" / "finished.jsonl"
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments, "job.yaml", "--out", "out"],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits SIGINT ignored.
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not (
                (folder / "started").exists()
                and (journal.read_text().count("\n") if journal.exists() else 0) >= rows
            ):
                time.sleep(0.02)
            time.sleep(0.1)
            children = psutil.Process(process.pid).children()
            process.send_signal(number)
            printed, errors = process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in errors) == (128 + number, False)
    assert len(children) == (2 if "--jobs=2" in arguments else 0)
    assert not any(child.is_running() for child in children)
    return printed, errors


@pytest.mark.parametrize(
    ("script", "arguments", "number"),
    [
        (BUSY, [], signal.SIGTERM),
        (STUCK, ["--set=strategy.workers=4"], signal.SIGINT),
    ],
    ids=["busy", "stuck"],
)
def test_a_signal_ends_a_simulation_and_frees_its_folder(script, arguments, number, tmp_path):
    assert stopped(script, ["simulate", *arguments], number, tmp_path)[0] == ""
    assert invoke("estimate", "ring-shift", "--out", tmp_path / "out").returncode == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["result.json"]


@pytest.mark.parametrize(
    ("script", "last", "jobs", "number"),
    [
        (BUSY, 1000, 2, signal.SIGTERM),
        (BUSY, 1000, 1, signal.SIGINT),
        (STUCK, 4, 1, signal.SIGTERM),
    ],
    ids=["in processes", "alone", "stuck"],
)
def test_an_interrupted_sweep_prints_its_finished_rows(script, last, jobs, number, tmp_path):
    arguments = ["sweep", f"--vary=strategy.workers=2,3,{last}", f"--jobs={jobs}", "--json"]
    printed, errors = stopped(script, arguments, number, tmp_path, rows=2)
    assert [row["workers"] for row in json.loads(printed)["rows"]] == [2, 3]
    assert "interrupted after 2 of 3 points; run the same command to resume" in errors


def test_a_signal_ends_a_plan_and_its_processes(tmp_path):
    stopped(BUSY, ["plan", "--vary=seed=1,2", "--jobs=2"], signal.SIGTERM, tmp_path)
