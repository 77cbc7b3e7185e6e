"""What finding the bottleneck adds to a simulation, in processor time."""

import statistics
import time

from simmodel.api.predict import simulate_loaded
from simmodel.spec.loading import load_scenario

REPEATS = 3
THOUSAND = {"strategy.workers": 1000, "cluster.nodes.0.count": 1000, "workload.iterations": 1}
CASES = {
    "`lda`": ("lda", {}),
    "`nmf-steps`": ("nmf-steps", {}),
    "`lda-cluster`": ("lda-cluster", {}),
    "`data-parallel`": ("data-parallel", {}),
    "one iteration of `lda-cluster` on 1,000 workers": ("lda-cluster", THOUSAND),
}


def seconds(loaded, what_ifs):
    began = time.process_time()
    simulate_loaded(loaded, what_ifs=what_ifs)
    return time.process_time() - began


def main():
    print("| job | without what-ifs | with them |\n|---|--:|--:|")
    for label, case in CASES.items():
        simulate_loaded(loaded := load_scenario(*case))
        pairs = [(seconds(loaded, False), seconds(loaded, True)) for _ in range(REPEATS)]
        without, with_them = (statistics.median(each) for each in zip(*pairs, strict=True))
        print(f"| {label} | {without:.2g} s | {with_them:.2g} s |", flush=True)


if __name__ == "__main__":
    main()
