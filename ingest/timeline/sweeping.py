"""A sampled TPU's steps and collectives, from the log of its ops through the Cython sweep."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from ...basics.wanted import Wanted
from ...store import Table, gathered, pieces
from ..workers import Workers
from ._decoder import Sweep
from .columns import batches_table, records_table
from .sampling import LATE_OPS, OPS_IN_ORDER
from .scratch import Scratch

_BATCHES_AT_ONCE = 1 << 13
_PACKETS_AT_ONCE = 100
"""Rows of the logs of the planes that are swept side by side. Each takes up to 5 MB there."""
_NEVER = (1 << 62, 1 << 62)
_STEP = ("step_id", "")
_STEP_OPS = ("op_ids", "self_ps", "total_ps", "occurrences")
_STEP_FLIGHTS = ("op_ids", "in_flight_ps", "hidden_ps", "occurrences")
_CLOCK = "at_ps active_ps compute_ps flight_ps hidden_ps input_ps barrier_ps"
_WORK = "step_id _ _ _ busy_ps. infeed_ps. _ _"
_FLIGHTS = "step_id op_id in_step _ occurrences. length_ps. hidden_ps. _"
_SPANS = pa.schema(
    {
        "start_ps": pa.int64(),
        "end_ps": pa.int64(),
        "busy_ps": pa.float64(),
        "own_span_ps": pa.int64(),
    }
)
_MARKS = """
    SELECT kind::BIGINT, start_ps, end_ps, id, detail FROM sweep_marks WHERE plane = {}
    ORDER BY start_ps, id
"""
_WATCHED = """
    SELECT plane, min(start_ps), max(coalesce(next_ps, end_ps)) FROM step_marks WHERE is_watched
    GROUP BY plane
"""


class _Plane(NamedTuple):
    row: int
    sweep: Sweep
    in_order: Table
    late: Table


def sweep_planes(
    scratch: Scratch, logs: dict[str, Table], workers: Workers, wanted: Wanted
) -> dict[str, Table]:
    """Fills the tables of pairs.sql, and returns those that the store keeps in batches."""
    scratch.run("sweep")
    at_once = _PACKETS_AT_ONCE // max(1, *map(len, logs.values()))
    with Workers(max(min(at_once, workers.count), 1), workers) as own:
        swept = gathered(own.map(lambda plane: _sweep(plane, own, wanted), _planes(scratch, logs)))
    batches = {name: swept.pop(name) for name in list(swept) if name.startswith("raw_")}
    scratch.expose(swept)
    scratch.run("swept")
    return batches


def _planes(scratch: Scratch, logs: dict[str, Table]) -> Iterator[_Plane]:
    ops: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
    for row in scratch.rows("FROM sweep_ops"):
        ops[row[0]].append(row[1:])
    watched = {plane: span for plane, *span in scratch.rows(_WATCHED)}
    for plane in (int(name.split()[-1]) for name in logs if name.startswith(OPS_IN_ORDER)):
        marks = pa.concat_tables(pieces(scratch.table(_MARKS.format(plane))))
        columns = [_integers(column.combine_chunks()) for column in marks.columns]
        sweep = Sweep(ops[plane], columns, *watched.get(plane, _NEVER))
        yield _Plane(plane, sweep, logs[f"{OPS_IN_ORDER} {plane}"], logs[f"{LATE_OPS} {plane}"])


def _integers(array: Any) -> memoryview:
    return memoryview(array.buffers()[1] or b"").cast("B").cast("q")[array.offset :][: len(array)]


def _packed(log: Table) -> Iterator[bytes]:
    for piece in pieces(log):
        yield from (value.as_py() for value in piece["packed"])


def _sweep(plane: _Plane, workers: Workers, wanted: Wanted) -> dict[str, Table]:
    sweep = plane.sweep

    def step_ops() -> dict[str, Table]:
        return {"raw_step_op_batches": batches_table(sweep.take_step_ops(), _STEP, _STEP_OPS)}

    def results() -> Iterator[dict[str, Table]]:
        sweep.add_late(list(_packed(plane.late)))
        for packed in _packed(plane.in_order):
            workers.check()
            sweep.feed(packed)
            if len(sweep.step_ops) > _BATCHES_AT_ONCE:
                yield step_ops()
        clock, gaps, spans = sweep.finish()
        rows = [dict(zip(_SPANS.names, span, strict=True)) for span in spans]
        of_plane = {
            "swept_clock": records_table(_CLOCK, clock),
            "swept_gaps": records_table("at_ps idle_ps", gaps),
            "swept_spans": pa.Table.from_pylist(rows, _SPANS),
        }
        if wanted.collectives:
            yield {"raw_flight_batches": batches_table(sweep.step_flights, _STEP, _STEP_FLIGHTS)}
        yield step_ops() | {
            "swept_work": records_table(_WORK, sweep.step_work.take()),
            "swept_flights": records_table(_FLIGHTS, sweep.flights.take()),
        }
        yield {
            name: table.append_column("plane", pa.repeat(plane.row, len(table)))
            for name, table in of_plane.items()
        }

    return gathered(results())
