"""xplane.pb through the Cython reader: each plane's metadata whole, and its events in pieces."""

from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import dataclass

from ...store import Spool, Table
from ._decoder import Disorder, EventRows, Metadata, PlaneIndex, Selection, name_and_time
from .columns import (
    batches_table,
    events_table,
    lines_table,
    metadata_tables,
    stat_batches_table,
    stats_table,
    texts,
)
from .tables import Timeline, has_tpus
from .wire import Extent, WireFile

_PLANES, _LINES, _EVENTS = 1, 3, 4
"""Their field numbers."""
HELD_BACK = 256
"""A line is worked on as it comes while no event is more than this many places late."""
_EVERY_EVENT = 1 << 62
_BATCH_BYTES = 4 << 20
_SHORT_LINE_BYTES = 1 << 19
_EVENT_LISTS = (
    *("event_types", "offsets_ps", "durations_ps", "occurrences"),
    *("device_offsets_ps", "device_durations_ps", "self_ps"),
)
ALL = Selection(all_others=True)


@dataclass
class Line:
    row: int
    head: bytes
    """Its fields before the first event. Profilers put the name and the timestamp there."""
    rest: Extent
    name: str
    timestamp_ns: int


@dataclass
class Plane:
    row: int
    name: str
    index: PlaneIndex
    lines: list[Line]

    @property
    def is_sparsecore(self) -> bool:
        return self.name.startswith("/device:TPU") and "sparsecore" in self.name.lower()

    @property
    def is_tensor_core(self) -> bool:
        return self.name.startswith("/device:TPU") and not self.is_sparsecore


Selector = Callable[[Plane, Line], Selection | None]


class Slice:
    """Some whole planes. Rows are numbered within it."""

    def __init__(self, file: WireFile, wanted_event_stats: Collection[str] | None) -> None:
        self.file, self.metadata = file, Metadata(wanted_event_stats)
        self.planes: list[Plane] = []
        self.metadata_bytes = self._line_count = 0

    def add_plane(self, extent: Extent, *, with_host_lines: bool) -> None:
        outline, extents = self.file.split(extent, _LINES)
        try:
            index, name = self.metadata.add_plane(outline), name_and_time(outline)[0]
        except ValueError as error:
            raise ValueError(f"{error} in the plane at byte {extent[0]:,}") from None
        lines: list[Line] = []
        for start, end in extents if with_host_lines or not name.startswith("/host:") else ():
            head = self.file.head((start, end), _EVENTS)
            lines.append(
                Line(self._line_count, head, (start + len(head), end), *name_and_time(head))
            )
            self._line_count += 1
        self.planes.append(Plane(len(self.planes), name, index, lines))
        self.metadata_bytes += len(outline)

    def read_lines(self, select: Selector, *, in_batches: bool = False) -> dict[str, Table]:
        """Every line, and the events that are selected. Call it once."""
        reader = _EventReader(self.file, in_batches)
        for plane in self.planes:
            for line in plane.lines:
                rest = reader.read(plane, line, select(plane, line))
                self.metadata.add_line(plane.row, line.head + rest)
        return {"lines": lines_table(self.metadata), **reader.tables()}

    def read_events(self, select: Selector) -> dict[str, Table]:
        reader = _EventReader(self.file, in_batches=False)
        for plane in self.planes:
            for line in plane.lines:
                reader.read(plane, line, select(plane, line))
        return reader.tables()


class _EventReader:
    def __init__(self, file: WireFile, in_batches: bool) -> None:
        self._file, self._rows, self._in_batches = file, EventRows(in_batches), in_batches
        names = ("event_batches", "stat_batches") if in_batches else ("events",)
        self._spools = {name: Spool() for name in (*names, "event_stats")}

    def read(self, plane: Plane, line: Line, selection: Selection | None) -> bytes:
        """Returns the fields that lie among the events."""
        if selection is None:
            return b""
        if line.rest[1] - line.rest[0] > _SHORT_LINE_BYTES:
            self._hand_over()
            before = {name: copy(each) for name, each in self._spools.items()}, self._rows.next_row
            try:
                return self._read(plane, line, selection, HELD_BACK)
            except Disorder:
                self._hand_over()
                self._spools, self._rows.next_row = before
        return self._read(plane, line, selection, _EVERY_EVENT)

    def _read(self, plane: Plane, line: Line, selection: Selection, held_back: int) -> bytes:
        self._rows.begin_line(plane.index, line.row, selection, held_back)
        for _ in self._file.feed(line.rest, self._rows.feed):
            if self._rows.size_bytes > _BATCH_BYTES:
                self._hand_over()
        return self._rows.end_line()

    def _hand_over(self) -> None:
        rows, spools = self._rows, self._spools
        spools["event_stats"].add(stats_table(rows.take_stats()))
        if self._in_batches:
            keys = "line", "first_event"
            spools["event_batches"].add(batches_table(rows.take_batches(), keys, _EVENT_LISTS))
            spools["stat_batches"].add(stat_batches_table(rows.take_numbers()))
        else:
            spools["events"].add(events_table(rows.take_rows()))

    def tables(self) -> dict[str, Table]:
        self._hand_over()
        return {name: spool.rows() for name, spool in self._spools.items()}


class XPlaneFile:
    """It and its slices raise ValueError where the file is not an XSpace."""

    def __init__(self, file: WireFile, wanted_event_stats: Collection[str] | None) -> None:
        self._file, self._wanted = file, wanted_event_stats
        fields, self.plane_extents = file.split((0, file.size_bytes), _PLANES)
        (space := Metadata(())).add_space(fields)
        problems = texts(space.errors).to_pylist() + texts(space.warnings).to_pylist()
        self.header = Timeline({}, texts(space.hostnames).to_pylist(), problems)
        names = [name_and_time(file.head(extent, _LINES))[0] for extent in self.plane_extents]
        self.has_gpus = any(name.startswith("/device:GPU") for name in names)
        self.has_tpus = has_tpus(names)
        self.plane_names = names

    def slices(self, metadata_bytes: float, *, with_host_lines: bool = True) -> Iterator[Slice]:
        """At least one."""
        piece = Slice(self._file, self._wanted)
        for extent in self.plane_extents:
            if piece.metadata_bytes > metadata_bytes:
                yield piece
                piece = Slice(self._file, self._wanted)
            piece.add_plane(extent, with_host_lines=with_host_lines)
        yield piece

    def timeline(self, *, in_batches: bool = False) -> Timeline:
        with_host_lines = self._wanted is None or not self.has_tpus
        (whole,) = self.slices(float("inf"), with_host_lines=with_host_lines)
        tables = metadata_tables(whole.metadata) | whole.read_lines(
            lambda *_: ALL, in_batches=in_batches
        )
        return Timeline(dict(tables), self.header.hostnames, self.header.problems)
