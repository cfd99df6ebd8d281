"""Attention whose scores go through HBM, found by its shapes in any program."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...basics.dtypes import BITS
from ...model import Hardware
from ...model.attainable import attainable_ns
from ...model.costs import Attention, Family
from ...model.costs.formulas import BACKWARD_MATMULS, FORWARD_MATMULS, visible_share
from ..case import CandidateFinding, Case, Facts, compiled, modelled
from ..sources import Buffer, Dot, Op


@dataclass
class _Scores:
    """The score arrays of one size, in all layers and passes, and the ops that touch them."""

    dot: Dot
    makers: list[Op] = field(default_factory=list[Op])
    ops: dict[Op, None] = field(default_factory=dict[Op, None])
    buffers: dict[Buffer, None] = field(default_factory=dict[Buffer, None])


def unfused_attention(case: Case, hardware: Hardware, ops: list[Op]) -> Iterator[CandidateFinding]:
    widest = case.rules["unfused-attention"].thresholds["max_head_dim"]
    alike: dict[tuple[int, ...], _Scores] = {}
    for op in (op for op in case.program.ops if op.runs and not op.attention and not op.kernel):
        for dot in (dot for dot in op.dots if 0 < dot.k <= widest):
            if _sized(op.outputs, elements := dot.batch * dot.m * dot.n):
                alike.setdefault((elements, dot.k), _Scores(dot)).makers.append(op)
    readers: dict[Buffer, list[Op]] = defaultdict(list)
    for op in case.program.ops if alike else ():
        for buffer in op.inputs:
            readers[buffer].append(op)
    for (elements, _), scores in alike.items():
        _follow(scores, elements, readers)
        if _is_attention(scores):
            yield _candidate(case, hardware, scores)


def _sized(buffers: list[Buffer], elements: int) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.array.elements == elements]


def _follow(scores: _Scores, elements: int, readers: dict[Buffer, list[Op]]) -> None:
    waiting = list(scores.makers)
    while waiting:
        if (op := waiting.pop()) not in scores.ops:
            scores.ops[op] = None
            for buffer in _sized(op.outputs, elements):
                scores.buffers[buffer] = None
                waiting += readers[buffer]


def _is_attention(scores: _Scores) -> bool:
    """A classifier has a softmax after a matmul too, but only its gradient meets a second one."""
    has_softmax = any(
        op.family is Family.SOFTMAX or "exponential" in op.opcodes or "softmax" in op.name.lower()
        for op in scores.ops
    )
    mixes = (op for op in scores.ops.keys() - scores.makers if op.phase != "backward")
    is_mixed = any(dot.batch == scores.dot.batch for op in mixes for dot in op.dots)
    return has_softmax and is_mixed and any(buffer.writes for buffer in scores.buffers)


def _is_causal(case: Case, scores: _Scores) -> bool:
    """A triangle is built from indices, or by triu or tril."""
    return scores.dot.m == scores.dot.n and any(
        {"iota", "compare"} <= op.opcodes or op.opcode.rstrip("_") in ("triu", "tril")
        for op in case.program.ops
        if any(buffer.array.dims[-2:] == (scores.dot.m,) * 2 for buffer in op.outputs)
    )


def _candidate(case: Case, hardware: Hardware, scores: _Scores) -> CandidateFinding:
    dot, is_causal = scores.dot, _is_causal(case, scores)
    dtype = min(dot.dtypes, key=BITS.__getitem__, default="bf16")
    share = visible_share(dot.m, dot.n, after=0) if is_causal else 1
    qkv_and_out_bytes = 2 * dot.batch * (dot.m + dot.n) * dot.k * BITS[dtype] / 8
    after_ns = needed_bytes = 0.0
    # The backward pass makes one such array too: the scores' gradient.
    for op in (op for op in scores.makers if op.phase != "recompute"):
        matmuls = BACKWARD_MATMULS if op.phase == "backward" else FORWARD_MATMULS
        sizes = 1, dot.batch, dot.batch, dot.m, dot.n, dot.k, dot.k
        its_bytes = qkv_and_out_bytes * matmuls / FORWARD_MATMULS
        attention = Attention(*sizes, dtype, share, matmuls)
        after_ns += op.runs * attainable_ns(hardware, attention=attention, hbm_bytes=its_bytes)
        needed_bytes += op.runs * its_bytes
    ops = sorted(scores.ops, key=case.positions.__getitem__)
    first = next(iter(_sized(ops[0].outputs, dot.batch * dot.m * dot.n)))
    facts: Facts = {
        "tensor": first.array.label,
        "count": len(ops),
        "time": case.time_of(*ops),
        "moved": compiled(sum(op.hbm_bytes for op in ops), "bytes"),
        "needed": modelled(needed_bytes, "bytes"),
        "after": modelled(after_ns, "ns"),
        "causal": ", is_causal=True" * is_causal,
    }
    found = CandidateFinding(
        "unfused-attention", ops, facts, [first.label], after_ns=after_ns, site="attention"
    )
    found.action["is_causal"] = is_causal
    return found
