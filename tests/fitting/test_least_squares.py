"""The search and its uncertainty, on formulas that need no simulator."""

import numpy as np
import pytest

from simmodel.fitting.identifiability import indistinguishable_groups
from simmodel.fitting.least_squares import Noise, Problem, prior_deviations


def problem_of(seconds, measured, keys, highest=14.0):
    def predict(points):
        return np.log([seconds(np.exp(point)) for point in points])

    return Problem(predict, np.log(measured), np.full(keys, -14.0), np.full(keys, highest))


def test_a_sum_of_costs_is_recovered_from_any_start_in_few_passes():
    for seed in range(10):
        draws, passes = np.random.default_rng(seed), []
        counts, powers = draws.lognormal(0, 1, (30, 5)), draws.choice([-1, 1], 5)
        truth = draws.lognormal(0, 1.5, 5)

        def seconds(values, counts=counts, powers=powers, truth=truth, passes=passes):
            passes.append(values)
            return counts @ (values / truth) ** powers

        point, converged = problem_of(seconds, counts.sum(axis=1), 5).solve(np.zeros(5))
        assert converged
        assert np.exp(point) == pytest.approx(truth, rel=2e-3)
        assert len(passes) <= 20


def test_a_values_interval_holds_the_truth_about_19_times_in_20():
    held = []
    for seed in range(100):
        draws = np.random.default_rng(seed)
        counts, truth = draws.lognormal(0, 1, (12, 3)), draws.lognormal(0, 0.5, 3)
        measured = counts @ truth * draws.lognormal(0, 0.05, 12)
        problem = problem_of(counts.dot, measured, 3)
        model = problem.local_model(problem.solve(np.zeros(3))[0])
        noise = Noise.of(model.log_seconds - problem.log_measured, 3)
        precision = noise.precision(model.elasticities, prior_deviations(model.elasticities))
        deviations = np.sqrt(np.linalg.inv(precision).diagonal())
        held += [*(abs(truth / np.exp(model.point) - 1) < 1.96 * deviations)]
    assert 0.91 < np.mean(held) < 0.99


def test_a_value_stays_within_its_range():
    counts = np.arange(1.0, 9)[:, None]
    point, _ = problem_of(counts.dot, 10 * counts[:, 0], 1, highest=1.0).solve(np.zeros(1))
    assert point == pytest.approx([1.0])


def test_separate_groups_of_keys_are_told_apart_from_each_other():
    a, b, c, d, e = np.random.default_rng(0).uniform(0, 0.3, (5, 20))
    columns = np.array([a, b, 2 * a, c, d, (c + d) / 2, 1e-4 * e]).T
    precision = Noise(0.02, 0.02, 13).precision(columns, prior_deviations(columns))
    assert indistinguishable_groups(columns, precision) == [[0, 2], [3, 4, 5]]


def test_a_value_that_starts_at_the_end_of_its_range_leaves_it():
    counts = np.arange(1.0, 9)[:, None]
    problem = problem_of(lambda values: counts @ (1 / values), 2 * counts[:, 0], 1, highest=0.0)
    assert np.exp(problem.solve(np.zeros(1))[0]) == pytest.approx([0.5], rel=2e-3)
