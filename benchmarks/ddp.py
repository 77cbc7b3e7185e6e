"""Fit a transformer to PyTorch's DistributedDataParallel on 1 and 2 hosts, and predict it on 4.

The script, gpt/train.py, trains a small GPT on the processor, with gloo over the test bed. PyTorch
is no dependency of simmodel, so --python may name another environment's interpreter. It takes about
7 minutes, and exits with status 1 if a prediction is off by over 10%.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from fitted_runs import show_cases, show_values, show_verdict, write_table

import simmodel

SCRIPT, SCENARIO = (Path(__file__).parent / "gpt" / name for name in ("train.py", "train.yaml"))
ONE_LAYER, WHOLE_MODEL = 1_700_000, 25 * 2**20
"""Sizes of a bucket. A layer has 1.78 MB of gradients, and the model has 7.61 MB."""
SETTINGS = (
    (1, 1, ONE_LAYER),  # communication dominates
    (4, 1, ONE_LAYER),
    (32, 1, ONE_LAYER),  # the backward pass hides all but the last buckets
    (8, 2, ONE_LAYER),  # only the second backward pass hides any
    (8, 1, WHOLE_MODEL),  # nothing is hidden
)
"""The sequences in a pass, each host's passes in a step, and the bytes of a bucket."""
FITTED_HOSTS, JUDGED_HOSTS = (1, 2), (4,)
STEPS, CORES = 4, 2
"""As the scenario states them."""
FREE = ["cluster.nodes.0.speed", "cluster.network.bandwidth"]
COLUMNS = {
    "strategy.workers": "hosts",
    "workload.batch": "batch",
    "workload.micro_batch": "micro-batch",
    "strategy.bucket": "bucket",
}
MAX_ERROR = 0.1


def require_torch(python):
    if not shutil.which(python):
        sys.exit(f"--python: {python} is not a program")
    ran = subprocess.run([python, "-c", "import torch"], capture_output=True, text=True)
    if ran.returncode:
        reason = ran.stderr.strip().rpartition("\n")[2]
        sys.exit(
            f"{python} cannot import PyTorch ({reason}). Install it with `pip install torch`, or "
            "name an interpreter that has it with --python."
        )


def time_script(python, hosts):
    """Return a row of the table for each setting. One launch runs all, as PyTorch starts slowly."""
    command = [python, SCRIPT, str(STEPS), *(",".join(map(str, each)) for each in SETTINGS)]
    if hosts == 1:  # a test bed has at least two hosts
        ran = subprocess.run(command, capture_output=True, text=True)
    else:
        ran = simmodel.testbed(command, hosts=hosts, capture_output=True)
    if ran.returncode:
        sys.exit(f"{SCRIPT.name} failed with {hosts} of the hosts:\n{ran.stderr}")
    lines = ran.stdout.splitlines()
    return [
        (hosts, hosts * passes * micro_batch, micro_batch, f"{bucket} B", float(line.split()[-1]))
        for (micro_batch, passes, bucket), line in zip(SETTINGS, lines, strict=True)
    ]


def time_all(python, repeats):
    """The numbers of hosts take turns, since a shared machine's speed drifts within a minute."""
    turns = repeats * (FITTED_HOSTS + JUDGED_HOSTS)
    return [run for hosts in turns for run in time_script(python, hosts)]


def fit_and_judge(runs, out):
    out.mkdir(parents=True, exist_ok=True)
    start, fitted = shutil.copy(SCENARIO, out), out / "fitted.yaml"
    small = write_table(out / "fitted.csv", COLUMNS, runs, FITTED_HOSTS)
    large = write_table(out / "judged.csv", COLUMNS, runs, JUDGED_HOSTS)
    show_values(simmodel.fit(start, runs=small, free=FREE, out=fitted, force=True))
    print("\nThe runs that were fitted:\n")
    show_cases(simmodel.validate(fitted, measured=small), COLUMNS)
    validation = simmodel.validate(fitted, measured=large, max_error=MAX_ERROR)
    print("\nThe runs that were predicted:\n")
    show_cases(validation, COLUMNS)
    show_verdict(validation, MAX_ERROR)
    return validation.passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with PyTorch")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("build/accuracy/ddp"))
    given = parser.parse_args()
    if given.repeats < 1:
        parser.error(f"--repeats: found {given.repeats}, expected 1 or more")
    if len(cores := sorted(os.sched_getaffinity(0))) < CORES:
        sys.exit(f"The scenario's hosts share {CORES} cores, and this machine has {len(cores)}.")
    require_torch(given.python)
    os.sched_setaffinity(0, cores[:CORES])
    return 0 if fit_and_judge(time_all(given.python, given.repeats), given.out) else 1


if __name__ == "__main__":
    sys.exit(main())
