import pytest

TREE = """\
- topology: racks
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - {switch: s1, nodes: "n[1-3]"}
      - {switch: s2, nodes: [n4, n5]}
"""
BLOCKS = """\
- topology: pods
  block:
    block_sizes: [2, 4]
    blocks:
      - {block: b1, nodes: "n[1-2]"}
      - {block: b2, nodes: "n[3-4]"}
"""
RING = '- topology: loop\n  ring: {rings: [{ring: r, nodes: "n[1-4]"}]}\n'
DEFAULT = "  cluster_default: true\n"


def test_topology_yaml_gives_8_nodes_on_2_leaves(imported, cases):
    site = imported(cases / "topology.yaml")
    assert site.nodes.names == [f"n0{n}" for n in range(1, 9)]
    assert (site.network.kind, site.network.nodes_per_switch) == ("tree", 4)


@pytest.mark.parametrize(
    ("text", "conf"),
    [
        (
            TREE,
            "SwitchName=top Switches=s[1-2]\nSwitchName=s1 Nodes=n[1-3]\nSwitchName=s2 Nodes=n4,n5",
        ),
        (BLOCKS, "BlockName=b1 Nodes=n[1-2]\nBlockName=b2 Nodes=n[3-4]\nBlockSizes=2,4"),
        (RING, "RingName=r Nodes=n[1-4]"),
    ],
    ids=["tree", "block", "ring"],
)
def test_each_kind_means_what_it_does_in_topology_conf(imported, text, conf):
    same = {"description": None}
    found, expected = (imported(each).cluster.model_copy(update=same) for each in (text, conf))
    assert found == expected


@pytest.mark.parametrize(
    ("text", "kind", "left_out"),
    [
        (TREE + RING + DEFAULT + BLOCKS + DEFAULT, "ring", "racks, pods"),
        (TREE + "  cluster_default: false\n" + RING, "tree", "loop"),
    ],
)
def test_the_first_default_is_read_or_else_the_first(imported, text, kind, left_out):
    site = imported(text)
    assert site.network.kind == kind
    assert f"Left out: {left_out}." in site.notes


@pytest.mark.parametrize("flat", ["true", "{alpha_step_rank: true}", "{}"])
def test_a_flat_topology_needs_a_file_of_nodes(imported, refusal, cases, flat):
    text = f"- topology: none\n  flat: {flat}\n"
    assert "import it together with slurm.conf" in refusal(text)
    site = imported(text, cases / "slurm.conf")
    assert (site.network.kind, site.nodes.count) == ("star", 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topology: t\nflat: true", "site:1: expected a list"),
        ("- topology: t\n  torus3d: {toruses: []}", "site:1: to be imported, a topology needs"),
        (RING + "  flat: true", "site:1: to be imported, a topology needs exactly one"),
        (RING + "  cluster_defalt: true", "site:1: unknown key 'cluster_defalt'"),
        (RING + TREE + "  cluster_defalt: true", "site:3: unknown key 'cluster_defalt'"),
        (RING + "  cluster_default: maybe", "site:1: cluster_default: found 'maybe'"),
        ("- topology: t\n  tree:\n    switches: s", "site:3: expected a list"),
        (TREE.replace("children", "child"), "site:4: unknown key 'child'"),
        (TREE.replace("switch: s1", "switch: s3"), "site:4: there is no switch 's1'"),
        (TREE.replace('"n[1-3]"', "n[1-3]"), "site:6: not valid YAML"),
        (TREE.replace('"n[1-3]"', "n1,n2"), "site:6: unknown key 'n2'"),
    ],
)
def test_a_bad_entry_is_refused(refusal, text, message):
    assert refusal(text).startswith(message)
