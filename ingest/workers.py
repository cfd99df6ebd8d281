"""Threads for reading, which all stop at once when one fails or the user presses Ctrl-C."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any, NamedTuple, Self, TypeVar

import duckdb

from ..store import scratch_connection, usable_cores

Item = TypeVar("Item")
Done = TypeVar("Done")
MAX_THREADS = 8
_MAX_FILES = 3
"""Reduced at once. Each has its metadata and a database, and all must fit in a gigabyte."""
_STOP_WAIT_S = 0.3
"""After Ctrl-C. A thread that is deep in a parser is then left to end by itself."""


class Share(NamedTuple):
    """What one file gets of the machine."""

    threads: int
    files: int = 1
    """How many are reduced at once, and so share the memory."""


def share_among(files: int) -> Share:
    at_once = max(min(files, usable_cores(), _MAX_FILES), 1)
    return Share(usable_cores() // at_once, at_once)


class Workers:
    """Use it in a `with` block. A task calls `check` between pieces of its work."""

    def __init__(self, count: int | None = None, parent: "Workers | None" = None) -> None:
        self.count = max(min(count or usable_cores(), MAX_THREADS), 1)
        self._family: list[Workers] = [self, *(parent._family if parent else ())]
        self._pool = ThreadPoolExecutor(self.count)
        self._connections: set[duckdb.DuckDBPyConnection] = set()
        self._unfinished: set[Future[Any]] = set()
        self._is_stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._is_stopped = failure is not None
        for connection in list(self._connections) if failure else ():
            with suppress(duckdb.ConnectionException):  # it has just been closed
                connection.interrupt()
        is_urgent = failure in (KeyboardInterrupt, GeneratorExit)
        self._pool.shutdown(wait=not is_urgent, cancel_futures=True)
        wait([future for future in list(self._unfinished) if future.running()], _STOP_WAIT_S)

    def check(self) -> None:
        if any(member._is_stopped for member in self._family):
            raise CancelledError

    @contextmanager
    def connection(self) -> Generator[duckdb.DuckDBPyConnection]:
        self.check()
        with scratch_connection() as connection:
            for member in self._family:
                member._connections.add(connection)
            try:
                yield connection
            finally:
                for member in self._family:
                    member._connections.discard(connection)

    def submit(self, task: Callable[[Item], Done], item: Item) -> Future[Done]:
        future = self._pool.submit(copy_context().run, task, item)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def map(self, task: Callable[[Item], Done], items: Iterable[Item]) -> Iterator[Done]:
        """In order, with few results waiting, so that memory stays bounded."""
        running: deque[Future[Done]] = deque()
        for item in items:
            running.append(self.submit(task, item))
            if len(running) > self.count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
