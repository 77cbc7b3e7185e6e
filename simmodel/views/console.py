"""Building blocks for terminal output: text, tables and a progress bar."""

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
from ..spec.host import is_root_rank

_BAR_DELAY_SECONDS, _LOG_INTERVAL_SECONDS = 1.0, 10.0


def literal(text: str, style: str = "") -> Text:
    """Return text that Rich prints as it is, so that a user's names are never read as markup."""
    return Text("".join(c if c.isprintable() else "?" for c in text), style=style)


def make_table(headings: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> Table:
    """Return a table whose first `left` columns hold text, and whose others hold numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        title = Text("\n").join(map(literal, heading.split("\n")))
        if column < left:
            table.add_column(title, overflow="fold")
        else:
            table.add_column(title, justify="right", overflow="fold", no_wrap=True)
    for row in rows:
        table.add_row(*(literal(str(cell)) for cell in row))
    return table


def facts_table(rows: Iterable[tuple[str, str]]) -> Table:
    """Return a table of labels and values, with no headings."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(label, literal(value))
    return grid


def print_blocks(blocks: Iterable[RenderableType], notes: Sequence[str] = ()) -> None:
    """Print the blocks and then the notes, separated by blank lines."""
    console = Console(highlight=False)
    if notes:
        blocks = [*blocks, facts_table(("note", note) for note in notes)]
    for number, block in enumerate(blocks):
        if number:
            console.print()
        console.print(block)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar on stderr once the work has taken a second.

    If stderr is not a terminal, a line is printed every ten seconds instead.
    """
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
    task = bar.add_task("preparing (kernels are compiled on first use)", total=1.0)
    done = threading.Event()

    def draw() -> None:
        if not console.is_terminal:
            while not done.wait(_LOG_INTERVAL_SECONDS):
                state = bar.tasks[0]
                print(f"{state.description}: {state.completed:.0%}", file=sys.stderr, flush=True)
        elif not done.wait(_BAR_DELAY_SECONDS):
            with bar:
                while not done.wait(0.5):  # rarely, because drawing slows a timed run
                    bar.refresh()

    thread = threading.Thread(target=draw if is_root_rank() else None, daemon=True)
    thread.start()
    try:
        yield lambda activity, share: bar.update(
            task, description=activity, completed=min(share, 0.999)
        )
    finally:
        done.set()
        thread.join()
