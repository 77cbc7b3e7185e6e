"""The time and memory to simulate and to plan one iteration of GPT-3 175B on 4,096 GPUs.

Each case is a whole command, with its start-up and its search for the bottleneck. The benchmark
exits with status 1 if one is over its limit.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCENARIO = {
    "cluster": "dgx-h100",
    "workload": {
        "kind": "transformer",
        "shape": {"layers": 96, "hidden": 12288, "heads": 96, "vocabulary": 51200},
        "sequence": 2048,
        "batch": 2048,
    },
    "strategy": {"device": "cuda", "workers": 4096, "workers_per_node": 8, "tensor": 8},
}
CLUSTER = "--set cluster.nodes.0.count=512"
LAYOUTS = (
    {"pipeline": 8},
    {"pipeline": 32},
    {"pipeline": 8, "interleave": 4, "zero": 1},
    {"pipeline": 16, "interleave": 6, "zero": 1},
    {"zero": 3},
)
PLANS = {
    "on 4,096 GPUs": "--set strategy.workers=4096",
    "on up to 4,096 GPUs": "",
    "on 4,096 GPUs, for 3e11 tokens": "--set strategy.workers=4096 --set workload.tokens=3e11",
}
MAX_SIMULATE_SECONDS, MAX_BYTES, MAX_PLAN_SECONDS = 10, 1e9, 60


def measured(*arguments: str) -> tuple[dict, float, float]:
    """Return a command's result, its seconds, and the peak memory of its largest process."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "simmodel", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    return json.loads(printed), time.perf_counter() - began, 1024 * usage.ru_maxrss


def main(path: Path) -> bool:
    path.write_text(json.dumps(SCENARIO))
    measured("simulate", "allreduce")  # it compiles the simulator, if nothing has yet
    passed = True
    print("| command | time | peak memory | result |\n|---|--:|--:|---|")
    for layout in LAYOUTS:
        flags = [part for key in layout for part in ("--set", f"strategy.{key}={layout[key]}")]
        result, seconds, peak = measured("simulate", str(path), *CLUSTER.split(), *flags)
        passed &= seconds < MAX_SIMULATE_SECONDS and peak < MAX_BYTES
        words = f"{result['seconds']:.2f} s, MFU {result['mfu']:.0%}"
        print(
            f"| simulate {layout} | {seconds:.1f} s | {peak / 1e9:.2f} GB | {words} |", flush=True
        )
    for name, flags in PLANS.items():
        plan, seconds, peak = measured("plan", str(path), *CLUSTER.split(), *flags.split())
        passed &= seconds < MAX_PLAN_SECONDS
        words = f"{plan['best']['seconds']:.2f} s with {plan['best']['strategy']}"
        print(f"| plan {name} | {seconds:.1f} s | {peak / 1e9:.2f} GB | {words} |")
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(Path(folder) / "gpt3.yaml") else "A command was over its limit.")
