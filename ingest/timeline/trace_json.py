"""trace.json and trace.json.gz: Chrome's trace format, as JAX writes it beside the xplane."""

import math
from array import array
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec import Struct

from ...basics.errors import InputError
from ...store import Spool
from .builder import Stat, TimelineBuilder, self_times_ps, span_of
from .json_stream import TraceStream
from .tables import SCHEMAS, Timeline

EXPORT_LIMIT_EVENTS = 1_000_000
"""The profiler stops writing the JSON trace here, and says nothing of it in the file."""
MAX_EVENTS = 10_000_000

_PS_PER_US = 1_000_000
_MALFORMED = KeyError, TypeError, ValueError, OverflowError
_Id = int | float | str | None


class _Record(Struct, gc=False):
    ph: _Id = None
    pid: _Id = None
    tid: _Id = None
    name: _Id = ""
    ts: _Id = None
    dur: _Id = 0
    args: dict[str, Any] | tuple[()] | None = None


def read_trace(path: Path, wanted_event_stats: Collection[str] | None = None) -> Timeline:
    stream = TraceStream(path, _Record)
    reader = _Reader(wanted_event_stats)
    for records in stream:
        for number, record in enumerate(records):
            try:
                reader.take(record)
            except _MALFORMED as error:
                raise stream.malformed(number, f"{type(error).__name__} {error}") from None
        reader.end_block()
        if reader.events > MAX_EVENTS:
            raise InputError(f"{path}: more than the limit of {MAX_EVENTS:,} events")
    try:
        return reader.timeline()
    except _MALFORMED as error:
        raise InputError(f"{path}: an event is malformed: {type(error).__name__} {error}") from None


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


def _device_ps(value: Any) -> int:
    """-1 where it is not stated."""
    text = "" if value is None else str(value)
    return int(text) if text.isdecimal() and len(text) < 32 and int(text) < 1 << 63 else -1


class _Line:
    """A thread's events. Only their numbers are held, since self times need the whole line."""

    def __init__(self) -> None:
        self.events, self.event_types = array("q"), array("q")
        self.starts_us, self.durations_ps = array("d"), array("q")
        self.device_offsets_ps, self.device_durations_ps = array("q"), array("q")

    def table(self, row: int, origin_us: int) -> pa.Table:
        offsets_ps = array("q", (round((us - origin_us) * _PS_PER_US) for us in self.starts_us))
        device_times = [
            [None if ps < 0 else ps for ps in column]
            for column in (self.device_offsets_ps, self.device_durations_ps)
        ]
        spans = list(map(span_of, offsets_ps, self.durations_ps, *device_times))
        self_times = self_times_ps(spans, [end_ps - start_ps for start_ps, end_ps in spans])
        count = len(self.events)
        columns = [self.events, [row] * count, self.event_types, offsets_ps, self.durations_ps]
        columns += [[None] * count, *device_times, self_times]
        return pa.table([pa.array(each, pa.int64()) for each in columns], schema=SCHEMAS["events"])


class _Plane:
    """Gives a process the metadata ids that an xplane would have."""

    def __init__(self, row: int) -> None:
        self.row = row
        self.lines: dict[_Id, _Line] = {}
        self.event_types: dict[tuple[str, str], int] = {}
        self.stat_types: dict[str, int] = {}


class _Reader:
    def __init__(self, wanted_event_stats: Collection[str] | None) -> None:
        self._wanted = None if wanted_event_stats is None else frozenset(wanted_event_stats)
        self._builder, self._stats = TimelineBuilder(None), Spool()
        self._names: dict[tuple[_Id, ...], str] = {}
        self._planes: dict[_Id, _Plane] = {}
        self.events = 0
        self._begin_block()

    def _begin_block(self) -> None:
        """Its distinct stats are typed once, and each event only picks from them."""
        self._distinct: dict[Hashable, int] = {}
        self._values: list[Stat] = []
        self._owners: list[int] = []
        self._picks: list[int] = []

    def end_block(self) -> None:
        values = TimelineBuilder(None)
        values.add_stats("event_stats", 0, self._values)
        stats = values.table("event_stats").take(pa.array(self._picks, pa.int64()))
        self._stats.add(stats.set_column(0, "owner", pa.array(self._owners, pa.int64())))
        self._begin_block()

    def take(self, record: _Record) -> None:
        arguments = record.args or {}
        if record.ph == "X":
            self._take_timed(record, arguments)
        elif record.name == "process_name":
            self._names[record.pid,] = str(arguments["name"])
        elif record.name == "thread_name":
            self._names[record.pid, record.tid] = str(arguments["name"])

    def _take_timed(self, record: _Record, arguments: dict[str, Any]) -> None:
        if record.ts is None or record.dur is None:
            raise ValueError("its ts or its dur is not a number")
        if (plane := self._planes.get(record.pid)) is None:
            plane = self._planes[record.pid] = _Plane(len(self._planes))
        if (line := plane.lines.get(record.tid)) is None:
            line = plane.lines[record.tid] = _Line()
        name, long_name = str(record.name), str(arguments.pop("long_name", ""))
        names = (long_name, name) if long_name else (name, "")
        if (event_type := plane.event_types.get(names)) is None:
            event_type = self._builder.add(
                "event_types", plane.row, len(plane.event_types) + 1, *names
            )
            plane.event_types[names] = event_type
        line.events.append(self.events)
        line.event_types.append(event_type)
        line.starts_us.append(float(record.ts))
        line.durations_ps.append(round(float(record.dur) * _PS_PER_US))
        line.device_offsets_ps.append(_device_ps(arguments.get("device_offset_ps")))
        line.device_durations_ps.append(_device_ps(arguments.get("device_duration_ps")))
        for name, value in arguments.items():
            if self._wanted is None or name in self._wanted:
                key = plane.row, name, str(value)
                if (pick := self._distinct.get(key)) is None:
                    pick = self._distinct[key] = len(self._values)
                    self._values.append(Stat(self._stat_type(plane, name), *_typed(value)))
                self._picks.append(pick)
                self._owners.append(self.events)
        self.events += 1

    def _stat_type(self, plane: _Plane, name: str) -> int:
        if name not in plane.stat_types:
            next_id = len(plane.stat_types) + 1
            plane.stat_types[name] = self._builder.add("stat_types", plane.row, next_id, name)
        return plane.stat_types[name]

    def timeline(self) -> Timeline:
        events = Spool()
        events.add(SCHEMAS["events"].empty_table())
        for pid, plane in self._planes.items():
            self._builder.add(
                "planes", pid if isinstance(pid, int) else 0, self._names.get((pid,), "")
            )
            for tid, line in plane.lines.items():
                line_id = tid if isinstance(tid, int) and abs(tid) < 1 << 63 else 0
                # Times may count from the epoch, which is too far back for picoseconds.
                origin_us = math.floor(min(line.starts_us))
                name = self._names.get((pid, tid), "")
                row = self._builder.add("lines", plane.row, line_id, name, "", origin_us * 1000, 0)
                events.add(line.table(row, origin_us))
        tables = self._builder.tables() | {
            "events": events.rows(),
            "event_stats": self._stats.rows(),
        }
        return Timeline(tables, cut_short=self.events >= EXPORT_LIMIT_EVENTS * 0.999)
