"""The database in which one timeline is reduced. What exceeds its memory goes to TMPDIR."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from ...store import Table, bound_memory, expose, fetch, with_room
from ..user_code import LIBRARY_FRAME
from ..workers import Workers


def script(name: str) -> str:
    return (Path(__file__).parent / f"{name}.sql").read_text(encoding="utf-8")


class Scratch:
    def __init__(self, connection: DuckDBPyConnection, files: int) -> None:
        self._connection, self.files = connection, files
        self.ran: set[str] = set()
        self._exposed: dict[str, Table] = {}
        """Kept, because a spilled table's files last only as long as it does."""

    def expose(self, tables: Mapping[str, Table]) -> None:
        for name, rows in tables.items():
            expose(self._connection, name, rows)
        self._exposed |= tables

    def set_flags(self, **flags: int | list[int]) -> None:
        self.execute(";".join(f"SET VARIABLE {name} = {flag}" for name, flag in flags.items()))

    def run(self, *scripts: str) -> None:
        """The .sql files of these names."""
        for name in scripts:
            self.execute(script(name))
            self.ran.add(name)

    def results(self, script: str, *names: str) -> dict[str, Table]:
        """Runs it, and gives the tables or views of these names."""
        self.run(script)
        return {name: self.table(f"FROM {name}") for name in names}

    def execute(self, statements: str) -> None:
        for statement in self._connection.extract_statements(statements):
            with_room(self._connection, partial(self._connection.execute, statement))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return with_room(self._connection, lambda: self._connection.execute(query).fetchall())

    def has(self, query: str) -> bool:
        return bool(self.rows(f"{query} LIMIT 1"))

    def table(self, query: str) -> Table:
        return with_room(self._connection, lambda: fetch(self._connection, query))


@contextmanager
def scratch_database(workers: Workers, files: int = 1) -> Generator[Scratch]:
    """`files` are reduced at once, and share the memory."""
    with workers.connection() as connection:
        bound_memory(connection, workers.count, files)
        # DuckDB 1 takes an Arrow table for tiny, and would pick a join that is quadratic.
        connection.execute("SET asof_loop_join_threshold = 0")
        connection.execute(f"SET VARIABLE library_frame = '{LIBRARY_FRAME}'")
        yield Scratch(connection, files)
