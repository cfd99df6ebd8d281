"""The best known time of a run and of each op: measured, else the compiler's, else modelled."""

from ..results import Analysis
from .breakdown import compiled_cost
from .case import Case
from .op_cost import estimate_times, has_compiler_estimate


def settle_times(case: Case, analysis: Analysis) -> None:
    ops = case.program.ops
    for op in (op for op in ops if not op.cost_known):
        needs = [case.step_theories[step] for step in case.steps_of([op])]
        op.steps_time_ns = max(
            sum(theory.mxu_time_ns or 0 for theory in needs),
            sum(theory.vpu_time_ns or 0 for theory in needs),
        )
    if case.hardware and case.program.is_xla:
        estimate_times(case.program, case.hardware)
    estimates = {op: op.estimated_ns for op in ops if op.estimated_ns is not None}
    is_stated = any(map(has_compiler_estimate, estimates))
    analysis.compiled = compiled_cost(ops, has_estimates=is_stated)
    if analysis.measured.time_ns is not None:
        analysis.time_ns, analysis.time_source = analysis.measured.time_ns, "measured"
    elif total_ns := sum(estimates.values()):
        analysis.time_ns, analysis.time_source = total_ns, "compiler" if is_stated else "model"
        is_rough = not all(op.exact or op.is_opaque for op in ops)
        lacks_ops = len(estimates) < len(ops) or bool(case.program.unknown_trips)
        analysis.time_is_partial = is_rough or lacks_ops
    case.time_ns, case.time_source = analysis.time_ns or 0, analysis.time_source or "model"

    timed = {op: op.measured_ns for op in ops if op.measured_ns is not None}
    case.ops_are_measured, op_times_ns = bool(timed), timed or estimates
    # Medians need not add up, ops on several streams overlap, and an estimate may be too high.
    scale = min(1, case.time_ns / (sum(op_times_ns.values()) or 1))
    case.op_times_ns = {op: time_ns * scale for op, time_ns in op_times_ns.items()}
