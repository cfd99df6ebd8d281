"""The vector unit: more arithmetic than the steps count, and registers that spill."""

import math
from collections.abc import Iterator

from ...model import Hardware
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..op_cost import SPILL_SLOTS, load_of, schedule_time_ns, slot_bound
from ..sources import Loop, Op


def vector_work(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    loads = {op: load_of(op, hardware) for op in ops}
    for steps, group in case.matching.groups():
        members = [op for op in group if op in loads]
        busy_ns = sum(loads[op].vpu_ns for op in members)
        needed_ns = sum(case.step_theories[step].vpu_time_ns or 0 for step in steps)
        # A kernel adds up the partial results of its matmuls, which no step counts.
        sums = sum(
            dot.flops / (2 * dot.k) for op in members if op.kernel for dot in op.dots if dot.k
        )
        needed_ns += hardware.vpu_time_ns(sums) or 0
        for op in (op for op in members if loads[op].binding == 1 and busy_ns > needed_ns):
            others_ns = max(loads[op].mxu_ns, loads[op].hbm_ns, 1)
            tensor = max(op.inputs + op.outputs, key=lambda buffer: buffer.array.elements).label
            facts: Facts = {
                "tensor": tensor,
                "busy": compiled(busy_ns, "ns"),
                "needed": modelled(needed_ns, "ns"),
                "flops_ratio": compiled(busy_ns / max(needed_ns, 1), "ratio"),
                "over_other_units": compiled(loads[op].vpu_ns / others_ns, "ratio"),
            }
            candidate = CandidateFinding(
                "excess-vector-work",
                [op],
                facts,
                [tensor],
                "medium",
                vpu_factor=needed_ns / busy_ns,
            )
            if not op.hbm_bytes or not case.holds(candidate):
                candidate.rule = "vector-limited"
            yield candidate


def static_spills(loops: list[Loop]) -> tuple[int, int]:
    """Spills and fills in the text of a schedule."""
    spilled, filled = (sum(loop.used.get(s, 0) for loop in loops) for s in SPILL_SLOTS.values())
    return spilled, filled


def spills(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    rule = case.rules["spill-bound-loop"]

    def bounds(loop: Loop) -> Facts:
        return {
            "bound_with_spills": compiled(slot_bound(loop, with_spills=True)),
            "bound_without": compiled(slot_bound(loop, with_spills=False)),
        }

    def wasted_bundles(loop: Loop) -> float:
        if not loop.capacity or not case.holds(CandidateFinding(rule.id, [], bounds(loop))):
            return 0
        with_them, without = (slot_bound(loop, with_spills=flag) for flag in (True, False))
        healthy = rule.thresholds["healthy_bundles_per_bound"] * without
        in_proportion = loop.bundles * without / with_them if with_them else loop.bundles
        return loop.runs * max(0, loop.bundles - max(healthy, in_proportion))

    for op in (op for op in ops if op.schedule):
        # XLA tiles its own fusions, so their spills are not the user's to fix.
        wasted = [wasted_bundles(loop) if op.is_users_kernel else 0 for loop in op.schedule]
        loops = [op.schedule[wasted.index(max(wasted))]] if any(wasted) else op.schedule
        spilled, filled = static_spills(loops)
        facts: Facts = {"spills": compiled(spilled), "fills": compiled(filled)}
        if not any(wasted):
            yield CandidateFinding("hidden-spills", [op], facts)
            continue
        loop = loops[0]
        relief = slot_bound(loop, with_spills=True) / max(slot_bound(loop, with_spills=False), 1)
        facts |= bounds(loop) | {
            "runs": compiled(loop.runs),
            "bundles": compiled(loop.bundles),
            "factor": 1 << math.ceil(math.log2(max(relief, 2))),
        }
        share = sum(wasted) / op.executed_bundles
        yield CandidateFinding(
            rule.id,
            [op],
            facts,
            [buffer.label for buffer in op.inputs],
            "high" if op.exact else "medium",
            saves_ns=share * schedule_time_ns(op, hardware),
        )
