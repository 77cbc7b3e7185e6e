"""Whether the plan's choice is really the fastest, on a shaped network of four hosts.

It calibrates the test bed, plans with that calibration, and then runs every choice. The runs take
turns, so that a slow spell of the machine falls on all alike.
"""

import argparse
import statistics

import simmodel
from simmodel.spec.data import PURE_ZIPF

CORPUS = {"documents": 8000, "vocabulary": 4000, "tokens": 1_500_000} | PURE_ZIPF
STUDIES = {
    "lda": (
        {"kind": "lda", "shape": CORPUS, "topics": 64, "iterations": 16},
        {"strategy.workers": [2, 3, 4], "strategy.model": ["B", "C", "D"]},
    ),
    "allreduce": (
        {
            "kind": "steps",
            "iterations": 8,
            "steps": [{"compute": {"total": "100 ms"}}, {"allreduce": "1.5 MB"}],
        },
        {
            "strategy.workers": [2, 3, 4],
            "workload.steps.1.algorithm": ["ring", "tree", "recursive-doubling"],
        },
    ),
}


def compare(name, repeats):
    workload, vary = STUDIES[name]
    scenario = {"cluster": "testbed", "workload": workload, "strategy": {"workers": 4}}
    bed = simmodel.calibrate(scenario, testbed=True)
    best = simmodel.plan(scenario, vary, cluster=bed).best
    rows = simmodel.sweep(scenario, vary, cluster=bed).rows
    runs = [
        [simmodel.run(scenario, overrides=row.settings, testbed=True).seconds for row in rows]
        for _ in range(repeats)
    ]
    measured = [statistics.median(each) for each in zip(*runs, strict=True)]
    print(f"| {name} | predicted | measured | |\n|---|--:|--:|---|")
    for row, seconds in zip(rows, measured, strict=True):
        marks = {"chosen": row.settings == best.settings, "fastest": seconds == min(measured)}
        label = ", ".join(map(str, row.settings.values()))
        said = ", ".join(mark for mark, holds in marks.items() if holds)
        print(f"| {label} | {row.seconds:.3f} s | {seconds:.3f} s | {said} |")
    chosen = measured[[row.settings for row in rows].index(best.settings)]
    print(f"\nThe choice among {len(rows)} is {chosen / min(measured) - 1:.1%} over the fastest.\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", nargs="+", default=list(STUDIES), choices=list(STUDIES))
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    for name in given.studies:
        compare(name, given.repeats)


if __name__ == "__main__":
    main()
