"""Scaling one key of a validated scenario leaves every other key as it was."""

import pytest
import random_scenarios
from scenes import cluster, steps

from simmodel.spec.amounts import Amount, value_in, with_scaled
from simmodel.spec.bundled import bundled_files
from simmodel.spec.loading import load_scenario


def test_a_factor_of_one_changes_no_scenario():
    by_nodes = steps(cluster(8), {"shift": "1 MB"}, strategy={"nodes": 2, "memory_limit": "1 GB"})
    for source in [
        by_nodes,
        *bundled_files("scenario"),
        *map(random_scenarios.scenario, range(60)),
    ]:
        scenario = load_scenario(source).scenario
        length = "tokens" if getattr(scenario.workload, "tokens", None) else "iterations"
        for key in ("cluster.network.link_latency", f"workload.{length}", "strategy.servers"):
            if hasattr(scenario.workload, "iterations"):
                assert with_scaled(scenario, key, 1.0).model_dump() == scenario.model_dump()


@pytest.mark.parametrize(
    ("step", "key", "doubled"),
    [
        ({"compute": "3 ms"}, "compute", "6 ms"),
        ({"compute": {"each": "3 ms"}}, "compute.each", "6 ms"),
        ({"compute": "1 s", "jitter": "10%"}, "jitter", 0.2),
        ({"shift": {"total": "4 MB"}}, "shift.total", "((4 MB) / workers) * 2"),
    ],
)
def test_a_value_is_scaled_in_any_of_its_forms(step, key, doubled):
    scenario, key = load_scenario(steps(cluster(2), step)).scenario, f"workload.steps.0.{key}"
    assert value_in(with_scaled(scenario, key, 2), key)[1] == doubled


@pytest.mark.parametrize("value", ["2 * x", "4 B * k", "ring", True, None, [1], "1 s + 2 s"])
def test_only_a_number_with_a_unit_is_an_amount(value):
    assert Amount.of(value) is None
