"""Real runs of a network's operators: on the host, on each device, and on a mock GPU."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from accelerated import KINDS, device_or_skip
from mock_gpu import MockGpus

from simmodel.program.device import find_device
from simmodel.program.operators import Operator, Operators, Products
from simmodel.program.products import (
    DeviceMultiplier,
    HostMultiplier,
    MatrixWork,
    OperatorWork,
    operand_bytes,
)

FIRST = np.array([0])
SHAPES = [(5, 37, 19), (70, 3, 33), (9, 50, 1), (1, 1, 16), (2, 600, 450)]
"""Rows, inner and columns. The last right operand is longer than the pattern that fills it."""


def product(*sizes):
    return Operator("product", 0, Products(*sizes))


def work_of(*listed, bits=32, workers=FIRST, times=1):
    return OperatorWork(workers, Operators(listed, bits), times)


def read(multiplier, operand, shape, dtype):
    if isinstance(multiplier, HostMultiplier):
        return operand[: np.prod(shape)].reshape(shape)
    multiplier.device.download(array := np.empty(shape, dtype), operand)
    return array


def check_products(make_multiplier, bits, dtype, tolerance):
    works = [work_of(product(2, *shape), bits=bits) for shape in SHAPES]
    multiplier = make_multiplier(works)
    for work, (rows, inner, columns) in zip(works, SHAPES, strict=True):
        multiplier.run(work)
        shapes = (rows, inner), (inner, columns), (rows, columns)
        left, right, out = (
            read(multiplier, operand, shape, dtype)
            for operand, shape in zip(multiplier.operands[np.dtype(dtype)], shapes, strict=True)
        )
        assert 0.5 < np.abs(right).max() <= 1
        assert np.count_nonzero(right[-1]) > 0.9 * columns
        assert out == pytest.approx(left.astype(float) @ right.astype(float), abs=tolerance)


def executed(multiplier, work):
    """Return the products that a step asks for, in order."""
    calls = []
    multiplier.multiply = lambda products, dtype: calls.append(products)
    multiplier.run(work)
    return calls


@pytest.mark.parametrize("bits", [16, 32])
def test_the_host_computes_products_of_any_shape_in_single_precision(bits):
    check_products(lambda works: HostMultiplier(works, 0, 0, 1), bits, np.float32, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("processor", ["cpu", "gpu"])
def test_a_device_computes_products_of_any_shape(kind, processor):
    device = device_or_skip(kind)
    device.info = replace(device.info, processor=processor)
    check_products(lambda works: DeviceMultiplier(works, 0, 0, device, 0), 32, np.float32, 1e-4)


@pytest.mark.parametrize(
    ("bits", "dtype", "tolerance"), [(16, np.float16, 0.05), (32, np.float32, 1e-4)]
)
def test_cublas_computes_products_of_any_shape(bits, dtype, tolerance, monkeypatch):
    MockGpus(monkeypatch)
    device = find_device("cuda")
    check_products(lambda works: DeviceMultiplier(works, 0, 0, device, 0), bits, dtype, tolerance)


def test_a_device_launches_every_repeat_and_waits_once(monkeypatch):
    gpus, work = MockGpus(monkeypatch), work_of(product(3, 5, 7, 9), product(1, 4, 2, 6), times=2)
    multiplier, launched_at_waits = DeviceMultiplier([work], 0, 0, find_device("cuda"), 0), []
    gpus.products.clear()
    multiplier.device.finish = lambda: launched_at_waits.append(len(gpus.products))
    multiplier.run(work)
    # cuBLAS is column-major, so it sees the left operand transposed.
    assert [shape for _, shape, _ in gpus.products] == 2 * [(7, 5), (7, 5), (7, 5), (2, 4)]
    assert launched_at_waits == [8]


def test_only_the_stated_workers_execute_the_operators():
    work = work_of(product(3, 5, 7, 9), product(1, 4, 2, 6), workers=np.array([1, 3]), times=2)
    calls = [executed(HostMultiplier([work], worker, 0, 1), work) for worker in range(4)]
    assert calls == 2 * [[], 2 * [(3, 5, 7, 9), (1, 4, 2, 6)]]


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("items", [3e4, 2e6, 1e8])
def test_an_elementwise_operator_keeps_its_number_of_items_in_any_precision(items, bits):
    work = work_of(Operator("elementwise", items * bits / 8), bits=bits)
    (products,) = executed(HostMultiplier([work], 0, 0, 1), work)
    assert products.rows == 1
    # The side is rounded up, by less than 8.
    assert items <= products.items <= items * (1 + 8 / products.inner) ** 2


def test_each_operand_is_as_large_as_the_largest_that_its_worker_needs():
    works = [
        work_of(product(9, 100, 30, 2), product(1, 2, 40, 50)),
        work_of(product(1, 60, 1, 70), workers=np.array([0, 1])),
        MatrixWork(np.array([1]), np.array([2.0 * 10**3]), np.zeros(1), False, 0.0),
    ]
    for worker, items in enumerate([[100 * 30, 40 * 50, 60 * 70], [10**2, 10**2, 60 * 70]]):
        operands = HostMultiplier(works, worker, 0, 1).operands[np.dtype(np.float32)]
        assert [len(each) for each in operands] == items
        assert operand_bytes(works, worker, on_gpu=False) == 4 * sum(items)


@pytest.mark.parametrize("kind", ["cpu", *KINDS])
def test_large_operands_are_made_without_a_copy_on_the_host(kind):
    works, device = [work_of(product(1, 4000, 8, 4000))], kind != "cpu" and device_or_skip(kind)

    def make(works):
        return (
            DeviceMultiplier(works, 0, 0, device, 0) if device else HostMultiplier(works, 0, 0, 1)
        )

    make([work_of(product(1, 1, 1, 1))])  # it imports the libraries, and builds the kernel
    tracemalloc.start()
    make(works)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < (0 if device else 4 * 4000**2) + 8e6


def test_steps_that_share_their_operators_are_one_work():
    operators = Operators((product(1, 2, 3, 4),), 16)
    works = {OperatorWork(np.array([step % 2]), operators) for step in range(100)}
    assert sorted(work.workers.item() for work in works) == [0, 1]
    assert OperatorWork(FIRST, operators, times=2) not in works
    assert work_of(product(1, 2, 3, 5), bits=16) not in works
