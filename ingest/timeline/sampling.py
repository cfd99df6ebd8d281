"""One TPU's samples straight from the file, through the Cython sampler."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ...store import Spool, Table
from ._decoder import Buffer, Disorder, Sampler
from .columns import numbers, stats_table
from .wire import Extent, WireFile
from .xplane_tuned import HELD_BACK, Line, Plane

MODULES, OPS = "XLA Modules", "XLA Ops"
COUNTER_LINES = {"_counters_": 1, "XLA TraceMe": 2}
"""With the `use`, in types.sql, of the events that are read on each."""

_OWN_CLOCK_NS = 2e15
"""As in events.sql."""
_ROWS_AT_ONCE = 1 << 18
_SAMPLES_AT_ONCE = 1 << 19
_RUNNING_OPS = 1 << 18
_FIRST_ID = 1 << 42
"""Above the events' rows, which samples.sql takes as ids."""

_INT, _DOUBLE = pa.int64(), pa.float64()
_UNUSED = ("", _INT)
_FIELDS: dict[str, list[tuple[str, pa.DataType]]] = {
    "sampled_executions": [  # an Execution
        *((name, _INT) for name in ("start_ps", "end_ps", "execution", "kind", "length_ps")),
        *(("busy_ps", _DOUBLE), _UNUSED),
    ],
    "sampled_ops": [  # this and the rest are Sums: four keys, three sums and a minimum
        *(("batch", _INT), ("label", _INT), _UNUSED, _UNUSED),
        *(("occurrences", _DOUBLE), ("total_ps", _DOUBLE), ("self_ps", _DOUBLE)),
        ("start_ps", _INT),
    ],
    "sampled_counters": [
        *((name, _INT) for name in ("batch", "label", "event_type", "stat_type")),
        *(("total", _DOUBLE), ("weighted", _DOUBLE), ("covered_ps", _DOUBLE), _UNUSED),
    ],
    "sampled_costs": [
        *(("event_type", _INT), ("stat_type", _INT), _UNUSED, _UNUSED),
        *(("total", _DOUBLE), ("events", _DOUBLE), _UNUSED, _UNUSED),
    ],
}
"""The fields of the sampler's records, as sampled*.sql names them."""


def _table(name: str, columns: list[Buffer]) -> pa.Table:
    pairs = zip(_FIELDS[name], columns, strict=True)
    return pa.table({field: numbers(column, kind) for (field, kind), column in pairs if field})


@dataclass
class _CounterPiece:
    line: Line
    extent: Extent
    earliest_ps: float


def sample_plane(
    file: WireFile, plane: Plane, kinds: list[tuple[int, int, int]]
) -> dict[str, Table] | None:
    """None unless its lines are named, one has the executions, and one has the ops in order."""
    lines = [line for line in plane.lines if line.rest[0] < line.rest[1]]
    if any(not line.name for line in lines) or sum(line.name == OPS for line in lines) > 1:
        return None
    try:
        return _PlaneSampler(file, plane, kinds).run()
    except Disorder:
        return None


class _PlaneSampler:
    def __init__(self, file: WireFile, plane: Plane, kinds: list[tuple[int, int, int]]) -> None:
        self._file, self._plane = file, plane
        self._earliest_ns = min((line.timestamp_ns for line in plane.lines), default=0)
        uses = {use for _, _, use in kinds}
        self._counter_pieces = [
            _CounterPiece(line, line.rest, -float("inf"))
            for line in plane.lines
            if COUNTER_LINES.get(line.name, -1) in uses
        ]
        # A plane has fewer events than bytes, so its place in the file keeps the ids apart.
        first_id = _FIRST_ID + min((line.rest[0] for line in plane.lines), default=0)
        self._sampler = Sampler(plane.index, kinds, first_id, bool(self._counter_pieces), HELD_BACK)

    def _origin_ps(self, line: Line) -> int:
        origin_ns = line.timestamp_ns - self._earliest_ns
        return 1000 * origin_ns if origin_ns < _OWN_CLOCK_NS else 0

    def _lines(self, name: str) -> Iterable[Line]:
        return (line for line in self._plane.lines if line.name == name)

    def run(self) -> dict[str, Table] | None:
        sampler = self._sampler
        for line in self._lines(MODULES):
            read = partial(sampler.read_executions, self._origin_ps(line))
            list(self._file.feed(line.rest, read))
        if not (count := sampler.order_executions()):
            return None
        ops = Spool()
        for line in self._lines(OPS):
            for _ in self._file.feed(line.rest, partial(sampler.read_ops, self._origin_ps(line))):
                if len(sampler.each_self_time) > _SAMPLES_AT_ONCE:
                    ops.add(self._batches())
                if sampler.running_ops > _RUNNING_OPS:
                    self._place_counters(is_last=False)
        sampler.finish_ops()
        self._place_counters(is_last=True)
        ops.add(self._batches())
        executions = Spool()
        for first in range(0, count, _ROWS_AT_ONCE):
            columns = sampler.take_executions(first, _ROWS_AT_ONCE)
            executions.add(_table("sampled_executions", columns))
        return {
            "sampled_executions": executions.rows(),
            "sampled_ops": ops.rows(),
            "sampled_counters": _table("sampled_counters", sampler.counters.take()),
            "sampled_costs": _table("sampled_costs", sampler.costs.take()),
            "sampled_texts": stats_table(sampler.texts),
        }

    def _batches(self) -> pa.Table:
        columns, *lists = self._sampler.take_batches()
        table = _table("sampled_ops", columns)
        names = ("each_self_ps", "occurrences_other_than_one")
        for name, (offsets, values) in zip(names, lists, strict=True):
            column = pa.LargeListArray.from_arrays(numbers(offsets), numbers(values, pa.float64()))
            table = table.append_column(name, column)
        return table

    def _place_counters(self, *, is_last: bool) -> None:
        """The first call reads every counter, and notes where each time lies for later ones."""
        sampler = self._sampler
        from_ps, until_ps = sampler.next_window(is_last)
        ahead: list[_CounterPiece] = []
        for piece in self._counter_pieces:
            if piece.earliest_ps >= until_ps or from_ps == until_ps:
                ahead.append(piece)
                continue
            use = COUNTER_LINES[piece.line.name]
            read = partial(sampler.read_counters, self._origin_ps(piece.line), use)
            for extent in self._file.feed(piece.extent, read):
                if sampler.latest >= until_ps:
                    ahead.append(_CounterPiece(piece.line, extent, sampler.earliest))
        self._counter_pieces = ahead
