import json

import numpy as np
import pytest
from scenes import cluster, steps, traffic

import simmodel
from simmodel.engine.reference import max_min_rates


@pytest.fixture(params=["compiled", "plain"])
def simulate(request):
    return lambda scenario: simmodel.simulate(scenario | {"simulation": {"solver": request.param}})


def ends(result):
    return pytest.approx([flow.finish_seconds for flow in result.flows])


def test_two_10_mb_flows_share_10_mb_a_second_so_both_end_at_2_s(simulate):
    flows = ("node1", "node0", "10 MB"), ("node2", "node0", "10 MB")
    assert ends(simulate(traffic(cluster(3), *flows))) == [2, 2]


def test_links_are_full_duplex_and_a_message_pays_each_links_latency(simulate):
    flows = ("node0", "node1", "10 MB"), ("node1", "node0", "5 MB", "0.25 s")
    assert ends(simulate(traffic(cluster(2, link_latency="10 ms"), *flows))) == [1.02, 0.77]


def test_a_flow_takes_what_a_flow_held_elsewhere_leaves(simulate):
    """The first has 2 MB/s by its uplink, so the second gets 8 and not 5."""
    on = cluster(4, kind="tree", nodes_per_switch=2, uplink="2 MB/s")
    assert ends(simulate(traffic(on, ("node0", "node2", "4 MB"), ("node3", "node2", "8 MB")))) == [
        2,
        1,
    ]


def test_a_ring_goes_the_shorter_way(simulate):
    on = cluster(5, kind="ring", link_latency="1 s")
    assert ends(simulate(traffic(on, ("node0", "node2", "0 B"), ("node0", "node4", "0 B")))) == [
        2,
        1,
    ]


def test_a_backplane_and_a_half_duplex_link_are_shared_by_both_directions(simulate):
    flows = ("node0", "node1", "10 MB"), ("node1", "node0", "10 MB")
    half = cluster(2, kind="graph", links=[{"between": ["node0", "node1"], "duplex": "half"}])
    assert ends(simulate(traffic(half, *flows))) == [2, 2]
    switches = [{"name": "s", "bandwidth": "5 MB/s"}]
    switched = cluster(2, kind="graph", links=[{"between": ["node[0-1]", "s"]}], switches=switches)
    assert ends(simulate(traffic(switched, *flows))) == [4, 4]


@pytest.mark.parametrize(("rate", "seconds"), [({}, 2.0), ({"rate": "2 MB/s"}, 1.25)])
def test_background_traffic_takes_its_rate_or_its_fair_share(simulate, rate, seconds):
    on = cluster(3, background=[{"source": "node2", "destination": "node1"} | rate])
    result = simulate(traffic(on, ("node0", "node1", "10 MB")))
    assert ends(result) == [seconds]
    assert (result.links[0].destination, result.links[0].utilization) == ("node1", pytest.approx(1))


@pytest.mark.parametrize(
    ("change", "seconds"),
    [
        ({"node": "node1", "capacity": "25%"}, 4),
        ({"between": ["switch0", "node0"], "bandwidth": "5 MB/s", "latency": "1 s"}, 3),
        ({"node": "node2", "capacity": "25%"}, 1),
    ],
)
def test_a_degraded_link_slows_the_flows_over_it(simulate, change, seconds):
    assert ends(simulate(traffic(cluster(3, degraded=[change]), ("node0", "node1", "10 MB")))) == [
        seconds
    ]


def test_utilization_is_bytes_over_what_the_link_could_have_carried(simulate):
    result = simulate(steps(cluster(2), {"shift": "1 MB"}, {"compute": "0.3 s"}))
    assert len(result.links) == 4
    assert {(link.bytes, round(link.utilization, 9)) for link in result.links} == {(10**6, 0.25)}


def test_p_rounds_of_a_shift_and_compute_take_p_times_18_1_ms(simulate):
    on = cluster(12, bandwidth="1 Gbit/s", link_latency="50 us")
    result = simulate(steps(on, {"shift": "1 MB"}, {"compute": "10 ms"}, iterations=12))
    assert result.iteration_seconds == pytest.approx([0.0181] * 12)
    assert result.workers[3].compute_seconds == pytest.approx(0.12)
    assert result.workers[3].wait_seconds == pytest.approx(12 * 0.0081)


def test_calibrated_overhead_efficiency_and_processor_time_add_up(simulate):
    ranges = [
        {"overhead": "1 ms"},
        {
            "size": "1 kB",
            "overhead": "0.1 s",
            "efficiency": 0.5,
            "processor": "10 ms",
            "processor_rate": "1 MB/s",
        },
    ]
    on = cluster(2) | {"calibration": {"between_nodes": {"ranges": ranges}}}
    assert simulate(steps(on, {"shift": "100 B"})).seconds == pytest.approx(0.001 + 1e-5)
    assert simulate(steps(on, {"shift": "101 kB"})).seconds == pytest.approx(
        0.1 + 0.0202 + 2 * 0.11
    )


def test_progressive_filling_on_the_parking_lot():
    rates = max_min_rates([[0, 1], [0], [1], [1]], [np.inf, np.inf, np.inf, 1], np.array([10, 7]))
    assert rates == pytest.approx([3, 7, 3, 1])


@pytest.mark.parametrize("solver", ["compiled", "plain"])
@pytest.mark.parametrize("number", range(14))
def test_finish_times_are_simgrids(shared, link_sharing, solver, number):
    case = json.loads((shared / "maxmin_cases.json").read_text())["cases"][number]
    names = [link["name"] for link in case["links"]]
    flows = [
        (flow["start_seconds"], flow["bytes"], [names.index(name) for name in flow["links"]])
        for flow in case["flows"]
    ]
    found = link_sharing(solver, [link["bytes_per_second"] for link in case["links"]], flows)
    expected = [case["expected_finish_seconds"][flow["name"]] for flow in case["flows"]]
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-9)
