import json
import re

import pytest
from scenes import invoke

import simmodel
from simmodel.spec.bundled import bundled_files
from simmodel.spec.json_schema import workload_kinds
from simmodel.spec.loading import load_cluster, load_scenario

KINDS = list(bundled_files("starter"))


def test_there_is_one_for_each_kind_of_workload_and_for_a_cluster():
    assert set(KINDS) == {*workload_kinds(), "cluster"}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "program"])
def test_the_command_that_a_starter_suggests_works(kind, tmp_path):
    text = simmodel.init(kind, out=tmp_path / "FILE")
    done = invoke(*re.search(r"Try `simmodel (.*?)`", text)[1].split(), "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert result["seconds"] > 0
    assert not re.search(r"(workload|strategy)\.\w+ has no effect", " ".join(result["notes"]))
    if "options:" in text:
        spread = simmodel.estimate(tmp_path / "FILE", overrides={"option": "cluster"})
        assert len(set(spread.placement)) == 8


@pytest.mark.parametrize("kind", KINDS)
def test_it_loads_with_its_keys_commented_in(kind, tmp_path):
    text = re.sub(r"(?m)^( *)# (?!data:)([a-z_]+: )", r"\1\2", simmodel.init(kind))
    (path := tmp_path / "all.yaml").write_text(text)
    if kind == "cluster":
        assert load_cluster(path)[0].jitter == 0.05
    else:
        assert load_scenario(path).scenario.workload.kind == kind


def test_init_prints_or_writes_and_replaces_only_by_force(tmp_path):
    assert invoke("init").stdout == simmodel.init("lda")
    assert invoke("init", "job.yaml", cwd=tmp_path).returncode == 0
    again = invoke("init", "nmf", "--out", "job.yaml", cwd=tmp_path)
    assert (again.returncode, "already exists" in again.stderr) == (2, True)
    assert (tmp_path / "job.yaml").read_text() == simmodel.init("lda")
    invoke("init", "NMF", "--out", "job.yaml", "--force", cwd=tmp_path)
    assert (tmp_path / "job.yaml").read_text() == simmodel.init("nmf")
    assert "did you mean 'kmeans'?" in invoke("init", "k-means").stderr
