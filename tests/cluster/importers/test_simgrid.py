import itertools

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simmodel.cluster.importers import simgrid


def platform(*parts, routing="Full"):
    return (
        '<!DOCTYPE platform SYSTEM "simgrid.dtd"><platform version="4.1">'
        f'<zone id="world" routing="{routing}">\n{"".join(parts)}</zone></platform>'
    )


def cluster(name="n", **attributes):
    usual = {"id": name, "prefix": name, "suffix": "", "radical": "0-3", "speed": "1Gf"}
    attributes = usual | {"bw": "1Gbps", "lat": "10us"} | attributes
    return "<cluster " + " ".join(f'{key}="{value}"' for key, value in attributes.items()) + "/>"


def hosts(names):
    return "".join(f'<host id="{name}" speed="1Gf"/>' for name in names)


def link(name, gbits, micros, policy="SHARED"):
    figures = f'bandwidth="{gbits}Gbps" latency="{micros}us"'
    return f'<link id="{name}" {figures} sharing_policy="{policy}"/>'


def route(source, target, *links, tag="route"):
    ends = f'src="{source}" dst="{target}"'
    ends += "" if tag == "route" else f' gw_src="{source}" gw_dst="{target}"'
    return f"<{tag} {ends}>" + "".join(f'<link_ctn id="{name}"/>' for name in links) + f"</{tag}>"


def test_units():
    rates = ["125MBps", "1Gbps", "1.25E8", "2KiBps", "8Kibps"]
    assert list(map(simgrid.parse_rate, rates)) == [125e6, 125e6, 125e6, 2048, 1024]
    assert list(map(simgrid.parse_seconds, ["50us", "2m", "1.0E-4s", "0"])) == [5e-5, 120, 1e-4, 0]
    assert simgrid.parse_flops("2Gf, 3megaflops,4") == [2e9, 3e6, 4]


def test_a_flat_cluster_is_a_star(imported):
    text = platform(cluster(radical="7,1-2", suffix=".x", core="4", loopback_bw="1GBps"))
    site = imported(text, bandwidth="5 Gbit/s")
    assert (site.network.kind, site.nodes.names) == ("star", ["n7.x", "n1.x", "n2.x"])
    assert site.path("n7.x", "n1.x") == (20, 1)
    assert (site.nodes.cores[0], site.network.within_node.bandwidth) == (4, 1e9)
    assert "--bandwidth has no effect" in site.notes


def test_a_host_without_a_core_count_has_one_core_whatever_the_flag(imported):
    cabinet = '<cabinet id="c" prefix="k" suffix="" radical="1" speed="1Gf" bw="1Gbps" lat="0"/>'
    parts = hosts("a"), cluster(radical="0"), cabinet, '<host id="b" speed="1Gf" core="4"/>'
    site = imported(platform(*parts, routing="Cluster"), cores=64)
    assert list(site.nodes.cores) == [1, 1, 1, 4]
    assert "--cores has no effect" in site.notes


@pytest.mark.parametrize("comments", [0, 10**5], ids=["small", "large"])
def test_elements_may_be_nested_100_deep(imported, comments):
    above = "<!-- <zone> is left open here, as in a draft -->" * comments
    site = imported(platform(above, "<zone>" * 97, hosts("a"), "</zone>" * 97))
    assert site.nodes.names == ["a"]


def test_all_flows_share_a_backbone(imported):
    site = imported(platform(cluster(bb_bw="500Mbps", bb_lat="100us")))
    assert site.path("n0", "n1") == (120, 0.5)
    (shared,) = set(site.links("n0", "n1")) & set(site.links("n3", "n2"))
    assert site.fabric.bandwidth[shared] == 500e6 / 8


def test_a_wide_fatpipe_backbone_limits_nothing(imported):
    site = imported(platform(cluster(bb_bw="1Gbps", bb_sharing_policy="FATPIPE")))
    assert site.network.kind == "star"


@pytest.mark.parametrize(
    ("attributes", "shared"),
    [({}, 0), ({"sharing_policy": "SHARED"}, 2), ({"limiter_link": "1.5Gbps"}, 2)],
)
def test_what_opposite_flows_share(imported, attributes, shared):
    site = imported(platform(cluster(**attributes)))
    assert len(set(site.links("n0", "n1")) & set(site.links("n1", "n0"))) == shared


@pytest.mark.parametrize(("policy", "kind"), [("SPLITDUPLEX", "torus"), ("SHARED", "graph")])
def test_a_torus_counts_along_its_first_dimension(imported, policy, kind):
    shape = {"topology": "TORUS", "topo_parameters": "4,3", "radical": "0-11"}
    site = imported(platform(cluster(sharing_policy=policy, **shape)))
    assert site.network.kind == kind
    assert [len(site.links("n0", f"n{n}")) for n in (1, 2, 3, 4, 8, 10)] == [1, 2, 1, 1, 1, 3]


def test_a_fat_tree_of_two_levels_is_regular(imported):
    shape = {"topology": "FAT_TREE", "topo_parameters": "2;4,2;1,2;1,1", "radical": "0-7"}
    site = imported(platform(cluster(**shape)))
    assert (site.network.kind, site.network.oversubscription) == ("fat-tree", 2)
    assert (site.path("n0", "n3"), site.path("n0", "n4")) == ((20, 1), (40, 1))


def test_a_fat_tree_of_three_levels(imported):
    shape = {"topology": "FAT_TREE", "topo_parameters": "3;2,2,2;1,2,2;1,1,2", "radical": "0-7"}
    site = imported(platform(cluster(**shape)))
    assert [len(site.links("n0", f"n{n}")) for n in range(1, 8)] == [2, 4, 4, 6, 6, 6, 6]
    assert len(site.fabric.bandwidth) == 2 * (8 + 4 * 2 + 4 * 2 * 2)


def test_a_dragonfly_joins_routers_by_chassis_by_blade_and_by_group(imported):
    shape = {"topology": "DRAGONFLY", "topo_parameters": "2,4;2,3;2,2;1", "radical": "0-7"}
    site = imported(platform(cluster(**shape)))

    def gbits(source, target):
        return list(site.fabric.bandwidth[site.links(source, target)] * 8 / 1e9)

    assert gbits("n0", "n1") == [1, 2, 1]
    assert gbits("n0", "n2") == [1, 3, 1]
    assert gbits("n1", "n4") == [1, 4, 1]
    assert gbits("n0", "n6") == [1, 2, 4, 3, 1]


def test_speeds_are_relative_to_the_fastest_host(imported):
    site = imported(platform(cluster(speed="4Gf"), '<host id="h" speed="8Gf,1Gf" pstate="1"/>'))
    assert list(site.nodes.speed) == [1, 1, 1, 1, 0.25]


def test_zones_meet_at_their_gateways(imported):
    inner = f'<zone id="z" routing="Full">{cluster("b", router_id="gb")}</zone>'
    wan = link("wan", 0.5, 1000) + route("aa_router", "gb", "wan", tag="zoneRoute")
    assert imported(platform(cluster("a"), inner, wan)).path("a0", "b3") == (1020, 0.5)


def test_a_link_on_the_routes_among_three_hosts_is_a_bus(imported):
    routes = [route(a, b, a, "bus", b) for a, b in itertools.combinations("xyz", 2)]
    links = link("x", 4, 1), link("y", 4, 2), link("z", 2, 4), link("bus", 3, 100)
    site = imported(platform(hosts("xyz"), *links, *routes))
    assert (site.path("x", "y"), site.path("z", "y")) == ((103, 3), (106, 2))
    assert "fewest hops" not in site.notes


def test_a_link_of_two_unrelated_routes_joins_no_hosts(imported):
    routes = route("a", "b", "l"), route("c", "d", "l"), route("a", "c", "m")
    site = imported(platform(hosts("abcd"), link("l", 1, 5), link("m", 2, 7), *routes))
    assert (site.path("a", "b"), site.path("a", "c")) == ((5, 1), (7, 2))
    assert set(site.links("a", "b")) & set(site.links("c", "d"))


def test_a_route_that_is_not_the_shortest_is_noted(imported):
    links = link("ab", 1, 1), link("bc", 1, 1), link("ac", 1, 1), link("detour", 1, 1)
    routes = route("a", "b", "ab"), route("b", "c", "bc"), route("a", "c", "ac")
    site = imported(platform(hosts("abcd"), *links, *routes, route("a", "d", "ab", "bc", "detour")))
    assert "may differ from the file's route" in site.notes


@given(st.lists(st.integers(0, 99), min_size=2, max_size=7), st.randoms(use_true_random=False))
def test_the_routes_of_any_tree_keep_their_latency_and_bottleneck(imported, draws, random):
    tree = nx.Graph([(child, draw % child) for child, draw in enumerate(draws, start=1)])
    leaves = [vertex for vertex in tree if len(tree[vertex]) == 1]
    pairs = [random.sample(pair, 2) for pair in itertools.combinations(leaves, 2)]
    # The link above vertex v has v Gbit/s and 2^v us.
    crossed = [list(map(max, itertools.pairwise(nx.shortest_path(tree, *pair)))) for pair in pairs]
    links = [link(vertex, vertex, 2**vertex) for vertex in tree if vertex]
    routes = [route(*pair, *names) for pair, names in zip(pairs, crossed, strict=True)]
    site = imported(platform(hosts(leaves), *links, *routes))
    for pair, names in zip(pairs, crossed, strict=True):
        assert site.path(*map(str, pair)) == (sum(2**name for name in names), min(names))
    assert "fewest hops" not in site.notes


def test_a_zone_with_cluster_routing(imported):
    parts = (
        hosts("a"),
        '<cabinet id="c" prefix="k" suffix="" radical="1-2" speed="1Gf" bw="4Gbps" lat="2us"/>',
        link("l", 2, 1, "SPLITDUPLEX"),
        '<host_link id="a" up="l_UP" down="l_DOWN"/>',
        '<backbone id="bb" bandwidth="3Gbps" latency="10us"/>',
    )
    site = imported(platform(*parts, routing="Cluster"))
    assert (site.path("a", "k1"), site.path("k1", "k2")) == ((13, 2), (14, 3))


def test_what_is_dropped_or_approximated_is_noted(imported):
    host = '<host id="a" speed="1Gf" state_file="f"><prop id="watts" value="9"/></host>'
    site = imported(platform(host, hosts("b"), link("l", 1, 1, "FATPIPE"), route("a", "b", "l")))
    assert "dropped: <prop>, state_file" in site.notes
    assert "Flows share a FATPIPE link" in site.notes


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (cluster(bw="1Gbit"), "bw: found '1Gbit'"),
        (cluster(bw="0Bps"), "too small"),
        (cluster(lat="1e999s"), "too large"),
        (cluster(radical="0-99999999999"), "1,048,576 nodes at most"),
        (cluster(radical="3-1"), "rising ranges"),
        (cluster(radical="0-3,2"), "two nodes are called n2"),
        (cluster(topology="CUBE"), "expected one of FLAT"),
        (cluster(topology="TORUS", topo_parameters="3,3"), "9 positions, but radical has 4 hosts"),
        (cluster(topology="FAT_TREE", topo_parameters="2;4;1;1"), "expected as in 2;4,4"),
        (cluster(topology="FAT_TREE", topo_parameters="1;4;99999999;1"), "cables"),
        (cluster(topology="DRAGONFLY", topo_parameters="4,1;1,1;1,1;1"), "as many routers"),
        (hosts("a") + route("a", "x"), "no host or router 'x'"),
        (hosts("ab") + route("a", "b", "l"), "no link 'l'"),
        ('<host id="a"/>', "needs the attribute speed"),
        ('<include file="more.xml"/>', "is not followed"),
        ('<zone id="v" routing="Vivaldi"/>', "found 'Vivaldi'"),
        ("<zone>" * 99 + "</zone>" * 99, "nested more than 100 deep"),
        pytest.param(" " * 2**22 + "<zone>" * 99, "nested more than 100 deep", id="large"),
        ("<zone>" * 1000, "nested more than 100 deep"),
        ('<host id="a&b;" speed="1Gf"/>', "Entity 'b' not defined"),
        (cluster(core="0"), "core: found '0'"),
        ("<host", "not valid XML"),
    ],
)
def test_a_bad_element_is_refused(refusal, part, message):
    found = refusal(platform(part))
    assert found.startswith("site:2: ")
    assert message in found


@pytest.mark.parametrize("entity", ['"aaaa"', 'SYSTEM "cluster.yaml"'])
def test_entities_are_refused(refusal, entity):
    text = f'<!DOCTYPE platform [\n<!ENTITY e {entity}>]><platform version="4">&e;</platform>'
    assert refusal(text).startswith("site:2: XML entities are not read")


def test_an_old_version_is_refused(refusal):
    assert "found version 3" in refusal('<platform version="3"/>')
