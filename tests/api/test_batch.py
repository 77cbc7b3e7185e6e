import gzip
import json
import shutil
import subprocess

import numpy as np
import pytest
from factor_scenes import nmf
from scenes import cluster, invoke, lda, steps
from slurm import on_slurm

import simmodel
from simmodel import InputError
from simmodel.api import batch as batching
from simmodel.spec.loading import load_scenario
from simmodel.spec.yaml_files import to_yaml

ODD_NAME = "a b'\"$(touch x)`touch y`;\n#SBATCH --z"


def placement(folder, step):
    return [int(line) for line in (folder / "placements" / step).read_text().split()]


def test_on_a_real_slurm_a_moved_folder_runs_on_two_hosts_and_validates(tmp_path):
    scenario = tmp_path / f"{ODD_NAME}.yaml"
    scenario.write_text(to_yaml(nmf(2, on=cluster(2) | {"calibration": {}})))
    given = {"keep_calibration": True, "launcher": "srun --mpi=pmi2", "repeats": 2}
    (case,) = simmodel.batch(scenario, out=tmp_path / ODD_NAME, **given).cases
    folder = (tmp_path / ODD_NAME).rename(tmp_path / "on the cluster")
    results = folder / "results"
    done = on_slurm(tmp_path / "slurm", "submit 'on the cluster/job.sbatch'", tmp_path)
    assert done.returncode == 0, [done.stderr, *(log.read_text() for log in tmp_path.glob("*.out"))]
    ran = simmodel.load_result(results / "runs" / case.name)
    assert (ran.provenance.hosts, len(ran.interval.samples)) == (["east", "west"], 2)
    np.testing.assert_equal(ran.model, dict(simmodel.run(scenario).model))
    (judged,) = json.loads(next((results / "validation").glob("*.json")).read_text())["cases"]
    assert judged["measured_bytes"] == ran.bytes_sent > 0
    assert not [path for name in "xy" for path in tmp_path.rglob(name)]


def test_names_from_files_are_never_commands_or_directives(tmp_path):
    scenario = tmp_path / f"{ODD_NAME}.yaml"
    scenario.write_text(to_yaml(lda("B", 2) | {"options": {ODD_NAME: {"seed": 3}}}))
    written = simmodel.batch(scenario, out=tmp_path / "out", vary={"option": [ODD_NAME]})
    text = (tmp_path / "out" / "job.sbatch").read_text()
    assert ("touch " not in text, "SBATCH --z" not in text) == (True, True)
    assert subprocess.run(["bash", "-n", written.script]).returncode == 0
    case = load_scenario(tmp_path / "out" / "scenarios" / f"{written.cases[0].name}.yaml").scenario
    assert (case.seed, case.description) == (3, f"{ODD_NAME} option={ODD_NAME}")


def test_each_case_is_placed_as_it_is_predicted(tmp_path):
    served = lda("D", 4, cluster(8, cores=4), {"workers_per_node": 2, "threads": 2})
    written = simmodel.batch(served, out=tmp_path, vary={"strategy.servers": [0, 1]})
    assert [placement(tmp_path, case.name) for case in written.cases] == [
        [0, 0, 1, 1],
        [0, 0, 1, 1, 2],
    ]
    assert placement(tmp_path, "calibration") == [0, 0, 0, 0, 1, 2]
    assert "#SBATCH --nodes=3\n" in (tmp_path / "job.sbatch").read_text()


def test_a_scenario_for_one_machine_is_spread_and_slurm_gets_its_options(tmp_path):
    flags = "--nodes", 2, "--set", "strategy.workers=4", "--sbatch", "--partition=short"
    done = invoke("batch", "lda", "--out", tmp_path, *flags, "--setup", "module load mpi")
    assert "1 case on 2 nodes" in done.stdout
    assert placement(tmp_path, "1-lda") == [0, 0, 1, 1]
    lines = (tmp_path / "job.sbatch").read_text().splitlines()
    assert lines.index("#SBATCH --partition=short") < lines.index("module load mpi")


def test_the_time_limit_allows_three_times_the_estimate(tmp_path):
    hour = steps(cluster(2), {"compute": "60 s"}, iterations=60)
    assert simmodel.batch(hour, out=tmp_path, repeats=2).minutes == 15 + 2 + 3 * 2 * 60


def test_the_folder_carries_its_data(corpus, tmp_path):
    data = tmp_path / "docword.txt.gz"
    data.write_bytes(gzip.compress(corpus.read_bytes()))
    expected = simmodel.estimate(scenario := lda("C", 2, cluster(2), data=str(data)))
    simmodel.batch(scenario, out=tmp_path / "here")
    data.unlink()
    there = shutil.move(tmp_path / "here", tmp_path / "there")
    assert simmodel.estimate(there / "scenarios" / "1-scenario.yaml").seconds == expected.seconds


@pytest.mark.parametrize("name", [entry.name for entry in simmodel.list_bundled().scenarios])
def test_a_scenario_is_written_out_unchanged(name, tmp_path):
    original = load_scenario(name).scenario
    contents = batching._Contents()
    (tmp_path / "scenarios").mkdir()
    original.cluster.save(tmp_path / "cluster.yaml")
    path = tmp_path / "scenarios" / "case.yaml"
    path.write_text(to_yaml(batching._portable(original, contents)))
    assert load_scenario(path).scenario == original.model_copy(update={"options": {}})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"vary": {"cluster.network.bandwidth": ["1 GB/s", "2 GB/s"]}}, "different clusters"),
        ({"sbatch": ["--time=1\nrm -r x"]}, "expected one option"),
        ({"launcher": "srun '"}, "no closing quotation"),
        ({"nodes": 2}, "the cluster places the workers"),
        ({"keep_calibration": True}, "no calibration to keep"),
    ],
)
def test_bad_input_writes_nothing(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        simmodel.batch(lda("B", 2, cluster(2)), out=tmp_path, **given)
    assert not list(tmp_path.iterdir())


def test_force_replaces_the_script_and_never_results(tmp_path):
    simmodel.batch("lda", out=tmp_path)
    with pytest.raises(InputError, match="already exists"):
        simmodel.batch("lda", out=tmp_path)
    simmodel.batch("lda", out=tmp_path, force=True)
    (tmp_path / "results").mkdir()
    with pytest.raises(InputError, match="holds the results of a batch"):
        simmodel.batch("lda", out=tmp_path, force=True)
