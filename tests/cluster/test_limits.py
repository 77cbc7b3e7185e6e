"""A few characters can ask for billions of things. They are counted before any is made."""

import pytest
from scenes import steps

import simmodel
from simmodel import InputError
from simmodel.spec.cluster import count_hosts, expand_hosts

MILLION = ",".join(f"{letter}[1-100000]" for letter in "abcdefghij")
RATE = {"bandwidth": "1 GB/s"}


def test_blanks_in_a_host_list_are_no_part_of_a_name():
    assert expand_hosts(hosts := "a[1 - 2, 4], b ,c") == ["a1", "a2", "a4", "b", "c"]
    assert count_hosts(hosts) == 5


@pytest.mark.parametrize(
    ("nodes", "network", "strategy", "message"),
    [
        ([{"hosts": "n[0-999]x[0-9999]"}], {}, {}, "hosts: .* more than 1,048,576 names"),
        ([{"hosts": "n[0-200000]"}], {}, {}, "one pattern may expand to 100,000"),
        ([{"hosts": "n" * 256 + "[0-9]"}], {}, {}, "over 255 characters"),
        ([{"hosts": MILLION}] * 2, {}, {}, "nodes.1: a cluster may have 1,048,576 nodes"),
        ([{"hosts": "a b"}], {}, {}, "separate the names with commas"),
        ([{"count": 2}], {}, {"workers_per_node": 2**20}, "makes 2,097,152 workers"),
        ([{"count": 2}], {}, {"placement": [MILLION] * 2}, "makes 2,000,000 workers"),
        (
            [{"count": 2}],
            {"kind": "graph", "links": [{"between": [MILLION, "s[1-2]"]}] * 2},
            {},
            "links: this network needs 4,000,000 cables",
        ),
        (
            [{"count": 2**20}],
            {"kind": "fat-tree", "oversubscription": 0.25, "switches_per_pod": 2},
            {},
            "needs 9,437,184 cables",
        ),
        ([{"count": 2}], {"kind": "dragonfly", "switches_per_group": 10**5}, {}, "cables"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cluster_past_a_limit_is_refused(nodes, network, strategy, message):
    scenario = steps({"nodes": nodes, "network": RATE | network}, "barrier", strategy=strategy)
    with pytest.raises(InputError, match=message):
        simmodel.estimate(scenario)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"SwitchName=a Nodes={MILLION}\nSwitchName=b Nodes={MILLION}\n", ":2: a file may list"),
        ("n\n" * (2**20 + 1), "1,048,576 lines"),
        ("<graphml>" + "<a/>" * 2**20, "1,048,576 elements"),
        (
            '<platform version="4">' + '\n<cluster radical="1-600000"/>' * 2 + "</platform>",
            ":3: a cluster may have",
        ),
    ],
    ids=["slurm", "lines", "elements", "simgrid"],
)
def test_an_import_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "site").write_text(text)
    with pytest.raises(InputError, match=message):
        simmodel.import_cluster(tmp_path / "site")
