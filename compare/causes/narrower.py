"""With no steps to say what is wanted: what less precision would gain, offered as a choice."""

from collections.abc import Iterator
from dataclasses import replace

from ...model import Hardware
from ...model.attainable import attainable_ns
from ...model.costs import Family
from ...texts import text
from ..case import CandidateFinding, Case, Facts, modelled
from ..op_cost import attainable_op_ns
from ..sources import Access, Dot, Op
from .alignment import misaligned_in_one_pass, odd_size


def precision_choices(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    """Two rungs: one pass in place of several, and then bf16 in place of f32."""
    one_pass_ns = {
        op: attainable_op_ns(op, hardware, [replace(d, precision="default") for d in op.dots])
        for op in ops
        if any(hardware.passes(dot.dtypes, dot.precision) > 1 for dot in op.dots)
    }
    odd_ns = {
        op: min(max(one_pass_ns[op], _in_a_slow_kernel_ns(case, op, hardware)), time_ns)
        for op in one_pass_ns
        if _gets_a_slow_kernel(case, op, hardware, "f32") and (time_ns := case.op_times_ns.get(op))
    }
    one_pass_ns |= odd_ns
    if one_pass_ns:
        yield _as_a_choice(case, _one_pass(case, one_pass_ns))
        yield from (_as_a_choice(case, each) for each in misaligned_in_one_pass(hardware, odd_ns))
    if found := _bf16(case, hardware, ops, one_pass_ns):
        yield _as_a_choice(case, found)


def _one_pass(case: Case, one_pass_ns: dict[Op, float]) -> CandidateFinding:
    slow, after_ns = list(one_pass_ns), sum(one_pass_ns.values())
    facts = _facts(case, slow, after_ns) | {"precision": slow[0].dots[0].precision}
    site = text("f32-matmuls.site")
    return CandidateFinding(
        "full-f32-matmuls", slow, facts, after_ns=after_ns, after_by_op_ns=one_pass_ns, site=site
    )


def _bf16(
    case: Case, hardware: Hardware, ops: list[Op], one_pass_ns: dict[Op, float]
) -> CandidateFinding | None:
    """What it gains beyond one pass, where that is worth saying."""
    wide = [op for op in ops if any(map(_is_f32, op.dots))]
    if not wide:
        return None
    before_ns = {op: one_pass_ns.get(op, case.op_times_ns.get(op, 0)) for op in wide}
    after_ns = {op: _in_bf16_ns(case, op, hardware) for op in wide}
    # A user's kernel that is slow for other reasons stays as slow for its work.
    for op in (op for op in wide if op.is_users_kernel and op not in one_pass_ns):
        after_ns[op] *= max(before_ns[op] / case.attainable_ns[op], 1)
    most = case.rules["f32-matmuls"].thresholds["max_convolution_speedup"]
    for op in (op for op in wide if op.family is Family.CONVOLUTION):
        after_ns[op] = max(after_ns[op], before_ns[op] / most)
    for op in (op for op in wide if _gets_a_slow_kernel(case, op, hardware, "bf16")):
        after_ns[op] = before_ns[op]
    casts_ns = 0.0
    # Where most matmuls are narrow already, the f32 around them is sums and losses, and is meant.
    if 2 * sum(op.mxu_flops for op in wide) > sum(op.mxu_flops for op in ops):
        for op in (op for op in ops if not op.dots and op.hbm_bytes and _holds_activations(op)):
            if not case.program.is_xla and _autocast_keeps_f32(op):
                casts_ns += _casts_ns(op, hardware)
            else:
                before_ns[op] = case.op_times_ns.get(op, 0)
                after_ns[op] = before_ns[op] * _narrowed_bytes(case, op) / op.hbm_bytes
    gains_ns = {op: max(before_ns[op] - after_ns[op], 0) for op in before_ns}
    gain_ns = sum(gains_ns.values())
    facts = _facts(case, wide, sum(after_ns[op] for op in wide))
    facts["others"] = modelled(gain_ns - sum(gains_ns[op] for op in wide), "ns")
    limits = case.rules["severity"].thresholds
    if casts_ns > limits["min_share"] * case.time_ns:
        facts["casts"] = modelled(casts_ns, "ns")
    gain_ns -= casts_ns
    gaining = [op for op in gains_ns if gains_ns[op]]
    site = text("f32-matmuls.site")
    found = CandidateFinding(
        "f32-matmuls", gaining, facts, [], "medium", saves_ns=gain_ns, site=site, in_ledger=False
    )
    besides = "activations" if len(before_ns) > len(wide) else "overlaps"
    found.remark = f"f32-matmuls.{'casts' if 'casts' in facts else besides}"
    return found if gain_ns > limits["low_share"] * case.time_ns else None


def _as_a_choice(case: Case, found: CandidateFinding) -> CandidateFinding:
    """Whoever times one f32 kernel has chosen its dtype. A model is often f32 by default."""
    found.max_severity = "high" if case.is_whole_model else "low"
    return found


def _facts(case: Case, matmuls: list[Op], after_ns: float) -> Facts:
    count = round(sum(op.runs for op in matmuls))
    return {"count": count, "time": case.time_of(*matmuls), "after": modelled(after_ns, "ns")}


def _is_f32(dot: Dot) -> bool:
    return set(dot.dtypes) == {"f32"}


def _in_bf16_ns(case: Case, op: Op, hardware: Hardware) -> float:
    dots = [replace(d, dtypes=("bf16",), precision="default") if _is_f32(d) else d for d in op.dots]
    return attainable_op_ns(op, hardware, dots, _narrowed_bytes(case, op))


def _gets_a_slow_kernel(case: Case, op: Op, hardware: Hardware, dtype: str) -> bool:
    """XLA pads an odd size instead."""
    is_cublas = op.family is Family.MATMUL and not case.program.is_xla
    return is_cublas and odd_size(hardware, op, dtype) is not None


def _in_a_slow_kernel_ns(case: Case, op: Op, hardware: Hardware) -> float:
    """The slowdown is of bf16. On an H100, such kernels took as long in TF32."""
    return _in_bf16_ns(case, op, hardware) * hardware.rates.alignment.slowdown


def _holds_activations(op: Op) -> bool:
    """Master weights, the optimizer's state and the loss stay in f32 under mixed precision."""
    return op.family not in (Family.OPTIMIZER, Family.LOSS) and op.phase != "other"


def _autocast_keeps_f32(op: Op) -> bool:
    """As PyTorch's reference for torch.amp lists them."""
    is_batch_norm = "batch_norm" in (op.operator or "")
    return op.family in (Family.SOFTMAX, Family.NORM) and not is_batch_norm


def _casts_ns(op: Op, hardware: Hardware) -> float:
    """Of its operand to f32, and of its result back. Each moves 4 + 2 bytes for every 4."""
    sizes = (buffer.array.logical_bytes for buffer in op.inputs if buffer.array.dtype == "f32")
    return 2 * op.runs * attainable_ns(hardware, hbm_bytes=1.5 * max(sizes, default=0))


def _narrowed_bytes(case: Case, op: Op) -> float:
    def narrows(access: Access) -> bool:
        is_state = case.program.is_xla and (access.buffer.is_input or access.buffer.is_output)
        return access.array.dtype == "f32" and bool(op.dots or not is_state)

    return op.scaled_hbm_bytes({access: 0.5 for access in op.accesses if narrows(access)})
