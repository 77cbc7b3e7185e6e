"""Kills a rank of an MPI run at random moments, and compares each resumed run with a whole one.

Usage: python benchmarks/kills.py [--kills 20] [--seed 0]

A kill falls anywhere from the start of the ranks to the end of training. The jobs keep a
checkpoint after every other iteration, so that many kills fall while one is being written.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import simmodel
from simmodel.spec.checkpoints import read_manifest
from simmodel.spec.yaml_files import to_yaml

ITERATIONS, LIMIT_SECONDS, SHARE_WHILE_STARTING = 200, 10, 0.15
CORPUS = {"documents": 400, "vocabulary": 300, "tokens": 20000}
LDA = {"kind": "lda", "shape": CORPUS, "topics": 8}
NMF = {"kind": "nmf", "shape": {"rows": 300, "columns": 200, "nonzeros": 4000}, "rank": 8}
JOBS = {
    name: {
        "workload": workload | {"iterations": ITERATIONS},
        "strategy": strategy | {"workers": 2},
        "checkpoint": {"every": 2},
    }
    for name, workload, strategy in [
        ("B", LDA, {"model": "B"}),
        ("C", LDA, {"model": "C"}),
        ("NMF", NMF, {"scheme": 3}),
    ]
}


def kept(out):
    return manifest.iteration if (manifest := read_manifest(out / "checkpoint")) else 0


def ranks_of(process):
    with suppress(psutil.Error):
        started = process.children(recursive=True)
        if len(ranks := [each for each in started if "PMI_RANK" in each.environ()]) == 2:
            return ranks, started
    return [], []


def killed(scenario, out, draws):
    """The run's exit status, the seconds from the kill until all had ended, and who was left."""
    line = [sys.executable, "-m", "simmodel", "run", scenario, "--executor", "mpi", "--out", out]
    with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (found := ranks_of(process))[0]:
            if process.poll() is not None:
                sys.exit(f"the run ended with status {process.returncode} before its ranks began")
            time.sleep(0.05)
        ranks, started = found
        if draws.random() < SHARE_WHILE_STARTING:
            time.sleep(draws.uniform(0, 1))
        else:
            iteration = draws.integers(1, ITERATIONS - 40)
            while kept(out) < iteration and process.poll() is None:
                time.sleep(0.02)
            time.sleep(draws.uniform(0, 0.01))
        ranks[draws.integers(2)].kill()
        began = time.perf_counter()
        left = psutil.wait_procs([process, *started], timeout=3 * LIMIT_SECONDS)[1]
        seconds = time.perf_counter() - began
        for each in left:
            each.kill()
    return process.returncode, seconds, len(left)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    draws, longest, good = np.random.default_rng(given.seed), 0.0, 0
    whole = {name: simmodel.run(job).model for name, job in JOBS.items()}
    print("job  status  ended in  left  resumed from  equal")
    for name in itertools.islice(itertools.cycle(JOBS), given.kills):
        with tempfile.TemporaryDirectory() as folder:
            scenario, out = Path(folder) / "job.yaml", Path(folder) / "out"
            scenario.write_text(to_yaml(JOBS[name]))
            status, seconds, left = killed(scenario, out, draws)
            start, model = kept(out), simmodel.run(scenario, out=out, resume=True).model
        equal = all(np.array_equal(model[key], array) for key, array in whole[name].items())
        print(f"{name:<5}{status:>6}{seconds:>8.2f} s{left:>6}{start:>14}  {equal}", flush=True)
        longest = max(longest, seconds)
        good += equal and status == 1 and seconds <= LIMIT_SECONDS and not left
    print(f"{good} of {given.kills} ended in time and resumed exactly; at worst in {longest:.2f} s")
    sys.exit(good < given.kills)


if __name__ == "__main__":
    main()
