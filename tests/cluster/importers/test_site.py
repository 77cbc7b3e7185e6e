import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import invoke

from simmodel import InputError, import_cluster
from simmodel.cluster.importers.site import fold_hosts
from simmodel.spec.cluster import expand_hosts

RACKS = "SwitchName=a Nodes=n[3-4]\nSwitchName=b Nodes=n[1-2]\nSwitchName=top Switches=a,b\n"
TORUS = (
    '<platform version="4"><cluster id="c" prefix="n" suffix="" radical="1-4" speed="1Gf"\n'
    'bw="1Gbps" lat="1us" topology="TORUS" topo_parameters="2,2"/></platform>'
)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes the texts as the files a, b, c."""
    monkeypatch.chdir(tmp_path)

    def write(*texts):
        for name, text in zip("abc", texts, strict=False):
            (tmp_path / name).write_text(text)
        return [tmp_path.joinpath(name).relative_to(tmp_path) for name in "abc"[: len(texts)]]

    return write


def test_the_command_combines_a_topology_and_slurm_conf(cases, tmp_path):
    paths = [str(cases / name) for name in ("slurm.conf", "topology.yaml")]
    done = invoke("import-cluster", *paths, "--out", "site.yaml", "--json", cwd=tmp_path)
    cluster = json.loads(done.stdout)
    assert cluster["nodes"] == [{"hosts": "n[01-08]", "cores": 32, "memory": "134.217728 GB"}]
    assert (cluster["network"]["kind"], cluster["network"]["nodes_per_switch"]) == ("tree", 4)
    assert not any("one switch" in sentence for sentence in cluster["assumptions"])


def test_files_fill_each_others_gaps_in_any_order(imported, files):
    paths = files(
        "n1 4\nn2 4\nn3 8\nn4 8", "NodeName=n[1-4] RealMemory=1024 Gres=gpu:h100:2", RACKS
    )
    site = imported(*paths)
    assert (site.nodes.names, site.network.kind) == (["n3", "n4", "n1", "n2"], "tree")
    assert (list(site.nodes.cores), set(site.nodes.memory_bytes)) == ([8, 8, 4, 4], {2**30})
    assert [group.accelerator.count for group in site.cluster.nodes] == [2, 2]
    assert all(import_cluster(*order) == site.cluster for order in itertools.permutations(paths))
    assert import_cluster(*paths, paths[-1]) == site.cluster


def test_nodes_that_a_file_lacks_are_kept_and_named(imported, files):
    site = imported(*files(RACKS, "NodeName=n[1-3],login CPUs=8"), cores=2)
    assert site.nodes.names == ["n3", "n4", "n1", "n2", "login"]
    assert list(site.nodes.cores) == [8, 2, 8, 8, 8]
    assert (len(site.links("n1", "n3")), len(site.links("n1", "login"))) == (4, 4)
    assert "though a does not name them: login." in site.notes
    assert "though b does not name them: n4." in site.notes


def test_lists_of_nodes_add_up_on_one_switch(imported, files):
    site = imported(*files("x:2\ny:2", "NodeName=y,z CPUs=2"))
    assert (site.nodes.names, site.network.kind) == (["x", "y", "z"], "star")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (("\nNodeName=n[1-2] CPUs=8", "n1 8\n\nn2 4"), "b:3: n2 has cores 4, but a:2 says 8"),
        ((RACKS, "n1:2", "\nn1:4"), "c:2: n1 has cores 4, but b:1 says 2"),
        (("NodeName=n RealMemory=1", "NodeName=n RealMemory=2"), "b:1: n has memory_bytes 2097152"),
        (("NodeName=n Gres=gpu:1", "NodeName=n Gres=gpu:2"), "b:1: n has accelerator"),
        (("NodeName=n1 CPUs=8", TORUS), "a:1: n1 has cores 8, but b:2 says 1"),
        ((RACKS, TORUS), "b: this file and a both describe the network"),
        ((RACKS, "n1.lab 4"), "b:1: the files share no node: this one has n1.lab, and a:1 has n3"),
        ((TORUS, "n1\nn5"), "b:2: the network of a has no place for a node n5"),
        ((RACKS, "n1\ntop"), "b:2: the network of a has no place for a node top"),
    ],
)
def test_a_conflict_is_refused_with_both_places(files, texts, message):
    for order in itertools.permutations(files(*texts)):
        with pytest.raises(InputError) as caught:
            import_cluster(*order)
        assert str(caught.value).startswith(message)


def test_no_file_to_import_is_overwritten(files):
    first, second = files(RACKS, "n1:2")
    with pytest.raises(InputError, match="a file to import"):
        import_cluster(first, second, out=second, force=True)
    assert second.read_text() == "n1:2"


def test_folding_keeps_order_padding_and_suffixes():
    names = ["r1n08.ib", "r1n09.ib", "r1n10.ib", "r1n03.ib", "login", "a9", "a10"]
    assert fold_hosts(names) == "r1n[08-10,03].ib,login,a[9-10]"


@given(st.lists(st.text("ab019-", min_size=1, max_size=4), min_size=1, max_size=30, unique=True))
def test_a_folded_list_expands_to_the_same_names(names):
    assert expand_hosts(fold_hosts(names)) == names


def test_a_run_longer_than_one_bracket_can_hold_is_split():
    names = [f"n{number}" for number in range(110_000)]
    assert expand_hosts(fold_hosts(names)) == names
