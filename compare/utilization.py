"""The figures of a step that the main job and the questions both report."""

from collections.abc import Iterable

from ..basics.units import ratio, total
from .case import Case
from .op_cost import dot_time_ns
from .sources import Op, OpKind


def matmul_share_pct(case: Case, ops: Iterable[Op], time_ns: float) -> float | None:
    """The share of `time_ns` that the matmuls of `ops` need at the peak for their dtypes."""
    if not (hardware := case.hardware):
        return None
    needed_ns = sum(op.least_share * dot_time_ns(dot, hardware) for op in ops for dot in op.dots)
    return ratio(needed_ns or None, time_ns, 100)


def period_ns(case: Case) -> float:
    return case.found.cost.period_ns or case.time_ns


def mfu_pct(case: Case) -> float | None:
    needed = (op for op in case.program.ops if op.phase != "recompute")
    return matmul_share_pct(case, needed, period_ns(case))


def exposed_communication(case: Case) -> dict[Op, float]:
    """An op's time leaves out what compute hides, so all of a collective's is exposed."""
    return {op: ns for op, ns in case.op_times_ns.items() if op.kind is OpKind.COLLECTIVE}


def exposed_communication_ns(case: Case) -> float | None:
    return total(exposed_communication(case).values())
