"""The published runs of transformers are predicted from the bundled profiles."""

import numpy as np
from transformer_scenes import played


def errors(tables, runs, **keys):
    results = (played(tables.SCENARIO, keys | tables.keys_of(run)) for run in runs)
    return np.abs([r.seconds / run["seconds"] - 1 for r, run in zip(results, runs, strict=True)])


def test_selenes_runs_are_within_six_percent_on_average(evidence, shared):
    tables = evidence("transformer_runs")
    assert errors(tables, tables.selene(shared), option="selene").mean() < 0.06


def test_vtrains_runs_on_many_nodes_are_within_five_percent(evidence, shared):
    tables = evidence("transformer_runs")
    found = errors(tables, tables.vtrain(shared, "multi_node"), option="vtrain")
    assert np.median(found) < 0.05
    assert found.mean() < 0.1


def test_nanotron_gives_the_heads_stage_fewer_layers(evidence):
    stages = evidence("transformer_runs").nanotron_stages
    # The head has 131,072 × 2,048 weights, which is as many as four layers of 16 × 2,048².
    assert stages(16, 2048, 131_072, 2) == [10, 6]
    assert stages(16, 2048, 131_072, 4) == [5, 5, 5, 1]
    assert stages(16, 2048, 131_072, 32) == [1] * 16 + [0] * 16
