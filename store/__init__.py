"""The DuckDB store: one schema for every run, in memory or in a file."""

from .connection import scratch_connection, spilling, usable_cores, with_room
from .database import EVENT_TABLES, Row, Store
from .files import WAIT_S, is_store_file
from .migration import FORMAT_VERSION
from .query import QueryResult
from .spool import Spilled, Spool, Table, expose, fetch, pieces, spill

__all__ = [
    "EVENT_TABLES",
    "FORMAT_VERSION",
    "WAIT_S",
    "QueryResult",
    "Row",
    "Spilled",
    "Spool",
    "Store",
    "Table",
    "expose",
    "fetch",
    "is_store_file",
    "pieces",
    "scratch_connection",
    "spill",
    "spilling",
    "usable_cores",
    "with_room",
]
