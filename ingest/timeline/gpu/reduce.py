"""One host's GPU events, with the HLO of their programs, as rows of the store's tables."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ....basics.units import format_time
from ....basics.wanted import Wanted
from ....store import Row, Table, needing_room
from ....texts import first_few, text
from ...hlo.module import Module
from ...workers import Workers
from ..host_loop import read_host_loop
from ..names import role_of
from ..scratch import Scratch, scratch_database
from ..steps import step_tables
from .alignment import Aligner, Kernel
from .schedule import Schedule

MAX_EVENTS, _FEWEST_STEPS = 750_000, 20
"""For one host. Later events are left out, if the earlier ones hold that many whole steps."""
_UNTIL = """
    SET VARIABLE until_ps = (
        SELECT e.start_ps + p.shift_ps FROM gpu_events e JOIN places p USING (device)
        ORDER BY 1 LIMIT 1 OFFSET {events}
    )
"""
_MAX_ALIGNED_EVENTS = 500_000
"""For one host. Beyond it, a kernel is tied only if it always belongs to the same op."""
_TEXT = pa.string()
_TIES = pa.schema(
    {
        "signature": pa.uint64(),
        "kind": pa.uint64(),
        "nth": pa.int64(),
        "op": _TEXT,
        "begins_run": pa.bool_(),
    }
)
_HLO_OPS = pa.schema(dict.fromkeys(("program_id", "name", "scope", "source_line"), _TEXT))
_GRAPHS = f"""
    WITH graphs AS (
        SELECT signature, program_id, max(execution) AS execution, max(events) AS events,
            count(*) AS times
        FROM runs WHERE signature IS NOT NULL GROUP BY signature, program_id
        QUALIFY sum(max(events)) OVER (ORDER BY times DESC, signature) - max(events)
            < {_MAX_ALIGNED_EVENTS}
    )
    SELECT g.signature, g.program_id,
        list((e.kind, e.nth, k.kernel, if(is_graph(k.op), NULL, k.op)) ORDER BY e.event)
    FROM graphs g JOIN program_events e USING (execution) JOIN kinds k USING (kind) GROUP BY ALL
"""
_IMPOSSIBLE = """
    SELECT coalesce(if(is_graph(k.op), NULL, k.op), k.kernel), any_value(w.impossible_ps) / 1e3
    FROM work w JOIN kinds k USING (kind) WHERE w.impossible_ps IS NOT NULL
    GROUP BY ALL ORDER BY ALL
"""
_COMPILES_FIRST = """
    FROM loop_spans WHERE role = 'runtime' AND activity = 'other'
        AND from_ps < (SELECT min(start_ps) FROM step_marks WHERE counted)
        AND EXISTS (FROM step_marks WHERE NOT counted AND end_ps > from_ps)
"""
_OP_SPANS = """
    SELECT o.device, o.program_id, o.name, e.start_ps / 1e3 AS start_ns,
        (e.end_ps - e.start_ps) / 1e3 AS duration_ns, false AS is_async
    FROM op_intervals e JOIN op_names o USING (op_id)
"""
_STORED = ("executions", "ops", "op_kernels", "counters")


@dataclass
class ReducedGpus:
    tables: dict[str, Table]
    warnings: list[str]


def reduce_gpus(
    events: dict[str, Table],
    modules: list[Module],
    collectives: pa.Table,
    wanted: Wanted,
    *,
    may_cut: bool = True,
) -> ReducedGpus:
    """`events` are the tables of extract.sql."""
    is_cut = may_cut and len(events["gpu_events"]) > MAX_EVENTS and not wanted.step_ops
    with needing_room("the profile"), Workers() as workers, scratch_database(workers) as scratch:
        scratch.expose(events | {"collectives": collectives})
        scratch.expose(_meanings(scratch))
        scratch.run("gpu/places")
        scratch.execute(_UNTIL.format(events=MAX_EVENTS) if is_cut else "")
        scratch.run("host_spans", "gpu/work", "gpu/executions", "gpu/steps")
        ((steps,),) = scratch.rows("SELECT coalesce(min(steps), 0) FROM typical_steps")
        if is_cut and steps < _FEWEST_STEPS:
            return reduce_gpus(events, modules, collectives, wanted, may_cut=False)
        ran = {program_id for (program_id,) in scratch.rows("SELECT DISTINCT program_id FROM runs")}
        schedules = {m.program_id: Schedule(m) for m in modules if m.program_id in ran}
        places = [
            dict(zip(_HLO_OPS.names, (program_id, *place), strict=True))
            for program_id, schedule in schedules.items()
            for place in schedule.places()
        ]
        ties = pa.Table.from_pylist(list(_ties(scratch, schedules)), _TIES)
        scratch.expose({"ties": ties, "hlo_ops": pa.Table.from_pylist(places, _HLO_OPS)})
        scratch.run("gpu/ops", "gpu/kernels")
        tables = {name: scratch.table(f"FROM {name}") for name in _STORED}
        tables["idle_spans"], input_intervals = read_host_loop(scratch, with_input=True)
        scratch.expose({"input_intervals": input_intervals})
        scratch.run("gpu/input")
        if wanted.op_spans:
            tables["raw_op_spans"] = scratch.table(_OP_SPANS)
        warnings = [*_warnings(scratch), *[text("measuring.first-steps", count=steps)] * is_cut]
        return ReducedGpus(tables | step_tables(scratch, wanted), warnings)


def _meanings(scratch: Scratch) -> dict[str, Table]:
    kernels = [name for (name,) in scratch.rows("SELECT DISTINCT kernel FROM gpu_kinds")]
    families = {"kernel": kernels, "family": [role_of(name).family for name in kernels]}
    return {"kernel_families": pa.table(families)}


def _ties(scratch: Scratch, schedules: dict[str | None, Schedule]) -> Iterator[Row]:
    aligners = {program_id: Aligner(schedule) for program_id, schedule in schedules.items()}
    for signature, program_id, events in scratch.rows(_GRAPHS):
        if program_id not in aligners:
            continue
        ties = aligners[program_id].align([Kernel(name, op) for _, _, name, op in events])
        for (kind, nth, _, stated_op), (slot, begins_run) in zip(events, ties, strict=True):
            if stated_op is None:
                op = slot and slot.instruction.name
                yield dict(zip(_TIES.names, (signature, kind, nth, op, begins_run), strict=True))


def _warnings(scratch: Scratch) -> Iterator[str]:
    if events := [f"{name} ({format_time(ns)})" for name, ns in scratch.rows(_IMPOSSIBLE)]:
        yield text("measuring.impossible-events", events=first_few(events, 3))
    for module, steps in scratch.rows("SELECT module, max(steps) FROM recompiled GROUP BY ALL"):
        yield text("measuring.recompiled", module=module, count=steps)
    if scratch.has(_COMPILES_FIRST):
        yield text("measuring.first-compiles")
