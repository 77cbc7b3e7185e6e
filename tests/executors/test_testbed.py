"""Real MPI over TCP, between network namespaces that these tests make."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from host_programs import look_round
from hurrying import hurry
from scenes import BIN, Script, cluster, lda, steps

import simmodel
from simmodel.execution import testbed
from simmodel.execution.measurement import build_task, measured_result
from simmodel.job import resolve
from simmodel.program.executor import silent
from simmodel.spec.loading import load_scenario


@pytest.fixture(autouse=True, scope="module")
def namespaces():
    try:
        testbed.testbed_for(job(steps(cluster(2), "barrier")), None)
    except simmodel.InputError as error:
        pytest.skip(str(error))


def job(scenario):
    return resolve(load_scenario(scenario).scenario)


@pytest.mark.parametrize(
    ("network", "placement"),
    [
        ({"kind": "tree", "nodes_per_switch": 2, "uplink": "5 MB/s"}, ["node0", "node2", "node0"]),
        ({"kind": "ring"}, ["node0", "node1", "node3"]),
    ],
)
def test_each_link_carries_the_simulated_bytes_and_no_route_leads_out(network, placement):
    on, placed = cluster(4, **network), {"strategy": {"placement": placement}}
    scenario = steps(on, {"alltoall": "900 kB"}, {"shift": "200 kB"}, **placed)
    bed = testbed.testbed_for(job(scenario), None)
    task = build_task("case", job(scenario), bed)
    ran, seen = bed.execute([task, Script(look_round, 3)], silent)
    counted, simulated = (
        {(link.source, link.destination): link.bytes for link in result.links if link.bytes > 5000}
        for result in (measured_result(task, [ran], bed), simmodel.simulate(scenario))
    )
    assert counted == pytest.approx(simulated, rel=0.05)
    views = [seen.workers[worker].returned for worker in range(3)]
    hosts = len(set(placement))
    assert len({view[0] for view in views} - {Path("/proc/self/ns/net").readlink()}) == hosts
    for _, routes, classes in views:
        assert len(routes) == hosts - 1
        assert all(route.startswith("10.0.0.") and "/" not in route for route in routes)
        assert "rate 80Mbit ceil 80Mbit" in classes


def test_the_headers_of_small_messages_are_not_counted_as_their_bytes():
    placed = {"strategy": {"placement": ["node0", "node0", "node1"]}}
    scenario = steps(cluster(2), {"shift": "100 B", "repeat": 1000}, **placed)
    ran = simmodel.run(scenario, testbed=True)
    assert [link.bytes for link in ran.links] == pytest.approx([100_000] * 4, rel=0.03)


def test_a_validation_calibrates_the_bed_and_compares_its_counters(monkeypatch):
    hurry(monkeypatch)
    validation = simmodel.validate(
        lda("B", 2, cluster(2, link_latency="1 h"), topics=128), testbed=True
    )
    (case,) = validation.cases
    assert case.predicted_bytes == case.measured_bytes
    assert case.measured_bytes / 2 / 10e6 < case.predicted_seconds < 3600
    assert abs(case.parts["link_bytes"].error) < 0.05
    assert any("stated latency has no effect" in note for note in validation.notes)


def test_without_root_ctrl_c_leaves_no_process_file_or_interface(tmp_path):
    interfaces = socket.if_nameindex()
    as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)
    settings = ["--cluster=testbed", "--set=strategy.workers=2", "--set=workload.iterations=1e5"]
    line = [*as_user, BIN / "simmodel", "run", "ring-shift", "--testbed", *settings]
    with subprocess.Popen(line, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while process.poll() is None and not list(tmp_path.glob("*/readings")):
            time.sleep(0.05)
        assert process.poll() is None
        started = psutil.Process(process.pid).children(recursive=True)
        spaces = {Path(f"/proc/{child.pid}/ns/net").readlink() for child in started}
        process.send_signal(signal.SIGINT)
    alive = [child for child in psutil.wait_procs(started, 10)[1] if child.status() != "zombie"]
    assert len(spaces) == 3  # the launcher's, and a host's for each rank
    assert (alive, list(tmp_path.iterdir()), socket.if_nameindex()) == ([], [], interfaces)


@pytest.mark.parametrize(
    ("on", "given", "cause"),
    [
        ("local", {}, "no network to build"),
        (cluster(2), {"executor": "threads"}, "no other launcher or executor"),
        (cluster(40), {}, "32 hosts at most"),
        (cluster(2, background=[{"source": "node0", "destination": "node1"}]), {}, "background"),
    ],
)
def test_what_a_bed_cannot_be_is_refused(on, given, cause):
    with pytest.raises(simmodel.InputError, match=cause):
        simmodel.run(steps(on, "barrier"), testbed=True, **given)
