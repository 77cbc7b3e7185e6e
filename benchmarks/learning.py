"""cvb, linear and mf beside scikit-learn: their quality on four workers, and their speed on one.

usage: learning.py DATA_FOLDER [quality | speed]
The folder has corpora/ and matrices/. The status is 1 if a quality is missed.
"""

import itertools
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr
from sklearn.datasets import load_breast_cancer, load_digits, load_svmlight_file, load_wine
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.linear_model import Lasso, LogisticRegression, SGDClassifier, SGDRegressor
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import simmodel
from simmodel.data.reading import Purpose, read_data

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from linear_optimum import objective, optimum

LABELLED = {"heart": "matrices/heart_scale.libsvm", "sofia": "corpora/sofia_demo.train.svmlight"}
RATINGS, KOS = "matrices/ml-latest-small/ratings.csv", "corpora/docword.kos.txt.gz"
LOSSES = ("hinge", "logistic", "lasso")
REPEATS = 9


def ours(kind, path, model="C", workers=4, seed=0, **keys):
    workload = {"kind": kind, "data": str(path)} | keys
    strategy = {"model": model, "workers": workers}
    return simmodel.run({"seed": seed, "workload": workload, "strategy": strategy})


def labelled(path):
    features, labels = load_svmlight_file(str(path))
    indices, starts = features.indices.astype(np.int32), features.indptr.astype(np.int32)
    return sparse.csr_matrix((features.data, indices, starts), features.shape), labels


def peer(solver, loss, rows, iterations, tolerance=1e-300):
    if solver == "sgd":
        options = {"alpha": 1 / rows, "max_iter": iterations, "tol": None, "random_state": 0}
        if loss == "lasso":
            return SGDRegressor(penalty="l1", learning_rate="invscaling", eta0=0.003, **options)
        return SGDClassifier("hinge" if loss == "hinge" else "log_loss", **options)
    options = {"max_iter": iterations, "tol": tolerance, "random_state": 0}
    if loss == "lasso":
        return Lasso(1 / rows, **options)
    if loss == "hinge":
        return LinearSVC(loss="hinge", **options)
    return LogisticRegression(solver="liblinear", dual=True, **options)


def objectives(path, loss, features, labels):
    """Of cd on one worker and on four, and of sgd on four, from the saved weights."""
    for solver, workers in (("cd", 1), ("cd", 4), ("sgd", 4)):
        model = ours("linear", path, workers=workers, loss=loss, solver=solver).model
        yield objective(loss, features, labels, model["weights"], model["intercept"])


def fitted_objective(estimator, loss, features, labels):
    fit = estimator.fit(features, labels)
    return objective(loss, features, labels, np.ravel(fit.coef_), np.ravel(fit.intercept_)[0])


def unscaled_tables():
    """scikit-learn's own, as they come, with two classes each."""
    cancer, wine, digits = load_breast_cancer(), load_wine(), load_digits()
    pair = np.isin(digits.target, (3, 8))
    yield "cancer", cancer.data, 2 * cancer.target - 1
    yield "wine", wine.data, np.where(wine.target == 1, 1, -1)
    yield "digits 3 and 8", digits.data[pair], np.where(digits.target[pair] == 3, 1, -1)


def linear_quality(folder):
    print("| data | loss | optimum | `cd`, 1 worker | `cd` | `sgd` | scikit-learn's SGD |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        cases = [(name, folder / file, *labelled(folder / file)) for name, file in LABELLED.items()]
        for name, *data in unscaled_tables():
            np.save(path := Path(scratch, f"{name}.npy"), np.column_stack(data))
            cases.append((name, path, *data))
        for (name, path, *data), loss in itertools.product(cases, LOSSES):
            if name in LABELLED:
                best = fitted_objective(peer("cd", loss, len(data[1]), 10**5, 1e-6), loss, *data)
            else:
                best = optimum(loss, *data)
            found = list(objectives(path, loss, *data))
            found.append(fitted_objective(peer("sgd", loss, len(data[1]), 300), loss, *data))
            above = [
                f"{each / best - 1:+.2%}" if each < 10 * best else "over 10 times" for each in found
            ]
            print("|", " | ".join([name, loss, f"{best:.5g}", *above]), "|", flush=True)
            yield max(found[:2]) <= 1.01 * best and found[2] <= 1.01 * found[3]


def biases_alone(ratings, held_out):
    """The RMSE of ridge regression on a bias for each user and item, at its best penalty."""
    (users, items), (count, _) = ratings.indices, ratings.dimensions
    held = np.isin(users.astype(int) * 2**31 + items, held_out @ [2**31, 1])
    columns = np.column_stack([users, count + items]).ravel()
    design = sparse.csr_array((np.ones(len(columns)), columns, 2 * np.arange(len(users) + 1)))
    centred = ratings.values - ratings.values[~held].mean()
    fits = (lsqr(design[~held], centred[~held], np.sqrt(each))[0] for each in (1, 2, 3, 5, 10))
    return min(np.sqrt(np.mean((design[held] @ fit - centred[held]) ** 2)) for fit in fits)


def mf_quality(folder):
    pairings = [("sgd", model) for model in "BCD"] + [("ccd", model) for model in "CD"]
    print("\n| seed | biases alone |", " | ".join(f"`{s}`, {m}" for s, m in pairings), "|")
    print("|--:" * (2 + len(pairings)) + "|")
    ratings = read_data(path := folder / RATINGS, Purpose.RATINGS).entries
    for seed in range(3):
        runs = [ours("mf", path, m, seed=seed, solver=s, rank=32, holdout=0.1) for s, m in pairings]
        base = biases_alone(ratings, runs[0].model["held_out"])
        errors = [run.quality["rmse"] for run in runs]
        cells = (f"{error:.4f} ({error / base - 1:+.1%})" for error in errors)
        print(f"| {seed} | {base:.4f} |", " | ".join(cells), "|", flush=True)
        yield max(errors) <= min(0.89, 0.99 * base)


def cvb_quality(folder):
    print("\n| model | `cvb`, 100 iterations | `lda`, 500 |\n|---|--:|--:|")
    for model in "BCD":
        cvb, gibbs = (
            ours(kind, folder / KOS, model, topics=16, holdout=0.1, iterations=iterations)
            for kind, iterations in (("cvb", 100), ("lda", 500))
        )
        cvb, gibbs = cvb.quality["perplexity"], gibbs.quality["perplexity"]
        print(f"| {model} | {cvb:,.0f} | {gibbs:,.0f} |", flush=True)
        yield cvb <= gibbs


def race(name, counterpart, workload, estimator, data, iterations, theirs=None):
    """Over the iterations after the first, which leaves out the setting up of both."""
    kind, path, keys = workload
    model = "C" if kind == "linear" or keys.get("solver") == "ccd" else "B"

    def mine():
        run = ours(kind, path, model, 1, iterations=1 + iterations, **keys)
        return statistics.mean(run.iteration_seconds[1:])

    def fitted(count):
        began = time.perf_counter()
        made = np.max(estimator(count).fit(*data).n_iter_)
        return np.array([time.perf_counter() - began, made])

    def peers():
        seconds, made = fitted(1 + (theirs or iterations)) - fitted(1)
        return seconds / made

    pairs = [(mine(), peers()) for _ in range(1 if theirs else REPEATS)]
    one, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    times = f"{one * 1e3:,.2f} ms | {other * 1e3:,.2f} ms | {other / one:,.1f}"
    print(f"| {name} | {counterpart} | {times} |", flush=True)


def speed(folder):
    print("\n| workload | counterpart | an iteration | its | ratio |\n|---|---|--:|--:|--:|")
    entries = read_data(folder / KOS, Purpose.MATRIX).array
    counts = sparse.csr_array((entries.values, tuple(entries.indices)), entries.dimensions)
    for topics in (16, 128):
        race(
            f"`cvb`, KOS, {topics} topics",
            "`LatentDirichletAllocation`",
            ("cvb", folder / KOS, {"topics": topics}),
            lambda n, topics=topics: LatentDirichletAllocation(topics, max_iter=n, random_state=0),
            [counts],
            20,
            theirs=1,
        )
    entries = read_data(folder / RATINGS, Purpose.RATINGS).entries
    ratings = sparse.csr_array((entries.values.astype("f4"), tuple(entries.indices)))
    for solver in ("sgd", "ccd"):
        race(
            f"`mf`, `{solver}`, MovieLens, rank 32",
            "`NMF` by coordinate descent",
            ("mf", folder / RATINGS, {"rank": 32, "solver": solver}),
            lambda n: NMF(32, init="random", max_iter=n, tol=0, random_state=0),
            [ratings],
            30,
        )
    features, labels = labelled(path := folder / LABELLED["sofia"])
    for solver in ("cd", "sgd"):
        for loss in LOSSES:
            by_columns = (solver, loss) == ("cd", "lasso")
            race(
                f"`linear`, `{solver}`, {loss}, sofia",
                f"`{type(peer(solver, loss, 1, 1)).__name__}`",
                ("linear", path, {"loss": loss, "solver": solver}),
                lambda n, solver=solver, loss=loss: peer(solver, loss, len(labels), n),
                [features.tocsc() if by_columns else features, labels],
                30,
            )


def main(folder, part=None):
    checks = () if part == "speed" else (linear_quality, mf_quality, cvb_quality)
    met = [each for check in checks for each in check(Path(folder))]
    if part != "quality":
        speed(Path(folder))
    return 0 if all(met) else "A quality was missed."


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        known = len(sys.argv) == 2 or sys.argv[2:] in (["quality"], ["speed"])
        sys.exit(main(*sys.argv[1:]) if known else __doc__)
