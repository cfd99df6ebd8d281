"""Findings that have no line in the ledger: the host, unknown costs, and rules over metrics."""

import math
from collections.abc import Collection, Iterator

from ...basics.units import ratio
from ...results import Analysis
from ..case import CandidateFinding, Case, Facts, Figure, compiled, listing, measured, modelled
from ..op_cost import load_of
from ..sources import Op, OpKind
from ..sources.measurements import Measurements
from .counters import is_plausible
from .slow_ops import UNRATED

_HEADROOM = {"large-headroom", "headroom"}
"""Two grades of one finding."""
_RUN_COUNTERS = {
    "compute_ratio": ("Compute ratio", "ratio", measured),
    "scalar_alu_pct": ("Scalar ALU", "%", measured),
    "vector_alu_pct": ("Vector ALU", "%", measured),
    "arithmetic_intensity": ("Arithmetic intensity", "ratio", compiled),
    "fusion_count": ("Fusions", "count", compiled),
    "nop_bundles": ("No-op bundles", "count", compiled),
    "vmem_use_pct": ("VMEM use", "%", compiled),
}


def signals(
    case: Case, analysis: Analysis, named: Collection[Op] = ()
) -> Iterator[CandidateFinding]:
    """Only the candidates whose rule holds. `named` are ops of unknown cost that have a finding."""
    time, found = Figure(analysis.time_ns, "ns", case.time_source), case.found
    if found.cost.timing == "host":
        yield from filter(case.holds, [CandidateFinding("host-timed", [], {"time": time})])
    unknown = [op for op in case.unknown_ops() if op not in named]
    if unknown and case.hardware and case.time_ns:
        spent_ns = sum(case.op_times_ns[op] for op in unknown)
        facts: Facts = {
            "time": Figure(spent_ns, "ns", case.time_source),
            "names": listing((op.name for op in unknown), 1),
            "share_pct": Figure(round(100 * spent_ns / case.time_ns, 1), "%", case.time_source),
        }
        yield from filter(case.holds, [CandidateFinding("unknown-cost", unknown, facts)])

    of_run = _run_metrics(case, analysis, found)
    # A whole model's distance from the peaks of an assumed chip says nothing.
    fired = set(_HEADROOM if case.device_assumed and case.is_whole_model else ())
    for rule in case.rules.values():
        if rule.scope == "run" and case.holds(
            candidate := CandidateFinding(rule.id, [], of_run, [], "low")
        ):
            if rule.id in _HEADROOM and (worst := _furthest_above_roofline(case)):
                candidate.facts, candidate.fix = of_run | worst, "headroom.fix-op"
            if not (rule.id in _HEADROOM and fired & _HEADROOM):
                yield candidate
            fired.add(rule.id)
        elif rule.scope == "op":
            each = (
                CandidateFinding(rule.id, [op], _op_metrics(case, op)) for op in case.op_times_ns
            )
            if hits := sorted(filter(case.holds, each), key=lambda s: -case.op_times_ns[s.ops[0]]):
                yield CandidateFinding(rule.id, [hit.ops[0] for hit in hits], hits[0].facts)


def _furthest_above_roofline(case: Case) -> Facts:
    if not case.hardware or not case.ops_are_measured:
        return {}
    ops = (op for op in case.op_times_ns if op.kind.computes and op.cost_known)
    rooflines_ns = {op: max(load_of(op, case.hardware)) for op in ops}
    if not rooflines_ns:
        return {}
    op = max(rooflines_ns, key=lambda op: case.op_times_ns[op] - rooflines_ns[op])
    roofline = modelled(rooflines_ns[op], "ns")
    return {"worst": op.name, "worst_time": case.time_of(op), "worst_roofline": roofline}


def _run_metrics(case: Case, analysis: Analysis, found: Measurements) -> Facts:
    lines = {line.cause: line.time_ns for line in analysis.ledger}
    if unexplained_ns := lines.get("unexplained"):
        # Nothing says how long these should take, so their time is no sign of a fault.
        unrated = {op for op in case.op_times_ns if op.family in UNRATED}
        unrated.update(case.unknown_ops() if analysis.overview else ())
        spare_ns = (case.op_times_ns[op] - case.attainable_ns.get(op, 0) for op in unrated)
        lines["unexplained"] = max(unexplained_ns - sum(max(ns, 0) for ns in spare_ns), 0)
    # The ideal of some of the ops says nothing of the whole program's time.
    is_whole = analysis.steps_time_share is None or analysis.steps_time_share >= 0.5
    whole_ideal_ns = lines.get("ideal") if is_whole else None
    on_device = found.cost.timing == "device"
    moved_bytes = found.cost.hbm_bytes if on_device else None
    moving_ns = case.hardware.hbm_time_ns(moved_bytes) if case.hardware and moved_bytes else None
    source, mxu_pct = case.time_source, found.cost.mxu_utilization_pct
    if mxu_pct is not None and found.op_counters and (hardware := case.hardware):
        needed_ns = sum(load_of(op, hardware).mxu_ns for op in case.program.ops)
        mxu_pct = mxu_pct if is_plausible(mxu_pct, case.time_ns, needed_ns) else None
    return {
        "time_ns": Figure(analysis.time_ns, "ns", source),
        "ideal_ns": modelled(lines.get("ideal"), "ns"),
        "time_over_ideal": Figure(ratio(case.time_ns, whole_ideal_ns), "ratio", source),
        "unexplained_share": Figure(ratio(lines.get("unexplained"), case.time_ns), "ratio", source),
        "timed_on_device": measured(int(on_device)),
        "compiled_hbm_bytes": compiled(analysis.compiled.hbm_bytes, "bytes"),
        "theory_hbm_bytes": modelled(analysis.theory.hbm_bytes, "bytes"),
        "min_hbm_bytes": modelled(analysis.theory.min_hbm_bytes, "bytes"),
        "hbm_utilization_pct": measured(ratio(moving_ns, case.time_ns, 100), "%"),
        "mxu_utilization_pct": measured(mxu_pct, "%"),
        "vector_spills": measured(found.cost.vector_spills),
        "vector_fills": measured(found.cost.vector_fills),
        **{
            metric: figure(case.found.counters.get(name), unit)
            for metric, (name, unit, figure) in _RUN_COUNTERS.items()
        },
    }


def _op_metrics(case: Case, op: Op) -> Facts:
    time, known = case.time_of(op), op.cost_known
    kinds = (OpKind.KERNEL, OpKind.MATMUL, OpKind.MOVEMENT, OpKind.COLLECTIVE)
    return {
        "time_ns": time,
        "time_share": Figure(ratio(time.value, case.time_ns), "ratio", time.source),
        "occurrences": compiled(op.runs),
        "flops": compiled(op.mxu_flops + op.vpu_flops if known else None, "flops"),
        "mxu_flops": compiled(op.mxu_flops if known else None, "flops"),
        "hbm_bytes": compiled(op.hbm_bytes if known else None, "bytes"),
        "grid_steps": compiled(math.prod(op.kernel.grid) if op.kernel else None),
        **{f"is_{kind}": compiled(int(op.kind is kind)) for kind in kinds},
    }
