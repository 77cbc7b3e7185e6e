"""Words for a result that has `tokens_per_second`: its tokens, its throughput and its layout."""

from __future__ import annotations

from collections import Counter

from .results import Result
from .units import format_count, show_count


def tokens_words(result: Result) -> str:
    """Return how many tokens the time and the cost are for, such as "2 trillion tokens"."""
    return f"{show_count((result.tokens_per_second or 0) * result.seconds)} tokens"


def per_worker_words(result: Result) -> str:
    """Return the tokens per second of one worker, such as "14,700 per GPU"."""
    groups, workers = result.scenario["cluster"]["nodes"], len(result.workers)
    gpus = min(group.get("accelerator", {}).get("count", 1) for group in groups)
    has_own = max(Counter(result.placement[:workers]).values()) <= gpus
    unit = "GPU" if result.scenario["strategy"]["device"] == "cuda" and has_own else "worker"
    return f"{show_count((result.tokens_per_second or 0) / workers)} per {unit}"


def throughput_words(result: Result) -> str:
    """Return words such as "940,000 tokens per second (14,700 per GPU)"."""
    rate = show_count(result.tokens_per_second or 0)
    each = f" ({per_worker_words(result)})" if len(result.workers) > 1 else ""
    return f"{rate} tokens per second{each}"


def throughput_sentence(result: Result) -> str:
    """Return a sentence with the tokens, the throughput and the MFU."""
    mfu = "" if result.mfu is None else f", with a model FLOPs utilization of {result.mfu:.1%}"
    return f"It trains on {tokens_words(result)} at {throughput_words(result)}{mfu}."


def parallelism_words(result: Result) -> str:
    """Return every part of the layout, including those that are not used."""
    strategy, workload = result.scenario["strategy"], result.scenario["workload"]
    tensor, stages, chunks = strategy["tensor"], strategy["pipeline"], strategy["interleave"]
    replicas = len(result.workers) // (tensor * stages)
    interleaving = (
        f"with {chunks} interleaved chunks each" if chunks > 1 else "without interleaving"
    )
    zero = f"ZeRO stage {strategy['zero']}" if strategy["zero"] and replicas > 1 else "no ZeRO"
    parts = (
        f"{replicas:,} data-parallel replicas" if replicas > 1 else "no data parallelism",
        f"{tensor}-way tensor parallelism" if tensor > 1 else "no tensor parallelism",
        f"{stages} pipeline stages {interleaving}" if stages > 1 else "no pipeline",
        "parameter servers" if strategy["model"].startswith("D") else zero,
        f"micro-batches of {format_count(workload['micro_batch'], 'sequence')}",
    )
    recompute = "no" if workload["recompute"] == "none" else workload["recompute"]
    return f"{', '.join(parts)} and {recompute} recomputation"
