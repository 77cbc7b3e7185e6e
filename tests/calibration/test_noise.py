"""Calibration on a busy machine. The probes run once, and their timings are then played back with
noise added, so nothing here depends on this machine's load."""

from collections import Counter
from dataclasses import replace
from importlib import import_module
from itertools import cycle

import pytest
from hurrying import hurry
from scenes import invoke

import simmodel
from simmodel.calibration.disk import DiskProbe
from simmodel.program.executor import find_executor, silent
from simmodel.spec.loading import load_cluster

STEADY, BUSY = (1, 1.05, 0.95), (1, 5, 2)
"""How much slower each round is, in turn."""
_recorded = {}


def is_sampler(probe):
    return getattr(probe, "kind", None) == "lda.gibbs"


def is_disk(probe):
    return isinstance(probe, DiskProbe)


class Playback:
    """An executor on which the `disturbed` probes are noisy for so many attempts."""

    def __init__(self, disturbed, attempts):
        self._real, self._disturbed, self._attempts = find_executor(None), disturbed, attempts
        self.runs = []

    def __getattr__(self, name):
        return getattr(self._real, name)

    def execute(self, probes, progress):
        if new := [probe for probe in dict.fromkeys(probes) if repr(probe) not in _recorded]:
            _recorded.update(zip(map(repr, new), self._real.execute(new, silent), strict=True))
        is_busy, tallies = len(self.runs) < self._attempts, []
        self.runs.append(Counter(probes))
        noise = {p: cycle(BUSY if is_busy and self._disturbed(p) else STEADY) for p in probes}
        for probe in probes:
            tally, factor = _recorded[repr(probe)], next(noise[probe])
            timings = {key: factor * each for key, each in tally.workers[0].returned.items()}
            tallies.append(replace(tally, workers={0: replace(tally.workers[0], returned=timings)}))
        return tallies


@pytest.fixture
def machine(monkeypatch):
    hurry(monkeypatch, repeats=3, accepts_noise=False)
    monkeypatch.setattr("simmodel.calibration.calibrate.with_remote_lock", lambda found, *_: found)

    def set_up(disturbed=lambda probe: True, attempts=0):
        driver, module = Playback(disturbed, attempts), "simmodel.calibration.calibrate"
        monkeypatch.setattr(import_module(module), "find_executor", lambda name: driver)
        return driver

    return set_up


def test_a_steady_machine_is_measured_once(machine, tmp_path):
    driver = machine()
    done = invoke("calibrate", "--out", tmp_path / "here.yaml")
    assert (done.returncode, len(driver.runs), set(driver.runs[0].values())) == (0, 1, {3})
    assert "noisy" not in done.stdout


def test_a_busy_spell_is_measured_again_and_leaves_no_trace(machine):
    machine()
    steady = simmodel.calibrate().calibration
    driver = machine(attempts=2)
    found = simmodel.calibrate().calibration
    assert [set(run.values()) for run in driver.runs] == [{3}, {6}, {9}]
    assert (found.loop, found.within_node.ranges) == (steady.loop, steady.within_node.ranges)
    for name, curve in steady.kernels.items():
        assert found.kernels[name].points == curve.points
        assert found.kernels[name].uncertainty <= curve.uncertainty


def test_a_cold_first_round_in_every_attempt_is_no_reason_to_refuse(machine, monkeypatch):
    monkeypatch.setitem(globals(), "BUSY", (2.5, *[1] * 8))
    driver = machine(attempts=3)
    assert simmodel.calibrate().calibration.noisy_measurements() == {}
    assert len(driver.runs) > 1


def test_steady_kernels_are_not_measured_again(machine):
    driver = machine(is_sampler, attempts=1)
    simmodel.calibrate()
    first, second = driver.runs
    assert any(map(is_sampler, second))
    others = [p for p in first if is_disk(p) or getattr(p, "kernel", "") == "factors.product"]
    assert len(others) >= 2
    assert not second.keys() & others


def test_figures_that_stay_noisy_are_refused_and_the_old_file_stays(machine, tmp_path):
    machine(is_sampler, attempts=3)
    (path := tmp_path / "here.yaml").write_text("an earlier calibration")
    done = invoke("calibrate", "--out", path, "--force")
    assert done.returncode == 1
    assert "too noisy after 3 attempts, so nothing was saved: lda.gibbs ±" in done.stderr
    assert "--force-noisy" in done.stderr
    assert path.read_text() == "an earlier calibration"


def test_forced_they_are_saved_and_that_is_said_first(machine, tmp_path):
    driver = machine(attempts=3)
    done = invoke("calibrate", "--out", path := tmp_path / "here.yaml", "--force-noisy")
    assert (done.returncode, len(driver.runs)) == (0, 3)
    assert done.stdout.startswith("Some figures are too noisy to trust")
    assert load_cluster(path)[0].calibration.kernels["lda.gibbs"].uncertainty > 1


def test_a_noisy_disk_alone_is_left_out(machine, tmp_path):
    driver = machine(is_disk, attempts=3)
    done = invoke("calibrate", "--out", path := tmp_path / "here.yaml")
    assert done.returncode == 0
    assert all(map(is_disk, driver.runs[-1]))
    assert load_cluster(path)[0].calibration.disk is None
    assert "The disk's timings were too noisy" in done.stdout
