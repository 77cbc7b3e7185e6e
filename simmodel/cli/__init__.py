"""The command line: parse, call a function, print. Heavy imports wait until a command runs."""

from __future__ import annotations

import gc
import importlib
import io
import os
import signal
import sys

from ..spec.errors import InputError, SimmodelError
from .app import app

_COMMANDS = ("jobs", "studies", "calibration", "reporting", "inputs")
"""In the order of --help."""
for _commands in _COMMANDS:
    importlib.import_module(f".{_commands}", __name__)

_FAILED, _BAD_INPUT = 1, 2
_YOUNG_OBJECTS = 100_000
"""Importing makes very many objects, none of them garbage."""


def _fail(message: str, status: int) -> None:
    from ..spec.host import speaks

    if speaks():  # under a launcher all ranks hold the same error
        print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    gc.set_threshold(_YOUNG_OBJECTS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 in any locale. A terminal gets "?" for what it cannot show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        app(prog_name="simmodel")
    except InputError as error:
        _fail(str(error), _BAD_INPUT)
    except SimmodelError as error:
        _fail(str(error), _FAILED)
    except MemoryError:
        _fail("this machine ran out of memory", _FAILED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_FAILED)
    finally:
        gc.freeze()  # or Python would search them all once more as it exits
