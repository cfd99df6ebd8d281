"""From any older format to the one that the .sql files declare.

A format only ever adds tables, columns and views, so one migration serves for all of them.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from duckdb import DuckDBPyConnection

from ..basics.errors import InputError
from .connection import scratch_connection
from .schema import (
    comment_statements,
    public_views,
    schema_digest,
    table_statements,
    view_statements,
)

FORMAT_VERSION = 3


@dataclass
class _Table:
    definition: str
    column_types: dict[str, str]


def _tables(connection: DuckDBPyConnection, catalog: str | None = None) -> dict[str, _Table]:
    rows = connection.execute(
        """
        SELECT t.table_name, t.sql, c.column_name, c.data_type
        FROM duckdb_tables() t JOIN duckdb_columns() c USING (database_oid, table_oid)
        WHERE t.schema_name = '_stored' AND t.database_name = coalesce(?, current_database())
        ORDER BY t.table_name, c.column_index
        """,
        [catalog],
    ).fetchall()
    tables: dict[str, _Table] = {}
    for name, definition, column, column_type in rows:
        tables.setdefault(name, _Table(definition, {})).column_types[column] = column_type
    return tables


@cache
def _declared_tables() -> dict[str, _Table]:
    with scratch_connection() as connection:
        connection.execute(table_statements())
        return _tables(connection)


def is_current(connection: DuckDBPyConnection, path: Path, *, may_be_empty: bool) -> bool:
    """Refuses a file that is not a store, or is a newer one."""
    names = connection.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
    if not names and may_be_empty:
        return False
    if ("_stored", "raw_format") not in names:
        raise InputError(f"{path}: a DuckDB file, but not one that tpuperf-gap wrote")
    newest = connection.execute("FROM _stored.raw_format ORDER BY version DESC").fetchall()
    version, *digest = newest[0] if newest else (0,)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: store format {version}, but this tpuperf-gap reads up to format"
            f" {FORMAT_VERSION}; upgrade it"
        )
    return version == FORMAT_VERSION and digest == [schema_digest()]


def migrate(connection: DuckDBPyConnection) -> None:
    """Call it within a transaction. An empty file becomes a new store."""
    present = _tables(connection)
    connection.execute("CREATE SCHEMA IF NOT EXISTS _stored")
    # Made anew, as DuckDB cannot both alter a table and change its rows in one transaction.
    connection.execute("DROP TABLE IF EXISTS _stored.raw_format")
    present.pop("raw_format", None)
    for name, table in _declared_tables().items():
        if name not in present:
            connection.execute(table.definition)
            continue
        for column, column_type in table.column_types.items():
            if column not in present[name].column_types:
                connection.execute(f'ALTER TABLE _stored.{name} ADD "{column}" {column_type}')
    connection.execute(view_statements())
    connection.execute(comment_statements())
    connection.execute(
        "INSERT INTO _stored.raw_format VALUES (?, ?)", [FORMAT_VERSION, schema_digest()]
    )


def view_as_current(connection: DuckDBPyConnection, catalog: str) -> None:
    """Fills an empty database with the current schema, as views of an attached older store."""
    present = _tables(connection, catalog)
    connection.execute("CREATE SCHEMA _stored")
    for name, table in _declared_tables().items():
        if name not in present:
            connection.execute(table.definition)
            continue
        columns = ", ".join(
            f'"{column}"' if column in present[name].column_types else f'NULL::{kind} AS "{column}"'
            for column, kind in table.column_types.items()
        )
        connection.execute(
            f"CREATE VIEW _stored.{name} AS SELECT {columns} FROM {catalog}._stored.{name}"
        )
    connection.execute(view_statements())

    in_file = """
        SELECT table_name FROM information_schema.tables
        WHERE table_catalog = ? AND table_schema = 'main'
    """
    names = {name for (name,) in connection.execute(in_file, [catalog]).fetchall()}
    for users_own in names - {view.name for view in public_views()}:
        quoted = '"' + users_own.replace('"', '""') + '"'
        connection.execute(f"CREATE VIEW {quoted} AS FROM {catalog}.main.{quoted}")
    # Else a query for a view's column comments would find each of them twice.
    connection.execute(
        "CREATE MACRO duckdb_columns() AS TABLE"
        f" FROM system.main.duckdb_columns() WHERE database_name <> '{catalog}'"
    )
