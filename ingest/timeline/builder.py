"""Builds timeline tables row by row, for the readers that work in Python."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ...store import Table
from .tables import SCHEMAS

_TIME_LIMIT_PS = 1 << 61
_VALUE_COLUMNS = SCHEMAS["event_stats"].names[2:]


class Stat(NamedTuple):
    stat_type: int | None
    column: str | None
    value: Any


class Event(NamedTuple):
    event_type: int | None
    offset_ps: int
    duration_ps: int
    occurrences: int | None
    stats: list[Stat]


def span_of(
    offset_ps: int, duration_ps: int, device_offset_ps: int | None, device_duration_ps: int | None
) -> tuple[int, int]:
    """On the device's own clock, where the event has that."""
    start_ps = offset_ps if device_offset_ps is None else device_offset_ps
    start_ps = min(max(start_ps, -_TIME_LIMIT_PS), _TIME_LIMIT_PS)
    length_ps = duration_ps if device_duration_ps is None else device_duration_ps
    return start_ps, start_ps + min(max(length_ps, 0), _TIME_LIMIT_PS)


def self_times_ps(
    intervals: Sequence[tuple[int, int] | None], durations_ps: list[int]
) -> list[int]:
    """Each duration less its direct children: the intervals that lie wholly inside it."""
    remaining = list(durations_ps)
    placed = sorted((span[0], -span[1], row) for row, span in enumerate(intervals) if span)
    enclosing: list[tuple[int, int]] = []
    for _, negated_end, row in placed:
        while enclosing and enclosing[-1][0] < -negated_end:
            enclosing.pop()
        if enclosing:
            parent = enclosing[-1][1]
            remaining[parent] = max(0, remaining[parent] - durations_ps[row])
        enclosing.append((-negated_end, row))
    return remaining


class TimelineBuilder:
    def __init__(self, wanted_event_stats: Collection[str] | None) -> None:
        self._wanted = wanted_event_stats
        self._rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in SCHEMAS}

    def add(self, table: str, *values: Any) -> int:
        """Appends a row after its own row number, and returns that."""
        rows = self._rows[table]
        rows.append((len(rows), *values))
        return len(rows) - 1

    def add_stats(self, table: str, owner: int, stats: Iterable[Stat]) -> None:
        for stat_type, column, value in stats:
            values = (value if name == column else None for name in _VALUE_COLUMNS)
            self._rows[table].append((owner, stat_type, *values))

    def add_events(self, line: int, events: list[Event]) -> None:
        device_times = [self._device_times(event) for event in events]
        timed = zip(events, device_times, strict=True)
        spans = [span_of(event.offset_ps, event.duration_ps, *times) for event, times in timed]
        intervals = [
            s if e.occurrences is None else None for e, s in zip(events, spans, strict=True)
        ]
        durations_ps = [end_ps - start_ps for start_ps, end_ps in spans]
        self_times = self_times_ps(intervals, durations_ps)
        for event, times, self_ps in zip(events, device_times, self_times, strict=True):
            row = self.add("events", line, *event[:4], *times, self_ps)
            wanted = self._wanted
            kept = (stat for stat in event.stats if wanted is None or self._name(stat) in wanted)
            self.add_stats("event_stats", row, kept)

    def _name(self, stat: Stat) -> str | None:
        return None if stat.stat_type is None else self._rows["stat_types"][stat.stat_type][-1]

    def _device_times(self, event: Event) -> tuple[int | None, int | None]:
        numbers = {
            self._name(stat): stat.value if 0 <= stat.value < 1 << 63 else None
            for stat in event.stats
            if stat.column in ("int_value", "uint_value")
        }
        return numbers.get("device_offset_ps"), numbers.get("device_duration_ps")

    def table(self, name: str) -> pa.Table:
        rows, schema = self._rows[name], SCHEMAS[name]
        columns = {column: [row[at] for row in rows] for at, column in enumerate(schema.names)}
        return pa.Table.from_pydict(columns, schema)

    def tables(self) -> dict[str, Table]:
        return {name: self.table(name) for name in SCHEMAS}
