"""Reading YAML, against ruamel.yaml called directly. The script fails above 1.5 times.

The library's default, round-trip loader is the one that gives line numbers, as ours does. Its safe
loader gives none, and is shown too. The three alternate, and each time is the least processor time
of its rounds.
"""

import sys
import tempfile
import time
from pathlib import Path

from ruamel.yaml import YAML

from simmodel.spec.bundled import bundled_files
from simmodel.spec.yaml_files import read_document, to_yaml

MOST_RATIO, ROUNDS = 1.5, 3


def imported_cluster(nodes):
    links = [{"between": [f"n{n}", f"s{n // 32}"], "bandwidth": "100 Gbit/s"} for n in range(nodes)]
    network = {"kind": "graph", "links": links}
    return to_yaml({"nodes": [{"hosts": f"n[0-{nodes - 1}]"}], "network": network})


def merged_groups(groups):
    first = "nodes:\n  - &first {name: first, count: 4, cores: 64, memory: 512 GB}\n"
    return first + "".join(f"  - {{<<: *first, name: rack{n}}}\n" for n in range(groups))


FILES = {
    "the bundled calibration": bundled_files("cluster")["reference"].read_text(),
    "an imported cluster of 2,000 cables": imported_cluster(2000),
    "1,000 groups of nodes with merge keys": merged_groups(1000),
}
READERS = (
    read_document,
    lambda path: YAML().load(path),
    lambda path: YAML(typ="safe", pure=True).load(path),
)


def seconds_of(read, path):
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main():
    print("| file | simmodel | round-trip loader | ratio | safe loader | ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    worst = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            rounds = []
            for number in range(ROUNDS):
                path = Path(folder, f"{number}.yaml")  # a new name, so that no cache answers
                path.write_text(text)
                rounds.append([seconds_of(read, path) for read in READERS])
            ours, *peers = map(min, zip(*rounds, strict=True))
            cells = (f"{peer:.3f} s | {ours / peer:.2f}" for peer in peers)
            print(f"| {name} | {ours:.3f} s | {' | '.join(cells)} |")
            worst = max(worst, ours / min(peers))
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
