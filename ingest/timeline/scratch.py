"""The database in which one timeline is reduced. What exceeds its memory goes to TMPDIR."""

from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from duckdb import DuckDBPyConnection, OutOfMemoryException

from ...store import Table, expose, fetch, spilling
from ..workers import Workers

Done = TypeVar("Done")


def script(name: str) -> str:
    return (Path(__file__).parent / f"{name}.sql").read_text(encoding="utf-8")


class Scratch:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        self._exposed: dict[str, Table] = {}

    def expose(self, tables: Mapping[str, Table]) -> None:
        for name, rows in tables.items():
            expose(self._connection, name, rows)
        self._exposed |= tables

    def set_flags(self, **flags: bool) -> None:
        self.execute(";".join(f"SET VARIABLE {name} = {flag}" for name, flag in flags.items()))

    def run(self, *scripts: str) -> None:
        """The .sql files of these names."""
        for name in scripts:
            self.execute(script(name))

    def execute(self, statements: str) -> None:
        for statement in self._connection.extract_statements(statements):
            self._with_room(partial(self._connection.execute, statement))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._with_room(lambda: self._connection.execute(query).fetchall())

    def has(self, query: str) -> bool:
        return bool(self.rows(f"{query} LIMIT 1"))

    def table(self, query: str) -> Table:
        return self._with_room(lambda: fetch(self._connection, query))

    def small_table(self, query: str) -> pa.Table:
        return self._with_room(lambda: self._connection.sql(query).to_arrow_table())

    def _with_room(self, work: Callable[[], Done]) -> Done:
        """Not all of DuckDB's work can be spilled, and an answer matters more than the bound."""
        try:
            return work()
        except OutOfMemoryException:
            self._connection.execute("RESET memory_limit")
            return work()


@contextmanager
def scratch_database(workers: Workers, files: int = 1) -> Generator[Scratch]:
    """`files` are reduced at once, and share the memory."""
    with workers.connection() as connection, spilling(connection, workers.count, files):
        connection.execute("SET preserve_insertion_order = false")
        yield Scratch(connection)
