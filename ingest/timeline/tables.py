"""The tables that every timeline reader gives. Rows refer to each other by row number."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from ...store import Table

MAX_INFLATED_BYTES = 256 << 20
"""Of the compressed stats that are held at once."""

_ROW, _TEXT = pa.int64(), pa.large_string()
_STATS = pa.schema(
    {
        "owner": pa.int64(),
        "stat_type": _ROW,
        "int_value": pa.int64(),
        "uint_value": pa.uint64(),
        "double_value": pa.float64(),
        "ref_stat_type": pa.int64(),
        "text_value": _TEXT,
        "bytes_value": pa.large_binary(),
    }
)
SCHEMAS = {
    "planes": pa.schema({"plane": _ROW, "plane_id": pa.int64(), "name": _TEXT}),
    "lines": pa.schema(
        {
            "line": _ROW,
            "plane": _ROW,
            "line_id": pa.int64(),
            "name": _TEXT,
            "display_name": _TEXT,
            "timestamp_ns": pa.int64(),
            "duration_ps": pa.int64(),
        }
    ),
    "event_types": pa.schema(
        {
            "event_type": _ROW,
            "plane": _ROW,
            "metadata_id": pa.int64(),
            "name": _TEXT,
            "display_name": _TEXT,
        }
    ),
    "stat_types": pa.schema(
        {"stat_type": _ROW, "plane": _ROW, "metadata_id": pa.int64(), "name": _TEXT}
    ),
    "events": pa.schema(
        {
            "event": pa.int64(),
            "line": _ROW,
            "event_type": _ROW,
            "offset_ps": pa.int64(),
            "duration_ps": pa.int64(),
            "occurrences": pa.int64(),
            "device_offset_ps": pa.int64(),
            "device_duration_ps": pa.int64(),
            "self_ps": pa.int64(),
        }
    ),
    "plane_stats": _STATS,
    "type_stats": _STATS,
    "event_stats": _STATS,
}


@dataclass
class Timeline:
    tables: dict[str, Table]
    hostnames: list[str] = field(default_factory=list[str])
    problems: list[str] = field(default_factory=list[str])
    """The capture's own errors and warnings, such as dropped events."""
    cut_short: bool = False


class Inflater:
    def __init__(self) -> None:
        self._left_bytes = MAX_INFLATED_BYTES

    def text(self, compressed: bytes) -> str:
        """Of a gzip-compressed stat. Raises ValueError."""
        inflater = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
        try:
            text = inflater.decompress(compressed, self._left_bytes + 1)
        except zlib.error as error:
            raise ValueError(f"a compressed stat is damaged ({error})") from None
        self._left_bytes -= len(text)
        if self._left_bytes < 0:
            raise ValueError(f"its stats inflate past the limit of {MAX_INFLATED_BYTES >> 20} MiB")
        return text.decode(errors="replace")


def has_tpus(plane_names: Iterable[str]) -> bool:
    return any(name.startswith("/device:TPU") for name in plane_names)
