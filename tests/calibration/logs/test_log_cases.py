"""Small logs that were once misread, and others of their kinds."""

from pathlib import Path

import pytest
from benchmark_logs import SIZES, hockney, iperf_json, osu, osu_latency

import simmodel
from simmodel.calibration.logs.calibrate import calibrate_from_logs

CASES = Path(__file__).parents[2] / "cases" / "logs"


def simulated(cluster, scenario):
    return simmodel.simulate(CASES / scenario, cluster=cluster)


def test_a_full_nodes_ring_does_not_slow_a_lone_message():
    """The quickest rank moved 512 KiB in 60 us."""
    cluster = calibrate_from_logs(CASES / "full-node-sendrecv_2nodes.out")
    assert simulated(cluster, "one-send.yaml").seconds == pytest.approx(8 * 60e-6, rel=0.01)
    (missed,) = cluster.calibration.logs.unreproduced
    assert missed.lines == ("full-node-sendrecv_2nodes.out:7",)
    assert "many ranks sent at once" in missed.why


def test_archer2s_ring_gives_about_its_ping_pong(shared):
    for log in (shared / "netbench" / "archer2_imb").glob("*Sendrecv*"):
        seconds = simulated(calibrate_from_logs(log), "one-send.yaml").seconds
        assert seconds == pytest.approx(368.07e-6, rel=0.12)


def test_the_pairs_of_a_node_share_its_link(fit):
    text = osu("Multi Latency", lambda size: 2 + 16 * size / 1000)
    cluster = fit(text, nodes=2, ranks_per_node=16)
    assert simulated(cluster, "one-send.yaml").seconds == pytest.approx(hockney(2**22) / 1e6, 0.01)
    assert cluster.calibration.logs.reproduced == len(SIZES)


def test_imbs_reduce_scatter_has_a_block_for_each_rank():
    cluster = calibrate_from_logs(CASES / "reduce-scatter_4nodes.out")
    (job,) = cluster.calibration.logs.collectives[0].jobs
    assert (job.sizes[-1], job.times[-1]) == (64 * 2**20, pytest.approx(20.5e-3))


@pytest.mark.parametrize("name", ["tagged-rows.log", "tagged-rows-two-ranks.log"])
def test_tags_within_rows_change_nothing(fit, name):
    tagged = calibrate_from_logs(CASES / name)
    assert tagged == fit((CASES / name).read_text().replace("[1,0]<stdout>:", ""))
    assert [each.collective for each in tagged.calibration.logs.collectives] == ["allreduce"]


def test_a_ring_over_two_gpus_per_node_takes_the_logs_time():
    cluster = calibrate_from_logs(CASES / "sendrecv-two-gpus-per-node.log")
    assert simulated(cluster, "shift.yaml").seconds == pytest.approx(26.9e-3, rel=0.005)


def test_a_stalled_repeat_leaves_the_median_and_a_bounded_interval():
    cluster = calibrate_from_logs(CASES / "one-stalled-repeat.out")
    result = simulated(cluster, "one-send.yaml")
    assert result.seconds == pytest.approx(4 * 90.1e-6, rel=0.01)
    assert result.seconds / 2 < result.interval.low_seconds < result.seconds
    assert result.seconds < result.interval.high_seconds < 2 * result.seconds
    assert cluster.calibration.logs.unreproduced[0].lines == ("one-stalled-repeat.out:18",)


def test_of_two_repeats_the_stalled_one_is_left_out(fit):
    cluster = fit(osu_latency() + osu_latency(lambda size: hockney(size) + 1e6 * (size == 2**20)))
    assert simulated(cluster, "one-send.yaml").seconds == pytest.approx(hockney(2**22) / 1e6, 0.01)


def test_a_stored_cluster_of_any_uncertainty_has_a_finite_interval():
    cluster = {"nodes": {"count": 2}, "network": {"bandwidth": "1 GB/s"}}
    cluster["calibration"] = {"between_nodes": {"uncertainty": "701200%"}}
    result = simulated(cluster, "one-send.yaml")
    assert result.interval.high_seconds == pytest.approx(100 * result.seconds)


@pytest.mark.parametrize("title", ["Broadcast", "Reduce"])
def test_a_rooted_collective_alone_gives_a_network(fit, title):
    cluster = fit((CASES / "broadcast-only.out").read_text().replace("Broadcast", title))
    assert cluster.network.bandwidth == pytest.approx(2**20 / 190e-6, rel=1e-3)
    step = {"workload.steps": [{title.lower(): "1 MiB"}]}
    result = simmodel.simulate(CASES / "broadcast.yaml", cluster=cluster, overrides=step)
    assert result.seconds == pytest.approx(190e-6)


@pytest.mark.parametrize(
    ("name", "bits"), [("iperf3-timestamps.log", 9.38e9), ("iperf3-json-stream.log", 9.4e9)]
)
def test_iperf_gives_the_receivers_rate(name, bits):
    assert calibrate_from_logs(CASES / name).network.bandwidth == pytest.approx(bits / 8)


def test_iperfs_round_trip_under_load_is_no_latency(fit):
    described = {"nodes": {"count": 2}, "network": {"link_latency": "4 us"}}
    cluster = fit(iperf_json(8e9, 4600), cluster=described)
    assert cluster.calibration.logs.latency == pytest.approx(8e-6)
    assert "No fitted log gives the latency" in " ".join(cluster.assumptions)


def test_a_log_within_json_is_to_be_unwrapped():
    with pytest.raises(simmodel.InputError, match=r"osu-in-json.json: .*JSON; unwrap it"):
        calibrate_from_logs(CASES / "osu-in-json.json")
