"""Closed forms against the simulator and against arithmetic, case by case."""

import itertools
from pathlib import Path

import pytest
from scenes import cluster, lda, steps, traffic

import simmodel
from simmodel.job import resolve
from simmodel.prediction.simulation import simulated_metrics
from simmodel.program.executor import silent
from simmodel.spec.collectives import ALGORITHMS
from simmodel.spec.loading import load_scenario

CASES = Path(__file__).parents[1] / "cases" / "predictions"
FAST = {"bandwidth": "10 Gbit/s", "link_latency": "5 us"}
NETWORKS = [FAST, FAST | {"kind": "tree", "nodes_per_switch": 4, "uplink": "100 Gbit/s"}]
SHAPE = {"documents": 1e5, "vocabulary": 20_000, "tokens": 2e7}


def assert_agree(scenario, tolerance=0.02, **options):
    estimated = simmodel.estimate(scenario, **options)
    simulated = simmodel.simulate(scenario, **options)
    assert estimated.seconds == pytest.approx(simulated.seconds, rel=tolerance)
    assert sum(term.seconds for term in estimated.terms) == pytest.approx(estimated.seconds)
    assert estimated.bytes_sent == pytest.approx(simulated.bytes_sent, rel=0.002)


@pytest.mark.parametrize("network", NETWORKS, ids=["star", "tree"])
@pytest.mark.parametrize(
    ("name", "algorithm"), [(n, a) for n, known in ALGORITHMS.items() for a in known]
)
def test_collectives(network, name, algorithm):
    for workers in (1, 2, 3, 5, 8, 12, 17, 64, 100):
        for size in ("4 kB", "6 MB"):
            step = {name: True if name == "barrier" else size, "algorithm": algorithm}
            scenario = steps(cluster(workers, **network), step, {"compute": "10 us"}, iterations=3)
            job = resolve(load_scenario(scenario).scenario)
            form, (figures, _) = job.estimate(), simulated_metrics(job, silent)
            assert 3 * form.seconds == pytest.approx(figures.seconds, rel=0.02)
            assert 3 * form.bytes_sent.sum() == pytest.approx(figures.bytes_sent.sum(), rel=0.002)


@pytest.mark.parametrize("network", NETWORKS, ids=["star", "tree"])
@pytest.mark.parametrize(
    ("model", "workers"), [*itertools.product("BCD", [1, 2, 7]), ("B", 32), ("C", 32)]
)
def test_models_on_a_shape(network, model, workers):
    assert_agree(lda(model, workers, cluster(workers, 4, **network), shape=SHAPE, topics=100))


@pytest.mark.parametrize("model", "BC")
def test_models_on_300_workers(model):
    assert_agree(lda(model, 300, cluster(300, **FAST), shape=SHAPE, topics=100, iterations=1))


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_model_a_on_a_flat_vocabulary(workers):
    shape = {"documents": 1000, "vocabulary": 1500, "tokens": 1e5, "skew": 0}
    assert_agree(lda("A", workers, cluster(workers, 4, **FAST), shape=shape, iterations=1))


@pytest.mark.parametrize(
    ("model", "workers"), [*itertools.product("BC", [2, 4, 16]), ("D", 2), ("D", 4)]
)
def test_models_on_kos(shared, model, workers):
    """More of D's workers drift apart and meet at the servers, which is contention."""
    data = shared / "corpora" / "docword.kos.txt.gz"
    scenario = lda(model, workers, cluster(workers, 4, **FAST), data=data, topics=64)
    assert_agree(scenario, tolerance=0.03 if model == "D" else 0.02)


@pytest.mark.parametrize("workers", [16, 32])
def test_many_workers_under_d_meet_at_the_servers(workers):
    assert_agree(lda("D", workers, cluster(workers, 4, **FAST), shape=SHAPE, topics=100), 0.15)


@pytest.mark.parametrize("slices", [2, 8])
@pytest.mark.parametrize("words", [{}, {"skew": 1, "offset": 0}], ids=["default", "steep"])
def test_slices_do_not_hide_the_tour_of_a_frequent_word(slices, words):
    overrides = {f"workload.shape.{key}": value for key, value in words.items()}
    assert_agree(CASES / "slices.yaml", overrides=overrides | {"strategy.slices": slices})


def test_threads_copy_whole_rows_whatever_is_on_the_wire():
    assert_agree(CASES / "sparse-threads.yaml")


def test_an_all_to_all_on_a_tree_takes_as_long_as_its_uplinks_are_busy():
    """Each of a switch's 8 nodes sends 56 blocks of 1 MB up a link of 1 GB/s."""
    case = CASES / "alltoall-on-a-tree.yaml"
    assert simmodel.estimate(case).seconds == pytest.approx(8 * 56 * 1e-3, rel=0.005)
    assert_agree(case)
    on_a_star = simmodel.estimate(case, overrides={"cluster.network.kind": "star"})
    assert on_a_star.seconds == pytest.approx(63e-3)


@pytest.mark.parametrize(
    ("network", "blocks"),
    [({"kind": "tree", "nodes_per_switch": 8}, 8 * 4088), ({"kind": "ring"}, 2048**2)],
    ids=["tree", "ring"],
)
def test_links_are_shared_among_more_workers_than_are_followed(network, blocks):
    """Round a ring, a round of distance d puts min(d, P − d) blocks on each link."""
    scenario = steps(cluster(4096, **network), {"alltoall": "4096 MB", "algorithm": "pairwise"})
    assert simmodel.estimate(scenario).seconds == pytest.approx(0.1 * blocks, rel=0.02)


def test_a_delay_counts_once_where_workers_run_ahead_into_the_next_reduce():
    strategy = {"workers": 8, "workers_per_node": 4, "placement": "scatter"}
    reduce = {"reduce": "80 MB", "algorithm": "rabenseifner"}
    on = cluster(2, cores=8, bandwidth="100 Gbit/s")
    assert_agree(steps(on, reduce, iterations=20, strategy=strategy), tolerance=0.15)


@pytest.mark.parametrize(("rate", "seconds"), [({}, 2), ({"rate": "2 MB/s"}, 1.25)])
def test_background_traffic_takes_its_share(rate, seconds):
    on = cluster(2, background=[{"source": "node0", "destination": "node1"} | rate])
    assert simmodel.estimate(steps(on, {"shift": "10 MB"})).seconds == pytest.approx(seconds)


def test_a_barrier_waits_for_the_expected_worst_of_the_jitter():
    """The largest of nine uniform draws is 0.9 on average."""
    scenario = steps(cluster(9) | {"jitter": "50%"}, {"compute": "1 s"}, {"barrier": True})
    assert simmodel.estimate(scenario).seconds == pytest.approx(1.45)


@pytest.mark.parametrize(
    "strategy",
    [
        {"model": "B+A", "threads": 4},
        {"model": "C+B", "threads": 4, "syncs_per_iteration": 2},
        {"model": "C", "memory_limit": "75 MB"},
        {"model": "B", "shared": "doc-topic"},
        {"model": "B", "encoding": "sparse"},
        {"model": "D", "workers": 1, "servers": 2},
    ],
    ids=str,
)
def test_the_settings_of_a_strategy(strategy):
    assert_agree(lda("B", 4, cluster(4, 8, **FAST), strategy, shape=SHAPE, topics=100))


def test_traffic():
    scenario = traffic(
        cluster(4, link_latency="1 ms"),
        ("node0", "node1", "1 MB", "2 s"),
        ("node2", "node3", "3 MB"),
    )
    assert [flow.finish_seconds for flow in simmodel.estimate(scenario).flows] == pytest.approx(
        [2.102, 0.302]
    )


def test_flows_share_a_link_while_both_are_on_it():
    """The first has half its bytes left when the second starts."""
    flows = ("node1", "node0", "10 MB"), ("node2", "node0", "10 MB", "0.5 s")
    result = simmodel.estimate(traffic(cluster(3), *flows))
    assert [flow.finish_seconds for flow in result.flows] == pytest.approx([1.5, 2])


def test_model_a_shows_all_four_kinds_of_term():
    result = simmodel.estimate(lda("A", 64, cluster(64, **FAST), shape=SHAPE | {"tokens": 1e9}))
    assert {term.kind for term in result.terms} == {"latency", "bandwidth", "compute", "lock"}


def test_the_holder_of_the_only_lock_has_the_disk_to_itself():
    on = {"nodes": [{"cores": 4, "disk": {"bandwidth": "100 MB/s"}}]}
    job = steps(on, {"lock": 1, "read": "100 MB"}, strategy={"workers_per_node": 4})
    result = simmodel.estimate(job)
    assert result.seconds == pytest.approx(4, rel=1e-3)
    assert [worker.disk_bytes_read for worker in result.workers] == [10**8] * 4


@pytest.mark.parametrize(
    ("push", "kind"),
    [({"push": "1 kB", "serving": "20 ms"}, "compute"), ({"push": "20 MB"}, "bandwidth")],
)
def test_a_queue_at_the_servers_is_put_down_to_what_they_lack(push, kind):
    scenario = steps(cluster(19, 8, **FAST), push, strategy={"workers": 16, "servers": 3})
    assert max(simmodel.estimate(scenario).terms, key=lambda term: term.seconds).kind == kind
