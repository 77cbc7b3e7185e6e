"""`report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import simmodel

from . import options
from .app import app, emit

_SAVED_HELP = "A folder that --out saved, its result.json, or a folder of such folders."


@app.command()
def report(
    saved: Annotated[list[Path], Argument(metavar="DIR...", help=_SAVED_HELP, show_default=False)],
    out: Annotated[
        Path, Option("--out", metavar="FILE", help="The HTML file to write.", show_default=False)
    ],
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Make one page, which works offline, of saved results, sweeps, plans and validations."""
    from ..views.console import plain, show

    def tell(written: simmodel.Report) -> None:
        show([plain(" ".join(written.answer)), plain(f"Saved {written.path}.")])

    emit(simmodel.report(*saved, out=out, force=force), as_json, tell)
