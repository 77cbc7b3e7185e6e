"""NMF beside scikit-learn, and NTF beside TensorLy, alternating, on one thread and in float32.

usage: factorization.py DATA_FOLDER, which has corpora/ and tensors/
"""

import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import tensorly
from scipy import sparse
from sklearn.decomposition import NMF
from tensorly.decomposition import non_negative_parafac, non_negative_parafac_hals
from threadpoolctl import threadpool_limits

import simmodel
from simmodel.data.reading import Purpose, read_data

CORPORA = {"KOS": "docword.kos.txt.gz", "AP": "ap.dat", "NIPS": "docword.nips-filtered.txt.gz"}
ITERATIONS, SHORT, REPEATS = 100, 10, 3


def ours(kind, path, rank, iterations, seed=0, **more):
    workload = {"kind": kind, "data": str(path), "rank": rank, "iterations": iterations} | more
    return simmodel.run({"seed": seed, "workload": workload, "strategy": {"workers": 1}})


def timed(function, *arguments, **options):
    began = time.perf_counter()
    value = function(*arguments, **options)
    return time.perf_counter() - began, value


def scikit(matrix, rank, solver, iterations):
    model = NMF(rank, init="random", solver=solver, max_iter=iterations, tol=0, random_state=0)
    seconds, _ = timed(model.fit, matrix)
    return seconds, model.reconstruction_err_ / sparse.linalg.norm(matrix)


def an_iteration(seconds_of):
    """By difference, which leaves out a peer's setting up."""
    return (seconds_of(2 * SHORT + 1) - seconds_of(1)) / (2 * SHORT)


def alternating(mine, peers):
    pairs = [(an_iteration(mine), an_iteration(peers)) for _ in range(REPEATS)]
    one, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    return f"{one * 1e3:,.2f} ms | {other * 1e3:,.1f} ms | {other / one:,.1f}"


def nmf_row(name, path, rank):
    entries = read_data(path, Purpose.MATRIX).array
    values = entries.values.astype(np.float32)
    matrix = sparse.csr_array((values, tuple(entries.indices)), entries.dimensions)
    speed = alternating(
        lambda n: ours("nmf", path, rank, n).seconds, lambda n: scikit(matrix, rank, "mu", n)[0]
    )
    fits = [scikit(matrix, rank, solver, ITERATIONS) for solver in ("mu", "cd")]
    seconds, best = min(fits, key=lambda fit: fit[1])
    aim = {"solver": "hals", "target": {"relative_error": float(best)}, "evaluate_every": 5}
    race = ours("nmf", path, rank, 4 * ITERATIONS, **aim)
    taken = race.seconds + race.phases.evaluate.seconds
    share = f"{taken / seconds:.2f}"
    if not race.target_reached:
        share = f"not reached: {race.quality['relative_error']:.4f}"
    return f"| {name} | {rank} | {speed} | {best:.4f} | {seconds:.1f} s | {share} |"


def fullest_slice(path, side):
    """Mode by mode, the rows with most entries among those that are left."""
    entries = read_data(path, Purpose.TENSOR).entries
    at, values = entries.indices.copy(), entries.values
    for mode in np.argsort(entries.dimensions):
        fullest = np.argsort(-np.bincount(at[mode], minlength=side), kind="stable")[:side]
        kept = np.isin(at[mode], fullest)
        at, values = at[:, kept], values[kept]
        at[mode] = np.searchsorted(np.sort(fullest), at[mode])
    tensor = np.zeros((side,) * len(at), np.float32)
    tensor[tuple(at)] = values
    return tensor


def ntf_row(name, tensor, solver, rank=16):
    peer = non_negative_parafac if solver == "mu" else non_negative_parafac_hals

    def theirs(iterations):
        return timed(peer, tensor, rank, iterations, init="random", tol=0, random_state=0)

    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "tensor.npy", tensor)
        speed = alternating(
            lambda n: ours("ntf", path, rank, n, solver=solver).seconds, lambda n: theirs(n)[0]
        )
        mine = ours("ntf", path, rank, 3 * SHORT, solver=solver).quality["relative_error"]
    model = tensorly.cp_to_tensor(theirs(3 * SHORT)[1])
    error = np.linalg.norm(tensor - model) / np.linalg.norm(tensor)
    sizes = f"{len(tensor)}^{tensor.ndim} | {np.count_nonzero(tensor):,}"
    return f"| {name} | {sizes} | {solver} | {speed} | {mine:.4f} | {error:.4f} |"


def main(folder):
    print("| corpus | k | `mu` | scikit-learn's | ratio | its best error | its time | our share |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, file in CORPORA.items():
        for rank in (32, 128):
            print(nmf_row(name, folder / "corpora" / file, rank), flush=True)
    print("\n| tensor | cells | non-zeros | solver | ours | TensorLy | ratio | our error | its |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    draws = np.random.default_rng(0)
    tensors = {
        "splatt_med": fullest_slice(folder / "tensors/splatt_med.tns", 200),
        "splatt_med4": fullest_slice(folder / "tensors/splatt_med4.tns", 50),
        "random": draws.random((200,) * 3, np.float32) * (draws.random((200,) * 3) < 0.01),
    }
    for name, tensor in tensors.items():
        for solver in ("mu", "hals"):
            print(ntf_row(name, tensor, solver), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
