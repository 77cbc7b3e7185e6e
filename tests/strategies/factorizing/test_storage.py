import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
from factor_scenes import assert_same_model, nmf, on_disk
from scenes import cluster, command

import simmodel
from simmodel import InputError

GB = 1e9
WIDE = {"rows": 10**6, "columns": 10**6, "nonzeros": 10**6}


def with_disks(count, **disk):
    described = cluster(count, cores=2)
    described["nodes"][0]["disk"] = {"bandwidth": "100 MB/s"} | disk
    return described


def test_factors_of_four_times_the_limit_are_trained_within_it(tmp_path):
    ran = command("run", "nmf-disk", "--json", "--out", tmp_path)
    result = json.loads(ran.stdout)
    stored = simmodel.load_result(tmp_path)
    assert stored.model["W"].nbytes + stored.model["H"].nbytes > 4 * 19e6
    assert result["workers"][0]["peak_memory_bytes"] < 19e6
    in_memory = {"strategy.storage": "memory", "strategy.memory_limit": None}
    assert_same_model(stored, simmodel.run("nmf-disk", overrides=in_memory))


def test_saving_mapped_factors_does_not_load_them(tmp_path):
    script = """
import sys, numpy as np, pathlib, resource
from simmodel.spec.arrays import write_arrays
folder = pathlib.Path(sys.argv[1])
mapped = np.load(folder / "big.npy", mmap_mode="r")
before = resource.getrusage(0).ru_maxrss
with (folder / "out.npz").open("wb") as stream:
    write_arrays(stream, {"H": mapped.T})
print(resource.getrusage(0).ru_maxrss - before)
"""
    np.save(tmp_path / "big.npy", array := np.arange(16e6, dtype=np.float32).reshape(-1, 64))
    # A process inherits the peak of the one that forks it, so a small one goes between.
    line = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", script, tmp_path]
    assert int(subprocess.check_output(line)) * 1024 < array.nbytes / 4
    assert (np.load(tmp_path / "out.npz")["H"] == array.T).all()


@pytest.mark.parametrize("scheme", [2, 3])
def test_predicted_memory_is_within_15_percent_of_measured(scheme):
    shape = {"rows": 300000, "columns": 200000, "nonzeros": 10**6}
    scenario = nmf(2, strategy={"scheme": scheme}, shape=shape, rank=96, iterations=1)
    predicted, measured = simmodel.simulate(scenario), simmodel.run(scenario, executor="mpi")
    for one, other in zip(predicted.workers, measured.workers, strict=True):
        assert one.peak_memory_bytes == pytest.approx(other.peak_memory_bytes, rel=0.15)


def test_the_disk_takes_its_bytes_over_its_bandwidth_and_neighbours_share_it():
    def waited(workers_per_node, solver="compiled"):
        strategy = on_disk("40 MB", workers_per_node=workers_per_node)
        on = with_disks(2) | {"network": {"bandwidth": "1e6 GB/s", "within_node": fast}}
        scenario = nmf(2, on, strategy, shape=WIDE, rank=16, iterations=1)
        result = simmodel.simulate(scenario, overrides={"simulation.solver": solver})
        assert simmodel.estimate(scenario).seconds == pytest.approx(result.seconds, rel=0.01)
        worker = result.workers[0]
        return worker.wait_seconds / (worker.disk_bytes_read + worker.disk_bytes_written) * 100e6

    fast = {"bandwidth": "1e6 GB/s"}
    assert waited(1) == pytest.approx(1, rel=1e-3)
    assert waited(2) == pytest.approx(2, rel=0.01) == waited(2, "plain")


def test_a_disks_latency_is_paid_for_each_request():
    quick, slow = (
        simmodel.simulate(
            nmf(1, with_disks(1, latency=latency), on_disk("1 GB"), shape=WIDE, iterations=1)
        ).seconds
        for latency in ("0 s", "1 s")
    )
    # The data; then for each factor B twice, C written, A and C read, and A written.
    assert slow - quick == pytest.approx(1 + 2 * 6)


def test_a_limit_in_memory_narrows_the_products_or_does_not_fit():
    def under(limit):
        return simmodel.simulate(nmf(4, cluster(4), {"memory_limit": limit}, shape=WIDE, rank=64))

    free, tight, hopeless = under(None), under("270 MB"), under("100 MB")
    assert tight.fits
    assert tight.workers[0].peak_memory_bytes < free.workers[0].peak_memory_bytes
    assert tight.bytes_sent == free.bytes_sent
    assert not hopeless.fits
    assert "storage: disk" in hopeless.notes[0]


def test_too_low_a_limit_is_refused_with_one_that_works():
    with pytest.raises(InputError, match="needs a limit of") as refusal:
        simmodel.simulate(nmf(strategy=on_disk("1 MB"), shape=WIDE))
    enough = str(refusal.value).rpartition(" of ")[2]
    assert simmodel.simulate(nmf(strategy=on_disk(enough), shape=WIDE, iterations=1)).fits


@pytest.mark.parametrize("storage", ["disk", "memory"])
def test_a_full_disk_ends_the_run_and_damages_nothing(tmp_path, storage):
    """The system refuses to let a file grow past a limit, as it does on a full disk."""
    scratch, out = tmp_path / "scratch", tmp_path / "out"
    scratch.mkdir()
    simmodel.run(nmf(), out=out)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    ran = command(
        *("run", "nmf", "--out", out, "--force", "--set", f"strategy.storage={storage}"),
        *("--set", "workload.iterations=1"),
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 10**6, 2 * 10**6)),
    )
    assert ran.returncode == 1
    assert "set TMPDIR" in " ".join(ran.stderr.split())
    assert "Traceback" not in ran.stderr
    assert not list(scratch.iterdir())
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(("rank", "total"), [(100, 2.76), (200, 5.53), (300, 8.29)])
def test_table_1(rank, total):
    """Under scheme 1 the two nodes send exactly H and W."""
    changes = {"workload.rank": rank, "workload.iterations": 1, "strategy.scheme": 1}
    result = simmodel.simulate("wikipedia-distributed", overrides=changes | {"strategy.workers": 2})
    paper = {100: (1.79, 0.98), 200: (3.58, 1.95), 300: (5.37, 2.92)}[rank]
    assert [worker.bytes_sent / GB for worker in result.workers] == pytest.approx(paper, rel=0.01)
    assert result.bytes_sent / GB == pytest.approx(total, rel=0.01)


def test_table_2():
    local, shared = (simmodel.simulate(f"wikipedia-{where}") for where in ("local", "distributed"))
    train, metric = local.phases.train, local.phases.evaluate
    volumes = [train.disk_bytes_read / 100, train.disk_bytes_written / 100]
    volumes += [metric.disk_bytes_read, metric.disk_bytes_written]
    volumes += [shared.workers[1].bytes_received / 100, shared.workers[1].bytes_sent / 100]
    volumes += [shared.phases.evaluate.bytes / 4]
    paper = [34.44, 16.58, 13.66, 0, 6.22, 6.22, 6.22]
    assert np.divide(volumes, GB) == pytest.approx(paper, rel=0.01)

    def times(phase, count):
        return [phase.compute_seconds / count, (phase.seconds - phase.compute_seconds) / count]

    assert times(train, 100) == pytest.approx([58, 729], rel=0.05)
    assert times(shared.phases.train, 100) == pytest.approx([15, 287], rel=0.05)
    assert times(metric, 1) == pytest.approx([45865, 192], rel=0.05)
    assert times(shared.phases.evaluate, 1) == pytest.approx([11371, 280], rel=0.05)
    assert local.fits
    assert shared.fits


def test_a_mistyped_scratch_folder_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "nowhere"))
    with pytest.raises(InputError, match="TMPDIR"):
        simmodel.run(nmf(strategy=on_disk("1 MB")))


def test_null_gives_a_key_its_default_back():
    result = simmodel.estimate("nmf-disk", overrides={"strategy.storage": None})
    assert result.scenario["strategy"]["storage"] == "memory"
