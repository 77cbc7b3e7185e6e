"""Compare predictions with measured runs: errors, their parts, and the ranking of strategies.

It also finds the saved runs that match a scenario.
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from ..spec.errors import InputError
from ..spec.records import read_fields
from ..spec.results import RESULT_FILE, Provenance, Result, load_result
from ..spec.units import format_count
from ..spec.validation import Case, Part, Ranking, Validation
from .probe import typical

_MIN_RANKED_RATIO = 1.1
"""Two cases are ranked only if their measured times differ by this factor."""
_IGNORED_KEYS = {"placement", "workers_per_node", "preset", "vocabulary", "sample"}
"""Keys that may differ between two descriptions of one run."""


@dataclass(frozen=True)
class Pair:
    name: str
    settings: dict[str, Any]
    predicted: Result
    measured: Sequence[Result]


def _mean(field: str) -> Callable[[Result], float]:
    return lambda result: statistics.fmean(getattr(worker, field) for worker in result.workers)


def _phase(name: str) -> Callable[[Result], float]:
    return lambda result: float(getattr(result.phases, name).seconds)


_PARTS: dict[str, Callable[[Result], float]] = {
    **{f"{name}_seconds": _phase(name) for name in ("load", "evaluate", "checkpoint")},
    **{name: _mean(name) for name in ("compute_seconds", "wait_seconds", "lock_wait_seconds")},
    "peak_memory_bytes": lambda result: max(each.peak_memory_bytes for each in result.workers),
    "link_bytes": lambda result: sum(link.bytes for link in result.links),
}


def _parts(pair: Pair) -> dict[str, Part]:
    parts = {}
    for name, of in _PARTS.items():
        predicted, measured = of(pair.predicted), typical(map(of, pair.measured))
        if measured > 0:
            error = predicted / measured - 1 if predicted else None
            parts[name] = Part(predicted or None, measured, error)
    return parts


def _repeats(result: Result) -> list[float]:
    return result.interval.samples if result.interval else [result.seconds]


def _noise(seconds: Iterable[float]) -> float | None:
    gaps = [abs(one - other) / other for one, other in itertools.permutations(seconds, 2)]
    return statistics.median(gaps) if gaps else None


def _case(pair: Pair) -> Case:
    predicted, interval = pair.predicted, pair.predicted.interval
    seconds = [each for result in pair.measured for each in _repeats(result)]
    measured = typical(seconds)
    return Case(
        name=pair.name,
        settings=pair.settings,
        predicted_seconds=predicted.seconds,
        measured_seconds=measured,
        error=(predicted.seconds - measured) / measured,
        noise=_noise(seconds),
        low_seconds=interval.low_seconds if interval else None,
        high_seconds=interval.high_seconds if interval else None,
        repeat_seconds=seconds,
        predicted_bytes=predicted.bytes_sent,
        measured_bytes=pair.measured[0].bytes_sent,
        parts=_parts(pair),
    )


def _job_identity(result: Result) -> object:
    """Return what two cases must share to count as two strategies for the same job."""
    workload, cluster = dict(result.scenario["workload"]), result.scenario["cluster"]
    if "steps" in workload:
        workload["steps"] = [step | {"algorithm": None} for step in workload["steps"]]
    return workload, cluster["nodes"], cluster["network"]


def _ranking(pairs: Sequence[Pair], cases: Sequence[Case]) -> Ranking:
    asked = [(_job_identity(pair.predicted), case) for pair, case in zip(pairs, cases, strict=True)]
    rivals = [
        (fast, slow)
        for (one, fast), (other, slow) in itertools.permutations(asked, 2)
        if slow.measured_seconds > _MIN_RANKED_RATIO * fast.measured_seconds and one == other
    ]
    wrong = [(q.name, s.name) for q, s in rivals if q.predicted_seconds >= s.predicted_seconds]
    return Ranking(len(rivals), wrong)


def compare(
    pairs: Sequence[Pair], bound: float | None, notes: Iterable[str], origin: Provenance
) -> Validation:
    cases = [_case(pair) for pair in pairs]
    errors = [abs(case.error) for case in cases]
    noises = [case.noise for case in cases if case.noise is not None]
    return Validation(
        cases=cases,
        median_error=statistics.median(errors),
        worst_error=max(errors),
        median_noise=statistics.median(noises) if noises else None,
        ranking=_ranking(pairs, cases),
        passed=bound is None or max(errors) <= bound,
        notes=list(dict.fromkeys(notes)),
        provenance=origin,
    )


def load_measured_runs(folder: str | Path) -> list[Result]:
    """Load the results of real runs in a folder and its subfolders, skipping other records."""
    root = Path(folder)
    if not root.exists():
        raise InputError(f"there is no folder {folder}", where="--measured")
    paths = sorted(root.rglob(RESULT_FILE)) if root.is_dir() else [root]
    found = [load_result(path) for path in paths if read_fields(path).get("source") == "measured"]
    if not found:
        problem = f"{folder} holds no {RESULT_FILE} of a real run; `run --out` saves one"
        raise InputError(problem, where="--measured")
    return found


def matching_runs(predicted: Result, name: str, measured: list[Result]) -> list[Result]:
    """Return the runs with the prediction's workload and strategy, wherever their data was."""
    gaps = [list(_differences(predicted.scenario, run.scenario)) for run in measured]
    if alike := [run for run, gap in zip(measured, gaps, strict=True) if not gap]:
        named = [run for run in alike if run.name == predicted.name] or alike
        return _require_same_environment(
            [run for run in named if _network(run) == _network(predicted)] or named
        )
    nearest = min(
        range(len(gaps)), key=lambda n: (measured[n].name != predicted.name, len(gaps[n]))
    )
    raise InputError(
        f"no saved run matches '{name}'; the nearest, '{measured[nearest].name}', has "
        + ", ".join(gaps[nearest][:4]),
        where="--measured",
    )


def _network(result: Result) -> Any:
    return result.scenario["cluster"].get("network")


def _environment(run: Result) -> str:
    if run.links:
        return f"a test bed with the network {_network(run)}"
    return f"{run.provenance.executor} on {format_count(len(run.provenance.hosts), 'host')}"


def _require_same_environment(runs: list[Result]) -> list[Result]:
    if len(settings := list(dict.fromkeys(map(_environment, runs)))) > 1:
        problem = f"the runs of '{runs[0].name}' are not repeats: some used {settings[0]}, and "
        problem += f"others used {settings[1]}; give a folder with only one kind"
        raise InputError(problem, where="--measured")
    return runs


def mismatches(predicted: Result, run: Result) -> Iterator[str]:
    """Yield a note if the run's cluster differed from the one that was predicted."""
    nodes, hosts = len(set(predicted.placement)), len(run.provenance.hosts)
    if run.links and _network(run) != _network(predicted):
        yield "A run's test bed had a different network from the one that was predicted."
    elif not run.links and nodes != hosts:
        yield f"A prediction has its workers on {nodes} nodes, and its run had them on {hosts}."


def _differences(wanted: dict[str, Any], found: dict[str, Any]) -> Iterator[str]:
    for section in ("workload", "strategy"):
        ours, theirs = (_portable(scenario.get(section, {})) for scenario in (wanted, found))
        for key in sorted((ours.keys() | theirs.keys()) - _IGNORED_KEYS):
            if ours.get(key) != theirs.get(key):
                yield f"{section}.{key} {theirs.get(key)} in place of {ours.get(key)}"


def _portable(section: dict[str, Any]) -> dict[str, Any]:
    return section | ({"data": PurePath(section["data"]).name} if "data" in section else {})
