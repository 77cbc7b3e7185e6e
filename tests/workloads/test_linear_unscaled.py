"""`linear` on features as users have them: in any units, far from zero, and correlated."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from linear_optimum import objective, optimum
from scenes import cluster
from sklearn import datasets

import simmodel

TESTS = Path(__file__).parents[1]
LOSSES = ["hinge", "logistic", "lasso"]


def houses(draws):
    """A rate, a year, an income, a timestamp, a longitude, a constant and a category."""
    hidden, kinds = draws.normal(size=(400, 5)), np.eye(3)[draws.integers(3, size=400)]
    features = hidden * [1e-3, 5, 1e4, 3e6, 0.5] + [0, 2000, 5e4, 1.7e9, -120]
    signal = hidden @ draws.normal(size=5) + kinds[:, 0] + draws.normal(size=400)
    return np.c_[features, np.full(400, 0.1), kinds], 5e8 + 1e8 * signal


def amounts(draws):
    """Sparse and positive, with columns whose scales span seven decades."""
    hidden = (draws.random((400, 40)) < 0.3 / np.arange(1, 41) ** 0.5) * draws.lognormal(
        size=(400, 40)
    )
    return hidden * np.geomspace(1e-2, 1e5, 40), hidden @ draws.normal(size=40) + draws.normal(
        size=400
    )


def wine(draws):
    features, cultivars = datasets.load_wine(return_X_y=True)
    return features, 1.0 * (cultivars == 1)


def cancer(draws):
    return datasets.load_breast_cancer(return_X_y=True)


def separable(draws):
    features, digits = datasets.load_digits(n_class=2, return_X_y=True)
    return features, digits


def wide(draws):
    """More dense columns than are whitened together."""
    hidden = draws.normal(size=(900, 260))
    signal = hidden[:, :10].sum(axis=1) + 6 * draws.normal(size=900)
    return (hidden + 30) * np.geomspace(1e-2, 1e4, 260), signal


def sentinels(draws):
    """A dense and a sparse column each hold one wild value, as for a missing one."""
    hidden = draws.normal(size=(300, 3)) * (draws.random((300, 3)) < [1, 1, 0.3])
    features, signal = 10 * hidden + [40, 0, 0], hidden.sum(axis=1) + draws.normal(size=300)
    features[signal.argmax(), 0] = features[np.argsort(signal)[-2], 2] = 99999999
    return features, signal


def excess(folder, source, loss, strategy, executor=None, **keys):
    """The share by which the saved weights, in the file's units, miss the optimum."""
    features, labels = source(np.random.default_rng(0))
    labels = labels if loss == "lasso" else np.where(labels > labels.mean(), 1, -1)
    np.save(path := folder / "rows.npy", np.c_[features, labels])
    workload = {"kind": "linear", "data": path, "loss": loss, **keys}
    result = simmodel.run({"workload": workload, "strategy": strategy}, executor=executor)
    penalty = keys["regularization"] * len(labels) if "regularization" in keys else 1.0
    model = result.model["weights"], result.model["intercept"]
    found = objective(loss, features, labels, *model, penalty)
    assert result.quality["objective"] == pytest.approx(found, 1e-6)
    return found / optimum(loss, features, labels, penalty, keys.get("intercept", True)) - 1


def test_age_and_income_give_the_optimum_in_their_own_units():
    table = np.loadtxt(TESTS / "cases/predictions/unscaled.csv", delimiter=",", skiprows=1)
    features, labels = table[:, :2], 2 * table[:, 2] - 1
    result = simmodel.run(TESTS / "cases/predictions/unscaled.yaml")
    outputs = features @ result.model["weights"] + result.model["intercept"]
    assert result.quality["objective"] == pytest.approx(0.317, abs=5e-4)
    assert result.quality["objective"] == pytest.approx(optimum("logistic", features, labels), 1e-6)
    assert np.mean(np.sign(outputs) == labels) == pytest.approx(0.87, abs=0.01)


@pytest.mark.parametrize("solver", ["cd", "sgd"])
@pytest.mark.parametrize("source", [houses, amounts])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_and_solver_reaches_the_optimum_by_default(tmp_path, loss, source, solver):
    assert abs(excess(tmp_path, source, loss, {"workers": 2}, solver=solver)) < 0.01


@pytest.mark.parametrize("source", [wine, cancer, separable])
@pytest.mark.parametrize("loss", LOSSES)
def test_public_tables_need_no_scaling(tmp_path, loss, source):
    assert abs(excess(tmp_path, source, loss, {"workers": 1})) < 0.001


@pytest.mark.parametrize(
    ("loss", "strategy", "executor", "keys"),
    [
        ("logistic", {"model": "D", "workers": 2, "staleness": 1}, None, {"iterations": 80}),
        ("lasso", {"model": "D", "workers": 2, "staleness": 1}, None, {"iterations": 80}),
        ("hinge", {"model": "C+D", "workers": 2, "threads": 2}, None, {"iterations": 80}),
        ("hinge", {"workers": 1, "syncs_per_iteration": 3}, None, {"iterations": 80}),
        ("lasso", {"workers": 1, "syncs_per_iteration": 4}, None, {"iterations": 80}),
        ("logistic", {"workers": 2}, "mpi", {"iterations": 80}),
        ("logistic", {"workers": 1}, None, {"intercept": False}),
        ("hinge", {"workers": 1}, None, {"regularization": 1e-9}),
        ("logistic", {"workers": 1}, None, {"regularization": 10}),
        ("lasso", {"workers": 1}, None, {"regularization": 1e7}),
    ],
)
def test_so_do_other_settings(tmp_path, loss, strategy, executor, keys):
    assert abs(excess(tmp_path, houses, loss, strategy, executor, **keys)) < 0.01


@pytest.mark.parametrize("source", [wide, sentinels])
def test_so_do_wide_tables_and_wild_values(tmp_path, source):
    assert abs(excess(tmp_path, source, "logistic", {"workers": 1})) < 0.001


@pytest.mark.parametrize("loss", LOSSES)
def test_so_do_workers_that_read_parts_of_each_others_changes(tmp_path, loss):
    """Under D each server has some of the weights, and jitter keeps the workers out of step."""
    features, prices = houses(np.random.default_rng(0))
    labels = prices if loss == "lasso" else np.where(prices > prices.mean(), 1, -1)
    np.save(path := tmp_path / "rows.npy", np.c_[features, labels])
    scenario = {
        "workload": {"kind": "linear", "data": path, "loss": loss, "iterations": 100},
        "strategy": {"model": "D", "workers": 3},
        "cluster": cluster(3) | {"jitter": "30%"},
    }
    found = simmodel.simulate(scenario, numerics=True).quality["objective"]
    assert found == pytest.approx(optimum(loss, features, labels), 0.01)


@pytest.mark.parametrize("name", ["logistic-cd", "hinge-sgd", "lasso-cd", "lasso-sgd"])
def test_a_stored_checkpoint_of_steps_in_the_users_units_resumes_to_the_optimum(tmp_path, name):
    stored = shutil.copytree(TESTS / "stored" / "checkpoints-linear-1", tmp_path / "stored")
    table, (loss, solver) = np.loadtxt(stored / "rows.csv", delimiter=","), name.split("-")
    changes = {"workload.loss": loss, "workload.solver": solver, "checkpoint.every": 1000}
    changes |= {"workload.decay": 0.96} if solver == "sgd" else {}
    result = simmodel.run(
        stored / "scenario.yaml", overrides=changes, out=stored / name, resume=True
    )
    assert any(note.startswith("The run resumed after iteration 3") for note in result.notes)
    best = optimum(loss, table[:, :-1], table[:, -1])
    assert result.quality["objective"] == pytest.approx(best, 1e-4 if solver == "cd" else 0.01)


@pytest.mark.parametrize("loss", ["hinge", "lasso"])
def test_a_resumed_run_keeps_its_momentum(tmp_path, loss):
    features, labels = wine(None)
    np.save(path := tmp_path / "rows.npy", np.c_[features, labels])
    workload = {"kind": "linear", "data": path, "loss": loss, "iterations": 8}
    scenario = {"workload": workload, "strategy": {"workers": 2}, "checkpoint": {"every": 5}}
    whole = simmodel.run(scenario, out=tmp_path / "out")
    (tmp_path / "out" / "result.json").unlink()
    (tmp_path / "out" / "model.npz").unlink()
    resumed = simmodel.run(scenario, out=tmp_path / "out", resume=True)
    assert any(note.startswith("The run resumed after iteration 5") for note in resumed.notes)
    assert np.array_equal(resumed.model["weights"], whole.model["weights"])
