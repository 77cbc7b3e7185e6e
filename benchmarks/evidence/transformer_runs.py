"""Reads four public tables of transformer training as runs of the scenario transformers.yaml."""

import csv
import math
from pathlib import Path

from .experiment import Run

SCENARIO = Path(__file__).with_name("transformers.yaml")
GPUS_PER_NODE = 8
PROFILE = "cluster.nodes.0.accelerator.profile"
MPT_PROFILES = {"a100_40gb": "a100", "a100_80gb": "a100-80gb", "h100_80gb": "h100"}
NANOTRON_WIDTHS = {2048: 8192, 3072: 8192, 4096: 14336, 8192: 28672, 16384: 53248}
"""The feed-forward width for each hidden size, from nanotron's scripts/scaling_benchmarks.py."""
NANOTRON_LARGEST_TIED = 3072


def rows_of(data: Path, name: str) -> list[dict[str, str]]:
    with (data / "measured" / name).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _numbers(row: dict[str, str], columns: dict[str, str]) -> Run:
    run = {key: int(float(row[column])) for key, column in columns.items()}
    if workers := run.get("strategy.workers"):
        run["strategy.workers_per_node"] = min(workers, GPUS_PER_NODE)
    return run


def keys_of(run: Run) -> Run:
    return {key: value for key, value in run.items() if key != "seconds"}


def on_one_node(run: Run) -> bool:
    return run["strategy.workers"] <= GPUS_PER_NODE


def vtrain(data: Path, name: str) -> list[Run]:
    columns = {
        "workload.shape.layers": "# layers",
        "workload.shape.hidden": "hidden size",
        "workload.shape.heads": "attention heads",
        "workload.sequence": "sequence length",
        "workload.batch": "global batch",
        "workload.micro_batch": "micro batch",
        "strategy.workers": "# GPUs",
        "strategy.tensor": "tensor parallelism",
        "strategy.pipeline": "pipeline parallelism",
    }
    return [
        _numbers(row, columns) | {"seconds": float(row["iteration time (ms)"]) / 1e3}
        for row in rows_of(data, f"vtrain/{name}.csv")
    ]


def vtrain_halves(data: Path) -> tuple[list[Run], list[Run]]:
    """Return the single-node runs that set constants, and those that judge them."""
    runs = vtrain(data, "single_node")
    return runs[::2], runs[1::2]


def selene(data: Path) -> list[Run]:
    columns = {
        "workload.shape.layers": "num_blocks",
        "workload.shape.hidden": "hidden",
        "workload.shape.heads": "attn_heads",
        "workload.batch": "batch_size",
        "workload.micro_batch": "microbatch_size",
        "strategy.workers": "num_procs",
        "strategy.tensor": "tensor_par",
        "strategy.pipeline": "pipeline_par",
        "strategy.interleave": "pipeline_interleaving",
    }
    return [
        _numbers(row, columns)
        | {
            "workload.recompute": "full" if row["mode"] == "full" else "selective",
            "seconds": float(row["iteration_s"]),
        }
        for row in rows_of(data, "megatron_selene.csv")
    ]


def mpt(data: Path, profile: str) -> list[Run]:
    columns = {
        "workload.shape.layers": "n_layers",
        "workload.shape.hidden": "d_model",
        "workload.shape.heads": "n_heads",
        "workload.sequence": "seq_len",
        "workload.batch": "global_batch",
        "workload.micro_batch": "micro_batch",
        "strategy.workers": "gpus",
    }
    return [
        _numbers(row, columns)
        | {
            "workload.recompute": "full" if row["act_checkpointing"] == "True" else "none",
            "strategy.zero": {"FULL_SHARD": 3, "SHARD_GRAD_OP": 2}[row["sharding"]],
            "seconds": int(row["global_batch_tokens"]) / float(row["tokens_per_s"]),
        }
        for row in rows_of(data, "mpt_fsdp.csv")
        if MPT_PROFILES[row["gpu"]] == profile
    ]


def nanotron_stages(layers: int, hidden: int, vocabulary: int, stages: int) -> list[int]:
    """Return each stage's layers. nanotron balances the weights of products, the head's included.

    A stage takes layers until the running total reaches its share, and at least one while any last.
    """
    head = vocabulary / (4 * hidden + 3 * NANOTRON_WIDTHS[hidden])
    counts, taken = [], 0
    for stage in range(1, stages + 1):
        end = min(layers, max(taken + 1, math.ceil((layers + head) * stage / stages)))
        counts.append(end - taken)
        taken = end
    return counts


def nanotron_keys(row: dict[str, str]) -> Run:
    """Rows that ran out of memory leave out their key and value heads, which then are all heads."""
    columns = {
        "workload.shape.layers": "num_layers",
        "workload.shape.hidden": "hidden_size",
        "workload.shape.heads": "num_heads",
        "workload.shape.kv_heads": "num_kv_heads" if row["num_kv_heads"] else "num_heads",
        "workload.shape.vocabulary": "vocab_size",
        "workload.micro_batch": "mbs",
        "strategy.tensor": "tp",
        "strategy.pipeline": "pp",
        "strategy.zero": "zero_stage",
    }
    run, replicas = _numbers(row, columns), int(row["dp"])
    layers, hidden, vocabulary = (
        run[f"workload.shape.{key}"] for key in ("layers", "hidden", "vocabulary")
    )
    return run | {
        "workload.shape.feed_forward": NANOTRON_WIDTHS[hidden],
        "workload.shape.tied": hidden <= NANOTRON_LARGEST_TIED,
        "workload.batch": replicas * int(row["mbs"]) * int(float(row["batch_accum"])),
        "strategy.workers": replicas * int(row["tp"]) * int(row["pp"]),
        "strategy.stage_layers": nanotron_stages(layers, hidden, vocabulary, int(row["pp"])),
    }


def nanotron(data: Path) -> list[Run]:
    """Return the runs that did not run out of memory."""
    runs = []
    for row in rows_of(data, "nanotron_h100.csv"):
        if row["status"] == "Success":
            run = nanotron_keys(row)
            tokens = run["workload.batch"] * int(row["seq_len"])
            runs.append(
                run | {"seconds": tokens / run["strategy.workers"] / float(row["tok/s/gpu"])}
            )
    return runs
