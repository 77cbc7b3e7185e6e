"""Tables and lines for a terminal. Names from users' files stay text, never markup.

A progress bar on stderr, which appears only when work turns out to be long.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as bars
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ..program.executor import Progress
from ..spec.host import speaks


def plain(text: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() else "?" for c in text), style=style)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> Table:
    """The first `left` columns are words, and the others numbers."""
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        words = column < left
        drawn.add_column(
            plain(heading), justify="left" if words else "right", overflow="fold", no_wrap=not words
        )
    for row in rows:
        drawn.add_row(*(plain(str(cell)) for cell in row))
    return drawn


def facts(rows: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(label, plain(value))
    return grid


def show(parts: Iterable[RenderableType], notes: Sequence[str] = ()) -> None:
    console = Console(highlight=False)
    for number, part in enumerate(
        [*parts, *([facts(("note", n) for n in notes)] if notes else [])]
    ):
        if number:
            console.print()
        console.print(part)


_PATIENCE_SECONDS = 1.0
_LOG_SECONDS = 10.0


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Where stderr is no terminal, a line every ten seconds takes its place."""
    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn()
    bar = bars.Progress(
        *columns,
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("preparing (the first use compiles kernels)", total=1.0)
    done = threading.Event()

    def draw() -> None:
        if not console.is_terminal:
            while not done.wait(_LOG_SECONDS):
                state = bar.tasks[0]
                print(f"{state.description}: {state.completed:.0%}", file=sys.stderr, flush=True)
        elif not done.wait(_PATIENCE_SECONDS):
            with bar:
                while not done.wait(0.5):  # seldom, since drawing competes with a timed run
                    bar.refresh()

    painter = threading.Thread(target=draw if speaks() else None, daemon=True)
    painter.start()
    try:
        yield lambda activity, share: bar.update(
            task, description=activity, completed=min(share, 0.999)
        )
    finally:
        done.set()
        painter.join()
