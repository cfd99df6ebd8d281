"""Rows of any number: in memory while they are few, and else in temporary Parquet files."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from .room import ScratchFolder, no_temporary_room, scratch_folder

HELD_BYTES = 12 << 20
_ROWS_AT_ONCE = 1 << 17
_TEXTS = (pa.string(), pa.large_string())
_numbers = count()


def _integer_columns(schema: pa.Schema) -> Iterator[str]:
    """As Parquet names them."""
    for name, kind in zip(schema.names, schema.types, strict=True):
        if pa.types.is_int64(kind):
            yield name
        elif kind == pa.large_list(pa.int64()):
            yield f"{name}.list.element"


class _Part:
    """Its file lasts as long as it does."""

    def __init__(self, table: pa.Table, folder: ScratchFolder) -> None:
        self._folder, self.num_rows = folder, table.num_rows
        self.path = Path(folder.path, f"{next(_numbers)}.parquet")
        import pyarrow.parquet as pq

        integers = dict.fromkeys(_integer_columns(table.schema), "DELTA_BINARY_PACKED")
        texts = (name for name in table.column_names if table[name].type in _TEXTS)
        pq.write_table(
            table,
            self.path,
            _ROWS_AT_ONCE,
            compression=dict.fromkeys(texts, "lz4"),
            use_dictionary=False,
            write_statistics=False,
            column_encoding=integers,
        )

    def __del__(self) -> None:
        self.path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Spilled:
    parts: tuple[_Part, ...]

    def __len__(self) -> int:
        return sum(part.num_rows for part in self.parts)


Table = pa.Table | Spilled


class Spool:
    """Gathers tables of one schema. A copy of it is a point to go back to."""

    def __init__(self) -> None:
        self._empty = pa.table({})
        """The last empty table that was added, for its schema."""
        self._held: tuple[pa.Table, ...] = ()
        self._held_bytes = 0
        self._parts: tuple[_Part, ...] = ()

    def add(self, rows: Table) -> None:
        if isinstance(rows, Spilled):
            self._parts += rows.parts
        elif not len(rows):
            self._empty = rows
        else:
            self._held += (rows,)
            self._held_bytes += rows.get_total_buffer_size()
            if self._held_bytes > HELD_BYTES:
                self._write()

    def _write(self) -> None:
        if self._held:
            self._parts += spill(pa.concat_tables(self._held)).parts
            self._held, self._held_bytes = (), 0

    def rows(self) -> Table:
        if not self._parts:
            return pa.concat_tables(self._held) if self._held else self._empty
        self._write()
        return Spilled(self._parts)


def gathered(parts: Iterable[Mapping[str, Table]]) -> dict[str, Table]:
    """The tables of each name, joined."""
    spools = defaultdict[str, Spool](Spool)
    for tables in parts:
        for name, rows in tables.items():
            spools[name].add(rows)
    return {name: spool.rows() for name, spool in spools.items()}


def spill(table: pa.Table) -> Spilled:
    if (folder := scratch_folder()) is None:
        raise no_temporary_room("no folder can be made for them")
    return Spilled((_Part(table, folder),))


def pieces(rows: Table) -> Iterator[pa.Table]:
    """Each fits in memory."""
    if isinstance(rows, pa.Table):
        yield rows
        return
    import pyarrow.parquet as pq

    for part in rows.parts:
        with pq.ParquetFile(part.path) as file:
            yield file.read()


def expose(connection: DuckDBPyConnection, name: str, rows: Table) -> None:
    """As a temporary view. The caller keeps `rows` alive while it is used."""
    if isinstance(rows, Spilled):
        paths = [glob.escape(str(part.path)) for part in rows.parts]
        connection.register(name, connection.read_parquet(paths, hive_partitioning=False))
    else:
        connection.register(name, rows)


def fetch(connection: DuckDBPyConnection, query: str, *parameters: object) -> Table:
    reader = connection.sql(query, params=parameters or None).to_arrow_reader(_ROWS_AT_ONCE)
    spool = Spool()
    spool.add(pa.Table.from_batches([], reader.schema))
    for batch in _batches(reader):
        spool.add(pa.Table.from_batches([batch]))
    return spool.rows()


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Arrow passes on only the text of DuckDB's errors, such as "Out of Memory Error: ..."."""
    try:
        yield from reader
    except (OSError, pa.ArrowException) as error:
        name = str(error).partition(" Error")[0].replace(" ", "").lower() + "exception"
        kinds = (kind for known, kind in vars(duckdb).items() if known.lower() == name)
        raise next(kinds, duckdb.OperationalError)(str(error)) from None
