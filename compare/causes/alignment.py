"""Matmuls with a size that gets a slow kernel, or has to be padded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...model import Hardware
from ...model.attainable import aligned_size, is_aligned
from ...texts import text
from ..case import CandidateFinding, Case, Facts, Figure, modelled
from ..op_cost import attainable_op_ns
from ..sources import Dot, Op, OpKind

_PADS = {"pad", "slice"}


def misaligned_shapes(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    """One for each odd size. It holds only if the ops really are slower than aligned ones."""
    for (size, better), members in _by_odd_size(hardware, ops).items():
        yield _candidate(hardware, list(members), size, better, case.time_of(*members))


def misaligned_in_one_pass(
    hardware: Hardware, times_ns: dict[Op, float]
) -> Iterator[CandidateFinding]:
    """For matmuls in full f32, which will take `times_ns` once they use the matrix units."""
    for (size, better), members in _by_odd_size(hardware, list(times_ns)).items():
        time = modelled(sum(times_ns.get(op, 0) for op in members), "ns")
        found = _candidate(hardware, list(members), size, better, time, precision="default")
        found.summary, found.confidence = "misaligned-size.summary-in-tf32", "medium"
        yield found


def _by_odd_size(hardware: Hardware, ops: list[Op]) -> dict[tuple[int, int], dict[Op, None]]:
    """By the size, and the one to use instead."""
    with_size: dict[tuple[int, int], dict[Op, None]] = defaultdict(dict)
    for op in (op for op in ops if op.dots and not op.kernel and not op.attention):
        dtype = _main_dot(op).widest_dtype
        if size := odd_size(hardware, op, dtype):
            members = dict.fromkeys([op, *_padding_around(op)])
            with_size[size, aligned_size(hardware, size, dtype)] |= members
    return with_size


def odd_size(hardware: Hardware, op: Op, dtype: str) -> int | None:
    """The first of a matmul's sizes that is misaligned in this dtype."""
    dot, helpers = _main_dot(op), _padding_around(op)
    rows = [b.array.dims[-1] for h in helpers for b in h.inputs + h.outputs if b.array.dims]
    sizes = (dot.n, dot.k, dot.m, *rows)
    return next((s for s in sizes if _is_odd(hardware, s, dtype, op, helpers)), None)


def _main_dot(op: Op) -> Dot:
    return max(op.dots, key=lambda dot: dot.flops)


def _padding_around(op: Op) -> list[Op]:
    """XLA may pad an odd matmul's operands, and slice its result."""
    before = (buffer.producer for buffer in op.inputs)
    after = (read.op for buffer in op.outputs for read in buffer.reads)
    near = (other for other in (*before, *after) if other and other.kind is OpKind.MOVEMENT)
    return [other for other in near if other.opcodes & _PADS]


def _is_odd(hardware: Hardware, size: int, dtype: str, op: Op, helpers: list[Op]) -> bool:
    """Only the length of an array's rows matters, not their number."""
    arrays = (b.array for member in (op, *helpers) for b in member.inputs + member.outputs)
    is_a_row = any(
        array.dims and array.dims[(array.minor_to_major or (-1,))[0]] == size for array in arrays
    )
    return size > 1 and is_a_row and not is_aligned(hardware, size, dtype)


def _candidate(
    hardware: Hardware,
    ops: list[Op],
    size: int,
    better: int,
    time: Figure,
    precision: str | None = None,
) -> CandidateFinding:
    def widened(dot: Dot) -> Dot:
        sides = {side: better for side in "mnk" if getattr(dot, side) == size}
        flops = dot.flops * (better / size) ** len(sides)
        return replace(dot, flops=flops, precision=precision or dot.precision, **sides)

    matmuls = [op for op in ops if op.dots]
    after_ns = sum(attainable_op_ns(op, hardware, [*map(widened, op.dots)]) for op in matmuls)
    facts: Facts = {
        "size": size,
        "better": better,
        "found": matmuls[0].dots[0].label,
        "count": len(matmuls),
        "time": time,
        "after": modelled(after_ns, "ns"),
        "over_aligned": Figure((time.value or 0) / after_ns, "ratio", time.source),
    }
    site = text("misaligned-size.site", size=size)
    return CandidateFinding("misaligned-size", ops, facts, after_ns=after_ns, site=site)
