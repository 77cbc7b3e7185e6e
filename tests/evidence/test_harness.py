"""The accuracy page, its file of cases and the shipped widths of intervals agree."""

import math

import numpy as np
import pytest
from timed_jobs import KEYS, SETTINGS, job, true_seconds

from simmodel.results.uncertainty import bundled_widths
from simmodel.spec.results import Uncertainty
from simmodel.spec.yaml_files import to_yaml


def test_the_shipped_widths_come_from_half_of_the_sets_and_hold_on_the_others(evidence):
    cases = evidence("cases").read_cases()
    setting = evidence("cases").setting_units(cases)
    assert evidence("widths").fitted_widths(cases) == bundled_widths()
    stalled = evidence("cases").STALLED_SET
    judging = [case for case in cases if case.unit not in setting and case.set != stalled]
    assert 0.90 <= np.mean([case.is_inside(bundled_widths()) for case in judging]) <= 0.99


def test_widths_are_the_quantiles_of_the_setting_sets_alone(evidence):
    def cases(name, origin, deviation):
        errors = np.expm1(np.random.default_rng(0).normal(0, deviation, 400))
        uncertainty = Uncertainty(0.0, {origin: 1.0}, float(origin in ("fitted", "logged")))
        return [evidence("cases").Case(name, "", "", 1, e, None, uncertainty) for e in errors]

    deviations = {"calibrated": 0.05, "fitted": 0.13, "logged": 0.13, "datasheet": 0.3}
    deviations |= {"borrowed": 0.5, "uncalibrated": 0.5}
    listed = [
        case
        for origin, deviation in deviations.items()
        for case in cases(f"{origin}-a", origin, deviation) + cases(f"{origin}-b", origin, 2)
    ]
    widths = evidence("widths").fitted_widths(listed)["above"]
    expected = {"measured": 0.05, "datasheet": 0.3, "per_doubling": math.sqrt(0.13**2 - 0.05**2)}
    for name, deviation in expected.items():
        assert widths[name] == pytest.approx(1.96 * deviation, rel=0.15)


def test_an_experiment_is_fitted_and_judged_through_its_files(evidence, tmp_path):
    def runs(settings, factor):
        keys = "strategy.workers", "workload.let.batch", "seconds"
        return [dict(zip(keys, (*at, factor * true_seconds(*at)), strict=True)) for at in settings]

    (scenario := tmp_path / "job.yaml").write_text(to_yaml(job()))
    judged = runs([(16, 8), (32, 8), (16, 8)], 2)
    experiment = evidence("experiment").Experiment(
        "job", scenario, judged, [1, 2, 3], fitted=runs(SETTINGS, 1), free=KEYS
    )
    evidence("judging").prepare(experiment, tmp_path / "out")
    found = evidence("judging").judge(experiment, tmp_path / "out")
    errors = [evidence("cases").Case.of_run("set", run).error for run in found]
    assert errors == pytest.approx([-0.5] * 3, abs=1e-3)
    assert [run["baseline_seconds"] for run in found] == [1, 2, 3]
