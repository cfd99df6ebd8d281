"""Which of an xplane's events become rows, and the counts of all of them."""

from collections import defaultdict

import pyarrow as pa

from ...basics.wanted import Wanted
from ...store import Table, gathered
from ..workers import Workers
from ._decoder import Census, Selection
from .columns import records_table
from .sampling import COUNTER_LINES, MODULES, OPS
from .scratch import Scratch
from .xplane_tuned import ALL, Line, Plane, Slice

_OFFLOAD_STATS = "SELECT stat_type FROM stat_types WHERE name = 'tc_offload_start_id'"
_KINDS = "line event_type _ _ events. occurrences. total_ps. start_ps"
_ENDS = pa.schema({"line": pa.int64(), "end_ps": pa.float64()})
_STATS = pa.schema({"stat_type": pa.int64(), "stats": pa.int64()})


class Picker:
    """What a question reads one by one, on lines that are not read whole. See picks.sql."""

    def __init__(self, piece: Slice, scratch: Scratch, wanted: Wanted) -> None:
        self._wanted = wanted
        self._types = defaultdict[tuple[int, str], list[int]](list)
        self._offload_stats: list[int] = []
        if wanted.steps or wanted.allocators:
            for event_type, plane, pick in scratch.rows("FROM picked_types"):
                self._types[plane, pick].append(event_type)
        if wanted.steps and any(plane.is_sparsecore and plane.lines for plane in piece.planes):
            self._offload_stats = [row for (row,) in scratch.rows(_OFFLOAD_STATS)]

    def selection(self, plane: Plane, line: Line) -> Selection | None:
        picks = ["allocator"] * self._wanted.allocators
        stats = self._offload_stats if plane.is_tensor_core else []
        if self._wanted.steps:
            if plane.is_sparsecore or (plane.is_tensor_core and line.name == "Steps"):
                return ALL
            if plane.is_tensor_core and line.name == "Async XLA Ops":
                return Selection(self._types[plane.row, "copy"], all_others=True, stat_types=stats)
            picks += ["barrier"] if line.name == "XLA TraceMe" else []
            if self._types[plane.row, "fetch"] or self._types[plane.row, "send"]:
                picks += ["launch", "fetch", "send"]
        types = [row for pick in picks for row in self._types[plane.row, pick]]
        return Selection(types, stat_types=stats) if types or stats else None


def is_reduced_by_sql(plane: Plane, line: Line, *, has_tpus: bool) -> bool:
    """Of a plane that was not sampled."""
    if plane.is_tensor_core:
        return line.name in (MODULES, OPS, *COUNTER_LINES, "")  # a name may come last
    return plane.name.startswith("/device:GPU") or (
        plane.name.startswith("/host:CPU") and not has_tpus
    )


class EventsInFile:
    """The `Events` of a slice that is the whole file."""

    def __init__(self, piece: Slice, scratch: Scratch, workers: Workers) -> None:
        self._piece, self._scratch, self._workers = piece, scratch, workers

    def count(self) -> None:
        counts = gathered(self._workers.map(self._census, self._piece.planes))
        self._scratch.expose(counts)

    def _census(self, plane: Plane) -> dict[str, Table]:
        census, ends = Census(plane.index), list[dict[str, float]]()
        for line in plane.lines:
            census.begin_line(line.row)
            list(self._piece.file.feed(line.rest, census.feed))
            ends.append({"line": line.row, "end_ps": census.end})
        stats = [dict(zip(_STATS.names, row, strict=True)) for row in census.stats()]
        return {
            "event_counts": records_table(_KINDS, census.kinds.take()),
            "line_ends": pa.Table.from_pylist(ends, _ENDS),
            "stat_counts": pa.Table.from_pylist(stats, _STATS),
        }

    def look_at(self, spans: str) -> None:
        by_line = defaultdict[int, list[tuple[int, int]]](list)
        for line, from_ps, until_ps in self._scratch.rows(spans):
            by_line[line].append((from_ps, until_ps))
        chosen = {line: Selection(all_others=True, spans=each) for line, each in by_line.items()}
        self._scratch.expose(self._piece.read_events(lambda _, line: chosen.get(line.row)))
