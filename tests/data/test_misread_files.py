"""Files that can be misread, through the jobs and the command that users give them to."""

import json

import numpy as np
import pytest
import scipy.io
from data_files import CASES, dense, read, read_matrix
from ruamel.yaml import YAML
from typer.testing import CliRunner

import simmodel
from simmodel import InputError
from simmodel.cli import app


def job(name, kind, **keys):
    size = {"kmeans": {"clusters": 2}, "linear": {"loss": "logistic"}, "lda": {"topics": 2}}
    workload = {"kind": kind, "data": str(CASES / name), "iterations": 3}
    return {"workload": workload | size.get(kind, {"rank": 2}) | keys, "strategy": {"workers": 1}}


def shape(name, *flags):
    return CliRunner().invoke(app, ["shape", str(CASES / name), *flags], catch_exceptions=False)


@pytest.mark.parametrize("kind", ["mf", "nmf"])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "first-rows-spaces.data",
            ":1: found '7 2 5 1600000001', expected 4 cells separated by tabs",
        ),
        ("first-rating-unknown.csv", r":1: column 3 is '\?', which is not a number"),
        ("three-whole-columns.csv", ":2: .* set `format: triplets` or `format: dense`"),
        ("ratings-day-column.txt", ":1: .* set `format: triplets` or `format: dense`"),
    ],
)
def test_a_file_that_can_mean_two_things_is_refused(name, kind, message):
    with pytest.raises(InputError, match=message):
        simmodel.estimate(job(name, kind))


def test_ratings_with_a_day_column_are_six_ratings_once_the_format_is_given():
    ratings = read(CASES / "ratings-day-column.txt", "mf", format="triplets").entries
    assert dense(ratings).tolist() == [[4, 3.5, 0], [5, 0, 1], [0, 2, 4.5]]
    result = simmodel.run(job("ratings-day-column.txt", "mf", format="triplets"))
    assert len(result.model["user_factors"]) == len(result.model["item_factors"]) == 3
    assert any("values in column 3, without column 4" in note for note in result.notes)


def test_facts_are_five_ones_and_their_repeated_position_points_to_the_key():
    with pytest.raises(InputError, match=r":2: .* repeated.* `columns: \{value: none\}`"):
        simmodel.estimate(job("facts-no-values.tns", "ntf"))
    facts = read(CASES / "facts-no-values.tns", "ntf", columns={"value": "none"}).entries
    assert (facts.dimensions, facts.values.tolist()) == ((3, 5, 8, 9), [1] * 5)
    assert simmodel.estimate(job("facts-no-values.tns", "ntf", columns={"value": "none"})).seconds


def test_three_whole_columns_are_five_points():
    result = simmodel.run(job("three-whole-columns.csv", "kmeans"))
    assert (len(result.model["labels"]), result.model["centroids"].shape) == (5, (2, 3))
    assert read_matrix(CASES / "three-whole-columns.csv", format="dense")[0].tolist() == [34, 2, 60]


def test_text_labels_are_two_classes_and_a_key_leaves_them_out_of_points():
    model = simmodel.run(job("text-labels.csv", "linear", iterations=50)).model
    features = np.loadtxt(CASES / "text-labels.csv", delimiter=",", usecols=range(4))
    predicted = model["classes"][(features @ model["weights"] + model["intercept"] > 0) * 1]
    assert predicted.tolist() == ["yes", "no", "yes", "no"]
    with pytest.raises(InputError, match=r":1: column 5 is 'yes'.* `ignore: \[5\]`"):
        simmodel.estimate(job("text-labels.csv", "kmeans"))
    with pytest.raises(InputError, match="lasso fits numbers, and the labels are text"):
        simmodel.estimate(job("text-labels.csv", "linear", loss="lasso"))
    assert simmodel.run(job("text-labels.csv", "kmeans", ignore=[5])).model["start"].shape == (2, 4)


@pytest.mark.parametrize("keys", [{}, {"format": "svmlight"}])
def test_a_corpus_may_be_saved_as_libsvm(keys):
    model = simmodel.run(job("corpus-as-libsvm.txt", "lda", **keys)).model
    assert model["word_topic"].sum(axis=1).tolist() == [3, 5, 3, 5]
    assert model["doc_topic"].sum(axis=1).tolist() == [6, 5, 5]


def test_parquet_is_read_as_pandas_reads_it():
    import pandas as pd

    frame = pd.read_parquet(CASES / "ratings.parquet")
    table = frame.pivot(index="user", columns="item", values="rating").fillna(0)
    assert table.shape == (2, 2)
    assert dense(read_matrix(CASES / "ratings.parquet")).tolist() == table.to_numpy().tolist()


def test_a_pattern_with_values_is_read_as_scipy_reads_it():
    path = CASES / "pattern-with-values.mtx"
    assert np.array_equal(dense(read_matrix(path)), scipy.io.mmread(path).toarray())


@pytest.mark.parametrize(
    ("line", "sizes", "reading"),
    [
        ("three-whole-columns.csv", {"rows": 5, "columns": 3}, "read as a dense table"),
        (
            "ratings.parquet",
            {"rows": 2, "columns": 2, "nonzeros": 3},
            "values in column 3 (rating)",
        ),
        ("text-labels.csv --label 5", {"columns": 4}, "whose labels are column 5"),
        ("text-labels.csv --ignore 1,5 --ignore 2", {"columns": 2}, "without column 1, column 2"),
        ("facts-no-values.tns --columns value=none", {"dimensions": [3, 5, 8, 9]}, "a value of 1"),
        (
            "facts-no-values.tns --columns modes=1,2,4,value=3",
            {"dimensions": [3, 5, 9]},
            "column 3",
        ),
        ("ratings-day-column.txt --columns {row:\t4,column:\t1}", {"rows": 6}, "without column 3"),
        ("ratings-day-column.txt --format DENSE --header", {"rows": 5}, "line 1 is its header"),
        ("corpus-as-libsvm.txt --kind lda", {"vocabulary": 4, "tokens": 16}, "format is svmlight"),
    ],
)
def test_shape_takes_the_keys_as_flags_and_prints_how_it_read_the_file(line, sizes, reading):
    words = [word.replace("\t", " ") for word in line.split(" ")]
    printed, as_json = shape(*words).stdout, shape(*words, "--json")
    assert reading in printed
    assert reading in as_json.stderr
    assert sizes.items() <= YAML(typ="safe").load(printed)["shape"].items()
    assert sizes.items() <= json.loads(as_json.stdout).items()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ratings-day-column.txt", "set --format triplets or --format dense"),
        ("facts-no-values.tns", "set --columns value=none if"),
        ("text-labels.csv --kind kmeans --label 5", "--label: only linear has labels"),
        ("text-labels.csv --kind kmean", "--kind: found 'kmean'; did you mean 'kmeans'?"),
        ("ratings.parquet --ignore usr", "--ignore: ratings.parquet has no column 'usr'; did you"),
        ("ratings.parquet --columns rows=1", "--columns rows: unknown key"),
        ("ratings.parquet --format csv", "--format: found 'csv'"),
    ],
)
def test_a_refusal_of_shape_names_flags(line, message):
    with pytest.raises(InputError) as refusal:
        shape(*line.split())
    assert message in str(refusal.value)
