"""The `threads` executor: all workers in this process, each with a thread for its kernels."""

from __future__ import annotations

from collections.abc import Sequence

from simmodel.program.executor import Progress, Task, share_of
from simmodel.program.metrics import Tally

from .process import host, libraries_frozen
from .transport import EAGER_LIMIT


class ThreadsExecutor:
    name = "threads"
    shared_loop = True
    native_collectives = False
    eager_limit = EAGER_LIMIT

    def execute(self, tasks: Sequence[Task], progress: Progress) -> list[Tally]:
        for task in tasks:
            task.warm_up()
        with libraries_frozen():
            return [
                host(
                    task, range(task.workers), None, lambda: None, share_of(progress, n, len(tasks))
                )
                for n, task in enumerate(tasks)
            ]
