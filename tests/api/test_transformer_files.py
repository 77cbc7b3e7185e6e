"""A transformer's keys and its config.json, in the files that commands read and write."""

import json
import shutil

import jsonschema
import pytest

import simmodel
from simmodel import InputError
from simmodel.spec.loading import load_scenario
from simmodel.spec.yaml_files import to_yaml

CONFIG = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 4,
    "num_attention_heads": 32,
    "vocab_size": 32000,
}
SHAPE = {"layers": 2, "hidden": 256, "heads": 4, "vocabulary": 1000}
SUSTAINED = "cluster.nodes.0.accelerator.sustained"


@pytest.fixture
def job(tmp_path):
    """A scenario of three iterations, in a folder with its config.json."""
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    workload = {"kind": "transformer", "config": "config.json", "sequence": 2048, "batch": 16}
    scenario = {
        "cluster": "dgx-h100",
        "workload": workload | {"micro_batch": 4, "tokens": 3 * 16 * 2048},
        "strategy": {"device": "cuda", "workers": 4, "workers_per_node": 4},
    }
    (folder / "job.yaml").write_text(to_yaml(scenario))
    return folder / "job.yaml"


def workload_of(source, **keys):
    return load_scenario(source, {f"workload.{k}": v for k, v in keys.items()}).scenario.workload


def test_iterations_and_tokens_replace_each_other(job):
    assert (workload_of(job).steps, workload_of(job, iterations=2).steps) == (3, 2)
    counted = {"workload": workload_of(job, iterations=2).model_dump(exclude_unset=True)}
    assert workload_of(counted, tokens=5 * 16 * 2048).steps == 5
    with pytest.raises(InputError, match="cannot be used together with 'iterations'"):
        workload_of(job, iterations=2, tokens=1000)


def test_config_and_shape_replace_each_other(job):
    shaped = workload_of(job, shape=SHAPE)
    assert (shaped.config, shaped.shape.layers) == (None, 2)
    configured = workload_of("llama-7b", config=str(job.parent))
    assert (configured.config, configured.shape) == (str(job.parent / "config.json"), None)
    with pytest.raises(InputError, match="`shape` replaces `config`"):
        workload_of(job, **{"shape.layers": 2})


@pytest.mark.parametrize(
    "keys", [{}, {"model": "D"}, {"tensor": 2, "pipeline": 2, "interleave": 2, "zero": 1}]
)
def test_a_results_scenario_gives_the_same_prediction_without_the_config(job, keys):
    first = simmodel.simulate(job, overrides={f"strategy.{k}": v for k, v in keys.items()})
    shutil.rmtree(job.parent)
    jsonschema.validate(first.scenario, simmodel.schema())
    again = simmodel.simulate(first.scenario)
    assert (again.seconds, again.mfu, again.workers) == (first.seconds, first.mfu, first.workers)


def test_a_batch_carries_the_config(job, tmp_path):
    expected = simmodel.estimate(job).seconds
    (case,) = simmodel.batch(job, out=tmp_path / "batch").cases
    shutil.rmtree(job.parent)
    moved = (tmp_path / "batch").rename(tmp_path / "moved")
    assert simmodel.estimate(moved / "scenarios" / f"{case.name}.yaml").seconds == expected


def test_a_batch_warns_of_hours_that_train_nothing(job, tmp_path):
    def notes(iterations):
        overrides = {"workload.iterations": iterations}
        return " ".join(
            simmodel.batch(job, out=tmp_path / "b", overrides=overrides, force=True).notes
        )

    assert "--set workload.iterations=20" in notes(10**6)
    assert "train nothing" not in notes(20)


def test_a_fit_starts_from_the_profile_and_saves_a_scenario_that_loads(job, tmp_path):
    def seconds(source, workers, **keys):
        return simmodel.estimate(source, overrides={"strategy.workers": workers} | keys).seconds

    lines = [f"{count},{seconds(job, count, **{SUSTAINED: 0.4})}" for count in (1, 2, 4)]
    (runs := tmp_path / "runs.csv").write_text("\n".join(["strategy.workers,seconds", *lines]))
    simmodel.fit(job, runs=runs, free=[SUSTAINED], out=(saved := tmp_path / "fit.yaml"), jobs=1)
    accelerator = load_scenario(saved).scenario.cluster.nodes[0].accelerator
    assert accelerator.sustained == pytest.approx(0.4, rel=0.02)
    assert seconds(saved, 2) == pytest.approx(seconds(job, 2, **{SUSTAINED: 0.4}), rel=0.02)
    with pytest.raises(InputError, match="flops has no value"):  # it would replace tensor_flops
        simmodel.fit(job, runs=runs, free=["cluster.nodes.0.accelerator.flops"], jobs=1)


def test_a_study_finds_configs_beside_it_and_resumes_until_one_changes(job, tmp_path):
    (job.parent / "deep.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": 8}))
    study = {"scenario": "job.yaml", "vary": {"workload.config": ["config.json", "deep.json"]}}
    (path := job.with_name("study.yaml")).write_text(to_yaml(study))

    def sweep():
        return simmodel.sweep(path, out=tmp_path / "sweep", jobs=1)

    shallow, deep = sweep().rows
    assert deep.seconds > 1.3 * shallow.seconds
    assert sweep().resumed == 2
    (job.parent / "deep.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": 12}))
    changed = sweep()
    assert (changed.resumed, changed.rows[1].seconds > 1.2 * deep.seconds) == (1, True)
