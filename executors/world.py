"""This rank's place among all those of its job."""

from __future__ import annotations

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpi4py import MPI
from mpi4py.util import pkl5

from simmodel.spec.errors import InputError
from simmodel.spec.host import launch

_IDLE_PAUSE_SECONDS = 0.01
_REMEDIES = {
    "srun": "give srun the --mpi that suits the library (pmi2 for MPICH, pmix for Open MPI), "
    "or use the library's own mpiexec",
    "mpiexec": "use the mpiexec that came with that library, or name the launcher's own library "
    "in MPI4PY_LIBMPI",
}


def _library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def join(ranks: int) -> None:
    """Starts MPI. A launcher from another MPI starts jobs of one rank each, or none at all."""
    if not MPI.Is_initialized():
        if _lacks_pmix() and "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ:
            raise _mismatch(ranks, "cannot speak its PMIx")
        if _ucx_overruns_slurm():
            os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")
            # Over Ethernet MPICH would choose this provider, which is slower than `tcp`.
            os.environ.setdefault("FI_PROVIDER", "^sockets")
        MPI.Init_thread()
    if (size := MPI.COMM_WORLD.size) != ranks:
        raise _mismatch(ranks, f"sees {size}")


def _lacks_pmix() -> bool:
    """Such an MPICH would abort as it starts."""
    built = MPI.Get_library_version().lower()
    return "mpich configure:" in built and "pmix" not in built


def _ucx_overruns_slurm() -> bool:
    """Whether srun started an MPICH 5 that would use UCX, and that can use libfabric instead.

    It publishes 4 KiB as UCX's address, padded with whatever follows that on the heap. Slurm cuts
    a line of PMI at 1 KiB, so the ranks would at times hang or fail to find each other.
    """
    name, version = MPI.get_vendor()
    has_both = re.search(r"MPICH Device:\s*ch4:ucx\W+ofi", MPI.Get_library_version())
    # MPICH's own mpiexec, which takes longer lines, may inherit Slurm's variable.
    by_slurm = "PMI_JOBID" in os.environ and "MPI_LOCALRANKID" not in os.environ
    return by_slurm and name == "MPICH" and version >= (5,) and bool(has_both)


def _mismatch(ranks: int, fault: str) -> InputError:
    place = launch()
    return InputError(
        f"the launcher started {ranks} ranks, and {_library()}, which mpi4py loaded, {fault}: "
        "the two do not belong together; "
        + _REMEDIES["srun" if place and place.by_srun else "mpiexec"]
    )


def unname_shared_memory() -> None:
    """MPICH removes its segments only if it ends in good order. Once all ranks have mapped them
    they need no names, and so go with the processes."""
    with suppress(OSError):
        mapped = Path("/proc/self/maps").read_text(errors="replace")
        for name in set(re.findall(r"(?m) (/dev/shm/mpich_\w+)$", mapped)):
            Path(name).unlink(missing_ok=True)


def meet(communicator: MPI.Intracomm) -> None:
    """A barrier at which those who wait leave the cores to the others."""
    request, pause = communicator.Ibarrier(), 1e-4
    while not request.Test():
        time.sleep(pause)
        pause = min(2 * pause, _IDLE_PAUSE_SECONDS)


def exchange(own: Any) -> list[Any]:
    """What each rank has passed to this call, of any size."""
    meet(MPI.COMM_WORLD)
    world = pkl5.Intracomm(MPI.COMM_WORLD)
    return list(world.bcast(world.gather(own)))


def status_of(stop: BaseException) -> int:
    """Of Ctrl-C, or of the exit that a handler of SIGTERM asks for."""
    code = stop.code if isinstance(stop, SystemExit) else 128 + signal.SIGINT
    return code if isinstance(code, int) and code else 1
