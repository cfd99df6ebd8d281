"""What fills the memory: the static peak from the HLO, and what the allocators recorded."""

from collections.abc import Callable, Iterator

from ...basics.errors import InputError, suggestion
from ...basics.shapes import HBM, HOST, VMEM
from ...basics.units import format_bytes, ratio
from ...results.memory import (
    AllocatorUse,
    LiveBuffer,
    MemoryGroup,
    MemoryPeak,
    MemoryPoint,
    MemoryReport,
)
from ...store import Row
from ...texts import text
from ..causes.memory import capacity_bytes
from ..sources.scopes import layer_of, without_layer_numbers
from .run_selection import RunSelection, grouped

_SPACES = {HBM: "HBM", VMEM: "VMEM", HOST: "host"}
_NOTABLE_SHARE = 0.01
_OF_SPACE = "AND module_id = ? AND memory_space = ?"
_ALLOCATORS = """
    WITH events AS (FROM _stored.allocator_events WHERE run_id = $1), firsts AS (
        SELECT host, allocator, count(*) FILTER (NOT is_allocation) AS unmatched_frees
        FROM (
            SELECT host, allocator, address, arg_min(is_allocation, position) AS is_allocation
            FROM events GROUP BY ALL
        ) GROUP BY ALL
    )
    SELECT host, allocator, count(*) AS events, max(in_use_bytes) AS peak_bytes,
        max(lifetime_peak_bytes) AS lifetime_peak_bytes, max(capacity_bytes) AS capacity_bytes,
        sum(allocation_bytes - requested_bytes) FILTER (is_allocation) AS rounding_bytes,
        100 * arg_max(fragmentation, in_use_bytes) AS fragmentation_pct,
        any_value(unmatched_frees) AS unmatched_frees,
        coalesce(bool_or(dropped_events OR cut_short), false) AS lost_events
    FROM events JOIN firsts USING (host, allocator) LEFT JOIN _stored.timelines USING (run_id, host)
    GROUP BY ALL ORDER BY peak_bytes DESC NULLS LAST, host, allocator
"""


def memory(run: RunSelection, space: str = "HBM") -> MemoryReport:
    numbers = {name.lower(): number for number, name in _SPACES.items()}
    if (number := numbers.get(space.strip().lower())) is None:
        raise InputError(f"--space {space}: {suggestion(space.lower(), numbers)}")
    labels = {candidate.row["module_id"]: candidate.label for candidate in run.programs}
    rows = run.rows("memory_peaks", "ORDER BY memory_space, peak_bytes DESC, module_id")
    peaks = {
        (row["module_id"], row["memory_space"]): _peak(row, labels[row["module_id"]], run)
        for row in rows
        if row["module_id"] in labels and row["memory_space"] in _SPACES and row["total_bytes"]
    }
    module_id = next((key for key, _ in peaks), next(iter(labels), None))
    report = MemoryReport(
        device=run.device.hardware and run.device.hardware.name,
        device_assumed=run.device.assumed,
        module=None if run.export else labels.get(module_id),
        hbm=peaks.get((module_id, HBM)),
        vmem=peaks.get((module_id, VMEM)),
        space=_SPACES[number],
        modules=list(peaks.values()),
        allocators=_allocators(run),
    )
    largest = (
        "AND module_id = ? AND scoped_vmem_bytes > 0 ORDER BY scoped_vmem_bytes DESC, position"
    )
    for row in run.rows("hlo_instructions", f"{largest} LIMIT 1", module_id):
        report.scoped_vmem_bytes, report.scoped_vmem_op = row["scoped_vmem_bytes"], row["name"]
    if (module_id, number) in peaks:
        _add_buffers(report, run, module_id, number)
    report.warnings = [*run.warnings(), *_warnings(report)]
    if not peaks and not run.export:
        is_old = run.has("buffers") and not run.has("memory_peaks")
        report.missing_inputs.append(
            text("memory.not-replayed" if is_old else "health.buffers-advice")
        )
    if not report.allocators:
        key = "memory.pruned" if run.had_allocator_events else "health.allocators-advice"
        report.missing_inputs.append(run.advice(key))
    elif all(use.peak_bytes is None for use in report.allocators):
        report.missing_inputs.append(text("memory.no-totals"))
    return report


def _peak(row: Row, module: str, run: RunSelection) -> MemoryPeak:
    unused_bytes = max(row["total_bytes"] - row["peak_bytes"], 0)
    return MemoryPeak.model_validate(
        row
        | {
            "module": module,
            "space": _SPACES[row["memory_space"]],
            "padding_bytes": row["peak_bytes"] - row["unpadded_peak_bytes"],
            "fragmentation_bytes": unused_bytes,
            "fragmentation_pct": ratio(
                unused_bytes, row["total_bytes"] - row["indefinite_bytes"], 100
            ),
            "capacity_bytes": capacity_bytes(run.comparable_hardware, row["memory_space"]),
        }
    )


def _add_buffers(
    report: MemoryReport, run: RunSelection, module_id: int | None, space: int
) -> None:
    rows = run.rows(
        "peak_buffers", f"{_OF_SPACE} ORDER BY size_bytes DESC, buffer", module_id, space
    )
    report.buffers = buffers = [
        LiveBuffer(
            **row, op_name=row["scope"], padding_bytes=row["size_bytes"] - row["unpadded_bytes"]
        )
        for row in rows
    ]
    report.by_role = _roll_up(buffers, lambda buffer: buffer.role)
    report.by_opcode = _roll_up(buffers, lambda buffer: buffer.opcode)
    report.by_op_name = _roll_up(buffers, lambda buffer: buffer.op_name)
    report.by_layer = _roll_up(buffers, _layer)
    report.by_source = _roll_up(buffers, lambda buffer: buffer.source_line)
    points = run.rows("memory_timeline", f"{_OF_SPACE} ORDER BY position", module_id, space)
    report.timeline = [MemoryPoint(**row) for row in points]


def _layer(buffer: LiveBuffer) -> str:
    """An argument's op name is its name in the user's function, such as `params['layer_3']`."""
    name = buffer.op_name or ""
    return without_layer_numbers(name) if buffer.role == "parameter" else layer_of(name)


def _roll_up(
    buffers: list[LiveBuffer], key: Callable[[LiveBuffer], str | None]
) -> list[MemoryGroup]:
    peak_bytes = sum(buffer.size_bytes for buffer in buffers)
    groups = (
        MemoryGroup(
            name=key(its[0]) or "unknown",
            buffers=len(its),
            size_bytes=(size_bytes := sum(buffer.size_bytes for buffer in its)),
            padding_bytes=sum(buffer.padding_bytes for buffer in its),
            share_pct=ratio(size_bytes, peak_bytes, 100),
        )
        for its in grouped(buffers, (key(buffer) or "unknown" for buffer in buffers))
    )
    return sorted(groups, key=lambda group: -group.size_bytes)


def _allocators(run: RunSelection) -> list[AllocatorUse]:
    return [
        AllocatorUse(
            **row,
            cut_short=row["lost_events"]
            or (row["lifetime_peak_bytes"] or 0) > (row["peak_bytes"] or 0),
        )
        for row in run.store.rows(_ALLOCATORS, run.run_id)
    ]


def _warnings(report: MemoryReport) -> Iterator[str]:
    if report.hbm and report.hbm.untraced_bytes > _NOTABLE_SHARE * report.hbm.total_bytes:
        yield text("memory.untraced", size=format_bytes(report.hbm.untraced_bytes))
    if report.hbm and not report.buffers:
        yield text("memory.empty-space", module=report.module, space=report.space)
    for allocator in [use for use in report.allocators if use.cut_short][:1]:
        sizes = {"peak": allocator.peak_bytes, "lifetime": allocator.lifetime_peak_bytes}
        shown = {name: format_bytes(size_bytes) for name, size_bytes in sizes.items()}
        yield text("memory.cut-short", allocator=allocator.allocator, **shown)
