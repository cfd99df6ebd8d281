"""The DuckDB store: one schema for every run, in memory or in a file."""

from .connection import bound_memory, scratch_connection, usable_cores, with_room
from .database import BULK_TABLES, EVENT_TABLES, Row, Store
from .files import WAIT_S, is_store_file
from .migration import FORMAT_VERSION
from .query import QueryResult
from .room import needing_room
from .spool import Spilled, Spool, Table, expose, fetch, gathered, pieces, spill

__all__ = [
    "BULK_TABLES",
    "EVENT_TABLES",
    "FORMAT_VERSION",
    "WAIT_S",
    "QueryResult",
    "Row",
    "Spilled",
    "Spool",
    "Store",
    "Table",
    "bound_memory",
    "expose",
    "fetch",
    "gathered",
    "is_store_file",
    "needing_room",
    "pieces",
    "scratch_connection",
    "spill",
    "usable_cores",
    "with_room",
]
