"""Fits the `matmul` curves of the GPU profiles to measured matrix products, and judges them.

    python benchmarks/gemm.py FOLDER

The folder holds gemm_a100.csv and gemm_h100.csv, with the columns m, n, k and latency_ms. They are
NVIDIA's bf16 measurements for https://github.com/ai-dynamo/aiconfigurator (Apache-2.0).
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from simmodel.cost.accelerators import bundled_profile
from simmodel.cost.products import product_seconds
from simmodel.spec.accelerators import Matmul

FILES = {"a100-80gb": "gemm_a100.csv", "h100": "gemm_h100.csv"}
KEYS = ("launch", "flops_efficiency", "memory_efficiency", "ramp", "overlap")
UNITS = np.array([1e-6, 1, 1, 1e-6, 1])
START, BOUNDS = [3, 0.8, 0.8, 1, 2], ([0, 0.1, 0.1, 1e-6, 1], [100, 1, 1, 100, 100])


def read_rows(path):
    return np.genfromtxt(path, delimiter=",", names=True, usecols=("m", "n", "k", "latency_ms"))


def is_fitted(rows):
    """Every second value of m and of n. Any other row has a side that the fit never saw."""
    return np.all([np.isin(rows[side], np.unique(rows[side])[::2]) for side in "mn"], axis=0)


def work(rows):
    """Return the FLOP and the bytes of each row's product, as a user would write them."""
    m, n, k = (rows[side] for side in "mnk")
    return 2 * m * n * k, 2 * (m * k + k * n + m * n)


def ratios(profile, curve, rows):
    """Return predicted over measured time. With no curve, the prediction is the plain roofline."""
    seconds = product_seconds(profile.model_copy(update={"matmul": curve}), 16, *work(rows))
    return ((curve or profile).launch + seconds) / (rows["latency_ms"] / 1e3)


def fit(profile, rows):
    """Minimize the errors of the logarithm, with Cauchy's loss so that outliers weigh little."""

    def curve(values):
        return Matmul.model_construct(**dict(zip(KEYS, values * UNITS, strict=True)))

    def residuals(values):
        return np.log(ratios(profile, curve(values), rows))

    return curve(least_squares(residuals, START, bounds=BOUNDS, loss="cauchy", f_scale=0.1).x)


def cases(profile, rows, other):
    """Yield a name, a curve, and the rows that judge it."""
    held_out, curve = rows[~is_fitted(rows)], profile.matmul
    yield "the profile, on the fitted rows", curve, rows[is_fitted(rows)]
    yield "the profile, on the other rows", curve, held_out
    milliseconds = held_out["latency_ms"]
    yield "… that take under 10 us", curve, held_out[milliseconds < 0.01]
    yield "… 10 us to 1 ms", curve, held_out[(milliseconds >= 0.01) & (milliseconds < 1)]
    yield "… 1 ms or more", curve, held_out[milliseconds >= 1]
    for name, fitted in (
        ("fitted to m ≤ 256, on larger m", rows["m"] <= 256),
        ("fitted to n, k ≤ 4096, on larger ones", np.maximum(rows["n"], rows["k"]) <= 4096),
    ):
        yield name, fit(profile, rows[fitted]), rows[~fitted]
    yield "the other GPU's curve, on all rows", other.matmul, rows
    yield "no curve (80% of the roofline, and 10 us)", None, rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder, lines = parser.parse_args().folder, []
    for (name, file), other in zip(FILES.items(), reversed(FILES), strict=True):
        profile, rows = bundled_profile(name), read_rows(folder / file)
        refitted = fit(profile, rows[is_fitted(rows)])
        print(name, ", ".join(f"{key}: {getattr(refitted, key):.3g}" for key in KEYS))
        for case, curve, judged in cases(profile, rows, bundled_profile(other)):
            median, high = np.percentile(abs(ratios(profile, curve, judged) - 1), [50, 90])
            lines.append(f"| {name} | {case} | {len(judged):,} | {median:.1%} | {high:.1%} |")
    print("\n| GPU | prediction | rows | median error | 90th percentile |\n|---|---|--:|--:|--:|")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
