"""Where the devices' time goes."""

from collections.abc import Iterator

from ...basics.units import format_percent, format_time, ratio, total
from ...results.compute import ComputeReport, OpTime, SparseCoreOp
from ...texts import first_few, text
from ..sources.scopes import path_of
from .op_times import TimedOp, timed_ops
from .rollups import audit, scope_tree, time_by, time_by_site
from .run_selection import RunSelection
from .steps import Steps

_SPARSECORE = """
    SELECT name, category, started_by, count(DISTINCT (host, core)) AS cores,
        sum(occurrences) AS occurrences, sum(self_time_ns) AS self_time_ns
    FROM _stored.sparsecore_ops WHERE run_id = ? AND {on_places}
    GROUP BY ALL ORDER BY self_time_ns DESC, name
"""
_ROUNDING = 1.02
"""Clocks and peaks are stated to two or three digits."""


def sparsecore_ops(run: RunSelection) -> list[SparseCoreOp]:
    on_places, places = run.on_places()
    rows = run.store.rows(_SPARSECORE.format(on_places=on_places), run.run_id, places)
    return [SparseCoreOp(**row) for row in rows]


def compute(run: RunSelection) -> ComputeReport:
    steps, hardware = Steps(run), run.comparable_hardware
    timed = timed_ops(run, steps)
    ops = [op.result for op in timed]
    busy_ns = sum(op.self_time_ns for op in ops)
    with_gradient = {op.module for op in ops if op.phase not in (None, "other")}
    for op in ops:
        op.share_pct = ratio(op.self_time_ns, busy_ns, 100)
        if op.phase == "other" and op.module not in with_gradient:
            op.phase = "forward"
    unknown = [op for op in ops if op.kind in ("compute", "unknown") and op.flops is None]
    report = ComputeReport(
        device=run.device.hardware and run.device.hardware.name,
        device_assumed=run.device.assumed,
        hardware=hardware and hardware.describe(),
        filters=run.filters.given,
        time_source="measured" if run.is_timed else "compiler" if busy_ns else None,
        busy_ns=busy_ns or None,
        span_ns=total(device.span_ns for device in steps.devices),
        idle_ns=total(device.idle_ns for device in steps.devices),
        flops=total(op.flops for op in ops),
        hbm_bytes=total(op.hbm_bytes for op in ops),
        roofline_ns=total(op.roofline_ns for op in ops),
        shortfall_ns=total(op.shortfall_ns for op in ops),
        costed_pct=ratio(sum(op.self_time_ns for op in ops if op.roofline_ns), busy_ns, 100),
        unknown_cost_ns=sum(op.self_time_ns for op in unknown) if busy_ns else None,
        step_summary=steps.summary,
        ops=ops,
        by_site=time_by_site(ops),
        by_kind=time_by(ops, lambda op: op.kind),
        by_category=time_by(ops, lambda op: op.category),
        by_source=time_by(ops, _source),
        by_pass=time_by(ops, lambda op: op.phase),
        by_module=time_by(ops, lambda op: op.module),
        by_scope=scope_tree(ops, fold_layers=False),
        by_layer=scope_tree(ops, fold_layers=True),
        audit=audit(timed),
        steps=steps.rows(),
        devices=steps.devices,
        sparsecore=sparsecore_ops(run),
    )
    _add_utilization(report, run, steps, timed)
    report.warnings = [*run.warnings(), *steps.warnings(), *_warnings(run, report, timed)]
    report.missing_inputs = list(_missing(run, report, unknown))
    return report


def _source(op: OpTime) -> str | None:
    return op.source_line or "/".join(path_of(op.scope)) or op.scope or op.category


def _add_utilization(
    report: ComputeReport, run: RunSelection, steps: Steps, ops: list[TimedOp]
) -> None:
    """The share of the ops' time at the peak, times the share of a step's period that they fill."""
    summary, filled = steps.summary, 1.0
    if summary and not run.scope:
        filled = ratio(summary.busy_ns, summary.period_ns or summary.duration_ns) or 1
        if summary.other_steps and summary.period_ns and summary.gap_ns is not None:
            filled = 1 - ((summary.idle_ns or 0) + summary.gap_ns) / summary.period_ns
        if not summary.marked and steps.program:
            ops = [op for op in ops if op.result.program_id == steps.program["program_id"]]
    busy_ns = sum(op.result.self_time_ns for op in ops)
    needed = (op.compute_ns for op in ops if op.result.phase != "recompute")
    report.mfu_pct = ratio(total(needed), busy_ns, 100 * filled)
    report.hfu_pct = ratio(total(op.compute_ns for op in ops), busy_ns, 100 * filled)
    if report.unknown_cost_ns and not report.flops:
        report.mfu_pct = report.hfu_pct = report.flops = None


def _warnings(run: RunSelection, report: ComputeReport, timed: list[TimedOp]) -> Iterator[str]:
    notable_ns = run.rules["severity"].thresholds["low_share"] * (report.busy_ns or 0)
    fast = [op for op in report.ops if (op.efficiency_pct or 0) > 100 * _ROUNDING]
    if sum(op.self_time_ns for op in fast) > notable_ns:
        yield text("compute.above-roofline", names=first_few([op.name for op in fast], 3))
    slowed_ns = sum(
        (op.result.total_time_ns or 0) - op.full_clock_ns for op in timed if op.full_clock_ns
    )
    if slowed_ns > notable_ns:
        yield text("compute.throttled", time=format_time(slowed_ns))
    strange = [op for op in report.ops if op.kind == "unknown" and op.category]
    if (time_ns := sum(op.self_time_ns for op in strange)) > notable_ns:
        names = first_few(list(dict.fromkeys(op.category or "" for op in strange)), 4)
        yield text("compute.unknown-categories", names=names, time=format_time(time_ns))
    for candidate in () if run.is_timed else run.programs:
        if loops := candidate.program.unknown_trips:
            yield text("warning.unknown-trips", names=first_few(loops, 3))


def _missing(run: RunSelection, report: ComputeReport, unknown: list[OpTime]) -> Iterator[str]:
    if not run.is_timed:
        yield text("missing.timeline")
    elif report.step_summary and not report.step_summary.marked:
        yield text("health.steps-advice")
    # A custom call that only allocates a buffer has no cost either, and takes no time.
    least_ns = 0.01 * max((op.self_time_ns for op in unknown), default=0)
    unknown = [op for op in unknown if op.self_time_ns >= least_ns]
    least_ns = run.rules["severity"].thresholds["min_share"] * (report.busy_ns or 0)
    if unknown and ((report.unknown_cost_ns or 0) > least_ns or not run.is_timed):
        share = format_percent(round(ratio(report.unknown_cost_ns, report.busy_ns, 100) or 0, 1))
        names = first_few(list(dict.fromkeys(op.name for op in unknown)), 1)
        on_gpu = run.has("devices", "platform = 'gpu'")
        yield text("compute.missing-cost" + "-gpu" * on_gpu, names=names, share=share)
    if report.ops and not any(op.scope for op in report.ops):
        yield text("compute.missing-scopes")
