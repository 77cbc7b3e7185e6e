"""How far a transformer's shortcuts are from their references, on the tests' random scenarios."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np

import simmodel
from simmodel.strategies.parallel import strategy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from transformer_scenes import played, random_transformer

SCENARIOS, LONGER = 400, 4


def differences(seed):
    scenario = random_transformer(seed)
    folded, reference = (played(scenario, {"simulation.solver": s}) for s in ("compiled", "plain"))
    estimate = simmodel.estimate(scenario)
    scenario["workload"] |= {"batch": LONGER * scenario["workload"]["batch"], "iterations": 1}
    with mock.patch.object(strategy, "MAX_UNFOLDED_PASSES", 0):
        ticks_folded = played(scenario)
    with mock.patch.object(strategy, "MAX_UNFOLDED_PASSES", np.inf):
        ticks_apart = played(scenario)
    pairs = (folded, reference), (ticks_folded, ticks_apart), (estimate, folded)
    return [shortcut.seconds / judge.seconds - 1 for shortcut, judge in pairs]


def main():
    names = "folded layers", "folded ticks, beyond that", "`estimate`, against `simulate`"
    print("| shortcut | median | 95th percentile | range |\n|---|--:|--:|--:|")
    for name, own in zip(names, np.transpose([*map(differences, range(SCENARIOS))]), strict=True):
        median, high = np.percentile(abs(own), [50, 95])
        print(f"| {name} | {median:.1%} | {high:.1%} | {own.min():+.0%} to {own.max():+.0%} |")


if __name__ == "__main__":
    main()
