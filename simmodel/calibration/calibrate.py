"""`calibrate`: measure this machine, job or test bed, and put the costs into a cluster.

Which probes a calibration needs, and the calibration that their timings give.
"""

from __future__ import annotations

import platform
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..cluster.fabric import Fabric
from ..cluster.nodes import Nodes
from ..execution.testbed import as_built, testbed_at, whole_site
from ..job import Job, resolve
from ..program.executor import Executor, Progress, find_executor, silent, together
from ..results.record import now
from ..spec.calibration import Calibration, Testbed
from ..spec.cluster import Cluster
from ..spec.errors import InputError
from ..spec.host import is_root_rank, local_cores, processor_name
from ..spec.loading import Overrides, Source, load_cluster, load_scenario
from ..spec.outputs import check_new
from . import devices as device_probes
from . import factorization
from .disk import DiskProbe, fit_disk
from .kernels import (
    WIDTHS,
    CrowdingProbe,
    RowProbe,
    TokenLockProbe,
    WorkloadProbe,
    fit_kernels,
    plugin_probes,
    standard_working_sets,
)
from .locks import ROW_BYTES, LockProbe, with_remote_lock
from .messages import (
    Amid,
    BufferProbe,
    BusyProbe,
    LinkProbe,
    LoopProbe,
    MessageProbe,
    fit_between,
    fit_loop,
    fit_within,
    measured_bandwidth,
)
from .noise import measured_steadily, without_noise
from .placement import Seating, on_testbed, where_launched
from .probe import Probe, Samples

_ROW_BYTES = (8, 64, 512, 4096)
_LARGE_MESSAGES = (2**15, 2**17, 2**19, 2**21, 2**23, 2**25)
_NEAR_REPLY_BYTES, _FAR_REPLY_BYTES = 2**21, 2**17
_LOCKED_WIDTHS = (16, 64, 1024)
_REPEATS = 8


def _amid_all(seating: Seating, *probes: Probe) -> list[Probe]:
    ranks = len(seating.node_of)
    return [Amid(ranks, probe) if seating.on_testbed else probe for probe in probes]


def _channel_probes(executor: Executor, seating: Seating, large: bool) -> list[Probe]:
    limit = executor.eager_limit
    sizes = (0, ROW_BYTES, limit, *[limit + 1, *_LARGE_MESSAGES] * large)
    probes: list[Probe] = [MessageProbe(seating.near + 1, sizes)] if seating.near else []
    return probes + ([LinkProbe(seating.far + 1, sizes, limit)] if seating.far else [])


def _busy_probe(seating: Seating) -> Probe:
    return BusyProbe(2, _FAR_REPLY_BYTES if seating.far == 1 else _NEAR_REPLY_BYTES)


def _locks(seating: Seating) -> Probe:
    """Enough locks that starting and ending the program hardly count."""
    return LockProbe(len(seating.node_of), 300) if seating.on_testbed else LockProbe(2, 1500)


def message_probes(executor: Executor, seating: Seating) -> list[Probe]:
    channels = _channel_probes(executor, seating, large=True)
    return [*_amid_all(seating, *channels, LoopProbe(1), _busy_probe(seating)), _locks(seating)]


def kernel_probes(crowd: int, jobs: Collection[Job] = ()) -> list[Probe]:
    """Every workload over the standard widths, and over those of these jobs."""
    widths = {(kind, width) for kind in WIDTHS for width in WIDTHS[kind]}
    kernels = (job.strategy.primitives().row_kernel for job in jobs)
    own = {(kernel.name, kernel.width) for kernel in kernels if kernel and kernel.name in WIDTHS}
    middles = {(kind, each[len(each) // 2]) for kind, each in WIDTHS.items()}
    probes: list[Probe] = [BufferProbe(1), RowProbe(1, _ROW_BYTES), *factorization.standard(crowd)]
    probes += [TokenLockProbe(1, width) for width in _LOCKED_WIDTHS]
    probes += [probe for job in jobs for probe in plugin_probes(job, crowd)]
    for kind, width in sorted(widths | own):
        working_sets = standard_working_sets(kind, width)
        probes.append(WorkloadProbe(1, kind, width, working_sets, 2))
        if crowd > 1 and (kind, width) in middles | own:
            probes.append(CrowdingProbe(crowd, kind, width, working_sets[:2][-1:], 6))
    return probes


def probes_near(job: Job, executor: Executor, seating: Seating) -> list[Probe]:
    """The primitives that take most of this job's time, at its sizes but on the probes' data."""
    return [*_host_probes_near(job, executor, seating), *device_probes.near(job, seating.crowd)]


def probes_of_devices(kinds: Collection[str], jobs: Iterable[Job], crowd: int) -> list[Probe]:
    """Over the standard widths, and over those of these jobs."""
    probes = [probe for kind in kinds for probe in device_probes.standard(kind, crowd)]
    probes += [probe for kind in kinds for probe in factorization.standard(crowd, kind)]
    for job in jobs:
        probes += device_probes.near(job, crowd, device_probes.WORKING_SETS)
    return list(dict.fromkeys(probes))


def _host_probes_near(job: Job, executor: Executor, seating: Seating) -> list[Probe]:
    primitives = job.strategy.primitives()
    probes: list[Probe] = [BufferProbe(1), *factorization.near(job, seating.crowd)]
    if (kernel := primitives.row_kernel) is None:
        return probes
    probes.append(RowProbe(1, (primitives.row_bytes,), (primitives.partition_bytes,)))
    probes += plugin_probes(job, seating.crowd)
    if kernel.name in WIDTHS and not primitives.device_plan:
        at = (kernel.name, kernel.width, (kernel.working_set_bytes,), _REPEATS)
        probes.append(WorkloadProbe(1, *at))
        if job.processes * job.threads > 1 and seating.crowd > 1:
            probes.append(CrowdingProbe(seating.crowd, *at))
    if primitives.token_locks:
        probes.append(TokenLockProbe(1, kernel.width))
    if primitives.remote_locks:
        probes += _amid_all(seating, *_channel_probes(executor, seating, large=False))
        probes.append(_locks(seating))
    if primitives.serves_while_computing:
        probes += _amid_all(seating, _busy_probe(seating))
    return probes


def calibrated(samples: Samples, executor: Executor, seating: Seating) -> Cluster:
    """The seating's cluster, with the costs that these timings give in place of any others."""
    cluster, between = seating.cluster, None
    if seating.far:
        if not seating.network_is_stated:
            rate = float(f"{measured_bandwidth(samples):.3g}")
            network = cluster.network.model_copy(update={"bandwidth": rate})
            cluster = cluster.model_copy(update={"network": network})
        ends = np.array(seating.node_of)[[0, seating.far], None]
        latency, bandwidth = Fabric(cluster.network, Nodes(cluster.nodes)).paths(*ends)
        between = fit_between(samples, executor, latency.item(), bandwidth.item())
    bed = Testbed(cores=local_cores(), ranks=len(seating.node_of)) if seating.on_testbed else None
    calibration = Calibration(
        host=platform.node(),
        processor=processor_name(),
        date=now(),
        executor=executor.name,
        kernels=fit_kernels(samples),
        devices=device_probes.fit_devices(samples),
        loop=fit_loop(samples, executor, far=seating.far == 1),
        within_node=fit_within(samples, executor),
        between_nodes=between,
        disk=fit_disk(samples),
        testbed=bed,
    )
    calibration = with_remote_lock(calibration, samples, replace(seating, cluster=cluster))
    return cluster.model_copy(update={"calibration": calibration})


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
    if out is not None and is_root_rank():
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
            jobs.append(resolve(loaded.scenario))
            jobs[0].strategy.memory()  # reads its data, so that a fault there gets its line
        if testbed:
            site = jobs[0].site if jobs else whole_site(described)
            driver = testbed_at(described, site, executor)
            seating = on_testbed(as_built(described), site)
        else:
            driver, seating = find_executor(executor), where_launched(described)
    fit = partial(calibrated, executor=driver, seating=seating)
    measured = measured_steadily(one_round(driver, seating, jobs, device), driver, fit, progress)
    if measured.calibration and not force_noisy:
        measured = measured.model_copy(update={"calibration": without_noise(measured.calibration)})
    return _keeping(described, measured, testbed)


def one_round(
    driver: Executor, seating: Seating, jobs: Sequence[Job], device: str | None
) -> list[Probe]:
    kinds = {device or "cpu", *(job.scenario.strategy.device for job in jobs)} - {"cpu"}
    return [
        *message_probes(driver, seating),
        *kernel_probes(seating.crowd, jobs),
        *probes_of_devices(sorted(kinds), jobs, seating.crowd),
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
