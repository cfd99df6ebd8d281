"""Measured ops that take longer than a good kernel would for the same work."""

from collections.abc import Iterator

from ...basics.shapes import VMEM
from ...model import Hardware
from ...model.costs import Family
from ..case import CandidateFinding, Case, Facts, compiled, measured, modelled
from ..op_cost import load_of
from ..sources import Op

UNRATED = {Family.SORT, Family.FFT, Family.SOLVER}
"""Their best kernels are far from any roofline, and no rate has been measured for them."""


def slow_ops(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    rated = [op for op in ops if op.exact and op.family not in UNRATED and op in case.op_times_ns]
    scale = _scale_of_an_assumed_device(case, rated) if case.device_assumed else 1
    for op in rated if scale else ():
        time_ns, expected_ns = case.op_times_ns[op], scale * case.attainable_ns[op]
        if not expected_ns or time_ns <= expected_ns or _works_in_vmem(op):
            continue
        load = load_of(op, hardware)
        operands = [buffer.array.label for buffer in op.inputs[:2]]
        facts: Facts = {
            "time": case.time_of(op),
            "roofline": modelled(max(load), "ns"),
            "healthy": modelled(expected_ns, "ns"),
            "efficiency_pct": measured(round(100 * max(load) / time_ns), "%"),
            "over_healthy": measured(time_ns / expected_ns, "ratio"),
            "flops": compiled(op.mxu_flops + op.vpu_flops, "flops"),
            "moved": compiled(op.hbm_bytes, "bytes"),
            "product": op.dots[0].label if op.dots and op.dots[0].k else " × ".join(operands),
            "operands": ", ".join(operands),
        }
        is_matmul = op.dots and load.binding == 0
        rule = "slow-attention" if op.attention else "slow-matmul" if is_matmul else "slow-op"
        # One op's distance from the model may be the model's error. Many ops even that out.
        is_clear = time_ns > case.rules["slow-matmul"].thresholds["clear_ratio"] * expected_ns
        is_clear &= op.family is not Family.CONVOLUTION  # it borrows the rates of matmuls
        yield CandidateFinding(
            rule,
            [op],
            facts,
            confidence="medium",
            fix="slow-op.fix-kernel" if op.is_users_kernel else None,
            saves_ns=time_ns - expected_ns,
            from_counter=True,
            max_severity="high" if case.is_whole_model or (is_clear and op.dots) else "low",
        )


def _works_in_vmem(op: Op) -> bool:
    """A vector op whose data XLA keeps on chip. No rate has been measured for those."""
    held_bytes = sum(a.logical_bytes for a in op.operand_arrays if a.memory_space == VMEM)
    return not (op.dots or op.kernel) and held_bytes > op.hbm_bytes


def _scale_of_an_assumed_device(case: Case, ops: list[Op]) -> float:
    """The peaks may be another chip's, so only what this program's best matmul shows is asked for.

    0 where it has no large matmul.
    """
    longest_ns = max((case.attainable_ns[op] for op in ops), default=0)
    large = (op for op in ops if op.dots and case.attainable_ns[op] > longest_ns / 10)
    best = min((case.op_times_ns[op] / case.attainable_ns[op] for op in large), default=0)
    return best and max(best, 1)
