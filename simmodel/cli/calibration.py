"""`calibrate` and `validate`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import simmodel

from . import options
from . import options as completing
from .app import app, call, emit


def _of_logs(what: str) -> Any:
    return Option(min=1, metavar="N", help=f"{what}, where a log omits it: once, or once a --logs.")


def _sorted_out(words: list[str], logs: list[Path]) -> tuple[str | None, list[Path]]:
    """The scenario and the logs. A shell's pattern after --logs leaves more logs as arguments."""
    more = [w for w in words if logs and os.path.exists(w) and not w.endswith((".yaml", ".yml"))]
    if len(rest := [word for word in words if word not in more]) > 1:
        raise simmodel.InputError(f"calibrate takes one scenario; found {' and '.join(rest[:2])}")
    return next(iter(rest), None), [*logs, *map(Path, more)]


@app.command(context_settings={"allow_extra_args": True})
def calibrate(
    context: Context,
    out: options.OutFile,
    scenario: Annotated[
        str | None,
        Argument(
            metavar="SCENARIO",
            help="Keep its cluster, and measure its width.",
            autocompletion=completing.scenarios,
        ),
    ] = None,
    executor: options.Executor = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="Also measure a device: opencl or cuda.")
    ] = None,
    testbed: options.Testbed = False,
    logs: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Fit OSU, IMB, nccl-tests or iperf3 logs: a file or folder."),
    ] = None,
    nodes: Annotated[list[int] | None, _of_logs("Nodes")] = None,
    ranks_per_node: Annotated[list[int] | None, _of_logs("Ranks on a node")] = None,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    force: options.Force = False,
    force_noisy: Annotated[
        bool, Option("--force-noisy", help="Save the figures even if their timings stay too noisy.")
    ] = False,
) -> None:
    """Measure this machine, job or test bed, or fit benchmark logs; write a cluster file."""
    from ..views.calibration import show_calibration, show_log_fits

    scenario, logs = _sorted_out([scenario, *context.args] if scenario else [], logs or [])
    measured = call(
        "calibrate",
        scenario,
        settings=settings,
        executor=executor,
        device=device,
        testbed=testbed,
        logs=logs,
        nodes=nodes or (),
        ranks_per_node=ranks_per_node or (),
        cluster=cluster,
        out=out,
        force=force,
        force_noisy=force_noisy,
    )
    if logs:
        emit(
            measured,
            as_json,
            lambda fit: show_log_fits(fit, str(out), bool(nodes or ranks_per_node)),
        )
    else:
        emit(measured, as_json, lambda record: show_calibration(record, str(out)))


@app.command()
def validate(
    scenarios: options.Scenarios,
    executor: options.Executor = None,
    testbed: options.Testbed = False,
    measured: Annotated[
        Path | None, Option(metavar="DIR", help="Run nothing, and compare with the results there.")
    ] = None,
    vary: options.Vary = None,
    repeats: Annotated[int, Option(min=1, max=1000, metavar="N", help="Runs of each case.")] = 5,
    max_error: Annotated[
        str | None, Option(metavar="10%", help="Exit with status 1 if a case is further off.")
    ] = None,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    out: options.OutFolder = None,
    force: options.Force = False,
) -> None:
    """Predict, run and compare."""
    from ..spec.studies import parse_variations
    from ..views.calibration import show_validation

    validation = call(
        "validate",
        *scenarios,
        settings=settings,
        executor=executor,
        testbed=testbed,
        measured=measured,
        force=force,
        vary=parse_variations(vary or ()),
        repeats=repeats,
        max_error=max_error,
        cluster=cluster,
        out=out,
    )
    emit(validation, as_json, show_validation)
    if not validation.passed:
        raise simmodel.RunError(
            f"the worst error, {validation.worst_error:.1%}, is over {max_error}"
        )
