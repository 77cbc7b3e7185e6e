"""A plan's search of a transformer's layouts prunes safely, and finds the best."""

import itertools
import os
import random
from unittest import mock

import pytest
from transformer_scenes import job_of, played, random_transformer, transformer

import simmodel
from simmodel.job import search_space_of
from simmodel.planning import planner
from simmodel.planning.sensitivity import WhatIfs
from simmodel.spec.loading import load_scenario
from simmodel.strategies.layouts import Ranks

STUDIES = int(os.environ.get("STUDIES", 2))


@pytest.mark.parametrize("seed", range(4 * STUDIES))
def test_the_bound_of_a_layouts_first_variant_holds_for_the_others(seed):
    draw, scenario = random.Random(seed), random_transformer(seed, most_workers=6)
    keys = [scenario["strategy"][k] for k in ("workers", "workers_per_node", "threads", "device")]
    space = search_space_of(load_scenario(scenario).scenario, fixed=())
    layouts = list(space.layouts(Ranks(*keys, memory_bytes=draw.choice([4e9, 8e9, 80e9]))))
    variants = draw.choice(layouts).variants
    bound = job_of(scenario, variants[0]).variants_bound()
    for variant in draw.sample(variants, min(len(variants), 2 * STUDIES)):
        assert 0 < bound <= played(scenario, variant).seconds


def every_layout():
    """Those of 4 layers, 2 key and value heads and a batch of 4, on 4 workers."""
    for t, p, v, b in itertools.product([1, 2], [1, 2, 4], [1, 2], [1, 2, 4]):
        data = 4 // (t * p)
        if data and data * b <= 4 and (v == 1 or (p == 2 and data * b <= 2)):
            for zero, recompute in itertools.product(range(4 if data > 1 else 1), ["none", "full"]):
                keys = {"tensor": t, "pipeline": p, "interleave": v, "micro_batch": b}
                yield keys | {"zero": zero, "recompute": recompute}


@pytest.mark.parametrize("seed", range(STUDIES))
def test_a_plan_picks_what_trying_every_layout_picks(seed, monkeypatch):
    """In every other study, the GPUs are too small for the layout that would be fastest."""
    monkeypatch.setattr(planner, "predict_what_ifs", mock.Mock(return_value=WhatIfs()))
    monkeypatch.setattr(planner, "_ALLOWANCE_SECONDS", 0.0)
    draw = random.Random(seed)
    gpu = {"count": 2, "memory": "1 TB", "memory_bandwidth": "2 TB/s", "flops": "100 TFLOP/s"}
    gpu |= {"link_bandwidth": "32 GB/s", "peer_bandwidth": draw.choice(["20 GB/s", "300 GB/s"])}
    on = {"nodes": [{"count": 2, "cores": 4, "accelerator": gpu}]}
    on["network"] = {"bandwidth": draw.choice(["25 Gbit/s", "200 Gbit/s"])}
    job = {"layers": 4, "hidden": 4096, "kv_heads": 2, "batch": 4, "attention": "flash"}
    job |= {"sequence": draw.choice([1024, 16384]), "workers_per_node": 2}
    scenarios = [transformer(4, on, **job, **layout) for layout in every_layout()]
    tried = [
        (played(each).seconds, job_of(each).strategy.memory().peak_bytes.max())
        for each in scenarios
    ]
    room = 10**12
    if seed % 2:
        room = round(draw.uniform(min(peak for _, peak in tried), min(tried)[1])) + 1
    gpu["memory"] = f"{room} B"
    plan = simmodel.plan(transformer(4, on, **job), overrides={"strategy.workers": 4}, jobs=1)
    assert plan.best.seconds == pytest.approx(min(time for time, peak in tried if peak <= room))


def test_a_plan_leaves_alone_the_keys_that_are_set():
    fixed = {"strategy.tensor": 2, "strategy.zero": 3, "workload.micro_batch": 2}
    scenario = load_scenario(transformer(4), fixed).scenario
    layouts = search_space_of(scenario, fixed).layouts(Ranks(4, 4, 1, "cuda"))
    variants = [variant for layout in layouts for variant in layout.variants]
    assert all(fixed.items() <= variant.items() for variant in variants)
    found = {(each["strategy.pipeline"], each["strategy.interleave"]) for each in variants}
    assert found == {(1, 1), (2, 1), (2, 2), (2, 4)}
