"""Whole training jobs of transformers on up to 512 GPUs, from the bundled profiles alone."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from simmodel.spec.loading import read_scenario
from simmodel.workloads.transformer.workload import Transformer

from . import transformer_runs as tables
from .experiment import EvidenceSet, Experiment, Run


def at_one_mfu(option: str, runs: Sequence[Run]) -> list[float]:
    """Return each run's time if it had the median rate per GPU of all these runs."""
    draft, flops = read_scenario(tables.SCENARIO, {"option": option}), []
    for run in runs:
        spec = draft.changed(tables.keys_of(run)).load().scenario.workload
        whole = Transformer(spec).flops_per_token * spec.tokens_per_iteration
        flops.append(whole / run["strategy.workers"])
    rate = statistics.median(each / run["seconds"] for each, run in zip(flops, runs, strict=True))
    return [each / rate for each in flops]


def experiment(name: str, option: str, runs: Sequence[Run], **keys: str) -> Experiment:
    overrides = {"option": option, **keys}
    return Experiment(name, tables.SCENARIO, runs, at_one_mfu(option, runs), overrides)


def whole_table(name: str, option: str, read, data: Path) -> Iterator[Experiment]:
    yield experiment(name, option, read(data))


def mpt(data: Path) -> Iterator[Experiment]:
    for profile in tables.MPT_PROFILES.values():
        runs = [run for run in tables.mpt(data, profile) if not tables.on_one_node(run)]
        option = "mpt-h100" if profile == "h100" else "mpt"
        yield experiment(profile, option, runs, **{tables.PROFILE: profile})


def errors(runs: Sequence[Run]) -> list[float]:
    return [abs(run["predicted_seconds"] / run["seconds"] - 1) for run in runs]


def mean_and_worst(runs: Sequence[Run]) -> str:
    return f"The mean error is {statistics.fmean(errors(runs)):.1%}, and the worst {max(errors(runs)):.1%}."


def by_nodes(runs: Sequence[Run]) -> str:
    """Return the median error of the time and of the throughput, for each number of nodes."""
    lines = []
    for workers in [None, *sorted({run["strategy.workers"] for run in runs})]:
        own = [run for run in runs if workers in (None, run["strategy.workers"])]
        rates = [run["seconds"] / run["predicted_seconds"] - 1 for run in own]
        lines.append(
            f"  {workers or 'any number of'} GPUs, {len(own)} runs: median error of the time "
            f"{statistics.median(errors(own)):.1%}, of the throughput "
            f"{statistics.median(map(abs, rates)):.1%}, with its sign {statistics.median(rates):+.1%}"
        )
    return "\n".join(lines)


def _set(name: str, title: str, known: str, predicted: str, experiments, **more) -> EvidenceSet:
    more = {"remark": mean_and_worst} | more
    return EvidenceSet(name, title, known, predicted, "one MFU", experiments, **more)


_FROM_VTRAIN = "the profile, fitted to half of vTrain's runs on one node"
_FROM_MPT = "the profiles, fitted to MPT's runs on one node"
SETS = [
    _set(
        "vtrain-node",
        "GPT in Megatron-DeepSpeed on A100 (vTrain)",
        _FROM_VTRAIN,
        "the other half",
        partial(whole_table, "one-node", "vtrain", lambda data: tables.vtrain_halves(data)[1]),
        caveat="These runs set no constant, but their times per layer were looked at before the "
        "operators were written, and each has near neighbours among the fitted runs.",
    ),
    _set(
        "vtrain",
        "The same, with 3.6B and 39B parameters",
        "the same",
        "64 and 512 GPUs",
        partial(whole_table, "many-nodes", "vtrain", partial(tables.vtrain, name="multi_node")),
    ),
    _set(
        "selene",
        "GPT of 22B to 1T parameters in Megatron-LM on Selene (Korthikanti et al.)",
        "the same",
        "8 to 512 A100",
        partial(whole_table, "selene", "selene", tables.selene),
    ),
    _set("mpt", "MPT under FSDP on A100 and H100 (MosaicML)", _FROM_MPT, "16 to 128 GPUs", mpt),
    _set(
        "nanotron",
        "Llama in nanotron on H100 (Hugging Face)",
        "the same",
        "8 to 512 GPUs",
        partial(whole_table, "nanotron", "nanotron", tables.nanotron),
        caveat="The 67 runs on one node helped to choose which of the H100's constants are fitted "
        "to MPT's runs. The others were predicted blind.",
        remark=by_nodes,
    ),
]
