import os
import sys
from typing import ClassVar

import numpy as np
import pytest
import typer
from scenes import invoke

import simmodel
from simmodel import InputError, RunError, contract
from simmodel.calibration.calibrate import kernel_probes
from simmodel.calibration.kernels import fit_kernels
from simmodel.calibration.probe import Samples
from simmodel.cli import app
from simmodel.job import resolve
from simmodel.plugins import Data, Expected, Model, Workload, load_plugin
from simmodel.program.executor import find_executor, silent
from simmodel.program.scratch import burn
from simmodel.spec import plugins
from simmodel.spec.loading import load_scenario, read_scenario
from simmodel.spec.studies import load_study

ROW, OWNER = np.arange(120) ** 2 % 11, np.arange(120) * 7 % 30
MODULE = """
import numpy as np
from simmodel.plugins import Data, Model, Workload

class Ones(Workload):
    kind: str = "ones"
    entries: int = 12
    def load(self, draws):
        return Data(np.arange(self.entries) % 4, np.arange(self.entries), np.ones(self.entries))
    def initial(self, data, draws):
        return Model(np.zeros((4, 1)))
    def update(self, model, batch):
        model.shared += np.bincount(batch.row)[:, None]
    def quality(self, model, data):
        return {"objective": 1 / model.shared.sum()}
"""


class Tallies(Workload):
    """Each entry adds its number to its row and to its owner, times the iteration, from 1."""

    kind: str = "tallies"

    def load(self, draws):
        return Data(ROW, OWNER, np.arange(120))

    def initial(self, data, draws):
        return Model(np.zeros((12, 1), np.int64), np.zeros((31, 1)))

    def update(self, model, batch):
        np.add.at(model.shared[:, 0], batch.row, batch.value * (batch.iteration + 1))
        model.own = model.own + np.bincount(batch.owner, batch.value, len(model.own))[:, None]

    def quality(self, model, data):
        return {"objective": 1 / max(1, model.shared.sum())}


@pytest.fixture(autouse=True)
def _no_plugins(monkeypatch):
    monkeypatch.setenv(plugins.VARIABLE, "")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(vars(plugins.WORKLOADS), "_named", {})


def scenario(plugin=Tallies, strategy=None, **keys):
    (kind,) = load_plugin(plugin)
    workload = {"kind": kind, "iterations": 3} | keys
    return {"workload": workload, "strategy": {"workers": 3} | (strategy or {})}


@pytest.mark.parametrize(
    "strategy",
    [
        *({"model": letter} for letter in "ABCD"),
        {"model": "A", "lock": {"hold": "token"}},
        {"model": "B", "slices": 2, "threads": 2},
        {"model": "C", "syncs_per_iteration": 3, "workers": 14},
        {"model": "D", "servers": 2, "threads": 2},
    ],
    ids=str,
)
def test_every_strategy_brings_each_entry_once_an_iteration_to_its_row_and_owner(strategy):
    result = simmodel.simulate(scenario(strategy=strategy), numerics=True)
    values = np.arange(120)
    assert result.model["shared"][:, 0].tolist() == list(6 * np.bincount(ROW, values, 12))
    assert result.model["own"][:, 0].tolist() == list(3 * np.bincount(OWNER, values, 31))
    curve = [1 / point["objective"] / values.sum() for point in result.curve]
    assert curve == pytest.approx([1, 3, 6])


def test_a_workload_that_needs_whole_owners_gets_them_or_is_refused():
    class Whole(Tallies):
        whole_owners: ClassVar[bool] = True

        def update(self, model, batch):
            assert set(np.bincount(batch.owner)) == {4}
            super().update(model, batch)

    assert contract.check(scenario(Whole)["workload"], executors=[]) == [
        "tallies, model C",
        "tallies, model D",
        "tallies, model C, workers 2, threads 2, syncs_per_iteration 2",
    ]
    with pytest.raises(InputError, match="model B is unsound: an update needs all of an owner's"):
        simmodel.simulate(scenario(Whole, {"model": "B"}))


def test_expected_sizes_load_nothing_and_the_assumed_cost_is_said():
    class Huge(Tallies):
        entry_seconds: ClassVar[float] = 1e-6

        def load(self, draws):
            raise AssertionError

        def expected(self):
            return Expected(entries=10**12, rows=10**6, owners=10**9, width=10, dtype=np.float32)

    result = simmodel.simulate(scenario(Huge, {"workers": 8}), cluster="ethernet-tree")
    assert result.bytes_sent == 3 * 8 * 40e6
    assert result.seconds == pytest.approx(3 * 1e6 / 8, rel=1e-3)
    assert any("Assumed: plugin.tallies takes 1 us per entry" in note for note in result.notes)


def test_a_plugins_declared_bytes_share_the_memory_bandwidth():
    class Streaming(Tallies):
        entry_bytes: ClassVar[float | None] = 5000

        def expected(self):
            return Expected(entries=10**9, rows=100, owners=10**6, width=10)

    on = {"nodes": [{"cores": 8, "memory_bandwidth": "10 GB/s"}], "single_machine": True}
    result = simmodel.simulate(scenario(Streaming, {"workers": 8}), cluster=on)
    assert result.seconds == pytest.approx(3 * 1e9 * 5000 / 10e9, rel=0.01)


def test_calibration_measures_a_plugins_kernel_and_predictions_use_it():
    class Slow(Tallies):
        def update(self, model, batch):
            burn(3e-5 * len(batch.row))

    written = scenario(Slow, {"workers": 1})
    probes = kernel_probes(1, [resolve(load_scenario(written).scenario)])
    probes = [probe for probe in probes if hasattr(probe, "plugin")]
    tallies = find_executor("threads").execute(probes, silent)
    curve = fit_kernels(Samples.of_probes(zip(probes, tallies, strict=True)))["plugin.tallies"]
    batch_seconds = curve.per_call + 120 * curve.points[0].per_unit
    assert batch_seconds > 0.99 * 120 * 3e-5  # processor time, which the wall's is never under
    calibration = {"kernels": {"plugin.tallies": curve.model_dump(mode="json")}}
    result = simmodel.simulate(
        written, cluster="ethernet-tree", overrides={"cluster.calibration": calibration}
    )
    assert result.workers[0].compute_seconds == pytest.approx(3 * batch_seconds)
    assert not any("plugin.tallies takes" in note for note in result.notes)


def test_the_flag_reaches_ranks_and_batch_scripts_and_a_scenario_alone_loads_nothing(tmp_path):
    (tmp_path / "ones_file.py").write_text(MODULE)
    text = "workload:\n  kind: ones\n  iterations: 2\nstrategy: {workers: 2}\n"
    (tmp_path / "s.yaml").write_text(text)
    sys.path.append(str(tmp_path))
    for kind in ("ones", "ones_file", "ones_file:Ones", "ones_file.py"):
        done = invoke("simulate", "s.yaml", "--set", f"workload.kind={kind}", cwd=tmp_path)
        assert (done.returncode, "needs --plugin" in done.stderr) == (2, True)
    assert "ones_file" not in sys.modules
    sys.path.pop()
    plugin = "--plugin", "ones_file.py"
    done = invoke("run", "s.yaml", "--executor", "mpi", "--out", "o", *plugin, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "o" / "model.npz")["shared"].tolist() == [[6]] * 4
    assert simmodel.load_result(tmp_path / "o").scenario["workload"]["entries"] == 12
    assert invoke("batch", "s.yaml", "--out", "b", *plugin, cwd=tmp_path).returncode == 0
    scripts = "".join(path.read_text() for path in (tmp_path / "b").iterdir() if path.is_file())
    assert f"plugins=(--plugin {tmp_path / 'ones_file.py'})" in scripts
    plugins.WORKLOADS._named.clear()  # as in a process that has only inherited the environment
    (tmp_path / "s.yaml").write_text(text.replace("iterations: 2", "entries: many"))
    with pytest.raises(InputError, match=r"s.yaml:3: workload.entries: found 'many'"):
        simmodel.simulate(tmp_path / "s.yaml")


def test_every_command_that_reads_a_scenario_has_the_flag():
    commands = typer.main.get_command(app).commands
    having = {n for n, c in commands.items() if any("--plugin" in p.opts for p in c.params)}
    reading = {"simulate", "estimate", "run", "calibrate", "validate", "sweep", "plan", "batch"}
    assert having >= reading


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("absent.txt", "", "there is no such Python file"),
        ("json.py", MODULE, "Python has another module named 'json'"),
        ("bad_empty.py", "", "it has no subclass"),
        ("bad_raises.py", "\n1 / 0", r"did not load: ZeroDivisionError at .*bad_raises.py:2"),
        ("bad_syntax.py", "def", "did not load: SyntaxError"),
        ("bad_kind.py", MODULE.replace('"ones"', '"lda"'), "the kind 'lda' is built in"),
        ("bad_case.py", MODULE.replace('"ones"', '"Ones"'), "needs a kind in lower case"),
        ("bad_lack.py", MODULE.replace("def update", "def up"), "lacks these methods: update"),
        ("bad_time.py", MODULE + "    entry_seconds = '1 ms'", "expected seconds as a number"),
        ("bad_bytes.py", MODULE + "    entry_bytes = -1", "expected bytes as a number"),
        ("bad_measure.py", MODULE + "    measures = 'rmse'", "expected a tuple of names"),
        ("bad_twice.py", MODULE + "class Two(Ones): pass", "the kind 'ones' is taken by"),
    ],
    ids=lambda value: value if value.endswith((".py", ".txt")) else "",
)
def test_a_bad_plugin_file_is_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_plugin(tmp_path / name)
    assert not os.environ[plugins.VARIABLE]


@pytest.mark.parametrize(
    ("method", "gives", "message"),
    [
        ("load", (ROW, OWNER), "Odd.load: returned tuple, expected Data"),
        ("load", Data(ROW / 2, OWNER, ROW), "row is float64"),
        ("load", Data(ROW, OWNER - 1, ROW), "owner runs from -1"),
        ("load", Data(ROW, OWNER, ROW[1:]), "as many in each"),
        ("initial", Model(np.zeros((9, 1))), "expected a matrix of 10 rows or more"),
        ("initial", Model(np.zeros((12, 1), np.int8)), "expected columns of float32"),
        ("update", Model(np.zeros((1, 1))), "returned a new Model"),
        ("quality", {"loss": 1.0}, "returned no 'objective'"),
        ("expected", Expected(entries=0, rows=1, owners=1, width=1), "counts of 1 or more"),
    ],
)
def test_a_method_that_gives_the_wrong_thing_is_named(method, gives, message):
    odd = type("Odd", (Tallies,), {method: lambda *_: gives, "__module__": __name__})
    with pytest.raises(InputError, match=message):
        simmodel.simulate(scenario(odd), numerics=True)


def test_a_failure_in_an_update_names_its_line():
    class Failing(Tallies):
        def update(self, model, batch):
            raise KeyError("lost")

    with pytest.raises(
        RunError, match=r"Failing.update: KeyError at .*test_workloads.py:\d+: 'lost'"
    ):
        simmodel.run(scenario(Failing))


def test_a_model_that_diverges_fails_the_run():
    class Diverging(Tallies):
        def update(self, model, batch):
            model.own[:] = np.nan

    with pytest.raises(RunError, match="NaN"):
        simmodel.run(scenario(Diverging))


def test_values_that_an_update_replaces_last():
    class Doubling(Tallies):
        def update(self, model, batch):
            np.add.at(model.shared[:, 0], batch.row, batch.value)
            batch.value = 2 * batch.value

    result = simmodel.simulate(scenario(Doubling), numerics=True)
    assert result.model["shared"].sum() == (1 + 2 + 4) * np.arange(120).sum()


class Unseeded(Tallies):
    def update(self, model, batch):
        model.shared += np.random.default_rng().integers(1, 10**6)


class Worsening(Tallies):
    def quality(self, model, data):
        return {"objective": model.shared.sum()}


class Misjudged(Tallies):
    def expected(self):
        return Expected(entries=120, rows=12, owners=30, width=2)


@pytest.mark.parametrize(
    ("plugin", "messages"),
    [
        (Unseeded, ["model B, on threads: its 'shared' is not the", "after a checkpoint"]),
        (Worsening, ["model A: its quality did not improve"]),
        (Misjudged, ["model B: the expected sizes send 1,728 bytes, and the data 864"]),
    ],
)
def test_the_contract_fails_a_workload_that_breaks_it(plugin, messages):
    with pytest.raises(contract.ContractError) as error:
        contract.check(scenario(plugin)["workload"], executors=["threads"] * (plugin is Unseeded))
    assert [message for message in messages if message not in str(error.value)] == []


def test_its_own_key_named_config_is_never_read_as_a_path(tmp_path, monkeypatch):
    class Configured(Tallies):
        kind: str = "configured"
        config: str = "none"
        shape: str = "round"

    load_plugin(Configured)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small").touch()
    scenario = {"workload": {"kind": "configured", "config": "small", "shape": "square"}}
    scenario["options"] = {"other": {"workload.config": "small"}}
    draft = read_scenario(scenario, {"workload.config": "small"})
    workload = draft.load().scenario.workload
    assert (workload.config, workload.shape) == ("small", "square")
    assert draft.standalone()["options"] == {"other": {"workload.config": "small"}}
    study = load_study({"scenario": scenario, "vary": {"workload.config": ["small"]}})
    assert study.load(study.points()[0]).scenario.workload.config == "small"
    assert str(tmp_path) not in study.to_yaml()
