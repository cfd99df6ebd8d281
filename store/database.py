"""Opening, writing and querying a store."""

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from ..basics.errors import InputError
from .connection import bound_memory, connect, lift_bound, usable_cores, with_room
from .files import WAIT_S, StoreFile
from .migration import is_current, migrate, view_as_current
from .query import QueryResult, run_query
from .references import ALL_RUNS, matching_runs, one_run
from .room import needing_room, refuse_if_tmpdir_is_full, scratch_folder
from .schema import comment_statements, table_statements, unbatching_statements, view_statements
from .spool import Spilled, Table, expose, fetch

Row = dict[str, Any]
EVENT_TABLES = (
    *("raw_planes", "raw_lines", "raw_event_types", "raw_stat_types"),
    *("raw_events", "raw_stats", "raw_event_batches", "raw_stat_batches"),
)
"""The timelines themselves: most of a run's size, and none of its summary."""
BULK_TABLES = (*EVENT_TABLES, "raw_step_op_batches", "raw_flight_batches", "allocator_events")
"""The large tables that the main job does not read."""
_PER_EVENT_TABLES = ("raw_step_ops", "raw_step_op_batches", "allocator_events", "launches")
"""Made from the events, and as large."""
_OF_THE_FILE = (duckdb.OperationalError, duckdb.FatalException, duckdb.ConnectionException)
_READS_CATALOG = re.compile(r"duckdb_|information_schema|pg_|pragma|describe|show", re.I)
_STORES_AT_ONCE = 2
"""One in memory, and the file that keeps its run."""
_FOR_BULK = "SET disabled_compression_methods = 'rle'; SET write_buffer_row_group_count = 1"
"""Trying run lengths takes a third of the time, and bit-packing does as well on runs."""
_AMONG = "WHERE run_id IN (SELECT unnest(?::VARCHAR[]))"


def _storable(value: Any) -> Any:
    """A file name that is not UTF-8 reaches Python with surrogates, which DuckDB refuses."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    return [_storable(item) for item in value] if isinstance(value, list) else value


class Store:
    """A DuckDB file, or with no path a store in memory. Use it in a `with` block.

    A writer has the file to itself, and readers share it. Whoever finds it taken waits for up to
    `wait_s`, and tells `on_wait` so once. A writer brings an older format up to date; a reader sees
    it as the current one, and leaves it unchanged.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        read_only: bool = False,
        wait_s: float = WAIT_S,
        on_wait: Callable[[], None] | None = None,
    ) -> None:
        self.path = None if path is None else Path(path)
        self._folder, self._is_bounded = scratch_folder(), False
        self._has_views = self._has_comments = self.path is not None
        self._file = None if self.path is None else StoreFile(self.path, wait_s, on_wait)
        if self._file is None:
            self._connection = connect(":memory:", folder=self._folder)
            self._connection.execute(table_statements() + unbatching_statements())
            return
        with self._explained():
            self._connection = self._file.connect(self._folder, read_only=read_only)
        try:
            with self._explained():
                self._make_current(self._file, read_only)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._folder = None
        if self._file:
            self._file.release()

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            with nullcontext() if self.path else needing_room("the profile"):
                yield
        except duckdb.Error as error:
            refuse_if_tmpdir_is_full(error)
            # A failed checksum is of the base class itself.
            if type(error) is not duckdb.Error and not isinstance(error, _OF_THE_FILE):
                raise
            cause = str(error).partition("\n")[0]
            raise InputError(f"{self.path or 'the store'}: {cause}") from None

    def _make_current(self, file: StoreFile, read_only: bool) -> None:
        if is_current(self._connection, file.path, may_be_empty=not read_only):
            return
        if read_only:
            self._connection.close()
            self._connection = connect(":memory:", folder=self._folder)
            view_as_current(self._connection, file.attach(self._connection))
            self._has_comments = False
            return
        try:
            with self.transaction():
                migrate(self._connection)
        except duckdb.CatalogException as error:
            raise InputError(
                f"{self.path}: a table of your own has the name of a new view; rename it ({error})"
            ) from None

    @contextmanager
    def transaction(self) -> Generator[None]:
        with self._explained():
            self._connection.begin()
            try:
                yield
            except BaseException:
                with suppress(duckdb.Error):  # the first error says more
                    self._connection.rollback()
                raise
            self._connection.commit()

    def has_run(self, run_id: str) -> bool:
        return bool(self.rows("SELECT 1 FROM _stored.runs WHERE run_id = ?", run_id))

    def find_runs(self, reference: str | None = None) -> list[Row]:
        """The runs that a reference matches, newest first. `references.py` gives its forms."""
        return matching_runs(self.rows(ALL_RUNS), reference)

    def find_run(self, reference: str | None = None) -> Row:
        """One row of `runs`: by id or its start, name, commit, NAME@COMMIT, or else the newest."""
        return one_run(self.rows(ALL_RUNS), reference, str(self.path or "the store"))

    def _tables_of_runs(self) -> list[str]:
        """Those that hold anything."""
        statement = """
            SELECT t.table_name FROM duckdb_tables() t JOIN duckdb_columns() c USING (table_oid)
            WHERE t.schema_name = '_stored' AND column_name = 'run_id' AND estimated_size > 0
        """
        return [row["table_name"] for row in self.rows(statement)]

    def copy_run(self, source: "Store", run_id: str, new_id: str | None = None) -> None:
        """Adds all that `source` holds of a run."""
        for table in source._tables_of_runs():
            rows = f"SELECT * EXCLUDE (run_id) FROM _stored.{table} WHERE run_id = ?"
            with source._explained():
                fetched = fetch(source._connection, rows, run_id)
            self.insert(table, fetched, run_id=new_id or run_id)

    def drop_runs(self, run_ids: Sequence[str]) -> None:
        for table in self._tables_of_runs() if run_ids else ():
            self.rows(f"DELETE FROM _stored.{table} {_AMONG}", run_ids)

    def drop_events(self, run_ids: Sequence[str]) -> int:
        """Returns how many there were."""
        counted = (
            f"SELECT count(*) AS n FROM _stored.{t} {_AMONG}" for t in ("all_events", "launches")
        )
        events = sum(self.rows(statement, run_ids)[0]["n"] for statement in counted)
        for table in (*EVENT_TABLES, *_PER_EVENT_TABLES):
            self.rows(f"DELETE FROM _stored.{table} {_AMONG}", run_ids)
        self.rows(f"UPDATE _stored.runs SET events_pruned = true {_AMONG}", run_ids)
        return events

    def insert(self, table: str, rows: Table | Sequence[Row], **constants: object) -> None:
        """Adds rows by column name, each with the same `constants`. Absent columns are NULL."""
        if not len(rows):
            return
        if not isinstance(rows, Table):
            names = dict.fromkeys(name for row in rows for name in row)
            columns = {name: [row.get(name) for row in rows] for name in names}
            try:
                rows = pa.Table.from_pydict(columns)
            except UnicodeEncodeError:
                rows = pa.Table.from_pydict(_storable(columns))
        if isinstance(rows, Spilled) and not self._is_bounded:
            bound_memory(self._connection, usable_cores(), _STORES_AT_ONCE)
            self._connection.execute(_FOR_BULK)
            self._is_bounded = True
        extra = "".join(f", ${name} AS {name}" for name in constants)
        with self._explained():
            expose(self._connection, "incoming", rows)
            self._connection.execute(
                f"INSERT INTO _stored.{table} BY NAME SELECT *{extra} FROM incoming",
                _storable(constants),
            )
            self._connection.unregister("incoming")

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        """For the product's own SQL, over the `_stored` schema."""

        def fetched() -> list[Row]:
            cursor = self._connection.execute(sql, parameters)
            names = [column[0] for column in cursor.description]
            return list(map(dict, map(zip, repeat(names), cursor.fetchall())))

        with self._explained():
            return with_room(self._connection, fetched)

    def query(
        self, sql: str, parameters: Mapping[str, object] | None = None, *, write: bool = False
    ) -> QueryResult:
        """One statement of the user's, over the public views. Unless `write`, it may only read."""
        if not self._has_views:
            self._connection.execute(view_statements())
            self._has_views = True
        if not self._has_comments and _READS_CATALOG.search(sql):
            self._connection.execute(comment_statements())
            self._has_comments = True
        if self.path is None:  # a file's settings are shared with other threads' connections
            lift_bound(self._connection)
        return run_query(self._connection, sql, parameters, write=write)
