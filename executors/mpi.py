"""The `mpi` executor: a rank for each worker, started here or by the user's launcher."""

from __future__ import annotations

import importlib.util
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

from simmodel.program.executor import Progress, Task
from simmodel.program.metrics import Tally
from simmodel.program.ranks import all_present
from simmodel.spec.errors import InputError
from simmodel.spec.host import launch, speaks

from .launcher import INSTALL_HINT, launch_ranks
from .transport import EAGER_LIMIT

_SPEAKING_SECONDS = 3.0


def _join() -> None:
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "suspicious MPI execution")  # `join` makes sure
            from .world import join
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"mpi4py cannot start ({str(error).splitlines()[0]}); {INSTALL_HINT}"
        ) from None
    join(place.size if (place := launch()) else 1)


class MpiExecutor:
    name = "mpi"
    shared_loop = False
    native_collectives = True
    eager_limit = EAGER_LIMIT

    def __init__(self) -> None:
        if importlib.util.find_spec("mpi4py") is None:
            raise InputError(f"mpi4py is not installed; {INSTALL_HINT}", where="--executor")

    def exchange(self, own: Any) -> list[Any]:
        """Among the ranks of the user's launcher."""
        try:
            _join()
        except InputError:
            if not speaks():  # or the launcher might end the first rank before it has said why
                time.sleep(_SPEAKING_SECONDS)
            raise
        from .world import exchange

        return exchange(own)

    def abandon(self, stop: BaseException) -> None:
        from mpi4py.run import set_abort_status

        from .world import status_of

        set_abort_status(status_of(stop))

    def execute(self, tasks: Sequence[Task], progress: Progress) -> list[Tally]:
        if launch() is None:
            return launch_ranks(tasks, progress)
        all_present()
        from . import rank

        def report(message: str) -> None:
            print(f"error: {message}", file=sys.stderr, flush=True)

        return rank.everyone(tasks, rank.take_part(tasks, progress, report))
