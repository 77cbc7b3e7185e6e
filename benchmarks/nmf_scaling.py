"""Two threads and two MPI ranks beside two independent copies, and the driver's overhead.

Two copies of the one-worker job, each in a process of its own, show what this machine's two
cores can give at best. Each figure is the median over alternating rounds.
"""

import multiprocessing
import statistics

import simmodel

WORKLOADS = {
    "nmf": {"shape": {"rows": 60_000, "columns": 40_000, "nonzeros": 5.5e6}, "rank": 64},
    "ntf": {"shape": {"dimensions": [30_000, 20_000, 2000], "nonzeros": 3e6}, "rank": 48},
}
ITERATIONS, ROUNDS = 8, 3


def run(kind, executor="threads", workers=1, threads=1):
    workload = {"kind": kind, "iterations": ITERATIONS} | WORKLOADS[kind]
    strategy = {"workers": workers, "threads": threads}
    return simmodel.run({"workload": workload, "strategy": strategy}, executor=executor)


def copy(kind, together, seconds):
    """The copies load at their own pace, and start their clocks together."""
    from simmodel.executors import process as hosting

    restart = hosting._restart_peak
    hosting._restart_peak = lambda: (together.wait(), restart())[1]
    seconds.put(run(kind).seconds)


def two_copies(kind):
    context = multiprocessing.get_context("spawn")
    shared = kind, context.Barrier(2), context.Queue()
    copies = [context.Process(target=copy, args=shared) for _ in range(2)]
    for process in copies:
        process.start()
    seconds = [shared[2].get() for _ in copies]
    for process in copies:
        process.join()
    return statistics.mean(seconds)


def one_round(kind):
    alone, threads = run(kind), run(kind, threads=2).seconds
    best, ranks = two_copies(kind) / 2, run(kind, "mpi", workers=2).seconds
    overhead = alone.workers[0].wait_seconds / alone.seconds
    return alone.seconds / ITERATIONS, overhead, alone.seconds / best, best / threads, best / ranks


if __name__ == "__main__":
    print("| job | an iteration | driver | two copies' speed-up | two threads | two ranks |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in WORKLOADS:
        rounds = [one_round(name) for _ in range(ROUNDS)]
        figures = map(statistics.median, zip(*rounds, strict=True))
        print("| {} | {:.2f} s | {:.1%} | {:.2f} | {:.0%} | {:.0%} |".format(name, *figures))
