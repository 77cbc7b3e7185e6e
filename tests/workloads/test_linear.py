import numpy as np
import pytest
from data_files import dense, read
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.svm import LinearSVC

import simmodel
from simmodel.spec.errors import InputError

ROWS, STRENGTH = 240, 0.02
ENOUGH = {"cd": 60, "sgd": 150}
LOSSES = ["hinge", "logistic", "lasso"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Sorted by class, with an empty row, an unused column, and features that are correlated."""
    draws = np.random.default_rng(3)
    features = (draws.normal(size=(ROWS, 24)) + 0.5) * (draws.random((ROWS, 24)) < 0.4)
    features[7] = features[:, 5] = 0
    signal = features @ draws.normal(size=24) + draws.normal(size=ROWS) + 1
    features, labels = features[np.argsort(signal)], np.where(np.sort(signal) > 0, 4, 2)
    np.save(path := tmp_path_factory.mktemp("linear") / "rows.npy", np.c_[features, labels])
    return path, features, labels


def scenario(path, loss, strategy=None, **keys):
    workload = {"kind": "linear", "data": path, "loss": loss, "regularization": STRENGTH} | keys
    return {"workload": workload, "strategy": {"model": "C", "workers": 4} | (strategy or {})}


def objective(loss, features, labels, weights, intercept):
    outputs = features @ np.ravel(weights) + intercept
    if loss == "lasso":
        return np.mean((outputs - labels) ** 2) / 2 + STRENGTH * np.abs(weights).sum()
    margins = (labels - 3) * outputs
    losses = np.maximum(0, 1 - margins) if loss == "hinge" else np.log1p(np.exp(-margins))
    return losses.mean() + STRENGTH / 2 * (np.sum(weights**2) + np.sum(intercept**2))


def optimum(loss, features, labels, intercept=True):
    options = {"fit_intercept": intercept, "tol": 1e-7, "max_iter": 10**5}
    peer = {
        "hinge": LinearSVC(loss="hinge", C=1 / (STRENGTH * ROWS), **options),
        "logistic": LogisticRegression(solver="liblinear", C=1 / (STRENGTH * ROWS), **options),
        "lasso": Lasso(STRENGTH, **options),
    }[loss].fit(features, labels)
    return objective(loss, features, labels, peer.coef_, np.asarray(peer.intercept_))


@pytest.mark.parametrize("solver", ["cd", "sgd"])
@pytest.mark.parametrize("loss", LOSSES)
def test_four_workers_come_within_a_percent_of_scikit_learn(table, loss, solver):
    result = simmodel.run(scenario(table[0], loss, solver=solver, iterations=ENOUGH[solver]))
    found = objective(loss, *table[1:], result.model["weights"], result.model["intercept"])
    assert result.quality["objective"] == pytest.approx(found, 1e-9)
    assert 1 - 1e-6 <= found / optimum(loss, *table[1:]) <= 1.01


@pytest.mark.parametrize(
    ("loss", "solver", "strategy"),
    [
        ("hinge", "cd", {"model": "D", "workers": 2, "staleness": 1, "syncs_per_iteration": 2}),
        ("logistic", "cd", {"model": "C+D", "workers": 2, "threads": 2}),
        ("lasso", "cd", {"workers": 1, "threads": 3}),
        ("logistic", "sgd", {"model": "D", "workers": 2, "staleness": 0}),
        ("lasso", "cd", {"workers": 1}),
    ],
)
def test_other_ways_of_sharing_reach_it_too_with_no_intercept(table, loss, solver, strategy):
    keys = {"solver": solver, "iterations": 60, "intercept": False}
    result = simmodel.run(scenario(table[0], loss, strategy, **keys))
    assert result.model["intercept"] == 0
    assert result.quality["objective"] == pytest.approx(optimum(loss, *table[1:], False), 0.01)


def test_the_lasso_never_gets_worse_however_many_copies_are_stale(table):
    """Undamped, these sums of steps on correlated features would overshoot."""
    many = scenario(table[0], "lasso", {"workers": 12}, iterations=5, evaluate_every=1)
    curve = [point["objective"] for point in simmodel.simulate(many, numerics=True).curve]
    assert curve == sorted(curve, reverse=True)
    assert curve[0] < np.var(table[2]) / 2


def test_held_out_rows_give_the_accuracy_and_take_no_part(table, tmp_path):
    path, features, labels = table
    result = simmodel.run(scenario(path, "hinge", holdout=0.25, iterations=5))
    model, held = result.model, result.model["held_out"]
    guesses = model["classes"][(features @ model["weights"] + model["intercept"] > 0).astype(int)]
    assert len(held) == ROWS / 4
    assert result.quality["accuracy"] == np.mean(guesses[held] == labels[held])
    changed = np.c_[features, labels]
    changed[held, :-1] *= -1
    np.save(other := tmp_path / "other.npy", changed)
    again = simmodel.run(scenario(other, "hinge", holdout=0.25, iterations=5))
    assert np.array_equal(again.model["weights"], model["weights"])


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ({"model": "A"}, "model A is unsound: a step needs the weights .* choose C or D"),
        ({"model": "B+C"}, "model B is unsound"),
        ({"model": "C+A", "threads": 2}, "model A is unsound among threads"),
        ({"model": "auto+B", "threads": 2}, "model B is unsound among threads"),
    ],
)
def test_a_model_that_gives_only_some_rows_at_a_time_is_refused(table, strategy, message):
    with pytest.raises(InputError, match=r"strategy\.model: " + message):
        simmodel.estimate(scenario(table[0], "hinge", strategy))


@pytest.mark.parametrize("strategy", [{}, {"model": "auto", "memory_limit": "100 B"}])
def test_with_no_model_named_it_takes_c_in_one_stage(table, strategy):
    result = simmodel.estimate(scenario(table[0], "hinge") | {"strategy": strategy})
    assert result.scenario["strategy"]["model"] == "C"
    assert any(note.startswith("Model C was chosen: a step needs") for note in result.notes)
    assert result.fits == (not strategy)


def test_a_third_class_is_refused(tmp_path):
    (path := tmp_path / "rows.svm").write_text("1 1:1\n2 2:1\n3.5 1:2\n")
    with pytest.raises(InputError, match=r"workload\.loss: .* labels have 3 \(1, 2, 3\.5\)"):
        simmodel.estimate(scenario(path, "logistic"))


@pytest.mark.parametrize(
    ("name", "text", "first"),
    [
        ("rows.txt", "# rows\n+1 1:0.5 3:-2 # one\n\n-1.5e0\n0 qid:4 3:1 2:4\n", False),
        ("last.csv", "a,b,c,y\n0.5,0,-2,1\n0,0,0,-1.5\n0,4,1,0\n", False),
        ("first.tsv", "1\t0.5\t0\t-2\n-1.5\t0\t0\t0\n0\t0\t4\t1\n", True),
    ],
)
def test_labelled_rows_are_the_same_in_each_format(tmp_path, name, text, first):
    (path := tmp_path / name).write_text(text)
    found = read(path, "linear", label_column="first" if first else None)
    assert dense(found.array).tolist() == [[0.5, 0, -2], [0, 0, 0], [0, 4, 1]]
    assert found.labels.tolist() == [1, -1.5, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1:1\n1,2 2:1\n", r":2: the label is '1,2', which is not a number"),
        ("-1 1:1\n\n2:1 3:1\n", r":3: the label is empty"),
        ("-1 1:1\nnan 2:1\n", r":2: the label is 'nan'"),
        ("1 4:1\n2 1:1 2:3\n", r"a corpus with no labels"),
    ],
)
def test_a_bad_label_is_refused_with_its_line(tmp_path, text, message):
    (path := tmp_path / "rows.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read(path, "linear")
