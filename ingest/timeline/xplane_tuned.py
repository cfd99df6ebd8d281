"""xplane.pb through the Cython reader: each plane's metadata whole, and its events in pieces."""

from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import dataclass

from ...store import Spool, Table
from ._decoder import Disorder, EventRows, Metadata, PlaneIndex, name_and_time
from .columns import events_table, lines_table, metadata_tables, stats_table, texts
from .tables import Timeline
from .wire import Extent, WireFile

_PLANES, _LINES, _EVENTS = 1, 3, 4
"""Their field numbers."""
HELD_BACK = 256
"""A line is worked on as it comes while no event is more than this many places late."""
_EVERY_EVENT = 1 << 62
_BATCH_BYTES = 8 << 20


@dataclass
class Line:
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


class Slice:
    """Some whole planes. Rows are numbered within it."""

    def __init__(self, file: WireFile, wanted_event_stats: Collection[str] | None) -> None:
        self.file, self.metadata = file, Metadata(wanted_event_stats)
        self.planes: list[Plane] = []
        self.metadata_bytes = 0

    def add_plane(self, extent: Extent, *, with_host_lines: bool) -> None:
        outline, extents = self.file.split(extent, _LINES)
        try:
            index, name = self.metadata.add_plane(outline), name_and_time(outline)[0]
        except ValueError as error:
            raise ValueError(f"{error} in the plane at byte {extent[0]:,}") from None
        lines: list[Line] = []
        for start, end in extents if with_host_lines or not name.startswith("/host:") else ():
            head = self.file.head((start, end), _EVENTS)
            lines.append(Line(head, (start + len(head), end), *name_and_time(head)))
        self.planes.append(Plane(len(self.planes), name, index, lines))
        self.metadata_bytes += len(outline)

    def read_lines(self, is_wanted: Callable[[Plane, Line], bool]) -> dict[str, Table]:
        """Every line, and the events of those that are wanted. Call it once."""
        reader = _EventReader(self.file)
        lines = ((plane, line) for plane in self.planes for line in plane.lines)
        for row, (plane, line) in enumerate(lines):
            rest = reader.read(plane.index, row, line.rest) if is_wanted(plane, line) else b""
            self.metadata.add_line(plane.row, line.head + rest)
        return {"lines": lines_table(self.metadata), **reader.tables()}


class _EventReader:
    def __init__(self, file: WireFile) -> None:
        self._file, self._rows = file, EventRows()
        self._events, self._stats = Spool(), Spool()

    def read(self, plane: PlaneIndex, row: int, extent: Extent) -> bytes:
        """Returns the fields that lie among the events."""
        if extent[1] - extent[0] > _BATCH_BYTES:
            self._hand_over()
            before = copy(self._events), copy(self._stats), self._rows.next_row
            try:
                return self._read(plane, row, extent, HELD_BACK)
            except Disorder:
                self._rows.take()
                self._events, self._stats, self._rows.next_row = before
        return self._read(plane, row, extent, _EVERY_EVENT)

    def _read(self, plane: PlaneIndex, row: int, extent: Extent, held_back: int) -> bytes:
        self._rows.begin_line(plane, row, held_back)
        for _ in self._file.feed(extent, self._rows.feed):
            if self._rows.size_bytes > _BATCH_BYTES:
                self._hand_over()
        return self._rows.end_line()

    def _hand_over(self) -> None:
        events, stats = self._rows.take()
        self._events.add(events_table(events))
        self._stats.add(stats_table(stats))

    def tables(self) -> dict[str, Table]:
        self._hand_over()
        return {"events": self._events.rows(), "event_stats": self._stats.rows()}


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
        self._with_host_lines = wanted_event_stats is None or not any(
            name.startswith("/device:TPU") for name in names
        )

    def slices(self, metadata_bytes: float) -> Iterator[Slice]:
        """At least one."""
        piece = Slice(self._file, self._wanted)
        for extent in self.plane_extents:
            if piece.metadata_bytes > metadata_bytes:
                yield piece
                piece = Slice(self._file, self._wanted)
            piece.add_plane(extent, with_host_lines=self._with_host_lines)
        yield piece

    def timeline(self) -> Timeline:
        (whole,) = self.slices(float("inf"))
        tables = metadata_tables(whole.metadata) | whole.read_lines(lambda *_: True)
        return Timeline(dict(tables), self.header.hostnames, self.header.problems)
