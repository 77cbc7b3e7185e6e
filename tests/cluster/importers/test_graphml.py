import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simmodel
from simmodel.cluster.nodes import Nodes
from simmodel.spec.loading import load_cluster


def written(graph):
    return "\n".join(nx.generate_graphml(graph))


def test_attributes_of_nodes_switches_and_links(imported):
    graph = nx.Graph()
    graph.add_node("s", kind="switch", bandwidth="3 Gbit/s", latency="10 us")
    graph.add_node("a", cores=4, memory="8 GB", speed=1.5, colour="red")
    graph.add_edge("a", "s", bandwidth="5 Gbit/s", latency="2 us", duplex="half")
    graph.add_edge("b", "s")
    site = imported(written(graph), link_latency="1 us", cores=2)
    assert site.nodes.names == ["a", "b"]
    assert (list(site.nodes.cores), list(site.nodes.speed)) == ([4, 2], [1.5, 1])
    assert site.nodes.memory_bytes[0] == 8e9
    assert site.path("a", "b") == (13, 3)
    assert site.links("a", "b")[0] == site.links("b", "a")[-1]
    assert "nodes are dropped: colour" in site.notes


def test_where_hosts_are_marked_the_rest_are_switches(imported):
    graph = nx.star_graph(3)
    nx.set_node_attributes(graph, dict.fromkeys([1, 2, 3], "host"), "type")
    site = imported(written(graph))
    assert (site.nodes.names, site.network.kind) == (["1", "2", "3"], "star")


def test_names_are_made_safe_for_host_lists(imported):
    site = imported(written(nx.grid_2d_graph(2, 2)))
    assert site.path("(0_0)", "(1_1)") == (2, 10)


def test_labels_name_the_vertices_and_defaults_apply(imported):
    graph = nx.Graph([(0, 1)], edge_default={"bandwidth": "2 Gbit/s"})
    graph.add_edge(1, 2, bandwidth="1 Gbit/s")
    nx.set_node_attributes(graph, dict(enumerate("abc")), "label")
    site = imported(written(graph))
    assert (site.path("a", "b"), site.path("b", "c")) == ((1, 2), (1, 1))


def test_opposite_directed_edges_are_one_cable(imported):
    site = imported(written(nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c"), ("c", "c")])))
    assert len(site.fabric.bandwidth) == 2 * 2


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 2), st.integers(1, 2)), min_size=1))
def test_every_edge_of_a_multigraph_becomes_one_cable(imported, draws):
    edges = [(f"n{n}", f"n{n + 1}", 1) for n in range(8)]
    edges += [(f"n{first}", f"n{first + step}", gbits) for first, step, gbits in draws]
    graph = nx.MultiGraph([(a, b, {"bandwidth": f"{gbits} Gbit/s"}) for a, b, gbits in edges])
    fabric = imported(written(graph)).fabric
    cables = range(0, len(fabric.bandwidth), 2)
    found = [(*sorted(fabric.ends([link])[0]), fabric.bandwidth[link] * 8 / 1e9) for link in cables]
    assert sorted(found) == sorted(edges)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('<edge source="a" target="x"/>', "there is no vertex 'x'"),
        ('<edge source="a"/>', "needs the attribute target"),
        ('<node id="a"/>', "two vertices are called a"),
        ('<edge source="a" target="b"><data key="w">1e9</data></edge>', "1e9 needs a unit"),
        ('<node id="c"><data key="x">1</data></node>', "no key x"),
        ("<node/>", "needs the attribute id"),
        ('<hyperedge><endpoint node="a"/></hyperedge>', "no hyperedge"),
        ('<node id="c"><data key="k">printer</data></node>', "expected host or switch"),
        ('<node id="c"><graph/></node>', "no nested graph"),
        ("<node id=c/>", "not valid XML"),
    ],
)
def test_a_bad_element_is_refused(refusal, line, message):
    keys = '<key id="w" attr.name="bandwidth"/><key id="k" attr.name="kind"/>'
    found = refusal(f'<graphml>{keys}<graph><node id="a"/><node id="b"/>\n{line}</graph></graphml>')
    assert found.startswith("site:2: ")
    assert message in found


@pytest.mark.parametrize("namespace", ["xmlns", "xmlns/graphml"])
def test_any_namespace_is_read(imported, namespace):
    text = written(nx.path_graph("ab")).replace("org/xmlns", f"org/{namespace}")
    assert imported(text).path("a", "b") == (1, 10)


def test_what_networkx_alone_would_lose_or_refuse(imported):
    """A default for all elements, edges with one id, mixed directions, and a unit in a `double`."""
    site = imported("""<graphml version="1">
        <key id="Bandwidth" attr.type="double"><default>2 Gbit/s</default></key>
        <graph edgedefault="undirected"><node id="a"/><node id="b"/>
        <edge id="e" source="a" target="b"/><edge id="e" source="a" target="b"/>
        <edge source="a" target="b" directed="true"/><edge source="b" target="a" directed="true"/>
        </graph></graphml>""")
    assert list(site.fabric.bandwidth * 8) == [2e9] * 2 * 3


def test_labels_typed_in_yed_name_the_vertices(imported):
    shape = "<y:ShapeNode><y:NodeLabel>{}</y:NodeLabel></y:ShapeNode>"
    site = imported(f"""<graphml xmlns="http://graphml.graphdrawing.org/xmlns"
        xmlns:y="http://www.yworks.com/xml/graphml">
        <key id="d0" for="node" yfiles.type="nodegraphics"/><graph edgedefault="undirected">
        <node id="n0"><data key="d0">{shape.format("left")}</data></node>
        <node id="n1"><data key="d0">{shape.format("right")}</data></node>
        <edge source="n0" target="n1"/></graph></graphml>""")
    assert site.path("left", "right") == (1, 10)


def test_a_name_with_a_semicolon_is_saved_and_loaded(tmp_path):
    vertices = '<node id="rack;a"/><node id="b"/><edge source="rack;a" target="b"/>'
    (path := tmp_path / "site").write_text(f"<graphml><graph>{vertices}</graph></graphml>")
    simmodel.import_cluster(path, bandwidth="1 GB/s", out=tmp_path / "site.yaml")
    assert Nodes(load_cluster(str(tmp_path / "site.yaml"))[0].nodes).names == ["rack;a", "b"]


def test_a_name_that_only_lxml_takes_is_refused(refusal):
    assert "not valid GraphML" in refusal(
        '<graphml><graph><node id="a" keˆ="t"/></graph></graphml>'
    )
