"""Ops that the math does not ask for at all: waits, collectives, copies and repeats."""

import math
from collections import defaultdict
from collections.abc import Iterator

from ...basics.shapes import Array
from ...model.op_types import is_movement
from ...texts import text
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..matching.by_dots import duplicates
from ..sources import Buffer, Op, OpKind
from ..sources.xla.fusion import RELAYOUTS
from .collectives import collectives_with_helpers, exposed_collective


def needless_ops(case: Case) -> Iterator[CandidateFinding]:
    ops = [op for op in case.program.ops if op.runs]
    users: dict[Buffer, list[Op]] = defaultdict(list)
    for op in ops:
        for buffer in op.inputs:
            users[buffer].append(op)
    collectives = collectives_with_helpers(ops)
    helpers = {helper for members in collectives.values() for helper in members}
    for op, with_helpers in collectives.items():
        yield exposed_collective(case, op, with_helpers)

    host_bytes = sum(op.link_bytes for op in ops if op.kind is OpKind.HOST_TRANSFER)
    does_math = any(op.kind.computes for op in ops)
    for op in ops:
        if op.measured_ns and (op.opcode or op.name).startswith("infeed"):
            yield CandidateFinding(
                "input-stall", [op], {"time": case.time_of(op)}, removes_ops=True
            )
        elif op.kind is OpKind.HOST_TRANSFER and not op.launches:
            yield _host_wait(case, op, host_bytes)
        elif op.kind is OpKind.TRANSFER and op.inputs:
            facts: Facts = {"time": case.time_of(op), "tensor": op.inputs[0].label}
            yield CandidateFinding("copy-wait", [op], facts, [op.inputs[0].label], removes_ops=True)
        elif (
            op.kind is OpKind.MOVEMENT
            and op not in helpers
            and does_math
            and _is_needless(case, op)
        ):
            yield _copy(case, op, users)
    yield from _rematerialized(case, ops)
    yield from _repeats(case, ops)


def _largest(buffers: list[Buffer]) -> Buffer:
    nothing = Buffer("a token", Array("token", ()), 0)
    return max(buffers, key=lambda buffer: buffer.array.logical_bytes, default=nothing)


def _host_wait(case: Case, op: Op, host_bytes: float) -> CandidateFinding:
    tensor = op.inputs[0].label
    facts: Facts = {
        "time": case.time_of(op),
        "tensor": tensor,
        "direction": text(f"host-memory-wait.{min(op.opcodes)}"),
        "moved": compiled(host_bytes, "bytes"),
        "hbm_time": modelled(case.hardware and case.hardware.hbm_time_ns(host_bytes), "ns"),
    }
    return CandidateFinding("host-memory-wait", [op], facts, [tensor], removes_ops=True)


def _is_needless(case: Case, op: Op) -> bool:
    """Slices and concatenations are usually the math itself, unless steps are there to say."""
    if any(is_movement(case.step(step).op_type) for step in case.steps_of([op])):
        return False
    if not case.program.is_xla:  # a PyTorch cast is left to the chain that it is in
        return len({(b.array.dtype, b.array.elements) for b in op.inputs + op.outputs}) == 1
    updates_in_place = "dynamic-update-slice" in op.opcodes
    return not updates_in_place and bool(op.opcodes & RELAYOUTS or case.same_inputs)


def _serves_the_compiler(case: Case, op: Op, users: dict[Buffer, list[Op]]) -> bool:
    """Within VMEM, around a kernel that XLA generated, or for a loop's state."""
    if not op.hbm_bytes and not case.ops_are_measured:
        return True
    source, result = _largest(op.inputs), _largest(op.outputs)
    before, after = source.producer, next(iter(users[result]), None)
    if before and before.kind is OpKind.MOVEMENT:
        before = _largest(before.inputs).producer
    if after and after.kind is OpKind.MOVEMENT:
        after = next(iter(users[_largest(after.outputs)]), None)
    if any(other and other.kernel and other.kernel.generated for other in (before, after)):
        return True
    keeps_order = source.array.minor_to_major == result.array.minor_to_major
    return op.opcodes == {"copy"} and (keeps_order if op.runs > 1 else source.is_loop_state)


def _in_words(op: Op) -> str:
    return text("extra-copy.the-matmul", op=op.label) if op.kind is OpKind.MATMUL else op.label


def _copy(case: Case, op: Op, users: dict[Buffer, list[Op]]) -> CandidateFinding:
    source, result = _largest(op.inputs), _largest(op.outputs)
    before, after = source.array, result.array
    facts: Facts = {
        "opcodes": ", ".join(sorted(op.opcodes)),
        "tensor": source.label_for_a_sentence if case.program.is_xla else before.label,
        "before": source.label_for_a_sentence if case.program.is_xla else before.label,
        "after": text("extra-copy.reordered") if before.label == after.label else after.label,
        "user": next(map(_in_words, users[result]), text("extra-copy.its-reader")),
        "order": ", ".join(map(str, reversed(after.minor_to_major))),
        "dtype": after.dtype,
        "moved": compiled(op.hbm_bytes, "bytes"),
        "time": case.time_of(op),
    }
    if "pad" in op.opcodes:
        fix = "fix-pad"
    elif before == after:
        fix = "fix-donate"
    elif before.dtype != after.dtype:
        fix = "fix-convert"
    else:
        reordered = before.dims == after.dims and before.minor_to_major != after.minor_to_major
        fix = "fix-layout" if reordered else "fix"
    rule = "compiler-copy" if _serves_the_compiler(case, op, users) else "extra-copy"
    confidence = "high" if case.steps else "medium"
    action = {"major_to_minor": [*reversed(after.minor_to_major)]} if fix == "fix-layout" else {}
    found = CandidateFinding(
        rule, [op], facts, [source.label], confidence, f"extra-copy.{fix}", True, action=action
    )
    found.summary = "extra-copy.summary-copy" if before == after else None
    return found


def _rematerialized(case: Case, ops: list[Op]) -> Iterator[CandidateFinding]:
    """The memory that they buy is that of the results which the backward pass reads."""
    again = [op for op in ops if op.phase == "recompute" and op.kind.computes]
    # Steps that count the second forward pass have asked for it.
    asked_flops = (case.theory.mxu_flops or 0) - sum(
        op.mxu_flops for op in ops if op.phase != "recompute"
    )
    if not again or (case.steps and asked_flops > sum(op.mxu_flops for op in again) / 2):
        return
    read_later = {b for op in ops if op.phase == "backward" for b in op.inputs}
    saved_bytes = sum(
        b.array.padded_bytes * op.runs for op in again for b in read_later & {*op.outputs}
    )
    facts: Facts = {
        "count": round(sum(op.runs for op in again)),
        "flops": compiled(sum(op.mxu_flops + op.vpu_flops for op in again), "flops"),
        "time": case.time_of(*again),
        "memory": modelled(saved_bytes or None, "bytes"),
    }
    site = text("rematerialized.site")
    found = CandidateFinding("rematerialized", again, facts, removes_ops=True, site=site)
    if saved_bytes > ((case.hardware and case.hardware.hbm_capacity_bytes) or math.inf):
        found.fix, found.max_severity = "rematerialized.fix-no-room", "low"
    yield found


def _repeats(case: Case, ops: list[Op]) -> Iterator[CandidateFinding]:
    repeated_dots = duplicates(case.program)
    first_with: dict[tuple[float, tuple[int, ...]], Op] = {}
    for op in ops:
        first = None
        if op.dots and all(dot in repeated_dots for dot in op.dots):
            first = repeated_dots[op.dots[0]]
        elif op.kind is OpKind.VECTOR and op.inputs and op.vpu_flops:
            key = op.runs, tuple(buffer.value_number for buffer in op.outputs)
            first = first_with.setdefault(key, op)
        if first and first is not op:
            facts: Facts = {
                "first": first.name,
                "flops": compiled(op.mxu_flops + op.vpu_flops, "flops"),
                "time": case.time_of(op),
            }
            tensors = [_largest(first.outputs).label]
            yield CandidateFinding("repeated-op", [op], facts, tensors, removes_ops=True)
