import contextlib
import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import cluster, lda, steps

import simmodel
from simmodel import InputError
from simmodel.spec.loading import load_scenario
from simmodel.spec.studies import parse_variations
from simmodel.spec.yaml_files import to_yaml

SCENARIO = """\
version: 1
cluster:
  nodes:
    - {name: node, count: 3}
  network:
    kind: graph
    bandwidth: 1 Gbit/s
    links:
      - {between: ["node[0-2]", s1]}
workload:
  kind: lda
  shape: {documents: 1e3, vocabulary: 500, tokens: 5e4}
  topics: 16
strategy:
  model: C
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("topics", "topcs", "13: workload.topcs: unknown key; did you mean 'topics'?"),
        ("1 Gbit/s", "1000", "7: cluster.network.bandwidth: 1000 needs a unit"),
        ("  topics: 16\n", "", "10: workload.topics: this is missing"),
        ("topics: 16", "topics: 0", "13: workload.topics: found 0, expected"),
        ("topics: 16", "topics: 16\n  topics: 8", "14: workload.topics: this key is repeated"),
        ("kind: lda", "kind: lad", "11: workload.kind: found 'lad', expected one of"),
        ("kind: graph", "kind: mesh", "6: cluster.network.kind: found 'mesh', expected 'star'"),
        ("model: C", "model: E", "15: strategy.model: found 'E', expected A, B, C or D"),
        ("model: C", "workers: 4", "15: strategy.workers: 4 workers at 1 per node need 4 nodes"),
        ("[0-2]", "[0-1]", "8: cluster.network.links: node2 is unreachable from node0"),
        (
            "shape: {documents: 1e3, vocabulary: 500, tokens: 5e4}",
            "data: no.txt",
            "12: workload.data: there is no file",
        ),
        ("version: 1", "version: 2", "1: version: found 2, and this simmodel reads version 1"),
        ("  topics", "\ttopics", "13: not valid YAML: found a tab"),
        ("count: 3}", "count: 3", "5: not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_key(tmp_path, old, new, message):
    (path := tmp_path / "job.yaml").write_text(SCENARIO.replace(old, new))
    with pytest.raises(InputError) as error:
        simmodel.simulate(path)
    assert str(error.value).startswith(f"{path}:{message}")


def test_a_fault_in_a_named_cluster_has_that_files_line(tmp_path):
    (tmp_path / "site.yaml").write_text("nodes:\n  - count: 2\n    memory: 64\n")
    (tmp_path / "job.yaml").write_text(to_yaml(lda("B", 2, "site.yaml")))
    with pytest.raises(InputError, match=r"site.yaml:3: cluster.nodes.0.memory: 64 needs a unit"):
        simmodel.simulate(tmp_path / "job.yaml")


def test_data_is_found_beside_the_scenario(tmp_path, corpus):
    (tmp_path / "beside.txt").write_bytes(corpus.read_bytes())
    (tmp_path / "job.yaml").write_text(to_yaml(lda("B", 2, data="beside.txt")))
    assert load_scenario(tmp_path / "job.yaml").scenario.workload.data == str(
        tmp_path / "beside.txt"
    )


def test_overrides_reach_into_a_named_cluster_and_win_over_an_option():
    overrides = {
        "cluster.nodes.0.count": 64,
        "cluster.network.uplink": "1 GB/s",
        "option": "fast-net",
    }
    loaded = load_scenario("lda-cluster", overrides).scenario.cluster
    assert (loaded.nodes[0].count, loaded.network.uplink, loaded.network.bandwidth) == (
        64,
        1e9,
        12.5e9,
    )


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("cluster.nodes.4.count", "cluster.nodes is a list of 1"),
        ("workload.topics.many", "workload.topics is 32"),
        ("stratgy.workers", "did you mean 'strategy'"),
        ("option", "has no option '2'"),
    ],
)
def test_a_wrong_override_names_its_flag(key, message):
    with pytest.raises(InputError, match=f"--set {key}: .*{message}"):
        load_scenario("lda", {key: 2})


def test_aliases_that_multiply_are_refused(tmp_path):
    (path := tmp_path / "job.yaml").write_text("a: &a [*a]\n")
    with pytest.raises(InputError, match="counting aliases"):
        load_scenario(path)


def test_ranges_count_or_multiply():
    found = parse_variations(["a=2..16x2,100", "b=1..7+3", "c=B,10 Gbit/s"])
    assert found == {"a": [2, 4, 8, 16, 100], "b": [1, 4, 7], "c": ["B", "10 Gbit/s"]}


def paths(value, key=()):
    yield key
    if isinstance(value, dict | list):
        for name in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[name], (*key, name))


STARTS = [
    simmodel.estimate(scenario).scenario
    for scenario in (
        lda(
            "C",
            4,
            cluster(4, kind="fat-tree", nodes_per_switch=2)
            | {"stragglers": [{"count": 1, "slowdown": 2}]},
        ),
        steps(
            cluster(4, kind="torus"), {"compute": "1 s"}, {"reduce": "1 MB", "group": {"size": 2}}
        ),
        "incast",
    )
]
ODD = [
    None,
    True,
    -1,
    0,
    3,
    0.5,
    "",
    "x",
    "0 s",
    "0 B",
    "1 TB",
    "200%",
    [],
    [1],
    {},
    {"a": 1},
    "node9",
    float("inf"),
]


@given(st.data())
@settings(max_examples=600)
def test_any_one_odd_value_gives_a_result_or_a_clean_error(data):
    scenario = copy.deepcopy(data.draw(st.sampled_from(STARTS)))
    *parents, last = data.draw(st.sampled_from(list(paths(scenario))[1:]))
    holder = scenario
    for name in parents:
        holder = holder[name]
    holder[last] = data.draw(st.sampled_from(ODD))
    with contextlib.suppress(InputError):
        assert 0 <= simmodel.simulate(scenario).seconds < float("inf")
        assert 0 <= simmodel.estimate(scenario).seconds < float("inf")


@pytest.mark.parametrize("iterations", [0, "ten", 1e9])
def test_the_kind_steps_is_not_mistaken_for_its_key(iterations):
    with pytest.raises(InputError, match=r"workload\.iterations: found"):
        load_scenario(steps("local", "barrier", iterations=iterations))


def test_a_path_may_number_the_only_group_of_nodes_though_the_file_gives_no_list():
    scenario = steps({"nodes": {"count": 2}, "network": {"bandwidth": "1 GB/s"}}, {"shift": "1 MB"})
    for key in ("cluster.nodes.0.count", "cluster.nodes.count"):
        assert load_scenario(scenario, {key: 5}).scenario.cluster.nodes[0].count == 5


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        ("topics", 8, "did you mean workload.topics"),
        ("strategy.iterations", 8, "did you mean workload.iterations"),
        ("workload.iters", 8, "did you mean 'iterations'"),
        ("workload", {"knid": "lda"}, "'knid' should be 'kind'"),
        ("cluster.network.bandwidth", "10.000 Mbit/s", "write 10 or 10000"),
    ],
)
def test_a_slip_is_told_what_was_probably_meant(key, value, hint):
    with pytest.raises(InputError, match=hint):
        load_scenario(lda("B", 2, cluster(2)), {key: value})
