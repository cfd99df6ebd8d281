"""trace.json and trace.json.gz: Chrome's trace format, as JAX writes it beside the xplane."""

import math
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

from ...basics.errors import InputError
from ...basics.files import decode_text, parse_json, read_inflated
from .builder import Event, Stat, TimelineBuilder
from .tables import Timeline

MAX_TRACE_BYTES = 1 << 30
EXPORT_LIMIT_EVENTS = 1_000_000
"""The profiler stops writing the JSON trace here, and says nothing of it in the file."""

_PS_PER_US = 1_000_000
Json = dict[str, Any]


def read_trace(path: Path, wanted_event_stats: Collection[str] | None = None) -> Timeline:
    document = parse_json(decode_text(trace_content(path)), path)
    records = cast(Json, document).get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(records, list):
        raise InputError(f"{path}: not a trace: it has no traceEvents list")
    names: dict[tuple[Any, ...], str] = {}
    processes: dict[Any, dict[Any, list[Json]]] = defaultdict(lambda: defaultdict(list))
    builder = TimelineBuilder(wanted_event_stats)
    try:
        for record in cast(list[Json], records):
            if record.get("ph") == "X":
                processes[record.get("pid")][record.get("tid")].append(record)
            elif record.get("name") == "process_name":
                names[record["pid"],] = str(record["args"]["name"])
            elif record.get("name") == "thread_name":
                names[record["pid"], record["tid"]] = str(record["args"]["name"])
        for pid, threads in processes.items():
            plane = _Plane(builder, pid, names.get((pid,), ""))
            for tid, events in threads.items():
                plane.add_line(tid, names.get((pid, tid), ""), events)
        tables = builder.tables()
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: an event is malformed: {type(error).__name__} {error}") from None
    return Timeline(tables, cut_short=len(tables["events"]) >= EXPORT_LIMIT_EVENTS * 0.999)


def trace_content(path: Path) -> bytes:
    return read_inflated(path, MAX_TRACE_BYTES)


def _typed(value: Any) -> tuple[str, Any]:
    """The trace writes every stat as a string."""
    text = str(value)
    if len(text) < 32 and text[:1] in set("-0123456789"):
        try:
            if text.lstrip("-").isdigit() and -(1 << 63) <= int(text) < 1 << 64:
                return "int_value" if int(text) < 0 else "uint_value", int(text)
            if math.isfinite(float(text)):
                return "double_value", float(text)
        except ValueError:
            pass
    return "text_value", text


class _Plane:
    """Gives a process the metadata ids that an xplane would have."""

    def __init__(self, builder: TimelineBuilder, pid: Any, name: str) -> None:
        self._builder = builder
        self._row = builder.add("planes", pid if isinstance(pid, int) else 0, name)
        self._event_types: dict[tuple[str, str], int] = {}
        self._stat_types: dict[str, int] = {}

    def add_line(self, tid: Any, name: str, records: list[Json]) -> None:
        line_id = tid if isinstance(tid, int) and abs(tid) < 1 << 63 else 0
        # Times may count from the epoch, which is too far back for picoseconds.
        origin_us = math.floor(min(float(record["ts"]) for record in records))
        line = self._builder.add("lines", self._row, line_id, name, "", origin_us * 1000, 0)
        self._builder.add_events(line, [self._event(record, origin_us) for record in records])

    def _event(self, record: Json, origin_us: int) -> Event:
        arguments: Json = dict(record.get("args") or {})
        name, long_name = str(record.get("name", "")), str(arguments.pop("long_name", ""))
        names = (long_name, name) if long_name else (name, "")
        if names not in self._event_types:
            next_id = len(self._event_types) + 1
            self._event_types[names] = self._builder.add("event_types", self._row, next_id, *names)
        return Event(
            self._event_types[names],
            round((float(record["ts"]) - origin_us) * _PS_PER_US),
            round(float(record.get("dur", 0)) * _PS_PER_US),
            None,
            [Stat(self._stat_type(key), *_typed(value)) for key, value in arguments.items()],
        )

    def _stat_type(self, name: str) -> int:
        if name not in self._stat_types:
            next_id = len(self._stat_types) + 1
            self._stat_types[name] = self._builder.add("stat_types", self._row, next_id, name)
        return self._stat_types[name]
