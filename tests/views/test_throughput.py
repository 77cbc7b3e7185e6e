"""How results, sweeps and plans show a job that counts tokens."""

import shlex
from dataclasses import replace

import pytest
from lxml import html

import simmodel
from simmodel.spec.loading import parse_overrides
from simmodel.spec.token_words import parallelism_words, throughput_words
from simmodel.spec.units import show_cost, show_count, show_number
from simmodel.views.results import show_result, summary
from simmodel.views.studies import show_plan, show_sweep

TOKENS = 24 * 1000
"""In one iteration."""


def job(iterations=1, **strategy):
    shape = {"layers": 12, "hidden": 1024, "heads": 8, "vocabulary": 8000}
    workload = {"kind": "transformer", "shape": shape, "sequence": 1000, "batch": 24}
    return {
        "cluster": "dgx-h100",
        "workload": workload | {"iterations": iterations},
        "strategy": {"device": "cuda", "workers": 8, "workers_per_node": 8} | strategy,
    }


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


@pytest.fixture(scope="module")
def result():
    """It takes 1,000 s for 2.4 billion tokens, with round figures put in place of its own."""
    real = simmodel.simulate(job(100_000, tensor=2, pipeline=2, interleave=3, zero=1))
    phases = [replace(p, seconds=45 if "bubble" in p.name else 191) for p in real.named_phases]
    figures = {"seconds": 1000, "total_seconds": 1000, "tokens_per_second": 2.4e6, "mfu": 0.4321}
    return replace(real, named_phases=phases, cost=1_234_567.89, **figures)


LAYOUT = (
    "2 data-parallel replicas, 2-way tensor parallelism, 2 pipeline stages with 3 interleaved "
    "chunks each, ZeRO stage 1, micro-batches of 1 sequence and no recomputation"
)


def test_numbers_are_rounded_to_three_digits():
    values = 0.01234, 14_712, 999_600, 2.000003e12, 1.5e16
    assert [*map(show_count, values)] == [
        *("0.0123", "14,700", "1 million", "2 trillion", "15,000 trillion")
    ]
    assert (show_number(1_324_999), show_cost(99_999.5, "USD")) == ("1,320,000", "99,999.50 USD")


def test_the_terminal_shows_tokens_throughput_layout_and_bubble(result, capsys):
    show_result(result)
    text = printed(capsys)
    assert "simulated for 2.4 billion tokens (100,000 iterations of 10 ms)" in text
    assert "throughput 2.4 million tokens per second (300,000 per GPU) MFU 43.2%" in text
    assert "cost 1,234,568 USD for 2.4 billion tokens" in text
    assert f"layout {LAYOUT}" in text
    assert "pipeline bubble 4.5% 45 s" in text
    assert "steady iterations to 100,000." in text
    assert "lock" not in text


def test_the_page_and_the_notebook_show_them_too_and_stay_small(result, tmp_path):
    page = simmodel.report(result, out=tmp_path / "long.html").path.read_text()
    short = replace(result, iteration_seconds=result.iteration_seconds[:10])
    assert len(page) < 50_000 + simmodel.report(short, out=tmp_path / "s.html").path.stat().st_size
    for markup in (page, result._repr_html_()):
        text = " ".join(" ".join(html.fromstring(markup).itertext()).split())
        for words in ("for 2.4 billion tokens", "300,000 per GPU", "MFU 43.2%", LAYOUT):
            assert words in text
        assert "4.5% pipeline bubble" in text


def test_a_rate_is_per_gpu_only_if_each_worker_has_one(result):
    cluster = {"nodes": [{"accelerator": {"count": 4}}]}
    crowded = replace(result, scenario=result.scenario | {"cluster": cluster})
    assert throughput_words(crowded).endswith("(300,000 per worker)")


def test_parameter_servers_are_part_of_the_layout():
    words = parallelism_words(simmodel.estimate(job(model="D")))
    assert "no tensor parallelism, no pipeline, parameter servers, micro-batches" in words


def test_other_workloads_show_none_of_this_and_locks_only_if_they_wait(capsys):
    facts = {
        model: dict(summary(simmodel.estimate("lda", overrides={"strategy.model": model})))
        for model in "AB"
    }
    assert ["locks" in facts[model]["time split"] for model in "AB"] == [True, False]
    assert not facts["A"].keys() & {"throughput", "MFU", "layout"}
    show_sweep(sweep := simmodel.sweep("ring-shift", {"strategy.workers": [2]}, jobs=1))
    for text in (printed(capsys), sweep.to_csv(), sweep._repr_html_()):
        assert "tokens" not in text
        assert "mfu" not in text.lower()


def test_a_sweeps_rows_carry_the_throughput(tmp_path, capsys):
    sweep = simmodel.sweep(job(2), {"strategy.tensor": [2, 3]}, out=tmp_path, jobs=1)
    row, refused = simmodel.load_rows(tmp_path).rows
    assert (row.tokens, refused.tokens_per_second) == (2 * TOKENS, None)
    assert row.tokens_per_second == pytest.approx(2 * TOKENS / row.seconds)
    assert row.mfu == simmodel.simulate(job(2, tensor=2)).mfu == sweep.to_frame()["mfu"][0]
    assert ",tokens,tokens_per_second,mfu\n" in (tmp_path / "rows.csv").read_text()
    show_sweep(sweep)
    for text in (printed(capsys), sweep._repr_html_()):
        assert show_number(row.tokens_per_second) in text
        assert f"{row.mfu:.1%}" in text


def test_a_plan_states_its_layout_and_its_flags_reproduce_it():
    scenario = job(tensor=2, pipeline=2, interleave=3)
    plan = simmodel.plan(scenario, overrides={"strategy.workers": 2}, jobs=1)
    again = simmodel.simulate(scenario, overrides=parse_overrides(shlex.split(plan.flags)[1::2]))
    assert (again.seconds, again.mfu) == (plan.best.seconds, plan.best.mfu)
    assert f"It has {parallelism_words(again)}." in plan.answer
    assert "It trains on 24,000 tokens at" in plan.answer
    assert "=" not in plan.answer


def test_scaling_follows_the_layout_and_names_the_sizes_that_it_cannot_use(capsys):
    scenario = job(workers=6, workers_per_node=6, pipeline=3)
    overrides = {"cluster.nodes.0.count": 4, "workload.micro_batch": 6}
    plan = simmodel.plan(scenario, {"strategy.zero": [1]}, overrides=overrides, jobs=1)
    # 24 sequences make four micro-batches, which the eight replicas of 24 workers cannot share.
    assert [point.workers for point in plan.scaling.strong] == [3, 6, 12]
    assert [point.workers for point in plan.scaling.weak] == [3, 6, 12, 24]
    show_plan(plan, details=True)
    assert "With 24 as the number of workers, this layout does not divide" in printed(capsys)
