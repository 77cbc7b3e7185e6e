"""The estimate against the simulation, over seeded scenarios of every kind and with no noise."""

import statistics
from typing import get_args

import pytest
from random_scenarios import (
    JOBS,
    NETWORKS,
    estimate_error,
    meets_by_chance,
    on_real_hardware,
    scenario,
)
from transformer_scenes import random_transformer

from simmodel.spec.network import NetworkKind
from simmodel.spec.strategy import StrategySpec
from simmodel.workloads.catalogue import KINDS

SEEDS = range(3 * len(JOBS) * len(NETWORKS))
MEDIAN, WORST, WORST_BY_CHANCE = 0.03, 0.15, 0.30


def assert_within_bounds(scenarios):
    errors = {each["seed"]: (abs(estimate_error(each)), each) for each in scenarios}
    beyond = {
        seed: error
        for seed, (error, each) in errors.items()
        if error > (WORST_BY_CHANCE if meets_by_chance(each) else WORST)
    }
    assert not beyond
    assert statistics.median(error for error, _ in errors.values()) < MEDIAN


def test_the_seeds_draw_every_strategy_key_workload_and_network():
    drawn = [draw(seed) for seed in SEEDS for draw in (scenario, on_real_hardware)]
    assert {each["cluster"]["network"]["kind"] for each in drawn} == set(get_args(NetworkKind))
    drawn += map(random_transformer, SEEDS)  # tests/strategies/parallel compares these
    assert {key for each in drawn for key in each["strategy"]} == set(StrategySpec.model_fields)
    kinds = set(KINDS) - {"program"}
    assert {each["workload"]["kind"] for each in drawn} == kinds


@pytest.mark.parametrize("job", JOBS)
def test_the_estimate_is_near_the_simulation(job):
    assert_within_bounds(map(scenario, SEEDS[JOBS.index(job) :: len(JOBS)]))


@pytest.mark.parametrize("job", JOBS)
def test_it_stays_near_with_shared_memory_several_nics_and_gpus(job):
    assert_within_bounds(on_real_hardware(seed, job) for seed in range(2 * len(NETWORKS)))


@pytest.mark.parametrize("job", ["pipelines", "streams", "some clients"])
def test_it_stays_near_with_streams_and_with_steps_for_some_workers(job):
    assert_within_bounds(scenario(seed, job) for seed in range(3 * len(NETWORKS)))


@pytest.mark.parametrize("job", ["B", "C", "nmf", "collectives"])
def test_it_stays_near_where_a_sample_of_the_rounds_stands_for_all(job):
    scenarios = [scenario(seed, job, workers=96) for seed in range(len(NETWORKS))]
    for each in scenarios:
        each["workload"]["iterations"] = 1
    assert_within_bounds(scenarios)
