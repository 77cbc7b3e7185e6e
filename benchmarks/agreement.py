"""The error of `estimate` against `simulate`, on seeded scenarios that the tests do not draw."""

import argparse
import multiprocessing
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_scenarios import JOBS, estimate_error, meets_by_chance, scenario

FIRST_SEED = 20_000


def judged(seed):
    mapping = scenario(seed)
    return JOBS[seed % len(JOBS)], estimate_error(mapping), meets_by_chance(mapping), seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", type=int, default=1440)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().scenarios)
    with multiprocessing.Pool() as pool:
        cases = pool.map(judged, seeds, chunksize=8)
    print("| job | median | 95th percentile | worst | beyond the bound |\n|---|--:|--:|--:|--:|")
    missed = []
    for job in JOBS:
        own = [case for case in cases if case[0] == job]
        errors = np.abs([error for _, error, _, _ in own])
        beyond = [case for case in own if abs(case[1]) > (0.30 if case[2] else 0.15)]
        median, high, worst = np.quantile(errors, [0.5, 0.95, 1])
        print(f"| {job} | {median:.1%} | {high:.1%} | {worst:.0%} | {len(beyond)} of {len(own)} |")
        missed += beyond
    for job, error, _, seed in missed:
        print(f"seed {seed}, {job}: {error:+.0%}")


if __name__ == "__main__":
    main()
