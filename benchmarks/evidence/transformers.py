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
    sizes = errors(runs)
    return f"The mean error is {statistics.fmean(sizes):.1%}, and the worst {max(sizes):.1%}."


def by_layout(runs: Sequence[Run]) -> str:
    """Return the median errors of the time and of the throughput, for each kind of run."""

    def kind(run: Run) -> str:
        if run["workload.micro_batch"] < run["strategy.tensor"]:
            return "fewer sequences in a pass than slices"
        return "others, on up to 128 GPUs" if run["strategy.workers"] <= 128 else "others, on more"

    groups = {"all": runs, "on one node": [run for run in runs if tables.on_one_node(run)]}
    groups |= {name: [r for r in runs if kind(r) == name] for name in sorted(set(map(kind, runs)))}
    lines = []
    for name, own in groups.items():
        rates = [abs(run["seconds"] / run["predicted_seconds"] - 1) for run in own]
        time, rate = statistics.median(errors(own)), statistics.median(rates)
        lines.append(f"  {name}: {len(own)} runs, time {time:.1%}, throughput {rate:.1%}")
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
        caveat="The blind errors were 5.8% at the median and 10.2% on average, with gradients that "
        "overlap the backward pass. The fitted runs show that this software does not overlap them, "
        "but the scenario was corrected only after that comparison.",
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
        caveat="The 66 runs on one node helped to choose which of the H100's constants are fitted "
        "to MPT's runs. The others were predicted blind.",
        remark=by_layout,
    ),
]
