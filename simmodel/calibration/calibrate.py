"""`calibrate`: measure this machine, job or test bed, and put the costs into a cluster."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..job.base import Job
from ..job.building import job_of
from ..job.testbed import as_built, testbed_at, whole_site
from ..program.executor import Executor, Progress, find_executor, silent
from ..program.ranks import together
from ..spec.calibration import Calibration
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.loading import Overrides, Source, load_cluster, load_scenario
from ..spec.machine import speaks
from ..spec.outputs import check_new
from . import survey
from .disk_probe import DiskProbe
from .noise import measured_steadily, without_noise
from .probing import Probe
from .seating import Seating, on_testbed, where_launched


@together()
def calibrate(
    scenario: Source | None = None,
    *,
    executor: str | None = None,
    device: str | None = None,
    testbed: bool = False,
    logs: Sequence[str | Path] | str | Path = (),
    nodes: Sequence[int] | int = (),
    ranks_per_node: Sequence[int] | int = (),
    overrides: Overrides | None = None,
    cluster: Source | None = None,
    out: str | Path | None = None,
    force: bool = False,
    force_noisy: bool = False,
    progress: Progress = silent,
) -> Cluster:
    """The cluster of `scenario` or `cluster`, by default this machine, with measured costs.

    Message costs are those of `executor`, and under a launcher those of its hosts. With `testbed`
    they are those of the cluster's own network, built here. A scenario's kernel is also measured
    at its own width. So is a device: the scenario's, or `device`.

    With `logs` nothing runs, and those benchmark logs are fitted. `nodes` and `ranks_per_node`
    are for logs that do not state them. `out` is a cluster file to write, and `force` replaces one.

    Figures whose timings vary too much are measured again. If they stay so, this raises RunError,
    unless `force_noisy` is given.
    """
    check_new(out, force)
    if logs:
        if executor or device or testbed:
            problem = "runs nothing, so it takes no --executor, --device or --testbed"
            raise InputError(problem, where="--logs")
        from .logs.calibrate import calibrate_from_logs

        measured = calibrate_from_logs(
            logs,
            scenario,
            cluster=cluster,
            overrides=overrides,
            nodes=nodes or None,
            ranks_per_node=ranks_per_node or None,
        )
    elif nodes or ranks_per_node:
        raise InputError("--nodes and --ranks-per-node describe --logs, and there are none")
    else:
        measured = _measured(
            scenario, executor, device, testbed, overrides, cluster, force_noisy, progress
        )
    if out is not None and speaks():
        measured.save(out, force=force)
    return measured


def _measured(
    scenario: Source | None,
    executor: str | None,
    device: str | None,
    testbed: bool,
    overrides: Overrides | None,
    cluster: Source | None,
    force_noisy: bool,
    progress: Progress,
) -> Cluster:
    jobs = []
    if scenario is None:
        overrides = dict(overrides or {})
        device = overrides.pop("strategy.device", device)
        described, origins = load_cluster(cluster or ("testbed" if testbed else "local"), overrides)
    else:
        loaded = load_scenario(scenario, overrides, cluster)
        described, origins = loaded.scenario.cluster, loaded.origins
    with origins.locating():
        if scenario is not None:
            jobs.append(job_of(loaded.scenario))
            jobs[0].memory_bytes()  # reads its data, so that a fault there gets its line
        if testbed:
            site = jobs[0].site if jobs else whole_site(described)
            driver = testbed_at(described, site, executor)
            seating = on_testbed(as_built(described), site)
        else:
            driver, seating = find_executor(executor), where_launched(described)
    fit = partial(survey.calibrated, executor=driver, seating=seating)
    measured = measured_steadily(one_round(driver, seating, jobs, device), driver, fit, progress)
    if measured.calibration and not force_noisy:
        measured = measured.model_copy(update={"calibration": without_noise(measured.calibration)})
    return _keeping(described, measured, testbed)


def one_round(
    driver: Executor, seating: Seating, jobs: Sequence[Job], device: str | None
) -> list[Probe]:
    kinds = {device or "cpu", *(job.scenario.strategy.device for job in jobs)} - {"cpu"}
    return [
        *survey.message_probes(driver, seating),
        *survey.kernel_probes(seating.crowd, jobs),
        *survey.probes_of_devices(sorted(kinds), jobs, seating.crowd),
        DiskProbe(1),
    ]


def _keeping(described: Cluster, measured: Cluster, testbed: bool) -> Cluster:
    """What was calibrated before, and not measured now, stays."""
    stored, new = described.calibration or Calibration(), measured.calibration or Calibration()
    named = {group.accelerator.profile for group in described.nodes if group.accelerator}
    profile = {"profile": named.pop() if len(named) == 1 else None}
    devices = {kind: each.model_copy(update=profile) for kind, each in new.devices.items()}
    kept = {
        name: getattr(new, name) or getattr(stored, name)
        for name in (() if testbed else ("within_node", "between_nodes", "logs"))
    }
    kept["disk"] = new.disk or stored.disk
    kept["testbed"] = new.testbed if new.between_nodes else stored.testbed
    new = new.model_copy(update=kept | {"devices": stored.devices | devices})
    return measured.model_copy(update={"calibration": new})
