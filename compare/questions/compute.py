"""Where the devices' time goes."""

from collections.abc import Iterator

from ...basics.units import format_percent, format_time, ratio, total
from ...results.compute import ComputeReport, OpTime, SparseCoreOp
from ...texts import first_few, text
from ..case import listing
from ..sources.scopes import path_of
from ..utilization import matmul_ns, mfu_pct
from .op_times import TimedOp, timed_ops
from .priced_step import PricedStep
from .rollups import audit, scope_tree, time_by, time_by_site
from .run_selection import RunSelection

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
    step, hardware = PricedStep(run, run.filters.module), run.comparable_hardware
    steps, timed, typical = step.steps, timed_ops(run, step), step.figures()
    ops = [op.result for op in timed]
    busy_ns = sum(op.self_time_ns for op in ops)
    step_ns = total(op.step_time_ns for op in ops) if run.scope else typical and typical.time_ns
    with_gradient = {op.module for op in ops if op.phase not in (None, "other")}
    for op in ops:
        op.share_pct = ratio(op.self_time_ns, busy_ns, 100)
        op.step_share_pct = ratio(op.step_time_ns, step_ns, 100)
        if op.phase == "other" and op.module not in with_gradient:
            op.phase = "forward"
    unknown = [op.result for op in timed if op.lacks_cost]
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
        step=typical,
        step_unknown_cost_ns=sum(op.step_time_ns or 0 for op in unknown) if step_ns else None,
        step_summary=steps.summary,
        ops=ops,
        by_site=time_by_site(ops),
        by_kind=time_by(ops, lambda op: op.kind),
        by_family=time_by(ops, lambda op: op.family),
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
    _add_utilization(report, run, step, timed)
    report.warnings = [*run.warnings(), *steps.warnings(), *_warnings(run, report, timed)]
    report.warnings += step.warnings()
    report.missing_inputs = list(_missing(run, report, unknown))
    return report


def _source(op: OpTime) -> str | None:
    return op.source_line or "/".join(path_of(op.scope)) or op.scope or op.category


def _add_utilization(
    report: ComputeReport, run: RunSelection, step: PricedStep, timed: list[TimedOp]
) -> None:
    """With `--scope` it is over those ops' time, and with `--step` over those steps' period."""
    if report.unknown_cost_ns and not report.flops:
        report.flops = None
    if not (typical := report.step):
        return
    parts = [(each.op, each.times_in_step) for each in timed if each.op and each.times_in_step]
    time_ns = typical.period_ns or typical.time_ns
    if run.scope:
        time_ns = total(op.result.step_time_ns for op in timed)
    if is_part := bool(run.scope or run.step_range):
        known = [(op, times * op.least_share) for op, times in parts if op.cost_known]
        typical.flops = total(op.result.step_flops for op in timed)
        typical.mxu_flops = total(op.mxu_flops * times for op, times in known)
        typical.hbm_bytes = total(op.hbm_bytes * times for op, times in known)
    if hardware := step.case.hardware:
        needed_ns = {op: times * matmul_ns(op, hardware) for op, times in parts}
        again_ns = sum(ns for op, ns in needed_ns.items() if op.phase == "recompute")
        report.mfu_pct = (
            ratio(sum(needed_ns.values()) - again_ns or None, time_ns, 100)
            if is_part
            else mfu_pct(step.case)
        )
        report.hfu_pct = total((report.mfu_pct, ratio(again_ns or None, time_ns, 100)))


def _warnings(run: RunSelection, report: ComputeReport, timed: list[TimedOp]) -> Iterator[str]:
    notable_ns = run.rules["severity"].thresholds["low_share"] * (report.busy_ns or 0)
    fast = [op for op in report.ops if (op.efficiency_pct or 0) > 100 * _ROUNDING]
    if sum(op.self_time_ns for op in fast) > notable_ns:
        yield text("compute.above-roofline", names=listing(op.label for op in fast))
    slowed_ns = sum((op.result.total_time_ns or 0) * (1 - op.time_scale) for op in timed)
    if slowed_ns > notable_ns:
        yield text("compute.throttled", time=format_time(slowed_ns))
    strange = [op for op in report.ops if op.kind == "unknown" and op.category]
    if (time_ns := sum(op.self_time_ns for op in strange)) > notable_ns:
        names = first_few(list(dict.fromkeys(op.category or "" for op in strange)), 4)
        yield text("compute.unknown-categories", names=names, time=format_time(time_ns))


def _missing(run: RunSelection, report: ComputeReport, unknown: list[OpTime]) -> Iterator[str]:
    if not run.is_timed:
        yield run.advice("missing.timeline")
    elif report.step_summary and not report.step_summary.marked:
        yield run.advice("health.steps-advice")
    # A custom call that only allocates a buffer has no cost either, and takes no time.
    unknown = [op for op in unknown if op.step_occurrences]
    least_ns = 0.01 * max((op.step_time_ns or 0 for op in unknown), default=0)
    unknown = [op for op in unknown if (op.step_time_ns or 0) >= least_ns]
    share_pct = sum(op.step_share_pct or 0 for op in unknown)
    is_notable = share_pct > 100 * run.rules["severity"].thresholds["min_share"]
    if unknown and (is_notable or not run.is_timed):
        names = list(dict.fromkeys(op.label for op in unknown))
        key = "missing-cost"
        if all(op.flops is not None for op in unknown):
            key = "ranged-cost"
        elif unknown[0].operator and run.has("operator_calls", "inputs IS NOT NULL"):
            key = "no-formula"
        share = format_percent(round(share_pct, 1))
        yield run.advice(f"compute.{key}", names=first_few(names, 1), share=share)
    if report.ops and not any(op.scope for op in report.ops):
        yield run.advice("compute.missing-scopes")
