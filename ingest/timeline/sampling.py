"""One TPU's samples straight from the file, through the Cython sampler."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ...basics.wanted import Wanted
from ...store import Spool, Table
from ._decoder import Disorder, Sampler
from .columns import list_array, records_table, stats_table
from .wire import Extent, WireFile
from .xplane_tuned import HELD_BACK, Line, Plane

MODULES, OPS = "XLA Modules", "XLA Ops"
OPS_IN_ORDER, LATE_OPS = "ops_in_order", "late_ops"
"""The logs of a plane's ops, whose names end in a space and the plane."""
COUNTER_LINES = {"_counters_": 1, "XLA TraceMe": 2}
"""With the `use`, in types.sql, of the events that are read on each."""

_OWN_CLOCK_NS = 2e15
"""As in events.sql."""
_ROWS_AT_ONCE = 1 << 18
_SAMPLES_AT_ONCE = 1 << 19
_SAMPLES_HELD = 1 << 25
"""Over all planes. A plane whose samples all fit thins them, and else SQL gets them all."""
_LOGGED_BYTES = 1 << 20
_ANY_COUNTER = 3
_RUNNING_OPS = 1 << 18
_FIRST_ID = 1 << 42
"""Above the events' rows, which samples.sql takes as ids."""

_EXECUTION = "start_ps end_ps execution kind length_ps busy_ps. _"
_OPS = "batch label _ dropped occurrences. total_ps. self_ps. start_ps"
_COUNTERS = "batch label event_type stat_type total. weighted. covered_ps. _"
_COSTS = "event_type stat_type _ _ total. events. _ _"
"""The fields of the sampler's records, as sampled*.sql names them."""

Kind = tuple[int, int, int, bool, int]


@dataclass
class _CounterPiece:
    line: Line
    extent: Extent
    earliest_ps: float


def sample_plane(
    file: WireFile, plane: Plane, kinds: list[Kind], at_once: int | None, wanted: Wanted
) -> dict[str, Table] | None:
    """None unless its lines are named, one has the executions, and one has the ops in order.

    `at_once` planes share the memory. It is None where another plane is of the same device.
    """
    lines = [line for line in plane.lines if line.rest[0] < line.rest[1]]
    if any(not line.name for line in lines) or sum(line.name == OPS for line in lines) > 1:
        return None
    try:
        return _PlaneSampler(file, plane, kinds, at_once, wanted).run()
    except Disorder:
        return None


class _PlaneSampler:
    def __init__(
        self, file: WireFile, plane: Plane, kinds: list[Kind], at_once: int | None, wanted: Wanted
    ) -> None:
        self._file, self._plane = file, plane
        self._earliest_ns = min((line.timestamp_ns for line in plane.lines), default=0)
        self._held_samples = _SAMPLES_HELD // at_once if at_once else _SAMPLES_AT_ONCE
        self._uses = COUNTER_LINES | ({"_counters_": _ANY_COUNTER} if wanted.contents else {})
        self._logs = {OPS_IN_ORDER: Spool(), LATE_OPS: Spool()} if wanted.steps else {}
        uses = {_ANY_COUNTER, *(kind[2] for kind in kinds)}
        self._counter_pieces = [
            _CounterPiece(line, line.rest, -float("inf"))
            for line in plane.lines
            if self._uses.get(line.name, -1) in uses
        ]
        # A plane has fewer events than bytes, so its place in the file keeps the ids apart.
        first_id = _FIRST_ID + min((line.rest[0] for line in plane.lines), default=0)
        self._sampler = Sampler(
            plane.index,
            kinds,
            first_id,
            bool(self._counter_pieces),
            wanted.steps,
            bool(at_once),
            HELD_BACK,
        )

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
                if len(sampler.each_self_time) > self._held_samples:
                    ops.add(self._batches())
                    self._held_samples = _SAMPLES_AT_ONCE
                self._take_logs(_LOGGED_BYTES)
                if sampler.running_ops > _RUNNING_OPS:
                    self._place_counters(is_last=False)
        sampler.finish_ops()
        self._take_logs(-1)
        self._place_counters(is_last=True)
        ops.add(self._batches())
        executions = Spool()
        for first in range(0, count, _ROWS_AT_ONCE):
            columns = sampler.take_executions(first, _ROWS_AT_ONCE)
            executions.add(records_table(_EXECUTION, columns))
        return {
            "sampled_executions": executions.rows(),
            "sampled_ops": ops.rows(),
            "sampled_counters": records_table(_COUNTERS, sampler.counters.take()),
            "sampled_costs": records_table(_COSTS, sampler.costs.take()),
            "sampled_texts": stats_table(sampler.texts),
        } | {f"{name} {self._plane.row}": log.rows() for name, log in self._logs.items()}

    def _take_logs(self, above_bytes: int) -> None:
        for name, spool in self._logs.items():
            if len(log := getattr(self._sampler, name)) > above_bytes:
                spool.add(pa.table({"packed": pa.array([log.take()], pa.binary())}))

    def _batches(self) -> pa.Table:
        columns, *lists = self._sampler.take_batches()
        table = records_table(_OPS, columns)
        names = ("each_self_ps", "occurrences_other_than_one")
        for name, buffers in zip(names, lists, strict=True):
            table = table.append_column(name, list_array(*buffers, pa.float64()))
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
            use = self._uses[piece.line.name]
            read = partial(sampler.read_counters, self._origin_ps(piece.line), use)
            for extent in self._file.feed(piece.extent, read):
                if sampler.latest >= until_ps:
                    ahead.append(_CounterPiece(piece.line, extent, sampler.earliest))
        self._counter_pieces = ahead
