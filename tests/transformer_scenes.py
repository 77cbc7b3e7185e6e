"""Scenarios that train a transformer, on hardware whose times follow from arithmetic."""

import random

from simmodel.api.predict import simulate_loaded
from simmodel.job import resolve
from simmodel.spec.loading import load_scenario
from simmodel.spec.transformer import TransformerShape, TransformerSpec

PEAK = 1e9
"""The FLOP/s of the ideal GPU. It is so slow that NCCL's latencies vanish beside its products."""
IDEAL_GPU = {
    "memory": "1000 TB",
    "memory_bandwidth": "1e9 GB/s",
    "flops": "1 GFLOP/s",
    "link_bandwidth": "1e6 GB/s",
    "link_latency": "0 s",
    "efficiency": 1,
    "sustained": 1,
    "attention_efficiency": 1,
    "elementwise_efficiency": 1,
    "launch": "0 s",
    "dispatch": "0 s",
}
LAYERS, HIDDEN, HEADS, VOCABULARY, SEQUENCE = 8, 512, 8, 1024, 256
SHAPE = {"layers": LAYERS, "hidden": HIDDEN, "heads": HEADS, "vocabulary": VOCABULARY}
LAYER_PARAMETERS = 12 * HIDDEN**2 + 13 * HIDDEN
PARAMETERS = LAYERS * LAYER_PARAMETERS + (VOCABULARY + SEQUENCE + 2) * HIDDEN
"""Those of `SHAPE` in GPT's style: the layers, the tied embedding, the positions and a norm."""
LAYER_SECONDS = SEQUENCE * (24 * HIDDEN**2 + 4 * SEQUENCE * HIDDEN) / PEAK
HEAD_SECONDS = 2 * SEQUENCE * HIDDEN * VOCABULARY / PEAK
"""The forward pass of one sequence, by Narayanan et al. (2021). The backward takes twice that."""
SEQUENCE_SECONDS = 3 * (LAYERS * LAYER_SECONDS + HEAD_SECONDS)


def ideal_gpus(count, gpu=None, **network):
    """Nodes of one ideal GPU each, by default on a star whose messages take no time."""
    return {
        "nodes": [{"count": count, "cores": 4, "accelerator": IDEAL_GPU | (gpu or {})}],
        "network": {"bandwidth": "1e6 GB/s"} | network,
    }


def transformer(workers=1, on=None, **keys):
    """Each key goes to the section that has it: the shape, the workload or else the strategy."""
    shape = dict(SHAPE)
    workload = {"kind": "transformer", "shape": shape, "sequence": SEQUENCE, "batch": 8}
    workload["attention"] = "unfused"
    strategy = {"device": "cuda", "workers": workers}
    for key, value in keys.items():
        section = workload if key in TransformerSpec.model_fields else strategy
        (shape if key in TransformerShape.model_fields else section)[key] = value
    on = on or ideal_gpus(workers + keys.get("servers", 0))
    return {"cluster": on, "workload": workload, "strategy": strategy}


def simulated(workers=1, on=None, **keys):
    return played(transformer(workers, on, **keys))


def played(scenario, overrides=None):
    """As `simmodel.simulate`, without the further simulations that find the bottleneck."""
    return simulate_loaded(load_scenario(scenario, overrides), what_ifs=False)


def job_of(scenario, overrides=None):
    return resolve(load_scenario(scenario, overrides).scenario)


def split(result):
    """The mean time of a worker in each named phase."""
    return {phase.name: phase.seconds for phase in result.named_phases}


def sent(result):
    return [process.bytes_sent for process in (*result.workers, *result.servers)]


def _random_node(draw, count, per_node):
    gpu = {
        "count": per_node,
        "memory": "80 GB",
        "memory_bandwidth": draw.choice(["300 GB/s", "2 TB/s"]),
        "flops": "20 TFLOP/s",
        "tensor_flops": draw.choice(["60 TFLOP/s", "300 TFLOP/s"]),
        "link_bandwidth": "32 GB/s",
        "dispatch": draw.choice(["0 s", "20 us"]),
    }
    curve = {"launch": "4 us", "ramp": "2 us", "overlap": 3}
    curve |= {"flops_efficiency": 0.9, "memory_efficiency": 0.8}
    gpu |= draw.choice([{}, {"matmul": curve}]) | draw.choice([{}, {"peer_bandwidth": "200 GB/s"}])
    node = {"count": count, "cores": 2 * per_node, "speed": draw.choice([1, 2]), "accelerator": gpu}
    return node | {"memory_bandwidth": draw.choice(["20 GB/s", "200 GB/s"])}


def _random_cluster(draw, nodes, per_node, workers):
    counts = draw.choice([[nodes + 1], [nodes + 1], [nodes // 2 + 1, (nodes + 1) // 2]])
    network = {"bandwidth": draw.choice(["10 Gbit/s", "200 Gbit/s"]), "link_latency": "2 us"}
    fat_tree = {"kind": "fat-tree", "nodes_per_switch": 2, "oversubscription": 2}
    network |= draw.choice([{}, {}, {"kind": "tree", "nodes_per_switch": 2}, fat_tree])
    on = {"nodes": [_random_node(draw, count, per_node) for count in counts], "network": network}
    straggler = {"worker": draw.randrange(workers), "slowdown": draw.choice([1.2, 3])}
    return on | draw.choice([{}, {}, {"stragglers": straggler}])


def random_transformer(seed, most_workers=16):
    """A valid scenario that draws every key of the workload and of its layout."""
    draw, workers = random.Random(seed), most_workers + 1
    while workers > most_workers:
        data, tensor, pipeline = (
            draw.choice(c) for c in ([1, 2, 3, 4], [1, 1, 2, 4], [1, 2, 3, 4])
        )
        workers = data * tensor * pipeline
    interleave = draw.choice([1, 1, 2, 3]) if pipeline > 1 else 1
    keys = {"tensor": tensor, "pipeline": pipeline, "interleave": interleave}
    keys["layers"] = pipeline * interleave * draw.choice([1, 2, 5] if interleave > 1 else [1, 3, 8])
    if pipeline > 1 and interleave == 1 and draw.random() < 0.4:
        keys["stage_layers"] = listed = [draw.choice([0, 0, 1, 4]) for _ in range(pipeline)]
        listed[draw.randrange(pipeline)] += 1
        keys["layers"] = sum(listed)
    passes = pipeline * draw.choice([1, 2]) if interleave > 1 else draw.choice([1, 2, 5])
    choices = {
        "hidden": [512, 2048],
        "kv_heads": [4, 8],
        "gated": [False, True],
        "tied": [None, None, False, True],
        "vocabulary": [1001, 32_000],
        "sequence": [128, 1024],
        "micro_batch": [1, 2],
        "precision": ["bf16", "fp16", "fp32"],
        "gradient_precision": [None, "bf16", "fp32"],
        "reduce_precision": [None, "fp32"],
        "loss": ["fused", "unfused"],
        "attention": ["flash", "unfused"],
        "recompute": ["none", "selective", "full"],
        "iterations": [1, 1, 3],
        "sequence_parallel": [None, False, True],
        "bucket": ["0 B", "25 MiB", "200 MB", "1 TB"],
        "device": ["cuda", "cuda", "cpu"],
        "threads": [1, 2],
        "workers_per_node": [1, 2, 4],
        "placement": ["block", "block", "scatter", "random"],
        "ring_order": ["workers", "topology"],
    }
    keys |= {key: draw.choice(values) for key, values in choices.items()}
    keys["batch"] = data * passes * keys["micro_batch"]
    with_servers = [{"model": "D"}, {"model": "D", "servers": draw.choice([1, 2])}]
    keys |= draw.choice([{"zero": zero} for zero in range(4)] + with_servers)
    nodes = -(-workers // keys["workers_per_node"]) + keys.get("servers", 0)
    on = _random_cluster(draw, nodes, keys["workers_per_node"], workers)
    return transformer(workers, on, **keys) | {"seed": seed}
