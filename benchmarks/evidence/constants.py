"""Fits the constants with which the GPU profiles price a transformer, to runs on a single node.

    python -m benchmarks.evidence.constants DATA

Each fit starts from the constants that the one before has found. No run on several nodes is read.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from simmodel.job import Job, resolve
from simmodel.prediction.simulation import simulated_tally
from simmodel.prediction.what_ifs import changed
from simmodel.program.executor import silent
from simmodel.spec.loading import read_scenario

from . import transformer_runs as tables
from .experiment import Run

START = {"sustained": 0.9, "attention_efficiency": 0.3, "elementwise_efficiency": 0.8}
START |= {"dispatch": 50e-6}
ROBUST_FROM = 0.05
"""Errors beyond this weigh less than their square, since some runs have faults of their own."""


def seconds_with(job: Job, constants: dict[str, float]) -> float:
    cluster = job.scenario.cluster
    nodes = [changed(g, accelerator=changed(g.accelerator, **constants)) for g in cluster.nodes]
    other = job.with_hardware(changed(cluster, nodes=tuple(nodes)))
    return simulated_tally(other, 1, silent).seconds


def fit(
    option: str, profile: str, runs: Sequence[Run], known: dict[str, float], free: Sequence[str]
) -> dict[str, float]:
    # A single node, so that each prediction builds no large network.
    keys = {"option": option, tables.PROFILE: profile, "cluster.nodes.0.count": 1}
    draft = read_scenario(tables.SCENARIO, keys)
    jobs = [resolve(draft.changed(tables.keys_of(run)).load().scenario) for run in runs]
    measured, start = np.array([run["seconds"] for run in runs]), np.array([START[k] for k in free])

    def constants(factors):
        return known | dict(zip(free, (factors * start).tolist(), strict=True))

    def errors(factors):
        return np.log([seconds_with(job, constants(factors)) for job in jobs] / measured)

    found = least_squares(
        errors,
        np.ones(len(free)),
        bounds=(0.01, 1 / start),
        loss="soft_l1",
        f_scale=ROBUST_FROM,
        diff_step=1e-3,
        ftol=1e-3,
        x_scale="jac",
    )
    values = ", ".join(f"{key}: {constants(found.x)[key]:.3g}" for key in free)
    error = np.median(abs(np.expm1(found.fun)))
    print(
        f"{profile}, from {len(runs)} {option} runs: {values}; median error {error:.1%}", flush=True
    )
    return constants(found.x)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder of public data")
    data = parser.parse_args().data

    def mpt(profile):
        return [run for run in tables.mpt(data, profile) if tables.on_one_node(run)]

    free = "sustained", "elementwise_efficiency", "dispatch"
    a100 = fit("vtrain", "a100-80gb", tables.vtrain_halves(data)[0], {}, free)
    a100 = fit("mpt", "a100-80gb", mpt("a100-80gb"), a100, ["attention_efficiency"])
    for option, profile in (("mpt", "a100"), ("mpt-h100", "h100")):
        fit(option, profile, mpt(profile), a100, ["sustained", "attention_efficiency"])


if __name__ == "__main__":
    main()
