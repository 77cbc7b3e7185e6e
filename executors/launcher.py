"""Starts `mpiexec` on this machine, and brings back what its ranks found.

Ends a rank whose job is over, even while it is in a long kernel or in MPI.
"""

from __future__ import annotations

import fcntl
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import cloudpickle

from simmodel.data.scratch import using_disk
from simmodel.program.executor import Progress, Task
from simmodel.program.metrics import Tally
from simmodel.spec.errors import InputError, RunError

_LOCK_FILE = "lifeline"
_GRACE_SECONDS = 2.0


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """By the process that starts the ranks. The system lets go of it however that one ends."""
    with (folder / _LOCK_FILE).open("w") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def follow(folder: Path) -> None:
    """This process ends once the lifeline is let go, and clears the folder away."""

    def watch() -> None:
        with suppress(OSError), (folder / _LOCK_FILE).open() as lock:  # unless there are no locks
            fcntl.flock(lock, fcntl.LOCK_SH)
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def heeding_signals() -> Iterator[None]:
    """Python hears a signal only between calls, so after a while another thread ends the rank."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()

    def watch() -> None:
        with heard:
            while number := heard.recv(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM):
                    time.sleep(_GRACE_SECONDS)
                    os._exit(128 + number[0])

    with told:
        told.setblocking(False)
        before = signal.set_wakeup_fd(told.fileno())
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)


TASKS_FILE, TALLIES_FILE, FAILURE_PREFIX = "tasks.pickle", "tallies.pickle", "failure-"
PROGRESS_MARK = "simmodel-progress"
INSTALL_HINT = "install simmodel's `mpich` extra, or its `mpi` extra beside your own MPI"

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MPI4PY_RC_INITIALIZE": "0",  # until the launcher has been checked
    "MPI4PY_RC_FINALIZE": "1",
    # Open MPI 4 and 5 would refuse more ranks than cores, and bind a rank's threads to one core.
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
_OTHER_HOSTS = ("SLURM_", "PBS_", "LSB_", "LOADL_", "PE_HOSTFILE", "HYDRA_HOST_FILE")
"""With these, mpiexec would spread the ranks over a scheduler's hosts, away from their folder."""
_PATIENCE_SECONDS = 3.0


def find_mpiexec() -> str:
    """That of the MPI which mpi4py will load: one named to it, or one beside the interpreter."""
    named = [Path(each) for each in os.environ.get("MPI4PY_LIBMPI", "").split(os.pathsep) if each]
    folders = [(each if each.is_dir() else each.parent).parent / "bin" for each in named]
    folders.append(Path(sys.executable).parent)
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    if (found := shutil.which("mpiexec", path=path)) is None:
        raise InputError(f"there is no mpiexec on this machine; {INSTALL_HINT}", where="--executor")
    return found


def _plainly(mpiexec: str, ranks: int, program: list[str]) -> list[str]:
    return [mpiexec, "-n", str(ranks), *program]


def launch_ranks(
    tasks: Sequence[Task],
    progress: Progress,
    start: Callable[[str, int, list[str]], list[str]] = _plainly,
) -> list[Tally]:
    """`start` makes the command that starts so many ranks of a program."""
    ranks = max(task.workers for task in tasks)
    with ExitStack() as stack:
        with using_disk("the ranks' tasks"):
            scratch = tempfile.TemporaryDirectory(prefix="simmodel-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(scratch))
            (folder / TASKS_FILE).write_bytes(cloudpickle.dumps(list(tasks)))
            stack.enter_context(held(folder))
        program = [sys.executable, "-P", "-m", f"{__package__}.rank", str(folder)]
        status, output = _follow(start(find_mpiexec(), ranks, program), progress)
        failures = [path for path in folder.glob(f"{FAILURE_PREFIX}*") if path.stat().st_size]
        if failures:
            raise RunError(min(failures, key=lambda path: path.stat().st_mtime).read_text("utf-8"))
        if status or not (folder / TALLIES_FILE).exists():
            raise RunError(_unexplained(status, output))
        with (folder / TALLIES_FILE).open("rb") as stream:
            tallies: list[Tally] = pickle.load(stream)
        return tallies


def _unexplained(status: int, output: list[str]) -> str:
    """MPICH gives the number of the signal that ended a rank, and Open MPI 128 more."""
    ended = f"the MPI job ended with status {status}"
    if status in (signal.SIGKILL, 128 + signal.SIGKILL):
        return f"{ended}: a rank was killed, as the system does when memory runs out"
    return "\n  ".join([ended, *output])


def _follow(command: list[str], progress: Progress) -> tuple[int, list[str]]:
    """The exit status, and the last lines of output."""
    output: deque[str] = deque(maxlen=16)
    inherited = {name: v for name, v in os.environ.items() if not name.startswith(_OTHER_HOSTS)}
    with subprocess.Popen(
        command,
        env=_ENVIRONMENT | inherited | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            for line in process.stdout or ():
                mark, _, rest = line.strip().partition(" ")
                if mark == PROGRESS_MARK:
                    done, _, activity = rest.partition(" ")
                    progress(activity, float(done))
                elif line.strip("=-\n "):
                    output.append(line.strip("=\n "))
            return process.wait(), list(output)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_PATIENCE_SECONDS)
            process.kill()
