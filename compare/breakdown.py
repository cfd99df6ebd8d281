"""The result's tables: the whole program, each group of steps, each step and each op."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..basics.units import total
from ..model.roofline import add_theories
from ..results import Analysis, CompiledCost, Group, MeasuredCost, OpResult, StepResult
from ..results.exports import ExportAnalysis, KernelResult
from .case import Case
from .causes.better_blocks import windowed
from .causes.vector import static_spills
from .ideal import group_limits
from .ledger import Charge, charges_by_op, ledger_lines
from .sources import Op, OpKind
from .utilization import exposed_communication_ns

if TYPE_CHECKING:
    from .causes.metering import MeteredRun


def compiled_cost(ops: Sequence[Op], *, has_estimates: bool) -> CompiledCost:
    known = [op for op in ops if op.cost_known and (op.accesses or op.kind is not OpKind.OTHER)]
    mxu_flops = vpu_flops = hbm_bytes = 0.0
    is_a_range = False
    for op in known:
        mxu_flops += op.least_share * op.mxu_flops
        vpu_flops += op.least_share * op.vpu_flops
        hbm_bytes += op.least_share * op.hbm_bytes
        is_a_range |= op.least_share < 1
    cost = CompiledCost(
        partial=not all(op.is_fully_costed for op in ops),
        mxu_flops=round(mxu_flops) if known else None,
        flops=round(mxu_flops) + round(vpu_flops) if known else None,
        hbm_bytes=round(hbm_bytes) if known else None,
        time_ns=total(op.estimated_ns for op in ops) if has_estimates else None,
    )
    if is_a_range:
        cost.max_flops = round(sum(op.mxu_flops + op.vpu_flops for op in known))
        cost.max_hbm_bytes = round(sum(op.hbm_bytes for op in known))
    if loops := [loop for op in ops for loop in op.schedule]:
        cost.vector_spills, cost.vector_fills = static_spills(loops)
    return cost


def _op_results(case: Case, *, has_estimates: bool) -> list[OpResult]:
    """An export's ops are listed by kernel, as the `ops` view has them."""
    is_xla = case.program.is_xla
    alike: dict[object, list[Op]] = defaultdict(list)
    for op in _listed(case, case.program.ops):
        alike[op if is_xla else op.name].append(op)
    results = [
        OpResult(
            name=ops[0].name,
            kind=ops[0].kind if is_xla else ops[0].launches[0].kind,
            steps=[case.step(step).name for step in case.steps_of(ops)] if case.steps else [],
            source_line=ops[0].source_line,
            occurrences=sum(op.runs for op in ops),
            compiled=compiled_cost(ops, has_estimates=has_estimates),
            measured_time_ns=total(op.measured_ns for op in ops),
            attainable_time_ns=total(map(case.attainable_ns.get, ops)),
            operator=ops[0].operator,
            scope=ops[0].scope,
            **_tiling(ops[0]),
        )
        for ops in alike.values()
    ]
    return results if is_xla else sorted(results, key=lambda op: -(op.measured_time_ns or 0))


def _tiling(op: Op) -> dict[str, Any]:
    if not (op.kernel and op.is_users_kernel):
        return {}
    blocks = [list(access.window.block.dims) for access in windowed(op) if access.window]
    return {"grid": op.kernel.grid, "block_shapes": blocks}


def _listed(case: Case, ops: Sequence[Op]) -> list[Op]:
    """The costliest first. Bookkeeping and hidden transfers that took no time are left out."""
    minor = (OpKind.OTHER, OpKind.TRANSFER)
    kept = (op for op in ops if op.kind not in minor or op.measured_ns or op.accesses)
    return sorted(kept, key=lambda op: -case.op_times_ns.get(op, 0))


def _names(case: Case, ops: Sequence[Op]) -> list[str]:
    return list(dict.fromkeys(op.name for op in _listed(case, ops)))


def add_tables(case: Case, analysis: Analysis, charges: Sequence[Charge]) -> None:
    has_estimates = analysis.compiled.time_ns is not None
    groups = _group_results(case, charges, analysis.measured, has_estimates=has_estimates)
    analysis.groups = [group for _, group in groups]
    analysis.steps = _step_results(case, groups)
    if case.time_ns and not case.program.is_kernel_list and case.op_times_ns:
        unknown_ns = sum(case.op_times_ns[op] for op in case.unknown_ops())
        analysis.unknown_work_share = unknown_ns / case.time_ns
    if case.ops_are_measured:
        analysis.measured.exposed_communication_ns = exposed_communication_ns(case)
        analysis.measured.idle_ns = case.found.idle_ns
    analysis.ops = _op_results(case, has_estimates=has_estimates)
    if case.steps and case.program.ops:
        analysis.unmatched_steps = [step.name for step in analysis.steps if not step.ops]
        working = [op for op in analysis.ops if op.kind != OpKind.TRANSFER]
        analysis.unmatched_ops = [op.name for op in working if not op.steps]


def _group_results(
    case: Case, charges: Sequence[Charge], whole_run: MeasuredCost, *, has_estimates: bool
) -> list[tuple[list[int], Group]]:
    """Each with the numbers of its steps. A run that was timed only as a whole is one group."""
    of_op = charges_by_op(charges)
    groups = case.matching.groups()
    if not case.program.ops and case.steps:
        groups = [(list(range(len(case.step_theories))), list[Op]())]
    results: list[tuple[list[int], Group]] = []
    for steps, ops in groups:
        time_ns = sum(case.op_times_ns.get(op, 0) for op in ops)
        own = [charge for op in ops for charge in of_op[op]]
        measured = MeasuredCost(time_ns=time_ns, timing="device") if case.ops_are_measured else None
        is_everything = len(groups) == 1 and set(ops) >= {
            o for o, t in case.op_times_ns.items() if t
        }
        if is_everything and measured is None and whole_run.time_ns:
            time_ns, own, measured = case.time_ns, list(charges), whole_run
        limits = group_limits(case, steps, time_ns)
        group = Group(
            steps=[case.step(step).name for step in steps],
            ops=_names(case, ops),
            theory=add_theories([case.step_theories[step] for step in steps]),
            compiled=compiled_cost(ops, has_estimates=has_estimates),
            measured=measured or MeasuredCost(),
            ledger=ledger_lines(case, time_ns, limits, own) if time_ns else [],
        )
        results.append((steps, group))
    return results


def _step_results(case: Case, groups: list[tuple[list[int], Group]]) -> list[StepResult]:
    results = [
        StepResult(name=case.step(index).name, theory=theory)
        for index, theory in enumerate(case.step_theories)
    ]
    for result, ops, method in zip(
        results, case.matching.ops_of_step, case.matching.methods, strict=False
    ):
        result.ops = _names(case, ops)
        result.match_method, result.match_confidence = method or (None, None)
    for number, (steps, group) in enumerate(groups):
        for result in (results[step] for step in steps):
            result.group = number
            if len(steps) == 1:
                result.compiled, result.measured = group.compiled, group.measured
                result.ledger = group.ledger
    return results


def add_kernels(case: Case, analysis: ExportAnalysis, run: "MeteredRun") -> None:
    """What an export's result has besides: the profiler's metrics."""
    from .causes.metering import dram_bytes_of

    def moved_bytes(ops: set[str] | None) -> int | None:
        moved = dram_bytes_of([k for k in run.kernels if ops is None or k.name in ops])
        return None if moved is None else round(moved)

    table = run.metrics.table
    analysis.metrics, analysis.key_metrics = run.metrics.known(), table.shown
    repeated = {*analysis.metrics, *table.names, "time_share", "occurrences"}
    described = ("name", "kind", "shape", "scope", "occurrences", "time_ns", "limiter")
    analysis.kernels = [
        KernelResult(
            **{key: getattr(kernel, key) for key in described},
            share_pct=None if kernel.share is None else 100 * kernel.share,
            metrics={k: v for k, v in kernel.metrics.known().items() if k not in repeated},
        )
        for kernel in run.kernels
        if kernel.kind not in ("host", "queue")
    ]
    analysis.measured.hbm_bytes = moved_bytes(None)
    for group in analysis.groups:
        group.measured.hbm_bytes = moved_bytes({*group.ops})
    idle_ns = analysis.metrics.get("idle_ns")
    analysis.measured.period_ns = None if idle_ns is None else case.time_ns + idle_ns
