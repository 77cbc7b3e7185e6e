"""`sweep` and `plan`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import simmodel

from . import options
from .app import app, call, emit
from .signals import stoppable

if TYPE_CHECKING:
    from ..spec.study_results import Plan, Sweep

_Study = Annotated[
    str,
    Argument(
        metavar="SCENARIO", help="A scenario, a bundled name, or a study.", show_default=False
    ),
]
_Csv = Annotated[bool, Option("--csv", help="Print the rows as CSV, and nothing else.")]
_Out = Annotated[
    Path | None,
    Option(
        "--out", metavar="DIR", help="Save the study and its rows there, and resume from there."
    ),
]
_Jobs = Annotated[
    int | None, Option("--jobs", min=1, metavar="N", help="Processes; by default one a core.")
]


def _variations(vary: list[str] | None, has_both_formats: bool) -> dict[str, list[Any]]:
    from ..spec.studies import parse_variations

    if has_both_formats:
        raise simmodel.InputError("choose this or --json", where="--csv")
    return parse_variations(vary or ())


def _print(record: Sweep | Plan, as_json: bool, as_csv: bool) -> None:
    from ..views.studies import show_plan, show_sweep

    def show(rows: Sweep | Plan) -> None:
        if as_csv:
            sys.stdout.write(rows.to_csv())
        elif rows.kind == "plan":
            show_plan(rows)
        else:
            show_sweep(rows)

    if record.resumed:
        print(f"resumed: {record.resumed:,} rows were already finished", file=sys.stderr)
    emit(record, as_json, show)


@app.command()
def sweep(
    study: _Study,
    vary: options.Vary = None,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    as_csv: _Csv = False,
    out: _Out = None,
    force: options.Force = False,
    jobs: _Jobs = None,
) -> None:
    """Simulate every combination of some values.

    Exit status 1 says that no row is valid. Ctrl-C and SIGTERM print the rows that have ended.
    """
    from ..planning.sweep import SweepRunner
    from ..spec.studies import load_study, parse_overrides
    from ..views.console import progress_bar

    varied = _variations(vary, as_json and as_csv)
    runner = SweepRunner(load_study(study, varied, parse_overrides(settings or ()), cluster))

    def print_finished() -> None:
        _print(finished := runner.so_far(), as_json, as_csv)
        then = "the same command resumes" if out else "with --out DIR, a sweep resumes"
        done = f"{len(finished.rows):,} of {len(runner.points):,} points"
        print(f"interrupted after {done}; {then}", file=sys.stderr)

    with stoppable(print_finished), progress_bar() as progress:
        record = runner.run(out, force, jobs, progress)
    _print(record, as_json, as_csv)
    if not any(row.status == "ok" for row in record.rows):
        raise simmodel.RunError("no point of this sweep could be simulated; each row says why")


@app.command()
def plan(
    study: _Study,
    vary: options.Vary = None,
    minimize: Annotated[
        str | None, Option(metavar="WHAT", help="seconds (the default) or cost.")
    ] = None,
    deadline: Annotated[
        str | None, Option(metavar="TIME", help="The longest that it may take, such as 2h.")
    ] = None,
    budget: Annotated[str | None, Option(metavar="COST", help="The most that it may cost.")] = None,
    thorough: Annotated[
        bool, Option("--thorough", help="Settle the whole frontier, however long that takes.")
    ] = False,
    settings: options.Set = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
    as_csv: _Csv = False,
    out: _Out = None,
    force: options.Force = False,
    jobs: _Jobs = None,
) -> None:
    """Find the fastest or cheapest choice that fits, and say why.

    With no --vary, it searches numbers of workers and strategies. Exit status 1 says that no choice
    is feasible.
    """
    goal = {"minimize": minimize, "deadline": deadline, "budget": budget, "thorough": thorough}
    given = {"cluster": cluster, "out": out, "force": force, "jobs": jobs}
    varied = _variations(vary, as_json and as_csv)
    with stoppable():
        found = call("plan", study, settings=settings, vary=varied, **goal, **given)
    _print(found, as_json, as_csv)
    if found.best is None:
        raise simmodel.RunError(f"no choice is feasible; what binds: {', '.join(found.binds)}")
