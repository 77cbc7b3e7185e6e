"""Factorizations on each kind of device, against the processor."""

import numpy as np
import pytest
from accelerated import KINDS, device_or_skip
from factor_scenes import SHAPE, assert_same_model, nmf, ntf, on_disk
from scenes import cluster

import simmodel
from simmodel import InputError
from simmodel.workloads.factors import device as on_device

RANK = 35
FACTOR_BYTES = (SHAPE["rows"] + SHAPE["columns"]) * RANK * 4
QUARTER = {"device_memory": f"{FACTOR_BYTES // 4} B"}


@pytest.fixture(params=KINDS)
def kind(request):
    device_or_skip(request.param)
    return request.param


def with_gpus(count, **accelerator):
    described = cluster(count)
    described["nodes"][0]["accelerator"] = {"profile": "a100"} | accelerator
    return described


def copies(result):
    return [(worker.bytes_to_device, worker.bytes_from_device) for worker in result.workers]


@pytest.fixture(scope="module")
def sparse_file(tmp_path_factory):
    from scipy import sparse

    path = tmp_path_factory.mktemp("matrix") / "m.npz"
    sparse.save_npz(path, sparse.random_array((150, 211), density=0.1, rng=0, format="csr"))
    return str(path)


@pytest.mark.parametrize(
    ("workers", "strategy"),
    [
        (1, {}),
        (1, QUARTER),
        (1, {"device_memory": "150 kB"}),
        (1, on_disk("120 kB", device_memory="30 kB")),
        (3, {"encoding": "sparse"}),
        (3, {"device_memory": "14 kB"}),
        (2, {"scheme": 1}),
        (3, {"scheme": 2}),
        (4, {"scheme": "grid"}),
        (4, {"scheme": "grid", "device_memory": "14 kB"}),
    ],
)
def test_a_device_gives_the_processors_factors_and_copies_the_predicted_bytes(
    kind, sparse_file, workers, strategy
):
    job = {"data": sparse_file, "rank": RANK, "evaluate_every": 2}
    scenario = nmf(workers, with_gpus(4), strategy | {"device": kind}, **job)
    measured, reference = simmodel.run(scenario), simmodel.run(nmf(**job))
    assert_same_model(measured, reference)
    twin = simmodel.simulate(scenario, numerics=True)
    assert_same_model(twin, reference)
    for predicted in (simmodel.simulate(scenario), twin):
        assert copies(predicted) == copies(measured)
        assert predicted.fits


@pytest.mark.parametrize("solver", ["mu", "hals", "als"])
@pytest.mark.parametrize("strategy", [{}, {"device_memory": "5 kB"}])
def test_a_tensor_has_the_processors_factors(kind, solver, strategy):
    job = {"solver": solver, "rank": 6, "precision": "float64"}
    measured = simmodel.run(ntf(2, strategy=strategy | {"device": kind}, **job))
    assert_same_model(measured, simmodel.run(ntf(**job)), tolerance=1e-8)


@pytest.mark.parametrize(("workers", "strategy"), [(1, {}), (4, {"scheme": "grid"}), (1, QUARTER)])
def test_a_dense_matrix_has_the_processors_factors(kind, workers, strategy):
    job = {"shape": {"rows": 1100, "columns": 21}, "rank": 5, "solver": "hals"}
    measured = simmodel.run(nmf(workers, strategy=strategy | {"device": kind}, **job))
    assert_same_model(measured, simmodel.run(nmf(**job)), tolerance=2e-3)


def test_two_mpi_ranks_factorize_under_scheme_3(kind):
    measured = simmodel.run(nmf(2, strategy={"device": kind}), executor="mpi")
    assert_same_model(measured, simmodel.run(nmf()))


class Library:
    """NumPy behind the interface of a device's own library."""

    def __init__(self, device):
        self.device, self.calls = device, set()

    def fetched(self, buffer, dtype):
        self.device.download(array := np.empty(buffer.size_bytes // 4, dtype), buffer)
        return array

    def view(self, matrix, dtype):
        flat = self.fetched(matrix.buffer, dtype)[matrix.first :]
        strides = 4 * matrix.down, 4 * matrix.along
        return np.lib.stride_tricks.as_strided(flat, (matrix.rows, matrix.columns), strides)

    def dense_product(self, left, right, out, dtype):
        self.calls.add("dense")
        product = self.view(left, dtype) @ self.view(right, dtype)
        self.device.upload(out.buffer, product, 4 * out.first)

    def sparse_product(self, left, right, out, dtype):
        self.calls.add(left.compressed)
        rows = self.fetched(left.rows, np.int32)
        rows = np.repeat(np.arange(out.rows), np.diff(rows)) if left.compressed else rows
        columns, values = self.fetched(left.columns, np.int32), self.fetched(left.values, dtype)
        total = (
            np.zeros((out.rows, out.columns), dtype) if left.compressed else self.view(out, dtype)
        )
        terms = values[: left.entries, None] * self.view(right, dtype)[columns[: left.entries]]
        np.add.at(total, rows[: left.entries], terms)
        self.device.upload(out.buffer, total, 4 * out.first)


@pytest.mark.parametrize("strategy", [{}, QUARTER])
@pytest.mark.parametrize("library", [False, True])
def test_a_gpus_form_of_the_steps_gives_the_same_factors(monkeypatch, strategy, library):
    """One column for each work-item, and products through a library."""
    device_or_skip("opencl")
    begin, libraries = on_device.DeviceKernels.__init__, []

    def as_on_a_gpu(self, device, problem):
        libraries.append(Library(device))
        device.algebra = libraries[-1] if library else None
        begin(self, device, problem, span=1)

    monkeypatch.setattr(on_device.DeviceKernels, "__init__", as_on_a_gpu)
    measured = simmodel.run(nmf(strategy=strategy | {"device": "opencl"}, rank=RANK))
    assert_same_model(measured, simmodel.run(nmf(rank=RANK)))
    assert libraries[-1].calls == ({"dense", not strategy} if library else set())


def test_state_stays_where_it_fits_and_else_the_dense_operand_goes_up_once_a_step():
    shape, rank = {"rows": 10**6, "columns": 2 * 10**6, "nonzeros": 10**6}, 100
    factors, square = 3 * 10**6 * rank * 4, rank**2 * 4

    def copied(memory):
        on = with_gpus(1, memory=memory)
        return copies(
            simmodel.simulate(nmf(1, on, {"device": "cuda"}, shape=shape, rank=rank, iterations=1))
        )[0]

    assert copied("40 GB") == (2 * square, 2 * square)
    # Up: B for the product and for its Gram matrix, then A and C. Down: C, then A.
    assert copied("300 MB") == pytest.approx((4 * factors, 2 * factors), rel=1e-3)


def test_the_papers_gpu_takes_the_wikipedia_matrix_in_blocks():
    changes = {"strategy.device": "cuda", "workload.iterations": 1}
    simulated = simmodel.simulate("wikipedia-distributed", overrides=changes)
    assert simulated.fits
    estimated = simmodel.estimate("wikipedia-distributed", overrides=changes)
    assert estimated.seconds == pytest.approx(simulated.seconds, rel=0.02)


def test_too_little_device_memory_is_refused_with_enough():
    def under(memory):
        return simmodel.simulate(nmf(1, with_gpus(1), {"device": "cuda", "device_memory": memory}))

    with pytest.raises(InputError, match="must fit on the device") as refusal:
        under("1 kB")
    assert under(str(refusal.value).partition("takes ")[2].partition(";")[0]).fits
