"""Judges the choices that users make from a transformer's prediction: what fits, and what is best.

python -m benchmarks.evidence.choices DATA
"""

import argparse
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

import simmodel
from simmodel.api.predict import simulate_loaded
from simmodel.job import resolve
from simmodel.planning.points import shortfall_of
from simmodel.spec.loading import load_scenario, read_scenario

from . import transformer_runs as tables

LAYOUT = ("strategy.tensor", "strategy.pipeline", "workload.micro_batch")


def nanotron_memory(data: Path) -> list[dict]:
    """nanotron reports what the allocator of its first worker has reserved, in GiB."""
    draft, cases = read_scenario(tables.SCENARIO, {"option": "nanotron"}), []
    for row in tables.rows_of(data, "nanotron_h100.csv"):
        job = resolve(draft.changed(run := tables.nanotron_keys(row)).load().scenario)
        peak_bytes, ran = job.strategy.memory().peak_bytes, row["status"] == "Success"
        case = {"one node": tables.on_one_node(run), "ran": ran, "fits": not shortfall_of(job)}
        if ran:
            measured = float(row["Mem Res (GB)"]) * 2**30
            case |= {"first": peak_bytes[0] / measured - 1, "most": peak_bytes.max() / measured - 1}
        cases.append(case)
    return cases


def memory_in_words(cases: list[dict]) -> str:
    correct = statistics.fmean(case["fits"] == case["ran"] for case in cases)
    refused = sum(case["ran"] and not case["fits"] for case in cases)
    missed = sum(case["fits"] and not case["ran"] for case in cases)
    first, most = (
        statistics.median(abs(case[key]) for case in cases if case["ran"])
        for key in ("first", "most")
    )
    return (
        f"{len(cases):,} runs: fits is correct for {correct:.1%}; {refused} ran but are refused, "
        f"and {missed} ran out of memory but are accepted. The median error of the peak is "
        f"{first:.1%} for the first worker, and {most:.1%} for the fullest."
    )


def refused_mpt_runs(data: Path, loss: str) -> str:
    refused = []
    for profile in tables.MPT_PROFILES.values():
        keys = {"option": "mpt", tables.PROFILE: profile, "workload.loss": loss}
        draft = read_scenario(tables.SCENARIO, keys)
        for run in tables.mpt(data, profile):
            job = resolve(draft.changed(tables.keys_of(run)).load().scenario)
            refused.append(bool(shortfall_of(job)))
    return f"MPT with loss: {loss}: {sum(refused)} of the {len(refused)} runs are said not to fit."


def vtrain_picks(runs: list[dict]) -> Iterator[str]:
    """Pick among the measured layouts of a job, and then among all that vTrain's software had."""
    job = {key: value for key, value in tables.keys_of(runs[0]).items() if key not in LAYOUT}
    job |= {"option": "vtrain", "strategy.zero": 0, "strategy.interleave": 1}
    measured = {tuple(run[key] for key in LAYOUT): run["seconds"] for run in runs}

    def judged(layout: tuple[int, ...], seconds: float) -> str:
        keys = ", ".join(f"{key}: {value}" for key, value in zip(LAYOUT, layout, strict=True))
        if layout not in measured:
            return f"{keys}, predicted at {seconds:.3g} s and never measured"
        longer = measured[layout] / min(measured.values()) - 1
        return f"{keys}, predicted at {seconds:.3g} s and measured {longer:.1%} above the best"

    predicted = {}
    for layout in measured:
        keys = job | dict(zip(LAYOUT, layout, strict=True))
        result = simulate_loaded(load_scenario(tables.SCENARIO, keys), what_ifs=False)
        predicted[layout] = result.seconds if result.fits else math.inf
    best = min(predicted, key=predicted.get)
    yield f"vTrain on {job['strategy.workers']} GPUs"
    yield f"  of the {len(measured)} measured layouts: {judged(best, predicted[best])}"
    row = simmodel.plan(tables.SCENARIO, overrides=job).best
    yield f"  of all layouts: {judged(tuple(row.settings[key] for key in LAYOUT), row.seconds)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder of public data")
    data = parser.parse_args().data
    runs = tables.vtrain(data, "multi_node")
    for workers in sorted({run["strategy.workers"] for run in runs}):
        print(*vtrain_picks([run for run in runs if run["strategy.workers"] == workers]), sep="\n")
    cases = nanotron_memory(data)
    print("nanotron, all", memory_in_words(cases))
    print("nanotron on several nodes,", memory_in_words([c for c in cases if not c["one node"]]))
    for loss in ("unfused", "fused"):
        print(refused_mpt_runs(data, loss))


if __name__ == "__main__":
    main()
