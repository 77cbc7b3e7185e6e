"""Nothing that is saved is replaced unasked, from Python or by a second process."""

import pytest
from scenes import cluster, lda, steps

import simmodel
from simmodel.spec.loading import load_cluster

JOB = steps(cluster(2), {"compute": "1 s"})


@pytest.mark.parametrize(
    "make",
    [
        lambda: simmodel.estimate(JOB),
        lambda: simmodel.sweep(JOB, {"seed": [1]}, jobs=1),
        lambda: simmodel.plan(JOB, {"seed": [1]}, jobs=1),
        lambda: load_cluster(cluster(2))[0],
    ],
    ids=["result", "sweep", "plan", "cluster"],
)
def test_save_replaces_only_with_force(make, tmp_path):
    (record := make()).save(tmp_path / "kept")
    with pytest.raises(simmodel.InputError, match="already exists"):
        record.save(tmp_path / "kept")
    record.save(tmp_path / "kept", force=True)


def test_even_force_leaves_no_model_beside_another_result(tmp_path):
    simmodel.run(lda("B", 1), out=tmp_path)
    with pytest.raises(simmodel.InputError, match="holds a trained model"):
        simmodel.estimate(JOB).save(tmp_path, force=True)


def test_a_file_that_appears_meanwhile_is_kept_and_the_result_goes_beside_it(tmp_path):
    def user(activity, done):
        (tmp_path / "out" / "model.npz").write_text("mine")

    with pytest.raises(simmodel.RunError, match="out-2"):
        simmodel.run(lda("B", 1), out=tmp_path / "out", progress=user)
    assert (tmp_path / "out" / "model.npz").read_text() == "mine"
    assert simmodel.load_result(tmp_path / "out-2").model["word_topic"].sum() == 20000
