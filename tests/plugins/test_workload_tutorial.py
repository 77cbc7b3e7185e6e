"""The package of docs/tutorial/own-workload.md, installed and used as that page describes."""

import json
import os
import subprocess
import sys

from tutorials import files_of, install

FILES = files_of("own-workload.md")
USE = """
import json, sys
import simmodel

simmodel.estimate("incast")
assert "irt" not in sys.modules
workers = {"strategy.workers": [1, 2, 16]}
plan = simmodel.plan("exam.yaml", workers, cluster="ethernet-tree", minimize="seconds", jobs=2)
results = simmodel.simulate("exam.yaml"), simmodel.run("exam.yaml", executor="mpi")

import test_irt
simmodel.contract.check.__kwdefaults__["executors"] = ["threads"]
test_irt.test_contract()
records = [json.loads(each.to_json()) for each in (plan, *results)]
print(json.dumps([sys.modules["irt"].__file__, *records]))
"""


def test_the_tutorial_is_under_80_lines():
    assert (FILES["irt/irt.py"] + FILES["irt/pyproject.toml"]).count("\n") < 80


def test_the_installed_package_is_simulated_run_planned_and_checked(tmp_path):
    install(FILES, "irt", tmp_path)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "SIMMODEL_PLUGINS": ""}
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    source, plan, simulated, measured = json.loads(done.stdout)
    assert source == str(tmp_path / "site" / "irt.py")
    # Each iteration, two workers fetch and return the other's 50 rows of two doubles.
    assert simulated["bytes_sent"] == measured["bytes_sent"] == 10 * 2 * 2 * 50 * 16
    assert measured["quality"]["objective"] < 0.55  # guessing gives ln 2
    assert plan["best"]["settings"] == {"strategy.workers": 16}
    assumed = 10 * 150_000 * 100e-9
    assert assumed / 16 < plan["best"]["seconds"] < assumed / 2
