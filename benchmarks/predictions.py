"""Check that a change to the code leaves the predictions as they were.

`record FILE` stores every number that `simulate`, `estimate` and the planner's lower bound give
for the bundled scenarios and for seeded random ones. `compare FILE`, on another commit, predicts
the same scenarios again and lists the numbers that moved.
"""

import argparse
import json
import math
import re
import sys
from pathlib import Path

import simmodel
from simmodel.job import resolve
from simmodel.planning.points import least_seconds
from simmodel.spec.loading import load_scenario

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_scenarios import JOBS, scenario

FIRST_SEED = 40_000
TOLERANCE = 1e-9


def numbers(value, path=""):
    """Yield each number in a JSON value, with its dotted path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from numbers(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from numbers(item, f"{path}.{index}")
    elif isinstance(value, int | float):
        yield path, value


def predictions(source):
    found = {"bound": least_seconds(resolve(load_scenario(source).scenario))}
    for predict in (simmodel.simulate, simmodel.estimate):
        found[predict.__name__] = json.loads(predict(source).to_json())
    return dict(numbers(found))


def record(path, count):
    sources = {entry.name: entry.name for entry in simmodel.list_bundled().scenarios}
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        sources[f"{JOBS[seed % len(JOBS)]}-{seed}"] = scenario(seed)
    with path.open("w") as file:
        for name, source in sources.items():
            case = {"name": name, "source": source, "numbers": predictions(source)}
            print(json.dumps(case), file=file, flush=True)


def compare(path, pattern):
    cases = map(json.loads, path.read_text().splitlines())
    cases = [case for case in cases if re.search(pattern, case["name"])]
    changed = 0
    for case in cases:
        before, after = case["numbers"], predictions(case["source"])
        moved = [
            f"{key} {value:.10g} -> {after.get(key, math.nan):.10g}"
            for key, value in before.items()
            if not math.isclose(value, after.get(key, math.nan), rel_tol=TOLERANCE, abs_tol=1e-15)
        ]
        if moved:
            changed += 1
            print(f"{case['name']}: {len(moved)} moved: {'; '.join(moved[:4])}", flush=True)
    print(f"{len(cases) - changed} of {len(cases)} scenarios are unchanged to {TOLERANCE:g}.")
    return changed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--scenarios", type=int, default=360, help="how many random ones")
    parser.add_argument("--only", default="", help="compare the names that match this pattern")
    arguments = parser.parse_args()
    if arguments.action == "record":
        record(arguments.file, arguments.scenarios)
    elif compare(arguments.file, arguments.only):
        sys.exit(1)


if __name__ == "__main__":
    main()
