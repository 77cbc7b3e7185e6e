import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML
from scenes import BIN

from simmodel import InputError
from simmodel.cluster.nodes import Nodes
from simmodel.spec.cluster import expand_hosts
from simmodel.spec.loading import load_scenario
from simmodel.spec.studies import load_study
from simmodel.spec.yaml_files import parse_yaml

CLEAN = """\
cluster: {nodes: {count: 2}, network: {kind: ring, bandwidth: 2.5 Gbit/s}}
workload:
  kind: lda
  shape: {documents: 1000, vocabulary: 500, tokens: 1500000}
  topics: 16
  beta: 0.25
strategy: {encoding: sparse, threads: all}
options: {Fast: {seed: 1}}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, overrides=None):
        (tmp_path / "job.yaml").write_text(text)
        return load_scenario(tmp_path / "job.yaml", overrides).scenario

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("workload:\n  kind: lda", "Workload:\n  KIND: LDA"),
        ("kind: ring", "Kind: Ring"),
        ("sparse, threads: all", "SPARSE, Threads: All"),
        ("  topics: 16", "\N{NO-BREAK SPACE} topics:\N{NO-BREAK SPACE}16"),
        ("topics: 16", "topics:\t16\t# tabs\n\t"),
        ("0.25", "0,25"),
        ("0.25", "0,25  # a decimal comma, and a comment"),
        ("topics: 16", "topics: '16'"),
        ("topics: 16", "<<: {topics: 16, beta: 9}"),
        ("cluster:", "---\ncluster:"),
        ("2.5 Gbit/s", "'2,5 Gbit/s'"),
        ("1500000", "1 500 000"),
    ],
)
def test_a_scenario_as_people_type_it_is_the_clean_one(load, old, new):
    assert load(CLEAN.replace(old, new)) == load(CLEAN)


def test_an_override_finds_its_key_in_any_case_and_an_option_keeps_its_name(load):
    scenario = load(CLEAN.replace("topics", "Topics"), {"workload.TOPICS": 4, "option": "Fast"})
    assert (scenario.workload.topics, scenario.seed) == (4, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1500000", "1,500,000", ":4: workload.shape.tokens: the comma in '1,500' is ambiguous"),
        ("2.5 Gbit/s", "2,5 Gbit/s", ":1: cluster.network.bandwidth: the comma in '2,5 Gbit/s'"),
        ("kind: ring", "dimensions: [1,500, 2]", "dimensions: the comma in '1,500'"),
        ("kind: ring", "dimensions: [0,5, 1,5]", "dimensions: the comma in '0,5'"),
        ("kind: ring", "dimensions: [1 us, 1,5 ms]", "dimensions: the comma in '1,5'"),
        ("kind: ring", "dimensions: [10,000]", "dimensions: the comma in '10,000'"),
        ("topics: 16", "<<: {topics: 1, TOPICS: 2}", ":5: workload.<<.topics: this key is repe"),
        ("topics: 16", "<<: {topics: 1}\n  <<: {topics: 2}", ":6: workload.<<: this key is repe"),
        ("topics: 16", "<<: 16", ":5: not valid YAML: expected a mapping or list of mappings"),
        ("shape: {", "shape: !other {", ":4: workload.shape: tags such as !other are not read"),
        ("cluster:", "```yaml\ncluster:", ":1: not valid YAML: found a backtick"),
        ("options:", "---\noptions:", ":8: not valid YAML: this --- starts a second document"),
        ("topics: 16", "topics: 16.000", ":5: workload.topics: the point in '16.000' is ambiguous"),
        ("topics: 16", "topics: 16\n  Topics: 8", ":6: workload.topics: this key is repeated"),
        ("16", "{{ topics }}", ":5: workload.topics: found a list or a mapping in place of a key"),
        ("16", "!include k.yaml", ":5: workload.topics: tags such as !include are not read"),
        ("16", "16\x1b", ":5: not valid YAML: found the character"),
        ("16", "[" * 41 + "]" * 41, ":5: values are nested more than 40 deep"),
        ("16", "[" * 600, ":5: values are nested more than 40 deep"),
    ],
    ids=range(19),
)
def test_what_is_ambiguous_is_refused_with_its_cause(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(CLEAN.replace(old, new))


def test_names_keep_their_zeros_and_a_tight_list_its_numbers():
    assert parse_yaml("[007, 7, [4,100,200]]", "")[0] == ["007", 7, [4, 100, 200]]
    assert parse_yaml("[1,2,4, 8]", "")[0] == [1, 2, 4, 8]


def test_aliases_are_measured_and_not_expanded():
    def levels(count):
        return "0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [*{n}, *{n}]\n" for n in range(count))

    assert parse_yaml(levels(2), "")[0]["2"] == [["x", "x"]] * 2
    with pytest.raises(InputError, match="aliases expand to more than 2,000,000 characters"):
        parse_yaml(levels(38), "")


def test_merged_keys_count_against_the_limit_on_aliases():
    keys = ", ".join(f"key{n}: 1" for n in range(500))
    with pytest.raises(InputError, match="aliases expand to more than 2,000,000 characters"):
        parse_yaml(f"- &a {{{keys}}}\n" + "- {<<: *a}\n" * 500, "")


def test_a_key_has_the_line_of_the_value_that_won():
    text = "a: &a\n  x: [1]\n  y: 2\nb:\n  X:\n    - 3\n  <<: *a\n"
    value, places = parse_yaml(text, "f")
    assert value["b"] == {"x": [3], "y": 2}
    assert [places[key] for key in (("b", "x"), ("b", "x", 0), ("b", "y"))] == ["f:5", "f:6", "f:3"]


@given(st.data())
@settings(max_examples=50)
def test_merges_give_what_the_round_trip_loader_gives(data):
    lines = []
    for number in range(4):
        keys = data.draw(st.lists(st.sampled_from("abc"), unique=True))
        pairs = [f"{key}: {number}" for key in keys]
        if number and (sources := data.draw(st.lists(st.integers(0, number - 1), max_size=3))):
            merge = f"<<: [{', '.join(f'*m{source}' for source in sources)}]"
            pairs.insert(data.draw(st.integers(0, len(pairs))), merge)
        lines.append(f"- &m{number} {{{', '.join(pairs)}}}\n")
    text = "".join(lines)
    assert parse_yaml(text, "")[0] == [dict(each.items()) for each in YAML().load(text)]


@pytest.mark.parametrize(
    ("text", "flag", "message"),
    [
        ("scenario: lda\ncluster: testbed.\n", None, "study.yaml:2: 'testbed.' is neither"),
        ("scenario: lda\ncluster:\n  nodes:\n    count: 0\n", None, "study.yaml:4: cluster.nodes"),
        ("scenario:\n  workload:\n    kind: lad\n", None, "study.yaml:3: workload.kind"),
        ("scenario: lda\ncluster: testbed\n", "testbed.", "^--cluster: 'testbed.' is neither"),
    ],
    ids=range(4),
)
def test_a_fault_in_a_studys_own_cluster_or_scenario_has_its_line(tmp_path, text, flag, message):
    (path := tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_study(path, cluster=flag).load({})


@pytest.fixture
def hosts(load):
    def names(written):
        cluster = f"cluster:\n  network: {{bandwidth: 1 GB/s}}\n  nodes:\n    hosts: {written}\n"
        return Nodes(load(cluster + CLEAN.partition("\n")[2]).cluster.nodes).names

    return names


@pytest.mark.parametrize("lines", [["n[1-2]", "login"], ["n1,", "", "n2", "login"]])
def test_hosts_may_stand_on_lines_of_their_own(hosts, lines):
    assert hosts("\n      ".join(["|", *lines])) == ["n1", "n2", "login"]


@pytest.mark.parametrize("written", ["a;b", "n[1-2]; login", "a，b", "n{1..4}"])
def test_hosts_in_another_notation_are_not_taken_for_one_name(hosts, written):
    with pytest.raises(InputError, match="write a host list such as"):
        hosts(written)


def test_no_line_of_another_host_list_is_dropped():
    assert expand_hosts("n[1-2],\nlogin\n") == ["n1", "n2", "login"]
    with pytest.raises(InputError, match="put a comma between its lines"):
        expand_hosts("n[1-2]\nlogin\n")


def test_a_scenario_with_accents_gives_its_result_in_an_ascii_locale(tmp_path):
    (path := tmp_path / "job.yaml").write_text(CLEAN + "description: Café 岸\n", "utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [BIN / "simmodel", "estimate", path, "--json"]
    printed = subprocess.check_output(command, env=os.environ | locale)
    assert json.loads(printed)["scenario"]["description"] == "Café 岸"
