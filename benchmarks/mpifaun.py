"""MPI-FAUN's runs on Rhea, predicted from each matrix's run on 96 ranks.

usage: mpifaun.py DATA    (the folder that holds scaling/mpifaun_rhea/)

The run on 96 ranks sets four factors: one on each of the reference curves for the product, the
Gram matrix and the update, and one on the network's efficiency. No other run enters the fit.
"""

import sys
from pathlib import Path

import numpy as np

import simmodel
from simmodel.cost.kernels import reference_calibration
from simmodel.spec.units import write_seconds

MATRICES = {
    "densesyn": {"rows": 207_360, "columns": 138_240},
    "denserw": {"rows": 1_013_400, "columns": 13_824},
    "sparsesyn": {"rows": 207_360, "columns": 138_240, "nonzeros": 28_665_446},
    "sparserw": {"rows": 1_000_005, "columns": 1_000_005, "nonzeros": 3_105_536},
}
SOLVERS = {"0": "mu", "1": "hals"}
FITTED_RANKS, ITERATIONS, RANK, CORES = 96, 30, 50, 16
# 4X FDR InfiniBand carries 54.5 Gbit/s of data. Its latency and the single switch are assumed.
NETWORK = {"bandwidth": "54.5 Gbit/s", "link_latency": "0.75 us"}


def measurements(file):
    """By solver and ranks, the seconds in each column. A row of zeros is no measurement."""
    (_, *columns), *rows = (line.split() for line in file.read_text().splitlines() if line.strip())
    found = {}
    for key, *values in rows:
        ranks, algorithm = key.split("-")
        if algorithm in SOLVERS and any(map(float, values)):
            seconds = dict(zip(columns, map(float, values), strict=True))
            found[SOLVERS[algorithm], int(ranks)] = seconds
    return found


def scenario(shape, solver, ranks, kernels, efficiency=1.0):
    """One iteration stands for all: the Gram sums bring the ranks together twice in each."""
    channel = {"ranges": [{"efficiency": efficiency}]}
    calibration = {"kernels": kernels, "between_nodes": channel, "within_node": channel}
    return {
        "cluster": {
            "nodes": [{"count": ranks // CORES, "cores": CORES}],
            "network": NETWORK | {"within_node": {}},
            "calibration": calibration,
        },
        "workload": {
            "kind": "nmf",
            "shape": shape,
            "rank": RANK,
            "solver": solver,
            "precision": "float64",
            "iterations": 1,
        },
        # MPI-FAUN sends whole blocks of the factors, whichever rows are needed.
        "strategy": {"scheme": "grid", "workers_per_node": CORES, "encoding": "dense"},
    }


def curve(name, factor):
    """The reference curve keeps its shape: its share for each row, and its cache effect."""
    points = [
        point.model_dump(mode="json")
        | {key: write_seconds(factor * getattr(point, key)) for key in ("per_unit", "per_row")}
        for point in reference_calibration().kernels[name].points
    ]
    return {"points": points}


def fitted(shape, solver, measured):
    """The kernels' curves and the network's efficiency."""
    product = "factors.product" if "nonzeros" in shape else "factors.dense"
    columns = {product: "mm", "factors.gram": "gram", f"factors.{solver}": "nnls"}
    parts = dict(zip(columns, ("product", "Gram matrix", "update"), strict=True))
    kernels = {name: curve(name, 1.0) for name in columns}
    terms = simmodel.estimate(scenario(shape, solver, FITTED_RANKS, kernels)).terms
    for name, column in columns.items():
        seconds = sum(term.seconds for term in terms if term.part.startswith(parts[name]))
        kernels[name] = curve(name, measured[column] / (ITERATIONS * seconds))
    ideal = simmodel.simulate(scenario(shape, solver, FITTED_RANKS, kernels)).seconds
    return kernels, (ITERATIONS * ideal - measured["comp"]) / measured["comm"]


def cases(shape, runs):
    """Solver, ranks, and seconds: measured, predicted, and by plain scaling."""
    for solver in SOLVERS.values():
        base = runs[solver, FITTED_RANKS]
        fit = fitted(shape, solver, base)
        for ranks in sorted(ranks for each, ranks in runs if each == solver):
            ours = ITERATIONS * simmodel.simulate(scenario(shape, solver, ranks, *fit)).seconds
            plain = base["total_time"] * FITTED_RANKS / ranks
            yield solver, ranks, runs[solver, ranks]["total_time"], ours, plain


def signed(error):
    return f"{error:+.1%}".replace("-", "−")


def tables(data: Path) -> str:
    summary = [
        "| matrix | larger runs | median error | worst | plain scaling: median | worst |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    rows = [
        "| matrix | solver | ranks | measured, s | predicted, s | error | plain scaling |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for name, shape in MATRICES.items():
        runs = measurements(data / "scaling" / "mpifaun_rhea" / f"{name}strong_scale_pgf.dat")
        judged = []
        for solver, ranks, measured, ours, plain in cases(shape, runs):
            errors = ours / measured - 1, plain / measured - 1
            judged += [errors] * (ranks > FITTED_RANKS)
            rows.append(
                f"| {name} | {solver} | {ranks:,}{' (fitted)' * (ranks == FITTED_RANKS)} "
                f"| {measured:.2f} | {ours:.2f} | {signed(errors[0])} | {signed(errors[1])} |"
            )
        (median, plain_median), (worst, plain_worst) = np.percentile(np.abs(judged), (50, 100), 0)

        summary.append(
            f"| {name} | {len(judged)} | {median:.1%} "
            f"| {worst:.0%} | {plain_median:.1%} | {plain_worst:.0%} |"
        )
    return "\n".join([*summary, "", *rows])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(tables(Path(sys.argv[1])))
