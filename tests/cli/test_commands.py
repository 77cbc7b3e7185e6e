import json

import numpy as np
import pytest
from scenes import BIN, command, invoke, steps

from simmodel.spec.yaml_files import to_yaml

FIELDS = {
    "version",
    "source",
    "scenario",
    "provenance",
    "seconds",
    "iteration_seconds",
    "total_seconds",
    "phases",
    "bytes_sent",
    "fits",
    "cost",
    "notes",
    "workers",
    "locks",
    "quality",
    "curve",
    "target_reached",
    "flows",
}
MPIEXEC = (BIN / "mpiexec", "-n", 3)


@pytest.mark.parametrize(
    ("verb", "source"), [("simulate", "simulated"), ("estimate", "estimated"), ("run", "measured")]
)
def test_json_is_the_whole_of_stdout_and_out_saves_the_same(verb, source, tmp_path):
    start = command if verb == "run" else invoke  # only a process shows what a library prints
    done = start(verb, "lda", "--set", "workload.iterations=2", "--json", "--out", tmp_path)
    record = json.loads(done.stdout)
    assert record.keys() >= FIELDS
    assert (record["source"], len(record["iteration_seconds"])) == (source, 2)
    assert json.loads((tmp_path / "result.json").read_text()) == record
    assert (tmp_path / "model.npz").exists() == (verb == "run")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("simulate", "ldaa"), "did you mean 'lda'?"),
        (("simulate", "lda", "--set", "workers"), "expected something like strategy.workers=4"),
        (("run", "lda", "--executor", "mip"), "there is no executor 'mip'"),
        (("run", "lda", "--out", "/dev/null/x"), "is not a folder"),
        (("validate", "lda", "--max-error", "ten"), "--max-error"),
        (("import-cluster", "absent.conf", "--out", "x.yaml"), "there is no file absent.conf"),
    ],
)
def test_bad_input_is_one_line_and_status_2(arguments, message, tmp_path):
    done = invoke(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_a_missed_threshold_is_status_1_after_the_table(tmp_path):
    slow = {"nodes": [{"cores": 2, "speed": 1e-6}], "single_machine": True, "calibration": {}}
    (tmp_path / "job.yaml").write_text(to_yaml(steps(slow, {"compute": "1 ms"})))
    done = invoke("validate", tmp_path / "job.yaml", "--repeats", 1, "--max-error", "10%")
    assert (done.returncode, "worst" in done.stdout, "is over 10%" in done.stderr) == (
        1,
        True,
        True,
    )


def test_help_starts_with_init_and_cuts_no_summary_short():
    listed = invoke("--help").stdout.partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed[:3]] == ["init", "list", "simulate"]
    assert [line for line in listed if line.endswith("...")] == []


def test_names_from_files_are_not_markup(tmp_path):
    (tmp_path / "[bold]job.yaml").write_text(
        to_yaml(steps({"nodes": [{"name": "[red]x"}]}, {"compute": "1 s"}))
    )
    shown = invoke("simulate", tmp_path / "[bold]job.yaml").stdout
    assert "[bold]job" in shown
    assert "[red]x0" in shown


def test_under_a_launcher_one_rank_speaks_and_the_model_is_that_of_threads(tmp_path):
    settings = "--set", "strategy.workers=3", "--set", "workload.iterations=2"
    done = command("run", "lda", *settings, "--json", "--out", tmp_path / "mpi", launcher=MPIEXEC)
    assert json.loads(done.stdout)["provenance"]["executor"] == "mpi"
    invoke("run", "lda", *settings, "--out", tmp_path / "threads")
    models = [np.load(tmp_path / name / "model.npz")["word_topic"] for name in ("mpi", "threads")]
    np.testing.assert_array_equal(*models)


def test_a_launcher_and_a_scenario_that_disagree_are_refused():
    done = command("run", "lda", launcher=MPIEXEC)
    assert done.returncode == 2
    assert done.stderr.count("has 2 workers, and the launcher started 3 ranks") == 1
