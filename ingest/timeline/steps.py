"""Each step's time, and how much of its communication is hidden: steps.sql on one host."""

import pyarrow as pa

from ...basics.wanted import Wanted
from ...store import Row, Table, needing_room
from ..workers import Workers
from .scratch import Scratch, scratch_database

_PAIRS = pa.schema(
    dict.fromkeys(("program_id", "op", "done_op", "paired_by"), pa.string())
    | {"is_async": pa.bool_()}
)
_TIMES = ("step_times", "collective_times", "device_times")


def pairs_of(collectives: list[Row]) -> pa.Table:
    return pa.Table.from_pylist(collectives, _PAIRS)


def reduce_steps(
    intervals: dict[str, Table], collectives: pa.Table, wanted: Wanted
) -> dict[str, Table]:
    """`intervals` has the ops as rows in `op_intervals`, or in a log for each plane, or both."""
    logs = {name: rows for name, rows in intervals.items() if " " in name}
    with needing_room("the profile"), Workers() as workers, scratch_database(workers) as scratch:
        scratch.expose({name: rows for name, rows in intervals.items() if name not in logs})
        scratch.expose({"collectives": collectives})
        _pair(scratch, wanted, {int(name.split()[-1]) for name in logs})
        tables, gaps = dict[str, Table](), list[str]()
        if "op_intervals" in intervals:
            tables |= scratch.results("clock", "raw_step_ops")
            gaps.append("FROM gaps_between_ops")
        if logs:
            from .sweeping import sweep_planes

            tables |= sweep_planes(scratch, logs, workers, wanted)
            gaps.append("FROM swept_gaps")
        if len(intervals.get("host_events", ())):
            from .host_loop import read_host_loop

            scratch.execute(f"CREATE VIEW gaps AS {' UNION ALL BY NAME '.join(gaps)}")
            scratch.run("tpu_idle", "host_spans")
            tables["idle_spans"] = read_host_loop(scratch, with_input=False).idle_spans
        return tables | scratch.results("steps", *_TIMES)


def _pair(scratch: Scratch, wanted: Wanted, swept_planes: set[int]) -> None:
    first, last = wanted.step_ops or (1, 0)
    scratch.set_flags(first_step=first, last_step=last, swept_planes=[-1, *swept_planes])
    scratch.run("pairs")


def step_tables(scratch: Scratch, wanted: Wanted) -> dict[str, Table]:
    """From the `op_intervals` that it has."""
    _pair(scratch, wanted, set())
    return scratch.results("clock", "raw_step_ops") | scratch.results("steps", *_TIMES)
