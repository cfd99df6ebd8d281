"""Grids whose steps are so small that the pipeline's bookkeeping outlasts the work."""

import math
from collections.abc import Iterator

from ...model import Hardware
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..op_cost import load_of, schedule_time_ns
from ..sources import Op


def tiny_blocks(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    for op in (op for op in ops if op.schedule):
        roofline_ns, issue_ns = max(load_of(op, hardware)), schedule_time_ns(op, hardware)
        if not (op.kernel and op.is_users_kernel and op.exact and roofline_ns and issue_ns):
            continue
        steps = math.prod(op.kernel.grid)
        bundles = op.executed_bundles
        facts: Facts = {
            "grid_steps": compiled(steps),
            "bundles_per_step": compiled(bundles / steps),
            "issue": compiled(issue_ns, "ns"),
            "roofline": modelled(roofline_ns, "ns"),
            "time_ratio": compiled(issue_ns / roofline_ns, "ratio"),
            "factor": 1 << max(math.ceil(math.log2(issue_ns / roofline_ns)), 1),
        }
        tensors = [buffer.label for buffer in op.inputs]
        yield CandidateFinding(
            "tiny-blocks", [op], facts, tensors, "medium", saves_ns=issue_ns - roofline_ns
        )
