"""The Cython reader's buffers as Arrow tables, with no copy between."""

# pyright: reportArgumentType=false, reportCallIssue=false

from typing import Any

import pyarrow as pa

from ._decoder import Batches, Buffer, Metadata, StatColumns, Strings
from .tables import SCHEMAS, Inflater

# XStat's field numbers.
_DOUBLE, _UINT, _INT, _TEXT, _BYTES, _REF, _COMPRESSED = range(2, 9)
_NUMERIC = {
    _INT: ("int_values", pa.int64()),
    _UINT: ("uint_values", pa.uint64()),
    _DOUBLE: ("double_values", pa.float64()),
    _REF: ("ref_stat_types", pa.int64()),
}
_LARGEST = (1 << 63) - 1


def numbers(column: Buffer, kind: Any = None, valid: Buffer | None = None) -> Any:
    data = pa.py_buffer(column)
    buffers = [valid and pa.py_buffer(valid), data]
    return pa.Array.from_buffers(kind or pa.int64(), data.size // 8, buffers)


def list_array(offsets: Buffer, values: Buffer, kind: Any = None) -> Any:
    return pa.LargeListArray.from_arrays(numbers(offsets), numbers(values, kind))


def records_table(fields: str, columns: list[Buffer]) -> pa.Table:
    """`fields` names the columns. A double's name ends in a point, and `_` is left out."""
    return pa.table(
        {
            name.rstrip("."): numbers(column, pa.float64() if name.endswith(".") else None)
            for name, column in zip(fields.split(), columns, strict=True)
            if name != "_"
        }
    )


def batches_table(batches: Batches, keys: tuple[str, str], lists: tuple[str, ...]) -> pa.Table:
    key_columns, buffers = batches.take()
    table = records_table(" ".join(key or "_" for key in keys), key_columns)
    for name, pair in zip(lists, buffers, strict=True):
        table = table.append_column(name, list_array(*pair))
    return table


def _optional(column: Buffer) -> Any:
    return numbers(column, valid=column.where_between(0, _LARGEST))


def _blobs(column: Strings, kind: Any, valid: Buffer | None = None) -> Any:
    offsets, data = pa.py_buffer(column.offsets), pa.py_buffer(column.data)
    buffers = [valid and pa.py_buffer(valid), offsets, data]
    return pa.Array.from_buffers(kind, offsets.size // 8 - 1, buffers)


def texts(column: Strings, valid: Buffer | None = None) -> Any:
    array = _blobs(column, pa.large_string(), valid)
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError("a name in it is not valid UTF-8") from None
    return array


def _numbered(name: str, *columns: Buffer | Strings) -> pa.Table:
    arrays = [texts(c) if isinstance(c, Strings) else numbers(c) for c in columns]
    rows = pa.array(range(len(arrays[0])), pa.int64())
    return pa.Table.from_arrays([rows, *arrays], schema=SCHEMAS[name])


def metadata_tables(m: Metadata) -> dict[str, pa.Table]:
    """No plane may be added after this."""
    return {
        "planes": _numbered("planes", m.plane_id, m.plane_name),
        "event_types": _numbered(
            "event_types", m.type_plane, m.type_id, m.type_name, m.type_display_name
        ),
        "stat_types": _numbered("stat_types", m.stat_type_plane, m.stat_type_id, m.stat_type_name),
        "plane_stats": stats_table(m.plane_stats),
        "type_stats": stats_table(m.type_stats),
    }


def lines_table(m: Metadata) -> pa.Table:
    """No line may be added after this."""
    names, times = (m.line_name, m.line_display_name), (m.line_timestamp_ns, m.line_duration_ps)
    return _numbered("lines", m.line_plane, m.line_id, *names, *times)


def events_table(columns: list[Buffer]) -> pa.Table:
    schema = SCHEMAS["events"]
    may_lack = ("event_type", "occurrences", "device_offset_ps", "device_duration_ps")
    arrays = [
        _optional(column) if name in may_lack else numbers(column)
        for name, column in zip(schema.names, columns, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def stats_table(stats: StatColumns) -> pa.Table:
    def of_kind(kind: int) -> Buffer:
        return stats.kind.where_between(kind, kind)

    text = texts(stats.text, of_kind(_TEXT))
    compressed = _blobs(stats.blob, pa.large_binary(), of_kind(_COMPRESSED))
    if compressed.null_count < len(compressed):
        inflated = list(map(Inflater().text, compressed.drop_null().to_pylist()))
        text = _replaced(text, compressed.is_valid(), inflated)
    arrays = [
        numbers(stats.owner),
        _optional(stats.stat_type),
        numbers(stats.number, pa.int64(), of_kind(_INT)),
        numbers(stats.number, pa.uint64(), of_kind(_UINT)),
        numbers(stats.number, pa.float64(), of_kind(_DOUBLE)),
        numbers(stats.number, pa.int64(), of_kind(_REF)),
        text,
        _blobs(stats.blob, pa.large_binary(), of_kind(_BYTES)),
    ]
    return pa.Table.from_arrays(arrays, schema=SCHEMAS["event_stats"])


def stat_batches_table(by_kind: dict[int, Batches]) -> pa.Table:
    """Each row has one list of values. The others are NULL."""
    tables: list[pa.Table] = []
    for kind, batches in by_kind.items():
        keys, (values, owners) = batches.take()
        table = records_table("stat_type first_owner", keys)
        table = table.append_column("owners", list_array(*owners))
        for other, (name, value_type) in _NUMERIC.items():
            nulls = pa.nulls(len(table), pa.large_list(value_type))
            table = table.append_column(
                name, list_array(*values, value_type) if other == kind else nulls
            )
        tables.append(table)
    return pa.concat_tables(tables)


def _replaced(text: Any, where: Any, values: list[str]) -> Any:
    import pyarrow.compute as pc  # it takes as long to load as a small profile to read

    return pc.replace_with_mask(text, where, pa.array(values, pa.large_string()))
