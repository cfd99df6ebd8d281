"""DuckDB connections that install nothing, and spill to TMPDIR and not beside the user's files."""

import os
from collections.abc import Callable, Generator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TypeVar

import duckdb

Done = TypeVar("Done")
_MEMORY_BYTES = 384 << 20
_MEMORY_BYTES_PER_THREAD = 96 << 20
"""With less, DuckDB's sorts and joins fail instead of spilling."""
_OLDEST_READER = "v1.2.0"
"""By default DuckDB writes files that only its own major version can open."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def connect(
    target: str, *, read_only: bool = False, new: bool = False
) -> duckdb.DuckDBPyConnection:
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        # Each thread reserves memory, and DuckDB would start five for each of a server's cores.
        "threads": min(usable_cores(), _MEMORY_BYTES // _MEMORY_BYTES_PER_THREAD),
    }
    if not duckdb.__version__.startswith("1."):
        settings["async_threads"] = 1
    if target == ":memory:" or read_only:
        settings["temp_directory"] = ""  # the default is .tmp in the working directory
    if new:
        settings["storage_compatibility_version"] = _OLDEST_READER
    connection = duckdb.connect(target, read_only=read_only, config=settings)
    connection.execute("SET enable_progress_bar = false")
    return connection


def scratch_connection() -> duckdb.DuckDBPyConnection:
    return connect(":memory:")


@contextmanager
def spilling(
    connection: duckdb.DuckDBPyConnection, threads: int, databases: int = 1
) -> Generator[None]:
    """Bounds its memory, which `databases` share, and closes it at the end."""
    memory_bytes = max(_MEMORY_BYTES // databases, _MEMORY_BYTES_PER_THREAD)
    threads = min(threads, memory_bytes // _MEMORY_BYTES_PER_THREAD)
    with TemporaryDirectory(prefix="tpuperf-gap-") as folder, connection:
        quoted = folder.replace("'", "''")
        connection.execute(
            f"SET temp_directory = '{quoted}'; SET memory_limit = '{memory_bytes}B';"
            f" SET threads = {threads}; SET preserve_insertion_order = false"
        )
        yield


def with_room(connection: duckdb.DuckDBPyConnection, work: Callable[[], Done]) -> Done:
    """Not all of DuckDB's work can be spilled, and an answer matters more than the bound."""
    try:
        return work()
    except duckdb.OutOfMemoryException as error:
        try:
            lift_bound(connection)
        except duckdb.Error:  # the failure has ended a transaction
            raise error from None
        return work()


def lift_bound(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("RESET memory_limit; RESET preserve_insertion_order")
    connection.execute(f"SET threads = {usable_cores()}")
