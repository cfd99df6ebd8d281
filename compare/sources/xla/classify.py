"""What kind of op an instruction is, and what a collective sends."""

from functools import lru_cache
from typing import Any

from ....model.costs import Family
from ....model.costs.collectives import collective
from ..program import Op, OpKind
from .calls import PALLAS_TARGETS
from .fusion import COLLECTIVES, FILLS, MOVES, Contents
from .graph import Node

_ASYNC_START, _ASYNC_DONE = "AsyncCollectiveStart", "AsyncCollectiveDone"
_REDUCTIONS = {"reduce", "reduce-window", "select-and-scatter"}


@lru_cache(maxsize=1 << 10)
def collective_of(name: str) -> str | None:
    """The kind that an opcode or a timeline's category begins with."""
    return next((kind for kind in COLLECTIVES if name.startswith(kind)), None)


def _family_of(opcodes: set[str]) -> Family:
    if opcodes & {"gather", "scatter"}:
        return Family.EMBEDDING
    if opcodes & _REDUCTIONS:
        if {"exponential", "divide"} <= opcodes:
            return Family.SOFTMAX
        return Family.NORM if "rsqrt" in opcodes else Family.REDUCTION
    if opcodes and opcodes <= FILLS:
        return Family.FILL
    return Family.COPY if opcodes and opcodes <= MOVES | FILLS else Family.ELEMENTWISE


def classify_unseen_fusion(op: Op, stated: dict[str, Any]) -> None:
    """From the timeline's category and FLOPs, where the fusion's contents were not kept."""
    category = stated.get("category") or ""
    sizes = {buffer.array.elements for buffer in op.inputs + op.outputs}
    if kind := collective_of(category):
        op.kind, op.family, op.collective = OpKind.COLLECTIVE, Family.COLLECTIVE, kind
    elif "convolution" in category:
        is_convolution = (op.scope or "").endswith("conv_general_dilated")
        op.kind, op.family = OpKind.MATMUL, Family.CONVOLUTION if is_convolution else Family.MATMUL
    elif stated.get("flops") == 0 and len(op.inputs) == len(sizes) == 1:
        op.kind, op.family, op.opcodes = OpKind.MOVEMENT, Family.COPY, {"copy"}
    else:
        op.kind, op.sizes = OpKind.VECTOR, sizes
        # XLA names a fusion after its last instructions, and JAX a scope after its primitive.
        words = {*op.name.partition(".")[0].split("_"), (op.scope or "").rpartition("/")[2]}
        op.family = _family_of(words)


class Classifier:
    """Sees ops in running order, since one collective may be spread over several fusions."""

    def __init__(self, devices: int | None) -> None:
        self._devices = devices
        self._fused_starts: dict[str, Op] = {}

    def describe(self, op: Op, contents: Contents, node: Node) -> None:
        op.scopes |= contents.scopes
        op.scope = op.scope or next((dot.scope for dot in contents.dots), None)
        op.source_line = op.source_line or contents.source_line
        op.opcodes, op.sizes, op.dots = contents.opcodes, contents.sizes, contents.dots
        op.vpu_flops = contents.vpu_flops * op.runs
        op.extra_vpu_slots = contents.extra_vpu_slots * op.runs
        for dot in op.dots:
            dot.flops *= op.runs
        op.operator = node.attributes.get("custom_call_target", contents.library_call)
        if contents.works:
            main = max(contents.works, key=lambda work: sum(dot.flops for dot in work.dots))
            op.family, op.attention, op.least_share = main.family, main.attention, main.least_share
            op.exact = main.least_share == 1
        if (op.operator or "").startswith(PALLAS_TARGETS) or op.attention:
            op.kind = OpKind.KERNEL
        elif op.dots:
            op.kind = OpKind.MATMUL
        elif contents.collectives:
            op.kind, op.family = OpKind.COLLECTIVE, Family.COLLECTIVE
            op.collective = collective_of(contents.collectives[0][0].opcode)
            self._add_link_bytes(op, contents)
        elif node.opcode == "custom-call" and not contents.works:
            op.kind = OpKind.KERNEL
        else:
            op.family = op.family or _family_of(op.opcodes)
            if op.opcodes:
                moves = op.opcodes <= MOVES or (op.operator and op.family is Family.COPY)
                op.kind = OpKind.MOVEMENT if moves else OpKind.VECTOR

    def _add_link_bytes(self, op: Op, contents: Contents) -> None:
        key = contents.collectives[0][0].array.label
        if _ASYNC_START in op.opcodes:
            self._fused_starts[key] = op
        if _ASYNC_DONE in op.opcodes:
            op.started_at = self._fused_starts.pop(key, None)
        elif key in self._fused_starts:
            return  # a stage of one that is in flight
        for node, operands in contents.collectives:
            size = op.group_size = node.attributes.get("group_size") or self._devices or 1
            result_bytes = sum(buffer.array.padded_bytes for buffer in op.outputs)
            operand_bytes = sum(array.padded_bytes for array in operands)
            kind = (collective_of(node.opcode) or "").removeprefix("ragged-")
            if kind == "all-reduce" and result_bytes * size < 1.5 * operand_bytes:
                kind = "reduce-scatter"  # fused with the slice that follows it
            op.link_bytes += collective(kind, operand_bytes, size).link_bytes * op.runs
