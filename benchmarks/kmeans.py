"""K-means beside scikit-learn's Lloyd, in float64: the objective, and an iteration on one thread.

usage: kmeans.py DATA_FOLDER [objective|speed], where the folder has corpora/ and matrices/
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import simmodel
from simmodel.data.reading import Purpose, read_data
from simmodel.data.sparse import Entries

FILES = {
    "heart_scale": ("matrices/heart_scale.libsvm", 8),
    "sofia": ("corpora/sofia_demo.train.svmlight", 16),
    "KOS": ("corpora/docword.kos.txt.gz", 32),
    "AP": ("corpora/ap.dat", 32),
}
DENSE = [(200_000, 2, 16), (100_000, 32, 32), (50_000, 64, 256), (10_000, 784, 10)]
SEEDS, ITERATIONS, SHORT, REPEATS = 10, 40, 6, 3


def matrix_of(path):
    data = read_data(path, Purpose.POINTS).array
    if isinstance(data, Entries):
        return sparse.csr_array((data.values, tuple(data.indices)), data.dimensions)
    return data


def ours(path, clusters, iterations, workers, seed=0, **more):
    workload = {"kind": "kmeans", "data": path, "clusters": clusters, "iterations": iterations}
    strategy = {"model": "C", "workers": workers}
    return simmodel.run({"seed": seed, "workload": workload | more, "strategy": strategy})


def objective_row(name, path, clusters):
    """Each side draws its own k-means++ starts, so the means over seeds are compared."""
    matrix, seeds = matrix_of(path), range(SEEDS)
    mine = [ours(path, clusters, ITERATIONS, 4, seed).quality["objective"] for seed in seeds]
    theirs = [KMeans(clusters, random_state=seed).fit(matrix).inertia_ for seed in seeds]
    one, other = statistics.mean(mine), statistics.mean(theirs)
    spread = statistics.stdev(theirs) / other
    print(
        f"| {name} | {clusters} | {one:.6g} | {other:.6g} ± {spread:.1%} | {one / other - 1:+.2%} |"
    )


def scikit_seconds(matrix, start):
    """Of an iteration, by difference, which leaves out its setting up."""
    runs = []
    for iterations in (1, 1 + SHORT):
        began = time.perf_counter()
        model = KMeans(len(start), init=start, max_iter=iterations, tol=0).fit(matrix)
        runs.append((time.perf_counter() - began, model.n_iter_))
    return (runs[1][0] - runs[0][0]) / (runs[1][1] - runs[0][1])


def speed_row(name, path, clusters):
    matrix, pairs = matrix_of(path), []
    for _ in range(REPEATS):
        result = ours(path, clusters, 1 + SHORT, 1, init="random")
        mine = statistics.mean(result.iteration_seconds[1:])
        pairs.append((mine, scikit_seconds(matrix, result.model["start"])))
    one, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(
        f"| {name} | {clusters} | {one * 1e3:.2f} ms | {other * 1e3:.2f} ms | {other / one:.1f} |"
    )


def main(data, parts):
    if "objective" in parts:
        print("| data | clusters | objective, 4 workers | scikit-learn | difference |")
        for name, (path, clusters) in FILES.items():
            objective_row(name, data / path, clusters)
    if "speed" in parts:
        print("| data | clusters | an iteration | scikit-learn | times as fast |")
        for name in ("KOS", "AP"):
            speed_row(name, data / FILES[name][0], FILES[name][1])
        with tempfile.TemporaryDirectory() as folder:
            for rows, columns, clusters in DENSE:
                path = Path(folder, f"{rows}.npy")
                np.save(path, np.random.default_rng(0).normal(size=(rows, columns)))
                speed_row(f"dense {rows:,} × {columns}", path, clusters)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(Path(sys.argv[1]), sys.argv[2:] or ("objective", "speed"))
