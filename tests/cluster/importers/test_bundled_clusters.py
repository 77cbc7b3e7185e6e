import pytest

from simmodel.spec.loading import load_cluster

NODES = {
    "laptop": 1,
    "gigabit-ring": 8,
    "ethernet-tree": 128,
    "infiniband-fat-tree": 1056,
    "cloud-gpu": 16,
    "juliet": 100,
}


@pytest.mark.parametrize(("name", "count"), NODES.items())
def test_a_bundled_cluster_is_connected_and_states_its_assumptions(built, name, count):
    site = built(load_cluster(name)[0])
    assert site.nodes.count == count
    assert site.cluster.description
    assert 1 <= len(site.cluster.assumptions) <= 2
    assert site.network.ignored_keys() == site.fabric.notes == []
    first, *others = site.nodes.names
    assert all(site.links(first, other) for other in others)


def test_juliet_has_the_papers_two_node_types(built):
    assert list(built(load_cluster("juliet")[0]).nodes.cores) == [36] * 31 + [24] * 69


def test_a_leaf_of_the_fat_tree_has_18_uplinks(built):
    bandwidth = built(load_cluster("infiniband-fat-tree")[0]).fabric.bandwidth
    assert (bandwidth == 200e9 / 8).sum() == 2 * 24 * 18
