"""End a predicting command soon after Ctrl-C or SIGTERM, whatever it is doing.

Python handles a signal only between calls, so a long kernel or the compiler would delay it. An
exception that is raised within a library's callback may even be lost. So a second thread hears the
signal too, and ends the process if the first has not done so after a moment. That loses nothing,
because an output folder stays whole when its command is killed.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_GRACE_SECONDS = 0.75
_STOPS = (signal.SIGINT, signal.SIGTERM)
_SHOW_CURSOR = "\x1b[?25h"


class _Watchdog(threading.Thread):
    """Listens on the socket to which Python writes the number of each signal as it arrives."""

    def __init__(self, heard: socket.socket, last_words: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self._heard, self._last_words = heard, last_words
        self._leaving, self._has_listened = threading.Lock(), threading.Event()
        self._signal: int | None = None

    def run(self) -> None:
        with self._heard:
            while self._signal is None and (number := self._heard.recv(1)):
                self._signal = number[0] if number[0] in _STOPS else None
        self._has_listened.set()
        if self._signal is not None:
            time.sleep(_GRACE_SECONDS)
            self.leave_if_signalled()

    def leave_if_signalled(self) -> None:
        """It exits at once, because freeing the objects of a large simulation takes seconds."""
        self._has_listened.wait()
        if self._signal is None:
            return
        try:
            self._leaving.acquire()
            if threading.current_thread() is self and sys.stderr.isatty():
                print(_SHOW_CURSOR, file=sys.stderr)  # the progress bar is still up
            self._last_words()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(128 + self._signal)


@contextmanager
def stoppable(last_words: Callable[[], object] = lambda: None) -> Iterator[None]:
    """On a signal, call `last_words` once, from either thread, and exit with status 130 or 143."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    before = signal.set_wakeup_fd(told.fileno())
    (watchdog := _Watchdog(heard, last_words)).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        with told, suppress(OSError):
            told.shutdown(socket.SHUT_WR)
        watchdog.leave_if_signalled()
