"""Costs that are known by arithmetic come back from their timings."""

import numpy as np
import pytest

from simmodel.calibration.kernels import Trial, fit_kernels
from simmodel.calibration.messages import Burst, OneWay, fit_between, fit_within, measured_bandwidth
from simmodel.calibration.probe import Samples, typical
from simmodel.cost.kernels import rates_from
from simmodel.cost.machine import MessageCosts
from simmodel.program.executor import find_executor
from simmodel.program.kernels import Kernel
from simmodel.spec.units import parse_share

SIZES = (0, 256, 8000, 8001, 2**17, 2**20)


def test_known_kernel_costs_are_recovered_and_interpolated():
    def seconds(width, amount, rows):
        return 2e-6 + amount * (10 + width) * 1e-9 + rows * width * 3e-9

    timings = {
        Trial(Kernel("k", width, 1000), *work): seconds(width, *work)
        for width in (16, 64)
        for work in ((0, 0), (1e5, 100), (1e4, 5000))
    }
    timings[Trial(Kernel("k", 16, 1000), 1e5, 100, crowded=True)] = 1.2 * seconds(16, 1e5, 100)
    curve = fit_kernels(Samples(timings.items()))["k"]
    assert curve.crowding == 1.2
    for width in (16, 40, 256):
        assert rates_from(curve, width, 5000).seconds(777, 55, busy=0) == pytest.approx(
            seconds(width, 777, 55), rel=1e-3
        )


def messages(one_way, far):
    return Samples([*((OneWay(far, size), one_way(size)) for size in SIZES), (Burst(far), 6e-6)])


def test_known_message_costs_are_recovered_on_both_sides_of_the_eager_limit():
    def one_way(size):
        return 10e-6 + size / 1e9 + 5e-6 * (size > 8000)

    costs = MessageCosts(fit_within(messages(one_way, False), find_executor("mpi")))
    for size in (0, 500, 20_000, 10**7):
        processor, delay, _ = costs.of(size)
        assert (2 * processor + delay, delay) == pytest.approx((one_way(size), 4e-6), rel=1e-3)


def test_between_nodes_the_fit_is_what_the_stated_link_leaves_unexplained():
    """A link of 1 GB/s and 4 µs, of which small messages get a half and large ones 90%."""

    def one_way(size):
        return 20e-6 + (size / 0.5e9 if size <= 8000 else 30e-6 + size / 0.9e9)

    samples = messages(one_way, True)
    channel = fit_between(samples, find_executor("mpi"), 4e-6, 1e9)
    assert measured_bandwidth(samples) == pytest.approx(0.9e9)
    assert [entry.efficiency for entry in channel.ranges] == pytest.approx([0.5, 0.5, 0.9, 0.9])
    assert channel.largest == 2**20
    for size in (0, 500, 20_000, 10**7):
        processor, delay, carried = MessageCosts(channel).of(size)
        assert 2 * processor + delay + 4e-6 + carried / 1e9 == pytest.approx(one_way(size), 1e-3)


def test_what_is_typical_ignores_an_outlier():
    assert typical([1, 2, 4, 1000]) == 3


def test_the_uncertainty_holds_one_more_timing_about_19_times_in_20():
    draws, held = np.random.default_rng(0), []
    for _ in range(60):
        timings = np.exp(draws.normal(0, 0.1, (12, 4))) * np.arange(1, 13)[:, None]
        samples = Samples((key, value) for key, row in enumerate(timings) for value in row[:3])
        share = parse_share(samples.uncertainty(range(12)))
        held += [abs(np.log(row[3] / samples[key])) < share for key, row in enumerate(timings)]
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)
