"""Data that crosses HBM more often than it must."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from ...basics.shapes import Array
from ...model import Hardware
from ...model.dataflow import Value
from ...model.op_types import is_elementwise
from ..case import CandidateFinding, Case, Facts, compiled, listing, modelled
from ..sources import Access, Buffer, Op
from .better_blocks import better_blocks, block_label, blocks_listing, proposed

_PASSES_OF_A_REDUCTION = 3
"""XLA reads the input of a softmax for its maximum, for its sum, and to divide."""


def rereads(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    accesses = case.needed_accesses(ops)
    passes: dict[Buffer, float] = {}
    for op, its_accesses in accesses.items():
        blocks = {a: op.runs / a.passes for a in its_accesses if a.window and a.passes > op.runs}
        if blocks and op.is_users_kernel:
            yield _block_rereads(hardware, op, blocks)
        for access in (access for access in its_accesses if not access.is_write):
            counted = access.passes * blocks.get(access, 1)
            passes[access.buffer] = passes.get(access.buffer, 0) + counted
    # What is written anew in each turn of a loop is read anew too.
    for buffer in passes:
        passes[buffer] /= max(1, sum(min(write.passes, write.op.runs) for write in buffer.writes))
    again = {buffer: count for buffer, count in passes.items() if count > 1}
    needs = _Needs(case)
    allowed = {buffer: min(count, needs.passes(buffer)) for buffer, count in again.items()}
    once = dict.fromkeys(again, 1.0)
    readers = {buffer: listing(read.op.name for read in buffer.reads) for buffer in again}
    in_loops = {buffer for buffer in again if len({read.op for read in buffer.reads}) == 1}
    for op, its_accesses in accesses.items():
        reads = [
            access for access in its_accesses if not access.is_write and access.buffer in again
        ]
        for rule, before, after in (
            ("repeated-reads", again, allowed),
            ("shared-reads", allowed, once),
        ):
            factors = {read: after[read.buffer] / before[read.buffer] for read in reads}
            if min(factors.values(), default=1) < 1:
                worst = max(factors, key=lambda read: read.hbm_bytes * (1 - factors[read])).buffer
                facts = _traffic_facts(op, worst, factors) | {
                    "passes": compiled(before[worst]),
                    "needed_passes": modelled(after[worst]),
                    "factor": math.ceil(before[worst] / after[worst]),
                    "readers": readers[worst],
                }
                fix = "repeated-reads.fix" if worst in in_loops else "shared-reads.fix"
                yield CandidateFinding(
                    rule, [op], facts, [worst.label], "medium", fix, traffic_factors=factors
                )


class _Needs:
    """How often the steps themselves read a tensor."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._reductions: dict[int, list[tuple[int, Value]]] = defaultdict(list)
        for result in case.values:
            if (index := result.producer) is not None:
                step = case.step(index)
                if not step.on_mxu and not is_elementwise(step.op_type):
                    self._reductions[case.fusion_groups[index]].append((index, result))
        self._most_passes, self._restarts = cache(self._of_array), cache(self._restarts_in)

    def passes(self, buffer: Buffer) -> float:
        most = self._most_passes(buffer.array, buffer.is_input)
        if most and all(self._case.has_steps(read.op) for read in buffer.reads):
            return most
        # With no steps to ask, only a kernel's own repeats are known to be needless.
        return sum(min(r.passes, r.op.runs) if r.op.kernel else r.passes for r in buffer.reads)

    def _of_array(self, array: Array, is_input: bool) -> int | None:
        alike = list(self._case.values_by_array.wholes_of(array, self._case.shards))
        alike = [value for value in alike if (value.producer is None) == is_input] or alike
        return max(1, *map(self._of_value, alike)) if alike else None

    def _of_value(self, value: Value) -> int:
        """One for each matmul, and one for each fused group of vector steps.

        XLA ends a pass at each reduction that later work waits for, and reads the input again.
        """
        case = self._case
        groups = {case.fusion_groups[step] for step in value.readers if not case.step(step).on_mxu}
        passes = len(groups) + sum(case.step(step).on_mxu for step in value.readers)
        for group in groups:
            restarts = self._restarts(group, value.tensor.array.elements)
            earlier = bisect_left(self._reductions[group], value.readers[0], key=lambda r: r[0])
            passes += restarts[-1] - restarts[earlier]
        return passes

    def _restarts_in(self, group: int, elements: int) -> list[int]:
        """The passes that the group's first reductions add, for each number of them."""
        case = self._case

        def restarts(index: int, result: Value) -> int:
            flops = (case.step_theories[index].flops or 0) * case.shards
            is_one_sum = case.step(index).op_type == "reduce" and flops <= elements
            return bool(result.readers) if is_one_sum else _PASSES_OF_A_REDUCTION - 1

        return list(accumulate((restarts(*pair) for pair in self._reductions[group]), initial=0))


def _traffic_facts(op: Op, worst: Buffer, factors: dict[Access, float]) -> Facts:
    needed_bytes = op.scaled_hbm_bytes(factors)
    return {
        "tensor": worst.label,
        "moved": compiled(op.hbm_bytes, "bytes"),
        "needed": modelled(needed_bytes, "bytes"),
    }


def _block_rereads(hardware: Hardware, op: Op, factors: dict[Access, float]) -> CandidateFinding:
    worst = max(factors, key=lambda access: access.hbm_bytes * (1 - factors[access]))
    assert op.kernel and worst.window
    facts = _traffic_facts(op, worst.buffer, factors) | {
        "passes": compiled(worst.passes / op.runs),
        "block": block_label(worst.window.block.dims),
        "grid": str(tuple(op.kernel.grid)),
    }
    candidate = CandidateFinding(
        "block-rereads", [op], facts, [worst.buffer.label], traffic_factors=factors
    )
    if better := better_blocks(op, hardware):
        grid, specs, tiling = better
        candidate.fix = "block-rereads.fix-blocks"
        candidate.action["proposed"] = proposed(grid, specs.values(), tiling)
        facts |= {
            "blocks": blocks_listing(specs.values()),
            "better_grid": str(tuple(grid)),
            "better_passes": modelled(specs[worst].passes),
            "better_moved": modelled(tiling.hbm_bytes, "bytes"),
            "vmem": modelled(tiling.vmem_bytes, "bytes"),
        }
    return candidate
