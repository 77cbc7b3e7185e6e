"""Every built-in workload passes the suite that plugins do."""

import numpy as np
import pytest
from scenes import write_uci

from simmodel import contract
from simmodel.spec.plugins import BUILT_IN_KINDS
from simmodel.workloads.catalogue import KINDS

EXAMPLES = [example for kind in KINDS.values() for example in kind.examples]
SHAPED = list({str(each | {"loss": None}): each for each in EXAMPLES}.values())
"""One loss stands for all that a solver takes, since they move the same data."""


@pytest.fixture(scope="module")
def on_files(counts, tmp_path_factory):
    """A file's sizes are exact, so the bytes that are predicted must be too."""
    folder, draws = tmp_path_factory.mktemp("contract"), np.random.default_rng(2)
    counts = counts[:, ::5]  # under model A, each row costs three messages
    corpus = write_uci(folder / "docword.txt", counts)
    np.save(points := folder / "points.npy", draws.normal(size=(200, 3)))
    rows = [" ".join(f"{w + 1}:{row[w] / 8}" for w in np.flatnonzero(row)) for row in counts]
    signs = np.where(counts[:, 0] > counts[:, 1:4].sum(axis=1), 1, -1)
    (labelled := folder / "labelled.svmlight").write_text(
        "".join(f"{sign} {row}\n" for sign, row in zip(signs, rows, strict=True))
    )
    cells = np.argwhere(draws.random((9, 8, 7)) < 0.3) + 1
    (tensor := folder / "cells.tns").write_text(
        "".join(f"{i} {j} {k} {i + k}\n" for i, j, k in cells)
    )

    def file_for(example):
        if example["kind"] == "kmeans" and "nonzeros" not in example["shape"]:
            return points
        return labelled if example["kind"] == "linear" else corpus

    return [
        *(example | {"shape": None, "data": file_for(example)} for example in SHAPED),
        {"kind": "nmf", "data": corpus, "rank": 4},
        {"kind": "ntf", "data": tensor, "rank": 3},
        {"kind": "steps", "steps": [{"pull": "5 kB"}, {"allreduce": "70 kB", "overlap": True}]},
        {
            "kind": "transformer",
            "shape": {"layers": 2, "hidden": 64, "heads": 2, "vocabulary": 64},
            "sequence": 8,
            "batch": 12,
        },
        {
            "kind": "traffic",
            "flows": [
                {"source": "node0", "destination": "node2", "size": "70 kB"},
                {"source": "node1", "destination": "node2", "size": "5 kB", "start": "1 ms"},
            ],
        },
    ]


def test_every_workload_on_a_file_passes_on_every_driver(on_files):
    passed = contract.check(*on_files)
    kinds = {name.replace(",", " ").split()[0] for name in passed}
    assert kinds == set(BUILT_IN_KINDS) - {"program"}  # which is whatever code its user gives


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.examples])
def test_every_kind_on_a_shape_passes_in_the_simulator(kind):
    assert len(contract.check(KINDS[kind].examples[-1], executors=[])) >= 2
