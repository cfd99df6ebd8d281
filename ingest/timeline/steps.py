"""Each step's time, and how much of its communication is hidden: steps.sql on one host."""

import pyarrow as pa

from ...store import Row, Table, needing_room
from ..workers import Workers
from .names import rules
from .scratch import Scratch, scratch_database

_PAIRS = pa.schema(
    dict.fromkeys(("program_id", "op", "done_op", "paired_by"), pa.string())
    | {"is_async": pa.bool_()}
)


def pairs_of(collectives: list[Row]) -> pa.Table:
    return pa.Table.from_pylist(collectives, _PAIRS)


def reduce_steps(intervals: dict[str, Table], collectives: pa.Table) -> dict[str, Table]:
    with needing_room("the profile"), Workers() as workers, scratch_database(workers) as scratch:
        scratch.expose(intervals | {"collectives": collectives})
        tables = step_tables(scratch)
        if len(intervals["host_events"]):
            scratch.expose({"span_rules": span_rules()})
            scratch.run("tpu_idle", "host_spans", "idle")
            tables["idle_spans"] = scratch.table("FROM idle_spans")
        return tables


def span_rules() -> pa.Table:
    return pa.Table.from_pylist([rule | {"position": at} for at, rule in enumerate(rules("span"))])


def step_tables(scratch: Scratch) -> dict[str, Table]:
    scratch.run("steps")
    names = ("step_times", "collective_times", "device_times", "raw_step_ops")
    return {name: scratch.table(f"FROM {name}") for name in names}
