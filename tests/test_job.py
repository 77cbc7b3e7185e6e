"""A job is a frozen value, and a real run holds no more data than its workers' own."""

import dataclasses
import gc
import weakref

import pytest
from scenes import cluster

from simmodel.job import JobTask, resolve, servers_of
from simmodel.protocols import Context, Mode
from simmodel.spec.loading import load_scenario
from simmodel.workloads.catalogue import KINDS

LDA = KINDS["lda"].examples[0]
NMF = {"kind": "nmf", "shape": {"rows": 60, "columns": 40}, "rank": 4}


def scenario(workload, **strategy):
    written = {"cluster": cluster(4), "workload": workload, "strategy": {"workers": 2} | strategy}
    return load_scenario(written).scenario


@pytest.mark.parametrize(
    ("workload", "strategy"),
    [*((LDA, {"model": model}) for model in "ABCD"), (LDA, {"threads": 2}), (NMF, {})],
)
def test_loaded_programs_do_not_keep_the_whole_data_alive(workload, strategy, monkeypatch):
    kind, built = KINDS[workload["kind"]], []

    def build(spec, seed):
        built.append(weakref.ref(whole := kind.build(spec, seed)))
        return whole

    monkeypatch.setitem(KINDS, workload["kind"], dataclasses.replace(kind, build=build))
    programs = JobTask("job", Context(scenario(workload, **strategy), Mode.REAL), 2, 1).programs(
        [0]
    )
    gc.collect()
    assert len(programs) == 1
    assert [reference() for reference in built] == [None]


def test_a_job_answers_the_same_in_any_order():
    """On disk, a dense matrix is planned as its non-zeros, and `encoding` then has an effect."""
    on_disk = scenario(NMF, storage="disk")
    asked_first, planned_first = resolve(on_disk), resolve(on_disk)
    planned_first.estimate()
    assert "encoding" in asked_first.strategy.keys
    assert asked_first.strategy.keys == planned_first.strategy.keys
    with pytest.raises(dataclasses.FrozenInstanceError):
        asked_first.site = planned_first.site


def test_only_a_strategy_that_has_servers_takes_nodes_for_them():
    assert servers_of(scenario(LDA, model="D", servers=2)) == 2
    assert servers_of(scenario(LDA, model="C", servers=2)) == 0
    assert servers_of(scenario(NMF, model="D", servers=2)) == 0
