"""Dtypes wider than the steps ask for, and matmuls that take several passes."""

from collections import defaultdict
from collections.abc import Iterator

from ...basics.dtypes import BITS
from ...basics.shapes import Array
from ...model import Hardware
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..op_cost import dot_time_ns, load_of
from ..sources import Access, Buffer, Dot, Op, OpKind


def wide_dtypes(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    accesses = case.needed_accesses(ops)
    wanted = _narrower_in_steps(case)
    for op, its_accesses in accesses.items():
        wide = [
            access
            for access in its_accesses
            if access.buffer in wanted and not _is_a_copy(access.buffer)
        ]
        factors = {access: BITS[wanted[access.buffer]] / access.array.bits for access in wide}
        gains = {dot: _gain_at_steps_dtype(case, hardware, dot) for dot in op.dots}
        slow_dots = [dot for dot, gain in gains.items() if gain > 1]
        if wide or slow_dots:
            yield _wide(case, hardware, op, gains, factors, wanted)
        intended = [
            dot for dot in op.dots if gains[dot] == 1 and _extra_passes(case, hardware, dot) > 1
        ]
        if intended:
            passes = {dot: _extra_passes(case, hardware, dot) for dot in intended}
            facts: Facts = {
                "precision": intended[0].precision,
                "passes": modelled(passes[intended[0]]),
            }
            yield CandidateFinding(
                "multi-pass-f32", [op], facts, mxu_factor=_factor(op, hardware, passes)
            )


def _is_a_copy(buffer: Buffer) -> bool:
    """The op that makes it is blamed already."""
    return buffer.producer is not None and buffer.producer.kind is OpKind.MOVEMENT


def _factor(op: Op, hardware: Hardware, gains: dict[Dot, float]) -> float:
    times_ns = {dot: dot_time_ns(dot, hardware) for dot in op.dots}
    after_ns = sum(time_ns / gains.get(dot, 1) for dot, time_ns in times_ns.items())
    return after_ns / sum(times_ns.values()) if after_ns else 1


def _gain_at_steps_dtype(case: Case, hardware: Hardware, dot: Dot) -> float:
    """How many times faster the MXU would be, where the step asks for less than f32."""
    if (index := case.matching.step_of_dot.get(dot)) is None or not dot.k:
        return 1
    dtypes = case.step(index).operand_dtypes
    if any(BITS[dtype] > 16 for dtype in dtypes):
        return 1
    return max(
        1, hardware.mxu_flops_per_s(dtypes) / hardware.mxu_flops_per_s(dot.dtypes, dot.precision)
    )


def _extra_passes(case: Case, hardware: Hardware, dot: Dot) -> float:
    index = case.matching.step_of_dot.get(dot)
    declared = "default" if index is None else case.step(index).precision
    return hardware.passes(dot.dtypes, dot.precision) / hardware.passes(dot.dtypes, declared)


def _narrower_in_steps(case: Case) -> dict[Buffer, str]:
    """Buffers in HBM that are wider than their tensor in the steps, with that tensor's dtype.

    Among tensors of one size and role the widest are paired first, so a doubt never raises this.
    """
    alike: dict[tuple[tuple[int, ...], str], list[Buffer]] = defaultdict(list)
    for buffer in (b for b in case.program.buffers if (b.reads or b.writes) and b.array.bits):
        role = "input" if buffer.is_input else "output" if buffer.is_output else "any"
        alike[buffer.array.dims, role].append(buffer)
    narrower: dict[Buffer, str] = {}
    for (dims, role), buffers in alike.items():
        dtypes = [
            value.tensor.dtype
            for value in case.values_by_array.wholes_of(Array("", dims), case.shards)
            if role in ("any", "input" if value.producer is None else "output")
            if role != "output" or not value.is_intermediate
        ]
        dtypes.sort(key=lambda dtype: -BITS[dtype])
        buffers.sort(key=lambda buffer: -buffer.array.bits)
        if role == "any" or len(buffers) != len(dtypes):
            dtypes = dtypes[:1] * len(buffers)
        for buffer, dtype in zip(buffers, dtypes, strict=False):
            if buffer.array.bits > BITS[dtype]:
                narrower[buffer] = dtype
    return narrower


def _wide(
    case: Case,
    hardware: Hardware,
    op: Op,
    gains: dict[Dot, float],
    factors: dict[Access, float],
    wanted: dict[Buffer, str],
) -> CandidateFinding:
    needed_bytes = op.scaled_hbm_bytes(factors)
    mxu_factor = _factor(op, hardware, gains)
    passes = 1 / mxu_factor
    slowest = max(gains, key=gains.__getitem__, default=None)
    if slowest and gains[slowest] > 1:
        level = "" if slowest.precision == "default" else f" at {slowest.precision} precision"
        found = "×".join(slowest.dtypes) + level
        asked = max(
            case.step(case.matching.step_of_dot[slowest]).operand_dtypes, key=BITS.__getitem__
        )
    else:
        largest = max(factors, key=lambda access: access.hbm_bytes)
        found, asked = largest.array.dtype, wanted[largest.buffer]
        # A matmul reads its operands tile by tile, several times, which its HLO does not show.
        # Where wide ones make it slower than a healthy matmul, they are taken to be the reason.
        load, slack = load_of(op, hardware), hardware.estimator_slack
        if op.dots and not op.kernel and slack and op.hbm_bytes and case.op_times_ns.get(op):
            healthy = slack.mxu * load.mxu_ns / case.op_times_ns[op]
            mxu_factor = min(1, max(healthy, needed_bytes / op.hbm_bytes))
    tensors = [access.buffer.label for access in factors] or [b.label for b in op.inputs[:2]]
    facts: Facts = {
        "found": found,
        "wanted": asked,
        "tensor": ", ".join(dict.fromkeys(label.partition(" ")[0] for label in tensors[:3])),
        "moved": compiled(op.hbm_bytes, "bytes"),
        "needed": modelled(needed_bytes, "bytes"),
        "passes": modelled(passes, "ratio"),
    }
    rule = "slow-mxu-dtype" if passes > 1 else "wide-dtype"
    return CandidateFinding(
        rule, [op], facts, tensors, mxu_factor=mxu_factor, traffic_factors=factors, goes_first=True
    )
