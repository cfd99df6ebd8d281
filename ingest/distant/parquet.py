"""An errand's tables as Parquet: a worker writes it, and DuckDB reads it on the driver.

It travels over Dask's own connections. So the machines need no folder that all can write to, and a
worker that dies leaves no half of a file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from ...store import Spool, Table, needing_room, pieces
from .errands import Outcome


@dataclass
class Parcel:
    outcome: Outcome
    """Without its tables."""
    files: list[dict[str, list[bytes]]]

    def __sizeof__(self) -> int:
        """Dask goes by this to spill the results that wait for the driver."""
        return sum(len(part) for files in self.files for parts in files.values() for part in parts)


def pack(outcome: Outcome) -> Parcel:
    files: list[dict[str, list[bytes]]] = []
    for tables in _groups_of_tables(outcome):
        files.append({name: [*map(_parquet, pieces(tables.pop(name)))] for name in list(tables)})
    return Parcel(outcome, files)


def unpack(parcel: Parcel, connection: DuckDBPyConnection, scratch: Path) -> Outcome:
    path = scratch / "table.parquet"
    for tables, files in zip(_groups_of_tables(parcel.outcome), parcel.files, strict=True):
        for name, parts in files.items():
            with needing_room("the workers' results"):
                spool = Spool()
                for content in parts:
                    path.write_bytes(content)
                    spool.add(connection.read_parquet(str(path)).to_arrow_table())
                tables[name] = spool.rows()
    return parcel.outcome


def _groups_of_tables(outcome: Outcome) -> Iterator[dict[str, Table]]:
    if outcome.timeline:
        timeline, reduced = outcome.timeline
        yield from (timeline.tables, reduced.tables, reduced.intervals, reduced.gpu_events)


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()
