"""`simulate` and `estimate`.

`run` and `batch`.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

import simmodel

from ..spec.errors import InputError
from . import options
from .app import app, call, emit, terminal
from .signals import stoppable

Explain = Annotated[
    bool | None,
    Option(
        "--explain/--no-explain",
        help="Add the critical path, a timeline and the traffic. A saved simulation has them.",
        show_default=False,
    ),
]
Trace = Annotated[
    Path | None,
    Option("--trace", metavar="FILE", help="Write a trace for Perfetto, and --explain."),
]


@app.command()
def simulate(
    scenario: options.Scenario,
    numerics: Annotated[bool, Option("--numerics", help="Also train, in virtual time.")] = False,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    explain: Explain = None,
    trace: Trace = None,
    out: options.OutFolder = None,
    force: options.Force = False,
) -> None:
    """Predict a scenario by discrete events."""
    with stoppable():
        result = call(
            "simulate",
            scenario,
            numerics=numerics,
            settings=settings,
            cluster=cluster,
            explain=explain,
            trace=trace,
            out=out,
            force=force,
        )
    emit(result, as_json, terminal().show_result)


@app.command()
def estimate(
    scenario: options.Scenario,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    out: options.OutFolder = None,
    force: options.Force = False,
) -> None:
    """Predict a scenario by closed form, and show the terms."""
    from ..spec.studies import parse_overrides

    overrides = parse_overrides(settings or ())
    with stoppable():
        result = simmodel.estimate(
            scenario, overrides=overrides, cluster=cluster, out=out, force=force
        )
    emit(result, as_json, terminal().show_result)


_GRACE_SECONDS = 2.0


@contextmanager
def _ending_promptly() -> Iterator[None]:
    """Once stopped and tidied up, Python would still wait for threads that are in a kernel."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        number = signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGTERM

        def leave() -> None:
            threading.main_thread().join()
            threading.Event().wait(_GRACE_SECONDS)
            os._exit(128 + number)

        threading.Thread(target=leave, daemon=True).start()
        raise


@app.command()
def run(
    scenario: options.Scenario,
    executor: options.Executor = None,
    testbed: options.Testbed = False,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    explain: Explain = None,
    trace: Trace = None,
    as_json: options.Json = False,
    out: options.OutFolder = None,
    checkpoint_every: Annotated[
        str | None,
        Option(metavar="N|TIME", help="Keep a checkpoint in --out, every N iterations or 10min."),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the checkpoint in --out, if there is one.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Run a scenario for real: on this machine, on a test bed, or under mpiexec or srun."""
    if checkpoint_every is not None:
        if out is None:
            raise InputError("needs --out DIR, to keep it in", where="--checkpoint-every")
        settings = [*(settings or ()), f"checkpoint.every={checkpoint_every}"]
    with _ending_promptly():
        result = call(
            "run",
            scenario,
            settings=settings,
            executor=executor,
            testbed=testbed,
            cluster=cluster,
            explain=bool(explain),
            trace=trace,
            out=out,
            resume=resume,
            force=force,
        )
    emit(result, as_json, terminal().show_result)


@app.command()
def batch(
    scenarios: options.Scenarios,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.", show_default=False)],
    vary: options.Vary = None,
    nodes: Annotated[
        int | None,
        Option(min=1, max=2**20, metavar="N", help="Spread scenarios written for one machine."),
    ] = None,
    repeats: Annotated[int, Option(min=1, max=1000, metavar="N", help="Runs of each case.")] = 3,
    keep_calibration: Annotated[
        bool, Option("--keep-calibration", help="Judge the cluster's own, and measure none.")
    ] = False,
    launcher: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Such as 'srun --mpi=pmix'; by default, one that works."),
    ] = None,
    sbatch: Annotated[
        list[str] | None, Option(metavar="OPTION", help="For Slurm, such as --partition=short.")
    ] = None,
    setup: Annotated[
        list[str] | None, Option(metavar="LINE", help="Shell to run first, such as a module load.")
    ] = None,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Write a Slurm script that calibrates, runs and validates, into one folder."""
    from ..spec.studies import parse_variations
    from ..views.results import show_batch

    written = call(
        "batch",
        *scenarios,
        settings=settings,
        out=out,
        vary=parse_variations(vary or ()),
        nodes=nodes,
        repeats=repeats,
        keep_calibration=keep_calibration,
        launcher=launcher,
        sbatch=sbatch or (),
        setup=setup or (),
        cluster=cluster,
        force=force,
    )
    emit(written, as_json, show_batch)
