"""Ctrl-C, SIGTERM and SIGHUP end a command at once and in silence, once it has cleaned up."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_CLEAN_UP_S = 0.45

_received: list[int] = []


def was_interrupted() -> bool:
    """DuckDB, and a library that is being imported, turn the interruption into their own errors."""
    return bool(_received)


def _interrupt(number: int, _: object) -> None:
    if not _received:  # a key that is held down must not cut the cleaning short
        _received.append(number)
        sys.unraisablehook = lambda _: None  # in a finalizer, Python would print the interruption
        raise KeyboardInterrupt  # so that temporary folders and child processes are cleaned up


def _leave(number: int) -> NoReturn:
    """Python's own exit would wait for threads in a parser, and DuckDB's for its queries."""
    from tempfile import TemporaryDirectory

    for folder in [each for each in gc.get_objects() if type(each) is TemporaryDirectory]:
        with suppress(OSError):
            folder.cleanup()
    os._exit(128 + number)


def _watch(signals: int) -> None:
    """Ends the process where the main thread cannot: DuckDB may hold it until a task is done."""
    (number,) = os.read(signals, 1)
    time.sleep(_CLEAN_UP_S)
    _leave(number)


def _skip_the_teardown(ended: list[int]) -> None:
    """Freeing each object and library in turn is a twentieth of a small job."""
    for status in ended:
        with suppress(OSError, ValueError):  # Python's own exit then reports it
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)


def exit_with(command: Callable[[], int]) -> NoReturn:
    """With the command's status, or 128 and the number of the signal that stopped it."""
    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as in a script's background job
            signal.signal(number, _interrupt)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    threading.Thread(target=_watch, args=(signals,), daemon=True).start()
    ended: list[int] = []
    atexit.register(_skip_the_teardown, ended)  # before the libraries' handlers, so it runs last
    try:
        status = command()
        if not _received:
            ended.append(status)
            sys.exit(status)
    except BaseException:
        if not _received:
            raise
    _leave(_received[0])
