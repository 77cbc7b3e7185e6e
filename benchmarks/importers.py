"""Time the reading of XML, GraphML and host lists against their libraries called directly.

    python benchmarks/importers.py

The library and simmodel alternate, and each figure is the least processor time of its repeats.
"Reading" is the library call with simmodel's limits and checks. "Whole import" also interprets
units and routes, and builds the cluster. The script fails if a ratio is above 1.5.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

import hostlist
import networkx as nx
from lxml import etree

from simmodel import import_cluster
from simmodel.cluster.importers.graphml import load_graph
from simmodel.cluster.importers.records import read_source, read_xml
from simmodel.spec.cluster import expand_hosts

NODES, PER_SWITCH, REPEATS, MOST_RATIO = 10_000, 20, 15, 1.5


def simgrid(path):
    lines = ['<platform version="4.1"><zone id="z" routing="Floyd"><router id="r"/>']
    for n in range(NODES):
        lines += [
            f'<host id="n{n}" speed="1Gf" core="16"/>',
            f'<link id="l{n}" bandwidth="10Gbps" latency="1us"/>',
            f'<route src="n{n}" dst="r"><link_ctn id="l{n}"/></route>',
        ]
    path.write_text("\n".join([*lines, "</zone></platform>"]))
    return lambda: etree.parse(path), lambda: read_xml(read_source(path), path, "platform")


def graphml(path):
    graph = nx.Graph()
    for n in range(NODES):
        graph.add_node(f"n{n}", kind="host", cores=16)
        graph.add_edge(f"n{n}", f"s{n // PER_SWITCH}", bandwidth="10 Gbit/s")
        graph.add_edge(f"s{n // PER_SWITCH}", "top", bandwidth="40 Gbit/s")
    nx.write_graphml(graph, path)
    return (
        lambda: nx.read_graphml(path, force_multigraph=True),
        lambda: load_graph(read_xml(read_source(path), path, "graphml")),
    )


def host_list(expression):
    def write(path):
        path.write_text(f"SwitchName=s Nodes={expression}\n")
        return lambda: hostlist.expand_hostlist(expression), lambda: expand_hosts(expression)

    return write


CASES = {
    "SimGrid XML": simgrid,
    "GraphML": graphml,
    "host list, one range": host_list(f"n[1-{NODES}]"),
    "host list, a range per rack": host_list(
        ",".join(f"r{rack}n[1-{PER_SWITCH}]" for rack in range(NODES // PER_SWITCH))
    ),
    "host list, every name written": host_list(",".join(f"n{n}" for n in range(NODES))),
}


def seconds(call):
    gc.collect()
    start = time.process_time()
    call()
    return time.process_time() - start


def main():
    print(f"| {NODES:,} nodes | library | reading | ratio | whole import |\n|---|--:|--:|--:|--:|")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "site")
        for name, write in CASES.items():
            calls = write(path)
            rounds = [list(map(seconds, calls)) for _ in range(REPEATS)]
            library, reading = (1e3 * min(times) for times in zip(*rounds, strict=True))
            whole = 1e3 * min(seconds(lambda: import_cluster(path)) for _ in range(2))
            ratios.append(ratio := reading / library)
            print(
                f"| {name} | {library:.1f} ms | {reading:.1f} ms | {ratio:.2f} | {whole:.0f} ms |"
            )
    return max(ratios) > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
