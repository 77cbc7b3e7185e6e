"""`doctor`: what works on this machine, and how to install what does not."""

from __future__ import annotations

import json
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from importlib import metadata
from typing import TYPE_CHECKING

import psutil

from ..api.run import run
from ..program.device import backend_names, find_backend
from ..spec.errors import InputError, SimmodelError
from ..spec.host import launch, local_cores, processor_name
from ..spec.units import show_bytes

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Check:
    name: str
    works: bool
    found: list[str]
    problem: str | None = None
    """What is missing, and how to install it."""


@dataclass(frozen=True)
class Diagnosis:
    checks: list[Check]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.checks))


def _versions(*packages: str) -> str:
    found = (each for name in packages for each in metadata.distributions(name=name))
    return ", ".join(dict.fromkeys(f"{each.name} {each.version}" for each in found))


def _cpu() -> list[str]:
    memory = show_bytes(psutil.virtual_memory().total)
    return [
        f"{processor_name()}, {local_cores()} cores, {memory}",
        f"Python {platform.python_version()}, {_versions('simmodel', 'numpy', 'numba')}",
    ]


def _mpi() -> list[str]:
    ranks = place.size if (place := launch()) else 2
    meeting = {"kind": "steps", "steps": [{"allreduce": "8 B"}]}
    result = run({"workload": meeting, "strategy": {"workers": ranks}}, executor="mpi")
    return [
        _versions("mpi4py", "mpich", "openmpi"),
        f"{ranks} ranks exchanged a message on {', '.join(result.provenance.hosts)}",
    ]


def _devices(kind: str) -> list[str]:
    """A kernel's compiler is needed as much as the device, so a small job runs too."""
    backend = find_backend(kind)
    used = backend.devices()
    if not launch():
        shape = {"documents": 4, "vocabulary": 4, "tokens": 16}
        workload = {"kind": "lda", "shape": shape, "topics": 2, "iterations": 1}
        run({"workload": workload, "strategy": {"workers": 1, "device": kind}})
    return [
        f"{each.platform}: {each.name} ({each.processor.upper()}, {show_bytes(each.memory_bytes)})"
        + ("" if each in used else ", not used")
        for each in backend.installed()
    ]


def _check(name: str, look: Callable[[], list[str]]) -> Check:
    try:
        return Check(name, True, look())
    except SimmodelError as error:
        return Check(
            name, False, [], error.problem if isinstance(error, InputError) else str(error)
        )


def doctor() -> Diagnosis:
    """Tries MPI and each kind of device with a small real job."""
    looks = {"cpu": _cpu, "mpi": _mpi} | {k: partial(_devices, k) for k in backend_names()[::-1]}
    return Diagnosis([_check(name, look) for name, look in looks.items()])


def show_diagnosis(diagnosis: Diagnosis) -> None:
    for check in diagnosis.checks:
        first, *rest = check.found or [str(check.problem)]
        print(f"{check.name:<8}{'works' if check.works else 'missing':<9}{first}")
        for line in rest:
            print(" " * 17 + line)
