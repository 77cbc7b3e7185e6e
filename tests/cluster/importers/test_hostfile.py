import pytest


@pytest.mark.parametrize(
    "text",
    [
        "b slots=3 max_slots=8\na slots = 1  # spare",
        "b:3 ifhn=b-ib\nme@a:1",
        "b\na\nb\nb",
        "b:2\na:1\nb:1",
        "b max-slots=3\na count=1",
        "b 2\na\t1\nb  1 port=22",
    ],
)
def test_slots_are_cores_in_every_dialect(imported, text):
    site = imported(text, cores=64)
    assert site.nodes.names == ["b", "a"]
    assert list(site.nodes.cores) == [3, 1]
    assert site.path("a", "b") == (2, 10)


def test_a_name_and_a_count(imported, cases):
    site = imported(cases / "name-count.hostfile")
    assert (site.nodes.names, list(site.nodes.cores)) == (["n01", "n02"], [4, 8])


def test_a_host_without_slots_gets_the_flags_cores(imported):
    site = imported("10.0.0.1 slots=2\n10.0.0.2", cores=8)
    assert list(site.nodes.cores) == [2, 8]
    assert "1 of the 2 nodes; 8 comes from --cores" in site.notes


def test_settings_that_say_nothing_of_the_machine_are_noted(imported):
    assert "dropped: max_slots, ifhn" in imported("a slots=1 max_slots=2\nb ifhn=x").notes


def test_one_host_needs_no_network(imported):
    site = imported("localhost slots=4", bandwidth="1 Gbit/s")
    assert site.network.bandwidth is None
    assert "--bandwidth has no effect" in site.notes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b slots=0", "found '0', expected a whole number from 1"),
        ("b:many", "found 'many'"),
        ("b slots=", "found 'slots='"),
        ("b:2 slots=2", "gives slots twice"),
        ("b slot=2", "did you mean 'slots'?"),
        ("b 4 slots=4", "gives slots twice"),
        ("b 4 8", "found '8', expected a host"),
        ("b 2.5", "expected a whole number"),
        ("b 10.0.0.1", "found '10.0.0.1'"),
        ("b slots=99999999", "from 1 to 1,048,576"),
        ("b:1000000\nb:1000000", "1,048,576 cores at most"),
        ("b,4", "expected a host"),
        ("42", "expected a host"),
        ("version: 1", "the other formats are"),
    ],
)
def test_a_bad_line_is_refused(refusal, line, message):
    found = refusal("a\n" + line)
    assert found.startswith("site:2: ")
    assert message in found
