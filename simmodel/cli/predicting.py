"""`simulate` and `estimate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

import simmodel

from . import options
from .app import app, call, emit, terminal
from .stopping import stoppable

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
    from ..spec.variations import parse_overrides

    overrides = parse_overrides(settings or ())
    with stoppable():
        result = simmodel.estimate(
            scenario, overrides=overrides, cluster=cluster, out=out, force=force
        )
    emit(result, as_json, terminal().show_result)
