import numpy as np
import pytest
from scenes import cluster, steps

import simmodel
from simmodel import InputError
from simmodel.spec.formulas import (
    DIMENSIONLESS,
    RATE,
    SIZE,
    TIME,
    Quantity,
    parse_formula,
    replace_names,
)

NAMES = {"workers": Quantity(8.0), "model": Quantity(4e6, SIZE)}


@pytest.mark.parametrize(
    ("text", "value", "dimension"),
    [
        ("80 s / workers", 10, TIME),
        ("4B*1e3 × workers^2", 256_000, SIZE),
        ("model / 2 GB/s + 1 ms", 0.003, TIME),
        ("model / (8 Gbit/s)", 0.004, TIME),
        ("model / 2 s", 2e6, RATE),
        ("MAX(Model / Workers, 1 kB)", 5e5, SIZE),
        ("2.000 s * workers", 16, TIME),
        ("ceil(model / 3 MB) * log2(workers)", 6, DIMENSIONLESS),
        ("max(1 KiB, model / 1e4, 8 bit)", 1024, SIZE),
        ("-2^2 + 17 // 3 + 17 % workers + sqrt(floor(9.5))", 5, DIMENSIONLESS),
        ("1 s * (workers == 8) + 2 s * (model < 4 MB)", 1, TIME),
        ("(2 < workers <= 8) + (2 < workers < 8) + (workers != 8)", 1, DIMENSIONLESS),
        ("workers > 8 or workers >= 8 and not model > 5 MB", 1, DIMENSIONLESS),
    ],
)
def test_formulas_carry_their_units(text, value, dimension):
    found = parse_formula(text).of(NAMES)
    assert (found.value, found.dimension) == (pytest.approx(value), dimension)


def test_a_formula_of_the_worker_has_a_value_for_each():
    found = parse_formula("min(worker, 2) * 1 s").of({"worker": Quantity(np.arange(4.0))})
    assert found.value.tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"compute": "1 MB / workers"}, r"0.compute: '1 MB / workers' is a size, expected a time"),
        ({"shift": "100 / workers"}, "is a plain number, expected a size"),
        ({"shift": "1 MB + 1 s"}, "mixes a size with a time"),
        ({"shift": "1 MB / wokers"}, "'wokers' has no value here; did you mean 'workers'"),
        ({"shift": "1 MB / (workers - 4)"}, "not a finite number"),
        ({"shift": "1 MB * (1 - workers)"}, "comes to -3e\\+06"),
        ({"shift": "1 MB * 9^9^9"}, "not a finite number"),
        ({"shift": "2 workers * 1 B"}, "write 2 \\* workers"),
        ({"shift": "1 Gb / workers"}, "may mean bits or bytes"),
        ({"shift": "1 B * max(1,000, workers)"}, "the comma .* is ambiguous"),
        ({"shift": "15.000 kB * workers"}, "point in '15.000 kB' is ambiguous; write 15 or 15000"),
        ({"shift": "4 B * 25.000"}, "the point in '25.000' is ambiguous"),
        ({"shift": "1 MB * (workers"}, "cannot read"),
        ({"shift": "open('x') * 1 B"}, "may hold only numbers, names"),
        ({"shift": "workers.real * 1 B"}, "may hold only numbers, names"),
        ({"shift": "exp(workers) * 1 B"}, "there is no function 'exp'"),
        ({"shift": "1 B * round"}, "'round' has no value here"),
        ({"allreduce": "1 MB * worker"}, "must be the same for all workers"),
        ({"compute": "1 s", "repeat": "workers / 3"}, "repeat: .* expected a whole number"),
        ({"compute": "1 s", "repeat": 10**9}, "repeat: this makes over 100,000 steps"),
        ({"compute": "1 s", "overlap": True}, "overlap: applies to messages and the disk only"),
        ({"compute": {"kernel": "lda.gibs", "units": 1}}, "did you mean 'lda.gibbs'"),
        ({"send": "1 B"}, "needs a destination"),
        ({"send": "1 B", "destination": 4}, "destination: the workers are 0 to 3"),
        ({"shift": "1 B * (workers < 1 s)"}, "mixes a plain number with a time"),
        ({"shift": "1 B * (workers and 1)"}, "`and`, `or` and `not` need comparisons"),
        ({"shift": "1 B * (workers is 1)"}, "may hold only numbers, names"),
        ({"lock": 1, "steps": ["barrier"]}, "could deadlock: barrier waits for other workers"),
        ({"lock": 1, "steps": [{"lock": 1, "compute": "1 s"}]}, "under a lock take no 'lock'"),
        ({"steps": [{"shift": "1 s * workers"}]}, r"workload.steps.0.steps.0.shift: "),
    ],
)
def test_a_bad_step_is_refused_with_its_key_and_cause(step, message):
    with pytest.raises(InputError, match=message):
        simmodel.estimate(steps(cluster(4), step))


def test_a_bad_formula_is_blamed_on_its_line(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("workload:\n  kind: steps\n  let:\n    a: b\n    b: 1\n  steps: [barrier]\n")
    with pytest.raises(InputError, match=r"job.yaml:4: workload.let.a: 'b' has no value"):
        simmodel.simulate(path)


def test_names_and_steps_in_a_file_may_have_capitals(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("workload: {kind: steps, let: {N: 3}, steps: [{compute: N * 2 s}, Barrier]}")
    result = simmodel.estimate(path, cluster=cluster(1))
    assert result.seconds == pytest.approx(6)
    assert not [note for note in result.notes if "workload.let" in note]


def test_a_name_as_it_is_written_wins_over_its_lower_case():
    assert parse_formula("N - n").of({"N": Quantity(5.0), "n": Quantity(2.0)}).value == 3
    assert replace_names("N * K * 1 B", {"N": "x", "n": "y", "k": "z", "b": "w"}) == "x * z * 1 B"


def test_a_named_number_with_a_thousands_point_is_refused_at_its_line(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("workload:\n  kind: steps\n  let: {rows: 25.000}\n  steps: [barrier]\n")
    with pytest.raises(InputError, match=r"job.yaml:3: workload.let.rows: .* write 25 or 25000"):
        simmodel.estimate(path)
