import pytest
from hypothesis import given
from hypothesis import strategies as st


def test_one_switch_is_a_star(imported):
    site = imported("SwitchName=s Nodes=b[09-10],a1")
    assert site.network.kind == "star"
    assert site.nodes.names == ["b09", "b10", "a1"]


def test_equal_leaves_under_a_root_are_a_tree(imported):
    site = imported(
        "SwitchName=top Switches=s[0-1]\nSwitchName=s0 Nodes=n[0-2]\nSwitchName=s1 Nodes=n[3-4]"
    )
    assert (site.network.kind, site.network.nodes_per_switch) == ("tree", 3)
    assert "root" not in site.notes


def test_case_comments_quotes_and_continued_lines(imported):
    site = imported('  switchname = s0 \\\n NODES="n[0-1]" LinkSpeed=9  # rack 1\n')
    assert site.nodes.names == ["n0", "n1"]
    assert "LinkSpeed is dropped" in site.notes


def test_two_spines_need_no_root(imported):
    leaves = "SwitchName=l0 Nodes=a\nSwitchName=l1 Nodes=b\n"
    site = imported(leaves + "SwitchName=s0 Switches=l[0-1]\nSwitchName=s1 Switches=l[0-1]")
    assert site.path("a", "b") == (4, 10)
    assert "root" not in site.notes


def test_a_missing_root_joins_the_top_switches(imported):
    site = imported("SwitchName=l0 Nodes=a\nSwitchName=up Switches=l0\nSwitchName=l1 Nodes=b")
    assert site.path("a", "b") == (5, 10)
    assert "'root' joins up, l1" in site.notes


@pytest.mark.parametrize(("root", "hops"), [("core", 4), ("l0", 3)])
def test_the_root_may_be_a_new_or_an_old_switch(imported, root, hops):
    site = imported("SwitchName=l0 Nodes=a\nSwitchName=l1 Nodes=b", root_switch=root)
    assert len(links := site.links("a", "b")) == hops
    assert root in {tail for tail, _ in site.fabric.ends(links)}


def test_a_node_listed_twice_is_no_bridge(imported):
    site = imported("SwitchName=l0 Nodes=a,b\nSwitchName=l1 Nodes=b,c,d")
    assert site.nodes.names == ["a", "b", "c", "d"]
    assert site.path("b", "c") == (4, 10)
    assert "stays on the first: b." in site.notes


def test_a_switch_may_have_the_name_of_a_node(imported):
    assert imported("SwitchName=a Nodes=a\nSwitchName=b Nodes=root,b").path("a", "b") == (4, 10)


def test_blocks_are_switches(imported):
    site = imported("BlockName=b1 Nodes=n[0-1]\nBlockName=b2 Nodes=n[2-3]\nBlockSizes=2,4")
    assert (site.path("n0", "n1"), site.path("n0", "n2")) == ((2, 10), (4, 10))


def test_a_ring_is_wired_in_the_order_written(imported):
    site = imported("RingName=r Nodes=n[1-3],n9,n5", bandwidth="100 Gbit/s")
    assert (site.network.kind, site.nodes.names) == ("ring", ["n1", "n2", "n3", "n9", "n5"])
    assert [len(site.links("n1", name)) for name in site.nodes.names[1:]] == [1, 2, 2, 1]
    assert site.path("n1", "n9") == (2, 100)


def test_several_rings_meet_at_an_added_switch(imported):
    site = imported("RingName=a Nodes=n[1-4]\nRingName=b Nodes=n[5-6]\nringname=c nodes=n7")
    assert len(site.fabric.bandwidth) == 2 * (4 + 1 + 0 + 3)
    assert [len(site.links("n4", f"n{n}")) for n in (1, 2, 3, 5, 6, 7)] == [1, 2, 1, 3, 4, 3]
    assert "'root' joins n1, n5, n7" in site.notes


def test_rings_that_share_a_node_are_joined_by_it(imported):
    site = imported("RingName=a Nodes=n[1-3]\nRingName=b Nodes=n[3-5]")
    assert len(site.links("n1", "n5")) == 2
    assert "root" not in site.notes


@given(st.lists(st.integers(1, 3), min_size=2, max_size=5))
def test_nodes_are_two_links_apart_on_a_leaf_and_four_between_leaves(imported, sizes):
    lines = [f"SwitchName=s{leaf} Nodes=r{leaf}n[1-{size}]" for leaf, size in enumerate(sizes)]
    site = imported("\n".join(lines))
    first, *others = site.nodes.names
    hops = [len(site.links(first, other)) for other in others]
    assert hops == [2] * (sizes[0] - 1) + [4] * sum(sizes[1:])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("SwitchName=b Switches=a,c", "there is no switch 'c'"),
        ("SwitchName=b Switches=c\nSwitchName=c Switches=b", "in a cycle: b, c"),
        ("SwitchName=b Switches=b", "in a cycle: b"),
        ("SwitchName=a Nodes=m", "two switches, blocks or rings are called a"),
        ("SwitchName=b", "needs nodes or child switches"),
        ("Nodes=m", "needs a SwitchName"),
        ("SwitchName=b Node=m", "did you mean 'nodes'?"),
        ("SwitchName=b Nodes=m Nodes=k", "gives Nodes twice"),
        ("SwitchName=b Nodes=m[1-", "unbalanced brackets"),
        ("SwitchName=b Nodes=m1, m2", "found 'm2'"),
        ("SwitchName=b Nodes=m1;m2", "found 'm1;m2'"),
        ("SwitchName=b Nodes=m[0-99999999999]", "more than 1,048,576 names"),
        ("SwitchName=b RingName=c Nodes=m", "needs a SwitchName"),
        ("SwitchName=b Nodes=", "found 'Nodes='"),
        ("BlockName= Nodes=m", "needs a SwitchName"),
        ('RingName="r Nodes=m"', "needs a SwitchName"),
        ("Include site", "is already part of this configuration"),
        ("Include more.conf", "Include: there is no file"),
    ],
)
def test_a_bad_line_is_refused(refusal, line, message):
    found = refusal("SwitchName=a Nodes=n\n" + line)
    assert found.startswith("site:2: ")
    assert message in found


@pytest.mark.parametrize("hosts", ["n[1]" * 5000, f"n[{'0' * 5000}-1]"], ids=["brackets", "digits"])
def test_an_absurdly_long_name_is_refused(refusal, hosts):
    assert refusal(f"SwitchName=s Nodes={hosts}").startswith("site:1: ")
