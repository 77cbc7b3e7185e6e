"""The commands that help to write a scenario."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import simmodel

from . import options
from . import options as completing
from .app import app, emit, terminal


def _print_or_tell(text: str, out: Path | None) -> None:
    print(text.rstrip("\n") if out is None else f"Wrote {out}.")


_Out = Annotated[Path | None, Option(metavar="FILE", help="Write it there, and do not print it.")]


@app.command()
def init(
    kind: Annotated[
        str,
        Argument(
            metavar="KIND",
            help="A kind of workload, such as lda, nmf or steps; or cluster.",
            autocompletion=completing.starters,
        ),
    ] = "lda",
    out: _Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Print or write a commented scenario or cluster file to start from."""
    if out is None and Path(kind).suffix in (".yaml", ".yml"):
        kind, out = "lda", Path(kind)
    text = simmodel.init(kind, out=out, force=force)
    if as_json:
        print(json.dumps({"text": text, "path": out and str(out)}, indent=1))
    else:
        _print_or_tell(text, out)


@app.command()
def schema(
    kind: Annotated[
        str,
        Argument(
            metavar="KIND",
            help="scenario, cluster or study.",
            autocompletion=lambda: ["scenario", "cluster", "study"],
        ),
    ] = "scenario",
    out: _Out = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Print or write the JSON Schema with which an editor completes and checks a file."""
    text = json.dumps(simmodel.schema(kind, out=out, force=force), indent=1)
    _print_or_tell(text, None if as_json else out)


def _gap(what: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=f"{what}, where the file gives none.")


@app.command("import-cluster")
def import_cluster(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="The site's own files, in any order.", show_default=False),
    ],
    out: options.OutFile,
    file_format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="NAME",
            help="slurm, slurm-yaml, hostfile, simgrid, ibnetdiscover or graphml.",
        ),
    ] = None,
    bandwidth: Annotated[str | None, _gap("Of a node's link", "RATE")] = None,
    uplink: Annotated[str | None, _gap("Bandwidth between switches", "RATE")] = None,
    link_latency: Annotated[str | None, _gap("Of a link", "TIME")] = None,
    cores: Annotated[int | None, _gap("Of a node", "N")] = None,
    memory: Annotated[str | None, _gap("Of a node", "SIZE")] = None,
    root_switch: Annotated[str | None, _gap("The switch that joins the others", "NAME")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Write a cluster file from Slurm, SimGrid, ibnetdiscover, GraphML or host files."""
    from ..cluster.nodes import Nodes

    cluster = simmodel.import_cluster(
        *files,
        format=file_format,
        bandwidth=bandwidth,
        uplink=uplink,
        link_latency=link_latency,
        cores=cores,
        memory=memory,
        root_switch=root_switch,
        out=out,
        force=force,
    )
    nodes = Nodes(cluster.nodes).count
    emit(cluster, as_json, lambda record: terminal().show_import(record, nodes, str(out)))


@app.command()
def shape(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A corpus, matrix or tensor.", show_default=False)
    ],
    kind: Annotated[
        str | None,
        Option(metavar="NAME", help="Read it as this workload does, such as lda, mf or kmeans."),
    ] = None,
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="triplets, dense, uci, lda-c, svmlight, matrix-market or tns."),
    ] = None,
    columns: Annotated[
        str | None,
        Option(metavar="KEY=COLUMN,…", help="Such as row=user,column=item,value=3 or value=none."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of labels, for linear.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="COLUMN,…", help="Columns to leave out, by name or position from 1."),
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a table has a header.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show how a data file is read, and its shape, ready to paste into a scenario."""
    from ..spec.errors import InputError
    from .options import read_flags, with_flags

    try:
        keys = read_flags(columns, label, ignore)
        found = simmodel.shape(file, kind, format=format, header=header, **keys)
    except InputError as error:
        raise with_flags(error) from None
    terminal().show_reading(found.notes, sys.stderr if as_json else sys.stdout)
    emit(found, as_json, terminal().show_shape)


@app.command()
def doctor(as_json: options.Json = False) -> None:
    """Try MPI, OpenCL and CUDA on this machine, and say how to install what is missing."""
    from ..views.doctor import show_diagnosis

    emit(simmodel.doctor(), as_json, show_diagnosis)


@app.command("list")
def list_bundled(as_json: options.Json = False) -> None:
    """Show the bundled scenarios, clusters and accelerator profiles."""
    emit(simmodel.list_bundled(), as_json, terminal().show_bundled)
