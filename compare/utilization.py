"""The figures of a step that the main job and the questions both report."""

from ..basics.units import ratio, total
from ..model import Hardware
from .case import Case
from .op_cost import dot_time_ns
from .sources import Op, OpKind


def matmul_ns(op: Op, hardware: Hardware) -> float:
    """What its matmuls need at the peak for their dtypes."""
    return op.least_share * sum(dot_time_ns(dot, hardware) for dot in op.dots)


def mfu_pct(case: Case) -> float | None:
    """Over the period, so idle time lowers it. Rematerialised matmuls do not count."""
    if not (hardware := case.hardware):
        return None
    needed_ns = sum(matmul_ns(op, hardware) for op in case.program.ops if op.phase != "recompute")
    return ratio(needed_ns or None, case.found.cost.period_ns or case.time_ns, 100)


def exposed_communication(case: Case) -> dict[Op, float]:
    """An op's time leaves out what compute hides, so all of a collective's is exposed."""
    return {op: ns for op, ns in case.op_times_ns.items() if op.kind is OpKind.COLLECTIVE}


def exposed_communication_ns(case: Case) -> float | None:
    return total(exposed_communication(case).values())
