"""A store's file: making it so that no kill leaves half of one, and waiting for its lock."""

import math
import os
import random
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import duckdb

from ..basics.errors import InputError
from ..basics.files import describe_os_error
from .connection import connect
from .migration import migrate
from .room import ScratchFolder

WAIT_S = 120.0
_POLL_S = 0.05
_QUIET_WAIT_S = 1
_TAKEN = re.compile(
    r"Could not set lock(?!.*(not supported|not implemented|No locks available))"
    r"|used by another process|already open in|with a different configuration"
)
"""A file system that has no locks is reported in the same words, and waiting cannot help."""
_LOGS = (".wal", ".wal.checkpoint", ".wal.recovery")
_ATTACHED_AS = "store_file"
_T = TypeVar("_T")

_turn = threading.Lock()
_open_here: list["StoreFile"] = []
"""Closing any descriptor of a file drops this process's lock on it, so these are never read."""


def is_store_file(path: Path) -> bool:
    try:
        with _turn:
            if any(file.real_path == path.resolve() for file in _open_here):
                return True
            if not path.is_file():
                return False
            with path.open("rb") as file:
                return file.read(12)[8:] == b"DUCK"
    except (OSError, ValueError):
        return False


def _remove(path: Path, *endings: str) -> None:
    for ending in endings:
        Path(f"{path}{ending}").unlink(missing_ok=True)


class StoreFile:
    def __init__(self, path: Path, wait_s: float, on_wait: Callable[[], None] | None) -> None:
        if math.isnan(wait_s) or wait_s < 0:
            raise InputError(f"--wait {wait_s:g}: expected 0 seconds or more")
        self.path, self._wait_s, self._on_wait = path, wait_s, on_wait
        self.real_path = Path(os.path.realpath(path))
        self.thread = threading.get_ident()

    def connect(
        self, folder: ScratchFolder | None, *, read_only: bool
    ) -> duckdb.DuckDBPyConnection:
        if not read_only and not self.path.parent.is_dir():
            raise InputError(f"{self.path}: there is no folder {self.path.parent}")
        try:
            if not read_only and not (self.path.exists() and self.path.stat().st_size):
                self._create()
            is_empty = self.path.stat().st_size == 0 and self.path.is_file()
        except OSError as error:
            raise InputError(describe_os_error(self.path, error)) from None
        if is_empty:
            raise InputError(f"{self.path}: an empty file, in which no run is stored yet")
        # DuckDB would open a CSV or JSON file as a database, and take `md:x` for a URL.
        if not is_store_file(self.path):
            raise InputError(f"{self.path}: not a DuckDB file")
        return self._when_free(lambda: self._opened(folder, read_only))

    def _opened(self, folder: ScratchFolder | None, read_only: bool) -> duckdb.DuckDBPyConnection:
        """DuckDB would let two threads write at once, and then fail one of them."""
        with _turn:
            others = {file.thread for file in _open_here if file.real_path == self.real_path}
            if not read_only and others - {self.thread}:
                raise duckdb.IOException("Could not set lock")
            connection = connect(str(self.real_path), read_only=read_only, folder=folder)
            _open_here.append(self)
        return connection

    def attach(self, connection: duckdb.DuckDBPyConnection) -> str:
        """Attaches the file for reading, and returns its name in SQL."""
        quoted = str(self.real_path).replace("'", "''")
        statement = f"ATTACH '{quoted}' AS {_ATTACHED_AS} (READ_ONLY)"
        self._when_free(lambda: connection.execute(statement))
        return _ATTACHED_AS

    def release(self) -> None:
        with _turn:
            if self in _open_here:
                _open_here.remove(self)

    def _create(self) -> None:
        """An empty file holds the place, and the lock, until the whole store takes its name."""
        path = self.real_path
        draft = path.with_name(f".{path.name}.new")
        with path.open("ab") as placeholder:
            if sys.platform == "win32":
                placeholder.close()  # an open file cannot be replaced there
            else:
                import fcntl

                fcntl.flock(placeholder, fcntl.LOCK_EX)
            if path.stat().st_size:
                return  # another writer came first
            try:
                _remove(draft, "", *_LOGS)
                _remove(path, *_LOGS)
                with connect(str(draft), new=True) as connection:
                    connection.begin()
                    migrate(connection)
                    connection.commit()
                    connection.execute("CHECKPOINT")
                draft.replace(path)
            finally:
                if not path.stat().st_size:  # else the draft may be another writer's by now
                    _remove(draft, "", *_LOGS)

    def _when_free(self, opening: Callable[[], _T]) -> _T:
        began_s = time.monotonic()
        while True:
            try:
                return opening()
            except (duckdb.IOException, duckdb.ConnectionException) as error:
                if not _TAKEN.search(str(error)):
                    raise
            waited_s = time.monotonic() - began_s
            if waited_s >= self._wait_s:
                raise InputError(
                    f"{self.path}: another process has this database open, and still had after"
                    f" {self._wait_s:g} s. Nothing was changed; close it, or give a longer --wait"
                )
            if waited_s >= _QUIET_WAIT_S and self._on_wait:
                self._on_wait()
                self._on_wait = None
            time.sleep(random.uniform(0, 2 * _POLL_S))  # unevenly, so that waiters take turns
