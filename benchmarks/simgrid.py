"""Messages simulated a second, beside SimGrid's C++ interface. Needs g++ and libsimgrid-dev.

SimGrid is timed for its engine's run alone, and simmodel for all of `simulate` but its what-ifs.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from simmodel.api.predict import simulate_loaded
from simmodel.spec.loading import load_scenario
from simmodel.spec.seeds import derived_seed

# Plain max-min sharing, with none of SimGrid's corrections for TCP.
SETTINGS = (
    "network/model:CM02",
    "network/bandwidth-factor:1",
    "network/latency-factor:1",
    "network/crosstraffic:0",
    "network/TCP-gamma:0",
    "network/weight-S:0",
    "maxmin/precision:1e-9",
    "surf/precision:1e-12",
)
CASES = [
    ("shift", 256, 256, 0.0),
    ("shift", 256, 256, 0.1),
    ("shift", 1024, 1024, 0.1),
    ("alltoall", 128, 32, 0.0),
    ("alltoall", 128, 32, 0.1),
]
REPEATS = 5


def scenario(kind, hosts, rounds, jitter):
    network = {"kind": "star", "bandwidth": "1 Gbit/s", "link_latency": "50 us"}
    exchange = {"shift": "1 MB"}
    if kind == "alltoall":
        network |= {"kind": "tree", "nodes_per_switch": 16, "uplink": "4 Gbit/s"}
        exchange = {"alltoall": f"{hosts} MB", "algorithm": "pairwise"}
    steps = [exchange, {"compute": "10 ms", "jitter": jitter}]
    return {
        "cluster": {"nodes": [{"count": hosts}], "network": network},
        "workload": {"kind": "steps", "iterations": rounds, "steps": steps},
        "simulation": {"extrapolate": False},
    }


def ours(*case):
    """One call can be over in 20 ms, so it is repeated for about as long as SimGrid's run takes."""
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < 0.5:
        result, calls = simulate_loaded(load_scenario(scenario(*case)), what_ifs=False), calls + 1
    return result.seconds, (time.perf_counter() - began) / calls


def theirs(program, *case):
    command = [program, *map(str, case), str(derived_seed(0, "step jitter"))]
    command += [f"--cfg={setting}" for setting in SETTINGS]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return tuple(map(float, output.split()))


def main():
    with tempfile.TemporaryDirectory() as folder:
        program, source = f"{folder}/peer", Path(__file__).with_name("simgrid_peer.cpp")
        subprocess.run(["g++", "-O2", "-std=c++17", source, "-o", program, "-lsimgrid"], check=True)
        ours("shift", 2, 2, 0.1)
        print("| job | hosts | jitter | simulated s | SimGrid's | messages/s | SimGrid's | ratio |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for case in CASES:
            kind, hosts, rounds, jitter = case
            pairs = [(ours(*case), theirs(program, *case)) for _ in range(REPEATS)]
            messages = hosts * rounds * (hosts - 1 if kind == "alltoall" else 1)
            mine, peer = (
                messages / statistics.median(p[side][1] for p in pairs) for side in (0, 1)
            )
            times = " | ".join(f"{seconds:.5f}" for seconds, _ in pairs[0])
            rates = f"{mine:,.0f} | {peer:,.0f} | {mine / peer:.1f}"
            print(f"| {kind} | {hosts:,} | {jitter:.0%} | {times} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
