"""DuckDB connections that install nothing, and spill to TMPDIR and not beside the user's files."""

import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

import duckdb

from .room import ScratchFolder, refuse_if_tmpdir_is_full, scratch_folder

Done = TypeVar("Done")
_numbers = count()
_MEMORY_BYTES = 384 << 20
_MEMORY_BYTES_PER_THREAD = 96 << 20
"""With less, DuckDB's sorts and joins fail instead of spilling."""
_OLDEST_READER = "v1.2.0"
"""By default DuckDB writes files that only its own major version can open."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def connect(
    target: str, *, read_only: bool = False, new: bool = False, folder: ScratchFolder | None = None
) -> duckdb.DuckDBPyConnection:
    """It spills to `folder`, which the caller holds while the connection is open."""
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": _spill_path(folder, target),
    }
    if not read_only:  # each thread reserves memory, and only users' queries gain from many
        settings["threads"] = min(usable_cores(), _MEMORY_BYTES // _MEMORY_BYTES_PER_THREAD)
    if not duckdb.__version__.startswith("1."):
        settings["async_threads"] = 1  # the default is four for each core
    if new:
        settings["storage_compatibility_version"] = _OLDEST_READER
    connection = duckdb.connect(target, read_only=read_only, config=settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


def _spill_path(folder: ScratchFolder | None, target: str) -> str:
    """DuckDB makes it when it is needed. Databases must not share one."""
    own = next(_numbers) if target == ":memory:" else f"file{hash(target)}"
    return f"{folder.path}/duckdb-{own}" if folder else ""


@contextmanager
def scratch_connection() -> Generator[duckdb.DuckDBPyConnection]:
    folder = scratch_folder()
    with connect(":memory:", folder=folder) as connection:
        yield connection


def bound_memory(connection: duckdb.DuckDBPyConnection, threads: int, databases: int) -> None:
    """To its share among `databases`. Rows then come in any order."""
    memory_bytes = max(_MEMORY_BYTES // databases, _MEMORY_BYTES_PER_THREAD)
    connection.execute(
        f"SET memory_limit = '{memory_bytes}B'; SET preserve_insertion_order = false;"
        f" SET threads = {min(threads, memory_bytes // _MEMORY_BYTES_PER_THREAD)}"
    )


def with_room(connection: duckdb.DuckDBPyConnection, work: Callable[[], Done]) -> Done:
    """Not all of DuckDB's work can be spilled, and an answer matters more than the bound."""
    try:
        return work()
    except duckdb.OutOfMemoryException as error:
        refuse_if_tmpdir_is_full(error)
        try:
            lift_bound(connection)
        except duckdb.Error:  # the failure has ended a transaction
            raise error from None
        return work()


def lift_bound(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("RESET memory_limit; RESET preserve_insertion_order")
    connection.execute(f"SET threads = {usable_cores()}")
