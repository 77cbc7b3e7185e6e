"""What any job on a device needs: that the device is there, has room, and is paid for."""

from __future__ import annotations

import numpy as np

from ..program.device import Device, find_backend, find_device
from ..spec.arrays import Floats, Ints
from ..spec.errors import InputError
from ..spec.host import launch
from ..spec.scenario import Strategy
from ..spec.units import show_bytes
from .base import Job

_LIMIT_KEY = ("strategy", "device_memory")


def device_for(strategy: Strategy, worker: int) -> Device:
    return find_device(strategy.device, worker, strategy.device_memory)


def accelerators_used(job: Job) -> Ints:
    """On each node, at most: one for each of its workers."""
    workers = job.site.node_of[: len(job.site.ring)]
    return np.bincount(workers, minlength=job.site.fabric.nodes.count) * (
        job.scenario.strategy.device != "cpu"
    )


def _lacking(what: str, needed: float, has: float) -> str:
    sizes = f"needs {show_bytes(needed)} and has {show_bytes(has)}"
    return f"{what} {sizes}, {show_bytes(needed - has)} too little"


def _over_limit(strategy: Strategy, peak_bytes: Floats) -> str | None:
    if strategy.device_memory is None or peak_bytes.max() <= strategy.device_memory:
        return None
    return _lacking(
        "under device_memory, a worker", float(peak_bytes.max()), strategy.device_memory
    )


def require_device(strategy: Strategy, peak_bytes: Floats) -> None:
    """Before a real run. `peak_bytes` is each worker's, on its device."""
    found = find_backend(strategy.device).devices()
    if problem := _over_limit(strategy, peak_bytes):
        raise InputError(problem, key=_LIMIT_KEY)
    turns = np.arange(len(peak_bytes)) % len(found)
    needed = peak_bytes.max() if launch() else np.bincount(turns, peak_bytes).max()
    if needed > found[0].memory_bytes:
        raise InputError(
            _lacking(found[0].name, float(needed), found[0].memory_bytes),
            key=("strategy", "device"),
        )


def device_shortfall(job: Job, peak_bytes: Floats) -> str | None:
    """Why a predicted job does not fit its accelerators. A real run that ended did fit."""
    if job.real and not job.in_virtual_time:
        return None
    if problem := _over_limit(job.scenario.strategy, peak_bytes):
        return f"It does not fit: {problem}."
    devices, nodes, node_of = job.machine.accelerators, job.site.fabric.nodes, job.site.node_of
    needed = np.bincount(devices.device_of, peak_bytes)[devices.device_of]
    has = np.array([model.profile.memory for model in devices.models], float)[devices.model_of]
    if needed[worst := int((needed - has).argmax())] <= has[worst]:
        return None
    what = f"{devices.model(worst).name} on {nodes.names[node_of[worst]]}"
    return f"It does not fit: {_lacking(what, needed[worst], has[worst])}."
