"""`batch`: write a folder whose Slurm script calibrates a cluster, runs on it, and validates."""

from __future__ import annotations

import json
import math
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from ..cluster.nodes import Nodes
from ..cost.accelerators import Accelerators
from ..job import Job, resolve, servers_of
from ..program.executor import Progress, silent
from ..results.notes import memory_shortfall
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.loading import LoadedScenario, Overrides, Source, load_cluster, load_scenario
from ..spec.outputs import lock_folder
from ..spec.plugins import named_plugins
from ..spec.scenario import Scenario
from ..spec.studies import case_name, combinations
from ..spec.units import show_bytes, show_seconds
from ..spec.workloads import file_keys
from ..spec.yaml_files import to_yaml
from .allocation import gpus_per_node
from .slurm_script import (
    CALIBRATION,
    CLUSTER_FILE,
    Allocation,
    check_allocation,
    parse_site_options,
    slurm_script,
)

if TYPE_CHECKING:
    import pandas as pd

SCRIPT_FILE, RESULTS_FOLDER = "job.sbatch", "results"
TRIAL = "launcher-trial"
"""The step that tries a launcher. Each step, as each case, has a file in `placements`."""
_MAX_CASES, _MAX_COPY_BYTES, _MAX_CALIBRATION_RANKS = 1000, 10**9, 64
_SPARE_MINUTES, _MINUTES_PER_CASE, _TIME_MARGIN = 15, 2, 3
_LONG_SECONDS = 3600
_TRIAL_SCENARIO = {"workload": {"kind": "steps", "steps": [{"allreduce": "8 B"}]}}
_NO_GPU_NOTE = (
    "The cluster describes no GPU, so the script asks Slurm for no accelerator. Set "
    "cluster.nodes.0.accelerator.profile, or name your site's resource with --sbatch --gres=…"
)


@dataclass(frozen=True)
class BatchCase:
    name: str
    """The name of its scenario file, and of its folder of results."""
    title: str
    ranks: int
    nodes: int
    estimated_seconds: float


@dataclass(frozen=True)
class Batch:
    """What `batch` wrote: the path of the script, the allocation that it asks for, and its cases.

    Example:
        >>> batch = simmodel.batch("ring-shift", out="job")
        >>> batch.nodes, [case.ranks for case in batch.cases]
        (1, [2])
    """

    script: str
    nodes: int
    minutes: int
    """The time limit that the script asks for, unless one was given."""
    cases: list[BatchCase]
    notes: list[str]

    def to_json(self) -> str:
        """Return all fields as JSON."""
        return json.dumps(asdict(self), indent=1)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas DataFrame with one row per case."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.cases))


@dataclass
class _Contents:
    """The files to write into the folder, by relative path."""

    texts: dict[str, str] = field(default_factory=dict)
    copies: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_placement(self, step: str, nodes: Sequence[int]) -> None:
        self.texts[f"placements/{step}"] = "".join(f"{node}\n" for node in nodes)

    def add_copy(self, path: Path) -> str | None:
        """Add a copy of a data file, keeping the name that tells its format. Return its path."""
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        if (size := path.stat().st_size) > _MAX_COPY_BYTES:
            self.notes.append(f"{path} ({show_bytes(size)}) is not copied; the nodes must have it.")
            return None
        return self.copies.setdefault(path, f"files/{len(self.copies) + 1}/{path.name}")


def batch(
    *scenarios: Source,
    out: str | Path,
    overrides: Overrides | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    cluster: Source | None = None,
    nodes: int | None = None,
    repeats: int = 3,
    keep_calibration: bool = False,
    launcher: str | None = None,
    sbatch: Sequence[str] = (),
    setup: Sequence[str] = (),
    force: bool = False,
    progress: Progress = silent,
) -> Batch:
    """Write a folder with a Slurm script that calibrates, runs and validates on a real cluster.

    Nothing is run or submitted. Each scenario, with each combination of `vary`, is a case that runs
    `repeats` times. `nodes` spreads a single-machine scenario over that many nodes, and
    `keep_calibration` validates the cluster's calibration instead of measuring a new one.
    `launcher` is a command such as `srun --mpi=pmix`; by default the script finds one. `sbatch`
    lists more options for Slurm, which replace the script's own, and `setup` lists shell lines to
    run first.

    Example:
        >>> simmodel.batch("ring-shift", out="job", nodes=2, sbatch=["--partition=short"]).script
        'job/job.sbatch'
    """
    folder, points = Path(out), combinations(vary or {})
    if not 0 < len(scenarios) * len(points) <= _MAX_CASES or repeats < 1:
        raise InputError(f"a batch has 1 to {_MAX_CASES:,} cases, each run at least once")
    site = parse_site_options(sbatch, launcher, setup)
    with lock_folder(folder) as owned:
        owned.check_new(SCRIPT_FILE, force)
        if owned.has(RESULTS_FOLDER):
            problem = f"{folder} holds the results of a batch; move them, or choose another folder"
            raise InputError(problem, where="--out")
        contents, cases, runs, jobs = _Contents(), list[BatchCase](), [], []
        described: Cluster | None = None
        per_node: list[tuple[int, int, int]] = []
        for source, settings in ((source, settings) for source in scenarios for settings in points):
            loaded = load_scenario(source, {**(overrides or {}), **settings}, cluster)
            title = case_name(loaded.name, settings)
            progress(title, len(cases) / len(scenarios) / len(points))
            if loaded.scenario.cluster != (described := described or loaded.scenario.cluster):
                problem = f"{title} and {cases[0].title} use different clusters; choose one"
                raise InputError(problem, where="--cluster")
            with loaded.origins.locating():
                job = _resolve_case(loaded, nodes)
                cases.append(_add_case(contents, len(cases) + 1, title, job, repeats))
            resumes = repeats == 1 and job.strategy.trains and job.scenario.checkpoint
            runs.append([cases[-1].name, "--set", f"replications={repeats}"])
            runs[-1].append("--resume" if resumes else "--force")
            jobs.append((job.scenario.strategy.device != "cpu", _busy_cores(job), cases[-1].name))
            ranks, gpus = int(np.bincount(job.site.node_of).max()), gpus_per_node(job)
            per_node.append((ranks, ranks * job.threads, gpus))
            if job.scenario.strategy.device != "cpu" and not (gpus or site.asks_for_gpus):
                contents.notes.append(_NO_GPU_NOTE)
            if shortfall := _shortfall(job, described):
                contents.notes.append(f"{title}: {shortfall}")
        assert described
        if keep_calibration and described.calibration is None:
            raise InputError("the cluster has no calibration to keep", where="--keep-calibration")
        count, crowd = max(case.nodes for case in cases), max(crowd for _, crowd, _ in jobs)
        if described.single_machine:
            if count < (nodes or 1):
                used = f"The cases use {count} of the {nodes} nodes"
                contents.notes.append(f"{used}; raise strategy.workers, or lower --nodes.")
            count = nodes or count
        contents.add_placement(CALIBRATION, [0] * crowd + list(range(1, count)))
        contents.add_placement(TRIAL, [0, count - 1])
        contents.texts[f"{TRIAL}.yaml"] = to_yaml(_TRIAL_SCENARIO)
        contents.texts[CLUSTER_FILE] = to_yaml(described.written())
        working = _TIME_MARGIN * repeats * sum(case.estimated_seconds for case in cases) / 60
        minutes = _SPARE_MINUTES + _MINUTES_PER_CASE * len(cases) + math.ceil(working)
        needed = Allocation(count, minutes, *np.max(per_node, axis=0).tolist())
        contents.notes += check_allocation(needed, site)
        # Calibrate with a case that uses a device, if there is one, so that it is measured too.
        calibration_case = None if keep_calibration else max(jobs, key=lambda each: each[0])[2]
        script = slurm_script(folder, needed, site, calibration_case, runs)
        contents.notes += [f"The nodes must have the plugin {name}." for name in named_plugins()]
        copies = {name: partial(_copy, source) for source, name in contents.copies.items()}
        owned.replace({**contents.texts, **copies, SCRIPT_FILE: script}, force)
    return Batch(str(folder / SCRIPT_FILE), count, minutes, cases, [*dict.fromkeys(contents.notes)])


def _resolve_case(loaded: LoadedScenario, nodes: int | None) -> Job:
    """Resolve a case. With `nodes`, use a stand-in for the cluster that will be measured."""
    scenario, strategy = loaded.scenario, loaded.scenario.strategy
    if nodes is not None and not scenario.cluster.single_machine:
        problem = "the cluster places the workers, so leave this out; to use more nodes, "
        problem += "set cluster.nodes.0.count and strategy.workers_per_node"
        raise InputError(problem, where="--nodes")
    if nodes is None and scenario.cluster.single_machine:
        nodes = strategy.nodes and strategy.nodes + servers_of(scenario)
    if nodes is None or nodes == 1:
        return resolve(scenario)
    group: dict[str, Any] = {"count": nodes, "cores": scenario.cluster.nodes[0].cores}
    if strategy.device != "cpu":
        here = Accelerators(
            scenario.cluster, Nodes(scenario.cluster.nodes), np.zeros(1, np.int64), strategy
        )
        group["accelerator"] = here.model(0).written.model_dump(mode="json", exclude_unset=True)
    stand_in, _ = load_cluster({"nodes": [group], "network": {"bandwidth": "10 Gbit/s"}})
    if strategy.workers:
        least = math.ceil(strategy.workers / max(1, nodes - servers_of(scenario)))
        each = max(least, strategy.workers_per_node)
        strategy = strategy.model_copy(update={"workers_per_node": each})
    return resolve(scenario.model_copy(update={"cluster": stand_in, "strategy": strategy}))


def _shortfall(job: Job, described: Cluster) -> str | None:
    """Return why a case does not fit. This machine's memory says nothing of the site's nodes."""
    memory = job.strategy.memory()
    if described.single_machine:
        return job.strategy.shortfall(memory.training_bytes)
    return memory_shortfall(job, memory.peak_bytes, memory.training_bytes)


def _busy_cores(job: Job) -> int:
    """Return the ranks to calibrate with on the first node: one for each busy core."""
    return int(
        np.clip(np.bincount(job.site.node_of).max() * job.threads, 2, _MAX_CALIBRATION_RANKS)
    )


def _add_case(contents: _Contents, number: int, title: str, job: Job, repeats: int) -> BatchCase:
    name = f"{number}-" + re.sub(r"[^A-Za-z0-9_.]+", "-", title).strip("-.")[:60]
    used, placement = np.unique(job.site.node_of, return_inverse=True)
    if used[-1] >= len(used):
        contents.notes.append(
            "The prediction is for the nodes that the scenario names, but Slurm may choose others. "
            "Use --sbatch --nodelist=… to request the same nodes."
        )
    seconds = job.iteration_seconds() * job.iterations
    if job.strategy.token_work() and seconds > _LONG_SECONDS:
        contents.notes.append(
            f"{title} would run for {show_seconds(seconds)}, and train nothing. Its iterations are "
            "all alike, so --set workload.iterations=20 tests the prediction as well."
        )
    contents.add_placement(name, placement.tolist())
    fields = _portable(job.scenario, contents)
    fields["description"] = title
    if "workers" in job.strategy.keys:
        fields["strategy"] = fields.get("strategy", {}) | {"workers": job.workers}
    if repeats > 1 and fields.pop("checkpoint", None):
        contents.notes.append("Repeated runs keep no checkpoint; --repeats 1 does.")
    contents.texts[f"scenarios/{name}.yaml"] = to_yaml(fields)
    return BatchCase(name, title, job.processes, len(used), seconds)


def _portable(scenario: Scenario, contents: _Contents) -> dict[str, Any]:
    """Return the scenario's fields with relative paths, so that the folder can be moved."""
    fields = scenario.model_dump(mode="json", exclude_unset=True, exclude={"cluster", "options"})
    workload = fields["workload"]
    for key in file_keys(scenario.workload.kind):
        if isinstance(workload.get(key), str) and (copy := contents.add_copy(Path(workload[key]))):
            workload[key] = f"../{copy}"
    return {"version": scenario.version, "cluster": f"../{CLUSTER_FILE}"} | fields


def _copy(source: Path, copy: BinaryIO) -> None:
    with source.open("rb") as stream:
        shutil.copyfileobj(stream, copy)
