import numpy as np
import pytest
from data_files import read_signed
from scipy import sparse
from sklearn.cluster import KMeans

import simmodel


@pytest.fixture(scope="module")
def points():
    draws = np.random.default_rng(3)
    return draws.normal(size=(900, 5)) + 1.5 * draws.normal(size=(9, 5)).repeat(100, axis=0)


def run(points, folder, model, workers, **workload):
    np.save(folder / "points.npy", points)
    workload = {"kind": "kmeans", "data": folder / "points.npy", "clusters": 6} | workload
    return simmodel.run({"workload": workload, "strategy": {"model": model, "workers": workers}})


def lloyd(points, start, iterations):
    return KMeans(len(start), init=start, n_init=1, max_iter=iterations, tol=0).fit(points)


@pytest.mark.parametrize("iterations", [1, 4, 30])
@pytest.mark.parametrize("workers", [1, 4, 7])
def test_model_c_is_scikit_learns_lloyd(points, tmp_path, workers, iterations):
    result = run(points, tmp_path, "C", workers, iterations=iterations)
    theirs = lloyd(points, result.model["start"], iterations)
    np.testing.assert_allclose(result.model["centroids"], theirs.cluster_centers_, atol=1e-10)
    np.testing.assert_array_equal(result.model["labels"], theirs.labels_)
    assert result.quality["objective"] == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("model", "ABD")
def test_the_other_models_reach_a_fixed_point_of_lloyds(points, tmp_path, model):
    result = run(points, tmp_path, model, 3, iterations=200)
    assert result.quality["objective"] == pytest.approx(
        lloyd(points, result.model["centroids"], 50).inertia_, rel=0.01
    )


def test_a_cluster_that_gets_no_point_stays_at_its_given_start(points, tmp_path):
    (tmp_path / "start.csv").write_text("0,0,0,0,0\n99,99,99,99,99\n")
    centroids = run(points, tmp_path, "C", 2, clusters=2, start=tmp_path / "start.csv").model[
        "centroids"
    ]
    np.testing.assert_allclose(centroids, [points.mean(axis=0), [99] * 5])


def test_the_columns_of_a_start_are_matched_by_name(tmp_path):
    (tmp_path / "points.csv").write_text("id,x,y\n1,0.5,10\n2,1.5,12\n3,20.5,1\n")
    (tmp_path / "start.csv").write_text("Y,X\n11,1.5\n1,20.5\n")
    files = {"data": str(tmp_path / "points.csv"), "start": str(tmp_path / "start.csv")}
    workload = {"kind": "kmeans", "clusters": 2, "iterations": 1, **files}
    result = simmodel.simulate({"workload": workload, "strategy": {"workers": 1}}, numerics=True)
    np.testing.assert_allclose(result.model["start"], [[1.5, 11], [20.5, 1]])
    np.testing.assert_allclose(result.model["centroids"], [[1, 11], [20.5, 1]])


def test_a_refused_start_is_not_advised_a_key_that_only_the_data_has(points, tmp_path):
    (tmp_path / "start.csv").write_text("a,b,c,d,e,kind\n0,0,0,0,0,near\n9,9,9,9,9,far\n")
    with pytest.raises(simmodel.InputError, match=r"start.csv:2: .*near.*numbers alone") as refusal:
        run(points, tmp_path, "C", 2, clusters=2, start=tmp_path / "start.csv")
    assert "ignore" not in str(refusal.value)


def test_a_trained_model_as_the_start_is_refused_with_a_command_that_works(
    points, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    trained = run(points, tmp_path, "C", 1).model
    np.savez("model.npz", **trained)
    with pytest.raises(simmodel.InputError, match="whole trained model") as refusal:
        run(points, tmp_path, "C", 1, start=tmp_path / "model.npz")
    exec(refusal.value.problem.partition(", with ")[2], {"numpy": np})
    resumed = run(points, tmp_path, "C", 1, start=tmp_path / "start.npy").model
    np.testing.assert_allclose(resumed["start"], trained["centroids"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n0\n", "all the centroids are zero; give distinct ones"),
        ("1,5\n2,5\n", "holds 2 × 2 numbers, expected 2 × 1: .*decimal points"),
        ("1,5\n2\n", "start.csv:2: found '2', .*commas; write one number per line"),
        ("x\n1,5\n2,5\n", "start.csv:1: .*numbers alone, .*decimal points"),
    ],
)
def test_a_refused_start_of_one_column_gets_advice_that_suits_it(points, tmp_path, text, message):
    (tmp_path / "start.csv").write_text(text)
    with pytest.raises(simmodel.InputError, match=message):
        run(points[:, :1], tmp_path, "C", 1, clusters=2, start=tmp_path / "start.csv")


@pytest.mark.parametrize("clusters", [3, 11])
def test_sparse_points_give_the_lloyd_of_their_dense_form(tmp_path, clusters):
    draws = np.random.default_rng(5)
    dense = draws.normal(size=(300, 20)) * (draws.random((300, 20)) < 0.3)
    dense[7] = dense[:, 4] = 0
    sparse.save_npz(tmp_path / "points.npz", sparse.csr_array(dense))
    result = run(dense, tmp_path, "C", 4, data=tmp_path / "points.npz", clusters=clusters)
    theirs = lloyd(dense, result.model["start"], 20)
    np.testing.assert_allclose(result.model["centroids"], theirs.cluster_centers_, atol=1e-10)
    assert result.quality["objective"] == pytest.approx(theirs.inertia_)
    assert any(f"{np.count_nonzero(dense):,} are not zero" in note for note in result.notes)


def test_many_centroids_of_points_far_from_zero_keep_their_digits(points, tmp_path):
    result = run(points + 1e9, tmp_path, "C", 2, clusters=70, iterations=3)
    theirs = lloyd(points, result.model["start"] - 1e9, 3)
    np.testing.assert_array_equal(result.model["labels"], theirs.labels_)
    assert result.quality["objective"] == pytest.approx(theirs.inertia_, rel=1e-5)


def test_kmeans_plus_plus_finds_small_far_clusters_that_random_rows_miss(tmp_path):
    centres = np.repeat(1000 * np.eye(6), [995, 1, 1, 1, 1, 1], axis=0)
    points = centres + np.random.default_rng(0).normal(size=centres.shape)
    found = {
        init: set(run(points, tmp_path, "C", 1, init=init, iterations=1).model["start"].argmax(1))
        for init in ("k-means++", "random")
    }
    assert found == {"k-means++": set(range(6)), "random": {0}}


def test_more_clusters_than_distinct_points_and_more_workers_than_points(tmp_path):
    points = np.array([[0.0, 1], [0, 1], [3, 5], [3, 5]])
    assert run(points, tmp_path, "B", 6, clusters=3).quality["objective"] == pytest.approx(0)


def test_a_sparse_shape_needs_memory_for_its_nonzeros_alone():
    shape = {"rows": 1e8, "columns": 1e4, "nonzeros": 1e9}
    workload = {"kind": "kmeans", "shape": shape, "clusters": 8}
    result = simmodel.estimate({"workload": workload, "strategy": {"workers": 1}})
    assert 12e9 < result.workers[0].peak_memory_bytes < 16e9


def test_kos_on_four_workers_is_within_a_hundredth_of_scikit_learn(shared):
    path = shared / "corpora" / "docword.kos.txt.gz"
    entries = read_signed(path)
    matrix = sparse.csr_array((entries.values, tuple(entries.indices)), entries.dimensions)
    workload = {"kind": "kmeans", "data": path, "clusters": 8, "iterations": 25}
    scenario, seeds = {"workload": workload, "strategy": {"model": "C", "workers": 4}}, range(4)
    ours = sum(simmodel.run(scenario | {"seed": seed}).quality["objective"] for seed in seeds)
    assert ours < 1.01 * sum(KMeans(8, random_state=seed).fit(matrix).inertia_ for seed in seeds)
