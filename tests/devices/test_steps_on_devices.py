"""Real runs of steps that state their FLOP and bytes. CUDA's half runs wherever there is a GPU."""

from dataclasses import replace

import numpy as np
import pytest
from accelerated import KINDS, device_or_skip
from scenes import steps
from threadpoolctl import threadpool_info

import simmodel
from simmodel import InputError
from simmodel.program import products
from simmodel.program.products import DeviceMultiplier, MatrixWork, products_for

ROWS, SIDE = 5, 37


def one_product(item_bytes, in_16_bits=False):
    flops, size = 2.0 * ROWS * SIDE**2, item_bytes * (SIDE**2 + 2.0 * ROWS * SIDE)
    return MatrixWork(np.array([0]), np.array([flops]), np.array([size]), in_16_bits, 0.0)


def check_product(multiplier, dtype, tolerance):
    left, right, out = (np.empty((rows, SIDE), dtype) for rows in (ROWS, SIDE, ROWS))
    for array, buffer in zip((left, right, out), multiplier.operands[np.dtype(dtype)], strict=True):
        multiplier.device.download(array, buffer)
    assert np.abs(out).max() > 1
    assert out == pytest.approx(left.astype(float) @ right.astype(float), abs=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("processor", ["cpu", "gpu"])
def test_a_device_computes_the_product_of_the_stated_size(kind, processor):
    device, work = device_or_skip(kind), one_product(4)
    device.info = replace(device.info, processor=processor)
    (multiplier := DeviceMultiplier([work], 0, 0, device, 100_000)).run(work)
    check_product(multiplier, np.float32, 1e-4)
    assert device.held_bytes == 100_000


def test_cuda_multiplies_in_16_bits():
    work = one_product(2, in_16_bits=True)
    (multiplier := DeviceMultiplier([work], 0, 0, device_or_skip("cuda"), 0)).run(work)
    check_product(multiplier, np.float16, 0.05)


def test_products_do_the_stated_work_within_their_largest_side():
    draw = np.random.default_rng(0)
    for _ in range(500):
        side = int(10 ** draw.uniform(2, 4.5))
        rows = int(draw.integers(side // 4, side))
        flops, items = 2.0 * rows * side**2, side**2 + 2.0 * rows * side
        repeats, m, k, columns = products_for(flops, items, 4096)
        assert m <= k == columns <= 4096
        assert repeats * 2 * m * k**2 == pytest.approx(flops, rel=0.01)
        if side <= 4096:
            assert repeats * (k**2 + 2 * m * k) == pytest.approx(items, rel=0.04)


@pytest.mark.parametrize("flops", [0, 1e6, 3e11])
def test_work_that_memory_limits_goes_through_all_its_numbers(flops):
    repeats, m, k, _ = products_for(flops, 1e10, 4096)
    assert repeats * (k**2 + 2 * m * k) == pytest.approx(1e10, rel=0.01)
    assert repeats * 2 * m * k**2 == pytest.approx(max(flops, 2e10), rel=0.05)
    assert products_for(0, 0, 4096).repeats == 0


def recorded(monkeypatch, multiplier):
    """Return a list that gets the FLOP and the BLAS threads of each call."""
    calls, multiply = [], multiplier.multiply

    def record(self, each, dtype):
        multiply(self, each, dtype)
        threads = max(pool["num_threads"] for pool in threadpool_info())
        calls.append((each.flops, threads))

    monkeypatch.setattr(multiplier, "multiply", record)
    return calls


@pytest.mark.parametrize("kind", ["cpu", *KINDS])
def test_a_run_executes_each_workers_operations(kind, monkeypatch):
    if kind != "cpu":
        device_or_skip(kind)
    multiplier = products.HostMultiplier if kind == "cpu" else DeviceMultiplier
    calls = recorded(monkeypatch, multiplier)
    listed = {"compute": {"flops": "2 MFLOP * (1 + 7 * worker)"}}, {"allreduce": "1 kB"}
    scenario = steps("local", *listed, iterations=2, strategy={"workers": 2, "device": kind})
    result = simmodel.run(scenario, executor="threads")
    assert sorted(flops for flops, _ in calls if flops > 1e6) == [2e6, 2e6, 16e6, 16e6]
    assert all(worker.bytes_sent >= 1000 for worker in result.workers)
    assert any("through the hosts' memory" in note for note in result.notes) == (kind != "cpu")


@pytest.mark.parametrize("threads", [1, 2])
def test_blas_gets_the_workers_threads_for_the_run_alone(threads, monkeypatch):
    calls, before = recorded(monkeypatch, products.HostMultiplier), threadpool_info()
    strategy = {"workers": 1, "threads": threads}
    simmodel.run(steps("local", {"compute": {"flops": 1e6}}, strategy=strategy), executor="threads")
    assert calls[-1][1] == threads
    assert threadpool_info()[: len(before)] == before


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_that_outgrows_the_device_is_refused_before_it_starts(kind):
    device_or_skip(kind)
    strategy = {"workers": 1, "device": kind, "device_memory": "1 MB"}
    scenario = steps("local", {"compute": "1 ms"}, strategy=strategy)
    with pytest.raises(InputError, match="needs 3 MB and has 1 MB"):
        simmodel.run(scenario, overrides={"workload.memory": "3 MB"})
