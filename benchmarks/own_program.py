"""Fit a scenario to an mpi4py script on 2 and 3 hosts of the test bed, and predict it on 8.

The script, sgd/train.py, uses nothing of simmodel. docs/how-to/own-program.md walks through the
same steps. It takes about 80 s, and exits with status 1 if a prediction is off by over 10%.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from fitted_runs import show_cases, show_values, show_verdict, write_table

import simmodel

SCRIPT, SCENARIO = (Path(__file__).parent / "sgd" / name for name in ("train.py", "train.yaml"))
SIZES = ((64, 4096), (256, 256), (256, 4096))
"""Hidden units and examples per step: mostly computing, mostly communicating, and both."""
FITTED_HOSTS, JUDGED_HOSTS = (2, 3), (8,)
STEPS, CORES = 16, 2
"""As the scenario states them."""
FREE = ["workload.let.per_example", "workload.let.per_unit", "cluster.network.bandwidth"]
COLUMNS = {
    "strategy.workers": "hosts",
    "workload.let.hidden": "hidden",
    "workload.let.batch": "batch",
}
MAX_ERROR = 0.1


def time_script(hosts, hidden, batch):
    command = [sys.executable, SCRIPT, *map(str, (hidden, batch, STEPS))]
    on = {"cluster.nodes.0.count": hosts}
    ran = simmodel.testbed(command, overrides=on, capture_output=True)
    if ran.returncode:
        sys.exit(f"{SCRIPT.name} failed on {hosts} hosts:\n{ran.stderr}")
    return float(ran.stdout.split()[-1])


def time_all(repeats):
    """The numbers of hosts take turns, since a shared machine's speed drifts within a minute."""
    return [
        (hosts, *size, time_script(hosts, *size))
        for _ in range(repeats)
        for size in SIZES
        for hosts in FITTED_HOSTS + JUDGED_HOSTS
    ]


def show(fit, validation):
    show_values(fit)
    print(f"The fitted runs are off by {fit.median_error:.1%} at the median.\n")
    show_cases(validation, COLUMNS)
    show_verdict(validation, MAX_ERROR)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("build/accuracy/own-program"))
    given = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    runs = time_all(given.repeats)
    given.out.mkdir(parents=True, exist_ok=True)
    start, fitted = shutil.copy(SCENARIO, given.out), given.out / "fitted.yaml"
    small = write_table(given.out / "fitted.csv", COLUMNS, runs, FITTED_HOSTS)
    large = write_table(given.out / "judged.csv", COLUMNS, runs, JUDGED_HOSTS)
    fit = simmodel.fit(start, runs=small, free=FREE, out=fitted, force=True)
    validation = simmodel.validate(fitted, measured=large, max_error=MAX_ERROR)
    show(fit, validation)
    return 0 if validation.passed else 1


if __name__ == "__main__":
    sys.exit(main())
