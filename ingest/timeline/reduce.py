"""Reduces a timeline to what the questions are about: devices, executions, ops and counters."""

from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from ...basics.wanted import Wanted
from ...store import Spool, Table
from .scratch import Scratch, script
from .tables import Timeline
from .whole_profile import AllEvents, Events, whole_profile_tables

STATS_USED = (
    *("hlo_op", "hlo_module", "program_id", "hlo_category", "tf_op", "source", "source_stack"),
    *("flops", "model_flops", "bytes_accessed", "% util", "spills", "fills", "kernel_details"),
    *("memcpy_details", "correlation_id", "step_num", "level 0", "Time Scale Multiplier"),
)
"""The event stats that the SQL beside this file reads. The rest need not be decoded."""
_ALLOCATOR_STATS = (
    *("allocator_name", "index_on_host", "device_ordinal", "addr", "shape", "fragmentation"),
    *("requested_bytes", "allocation_bytes", "bytes_allocated", "bytes_reserved"),
    *("bytes_available", "peak_bytes_in_use"),
)
_OFFLOAD_STATS = ("offload_core_id", "tc_offload_start_id")

_EXECUTIONS = """
    SELECT device, program_id, module, number AS execution, start_ps / 1e3 AS start_ns,
        length_ps / 1e3 AS duration_ns, busy_ps / 1e3 AS busy_ns, counted, inferred
    FROM executions
"""
_EMBEDDED_HLO = """
    SELECT t.name, any_value(s.bytes_value)
    FROM type_stats s
    JOIN stat_types n USING (stat_type) JOIN event_types t ON t.event_type = s.owner
    WHERE n.name = 'Hlo Proto' AND s.bytes_value IS NOT NULL GROUP BY t.name ORDER BY t.name
"""
_HAS_COUNTERS = """
    SELECT 1 FROM type_names WHERE use = 2 UNION ALL SELECT 1 FROM lines WHERE name = '_counters_'
"""
_OPS = """
    SELECT o.* EXCLUDE (breakdown, plane, labels), cost(b.hbm_bytes)::BIGINT AS hbm_bytes
    FROM ops o LEFT JOIN breakdowns b USING (breakdown) ORDER BY device, first_start_ns, name
"""
_HEALTH = """
    SELECT EXISTS (FROM event_types WHERE name = 'Trace Buffers Dropped')
            OR count(*) FILTER (name = 'dropped_traces' AND number > 0) > 0,
        min(try_cast(text AS BIGINT)) FILTER (name = 'profile_start_time'),
        (SELECT min(timestamp_ns) FROM lines)
    FROM named('plane_stats')
"""
_GPU_TABLES = ("gpu_planes", "gpu_kinds", "gpu_events", "gpu_steps", "host_events")
_SAMPLES_AT_ONCE = 5_000_000
_EPOCH_NS = 1e17
_HBM = 1
"""As `memory_access_breakdown` numbers it."""


@dataclass
class Reduced:
    tables: dict[str, Table] = field(default_factory=dict[str, Table])
    embedded_hlo: list[tuple[str, bytes]] = field(default_factory=list[tuple[str, bytes]])
    """`module(program id)` and its HloProto."""
    intervals: dict[str, Table] = field(default_factory=dict[str, Table])
    """For `reduce_steps`."""
    gpu_events: dict[str, Table] = field(default_factory=dict[str, Table])
    """For `reduce_gpus`, which needs the HLO."""
    dropped_events: bool = False
    started_ns: int | None = None
    earliest_line_ns: int | None = None

    def note_metadata(self, scratch: Scratch) -> None:
        """Of the whole timeline, or of one more slice."""
        found = scratch.rows(_EMBEDDED_HLO)
        self.embedded_hlo = sorted({*self.embedded_hlo, *found})
        ((dropped, started_ns, earliest_ns),) = scratch.rows(_HEALTH)
        self.dropped_events |= dropped
        self.started_ns = self.started_ns or started_ns
        known_ns = (ns for ns in (self.earliest_line_ns, earliest_ns) if ns is not None)
        self.earliest_line_ns = min(known_ns, default=None)


def stats_used(wanted: Wanted) -> tuple[str, ...]:
    return STATS_USED + _ALLOCATOR_STATS * wanted.allocators + _OFFLOAD_STATS * wanted.steps


def reduce_timeline(timeline: Timeline, scratch: Scratch, wanted: Wanted) -> Reduced:
    """From rows for all its events."""
    reduced = Reduced()
    scratch.expose(timeline.tables)
    with_gpus = scratch.has("FROM planes WHERE starts_with(name, '/device:GPU')")
    scratch.set_flags(cut_short=timeline.cut_short, with_gpus=with_gpus, sampled_planes=[-1])
    define_types(scratch, wanted)
    scratch.run("events", "labels")
    reduced.note_metadata(scratch)
    sample_events(scratch, reduced)
    conclude(scratch, reduced, AllEvents(scratch), wanted)
    return reduced


def define_types(scratch: Scratch, wanted: Wanted) -> None:
    scratch.set_flags(all_counters=wanted.contents, host_activity=wanted.host_activity)
    scratch.run("definitions", "types", *["picks"] * (wanted.steps or wanted.allocators))


def sample_events(scratch: Scratch, reduced: Reduced) -> None:
    scratch.run("samples")
    if scratch.has(_HAS_COUNTERS):
        scratch.run("counter_samples")
    if scratch.has("SELECT 1 WHERE getvariable('with_gpus')"):
        scratch.run("gpu/extract")
        for name in _GPU_TABLES:
            rows = Spool()
            if name in reduced.gpu_events:  # of an earlier slice
                rows.add(reduced.gpu_events[name])
            rows.add(scratch.table(f"FROM {name}"))
            reduced.gpu_events[name] = rows.rows()
        scratch.execute("DROP TABLE described; DROP TABLE looks")


def conclude(scratch: Scratch, reduced: Reduced, events: Events, wanted: Wanted) -> None:
    """Adds the tables that follow from a whole file's samples."""
    if reduced.earliest_line_ns is None or reduced.earliest_line_ns >= _EPOCH_NS:
        reduced.started_ns = None  # older captures put the time from the epoch on each line instead
    scratch.run("executions")
    _take_quantiles(scratch)
    scratch.run("reduce")
    queries = {"devices": "FROM devices", "executions": _EXECUTIONS, "ops": _OPS}
    queries |= {"counters": script("counters")} if scratch.has("FROM counter_samples") else {}
    queries["executions"] += "ORDER BY plane, start_ps" * wanted.events
    scratch.expose({"breakdowns": _hbm_bytes(scratch)})
    reduced.tables |= {name: scratch.table(query) for name, query in queries.items()}
    of_gpus = bool(len(reduced.gpu_events.get("gpu_events", ())))
    tables, intervals = whole_profile_tables(scratch, events, wanted, of_gpus=of_gpus)
    reduced.tables |= tables
    reduced.intervals = intervals and reduced.intervals | intervals


def _take_quantiles(scratch: Scratch) -> None:
    """They hold their samples in memory, so many are taken in parts, sorted for a quick scan."""
    ((samples,),) = scratch.rows("SELECT coalesce(sum(listed), 0) FROM batches WHERE counted")
    parts = samples * scratch.files // _SAMPLES_AT_ONCE + 1
    if parts == 1:
        scratch.execute("CREATE TABLE typical AS FROM typical_of(counted_samples)")
        return
    scratch.execute(f"""
        CREATE TABLE parts AS
        SELECT *, op_key % {parts} AS part FROM counted_samples ORDER BY part;
        DROP TABLE op_batches
    """)
    for part in range(parts):
        scratch.execute(f"""
            CREATE OR REPLACE VIEW part AS FROM parts WHERE part = {part};
            {"INSERT INTO typical" if part else "CREATE TABLE typical AS"} FROM typical_of(part)
        """)
    scratch.execute("DROP TABLE parts")


def _hbm_bytes(scratch: Scratch) -> pa.Table:
    from google.protobuf.message import DecodeError

    from ...protos.xplane_pb2 import MemoryAccessBreakdown

    sizes: dict[bytes, float] = {}
    for (content,) in scratch.rows("SELECT DISTINCT breakdown FROM ops"):
        with suppress(DecodeError):
            if accesses := MemoryAccessBreakdown.FromString(content or b"").memory_accessed:
                sizes[content] = float(
                    sum(a.bytes_accessed for a in accesses if a.memory_space == _HBM)
                )
    contents = pa.array(list(sizes), pa.binary())
    return pa.table(
        {"breakdown": contents, "hbm_bytes": pa.array(list(sizes.values()), pa.float64())}
    )
