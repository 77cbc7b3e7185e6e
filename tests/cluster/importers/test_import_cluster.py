import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simmodel.cluster.importers import import_cluster
from simmodel.spec.errors import InputError

RACKS = "SwitchName=a Nodes=n[0-1]\nSwitchName=b Nodes=n[2-3]\n"
SAMPLES = [
    RACKS + "SwitchName=top Switches=a,b\n",
    "n0 slots=2\nn1:4\n",
    'Switch 8 "S-1" # "s"\n[1] "H-a"[1] # 4xEDR\nCa 1 "H-a" # "n0 HCA-1"\n[1] "S-1"[1] # 4xEDR\n',
    '<platform version="4.1"><zone id="z" routing="Full"><cluster id="c" prefix="n" suffix="" '
    'radical="0-3" speed="1Gf" bw="1Gbps" lat="1us" topology="FAT_TREE" '
    'topo_parameters="2;2,2;1,2;1,1"/><host id="h" speed="2Gf"/><link id="l" bandwidth="1Gbps"/>'
    '<route src="h" dst="n0"><link_ctn id="l"/></route></zone></platform>',
    '<graphml><key id="k" attr.name="bandwidth"/><graph><node id="a"/><node id="b"/>'
    '<edge source="a" target="b"><data key="k">1 Gbit/s</data></edge></graph></graphml>',
    "- topology: t\n  ring:\n    rings:\n      - ring: r\n        nodes: n[1-3]\n",
]
NODE_LINES = "NodeName=DEFAULT Sockets=2 RealMemory=9\nNodeName=n[0-1] CPUs=8 Gres=gpu:a100:2\n"
FORMATS = ["slurm", "hostfile", "ibnetdiscover", "simgrid", "graphml", "slurm-yaml"]


def test_each_gap_is_an_assumption_that_names_its_flag(imported):
    site = imported(RACKS)
    for flag in ("bandwidth", "uplink", "link-latency", "cores", "memory", "root-switch"):
        assert f"(--{flag})." in site.notes
    assert site.path("n0", "n3") == (4, 10)


def test_flags_fill_the_gaps(imported):
    site = imported(
        RACKS, bandwidth="100 Gbit/s", uplink="40Gbps", link_latency="2 us", cores=8, memory="4 GB"
    )
    assert site.path("n0", "n1") == (4, 100)
    assert site.path("n0", "n3") == (8, 40)
    assert set(site.nodes.cores) == {8}
    assert set(site.nodes.memory_bytes) == {4e9}
    assert "assumed" not in site.notes


def test_uplinks_default_to_the_bandwidth(imported):
    assert imported(RACKS, bandwidth="25 Gbit/s").path("n0", "n3") == (4, 25)


def test_a_flag_with_nothing_to_fill_says_so(imported):
    site = imported("n0:2\nn1:2\n", cores=8, uplink="1 Gbit/s", root_switch="top")
    assert list(site.nodes.cores) == [2, 2]
    for flag in ("--cores", "--uplink", "--root-switch"):
        assert f"{flag} has no effect" in site.notes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"bandwidth": "10"}, "--bandwidth: 10 needs a unit"),
        ({"uplink": "0 Gbit/s"}, "--uplink: '0 Gbit/s' is too small"),
        ({"link_latency": "5 GB"}, "--link-latency: 'GB' is not a unit of time"),
        ({"cores": 0}, "--cores: found '0', expected a whole number from 1"),
        ({"memory": "0 GB"}, "--memory: a node needs more"),
        ({"root_switch": "s[0-1]"}, "--root-switch: found 's[0-1]'"),
        ({"root_switch": "n0"}, "--root-switch: n0 is a node"),
        ({"format": "slurmm"}, "--format: found 'slurmm'; did you mean 'slurm'?"),
    ],
)
def test_a_bad_flag_is_named(refusal, flags, message):
    assert refusal(RACKS, **flags).startswith(message)


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_reads_its_own_files_and_refuses_the_others(imported, refusal, name):
    own = FORMATS.index(name)
    assert imported(SAMPLES[own]).cluster.description == f"Imported from site ({name})"
    for text in SAMPLES[:own] + SAMPLES[own + 1 :]:
        assert refusal(text, format=name).startswith(("site:1: ", "site:2: not valid YAML"))


def test_a_file_with_nothing_in_it_is_refused(refusal):
    assert refusal(" \n") == "site:1: the file is empty"
    assert "names no node" in refusal("# nothing yet\n")


@pytest.mark.parametrize("text", [*SAMPLES, NODE_LINES])
def test_encoding_and_compression_change_nothing(imported, tmp_path, text):
    path = tmp_path / "site"
    path.write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-16")))
    assert import_cluster(path) == imported(text).cluster


@pytest.mark.parametrize("text", [*SAMPLES, NODE_LINES])
@given(data=st.data())
def test_a_damaged_file_imports_or_is_refused_with_its_line(imported, text, data):
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.sampled_from([0, 1, 3, len(text)]))
    damaged = text[:start] + data.draw(st.text('019-,;[]"= \n\\nx', max_size=2)) + text[end:]
    try:
        outcome = imported(damaged).nodes.count
    except InputError as error:
        outcome = int(error.where.rpartition(":")[2])
    assert outcome >= 1
