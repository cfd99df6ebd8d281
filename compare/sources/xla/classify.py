"""What kind of op an instruction is, and what a collective sends."""

from typing import Any

from ..program import Op, OpKind
from .fusion import COLLECTIVES, MOVES, UNCOUNTED_DOTS, Contents
from .graph import Node

_ASYNC_START, _ASYNC_DONE = "AsyncCollectiveStart", "AsyncCollectiveDone"


def classify_unseen_fusion(op: Op, stated: dict[str, Any]) -> None:
    """From the timeline's category and FLOPs, where the fusion's contents were not kept."""
    category = stated.get("category") or ""
    sizes = {buffer.array.elements for buffer in op.inputs + op.outputs}
    if category.startswith(COLLECTIVES):
        op.kind = OpKind.COLLECTIVE
    elif "convolution" in category:
        op.kind = OpKind.MATMUL
    elif stated.get("flops") == 0 and len(op.inputs) == len(sizes) == 1:
        op.kind, op.opcodes = OpKind.MOVEMENT, {"copy"}
    else:
        op.kind, op.sizes = OpKind.VECTOR, sizes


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
        if op.dots:
            op.kind = OpKind.MATMUL
        elif contents.collectives:
            op.kind = OpKind.COLLECTIVE
            self._add_link_bytes(op, contents)
        elif node.opcode == "custom-call" or op.opcodes & UNCOUNTED_DOTS:
            op.kind = OpKind.KERNEL
        elif op.opcodes and op.opcodes <= MOVES:
            op.kind = OpKind.MOVEMENT
        elif op.opcodes:
            op.kind = OpKind.VECTOR

    def _add_link_bytes(self, op: Op, contents: Contents) -> None:
        """Ring algorithms: what each device sends."""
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
            scatters = result_bytes * size < 1.5 * operand_bytes
            factors = {
                "all-reduce": (1 if scatters else 2) * (size - 1) / size,
                "all-gather": size - 1,
                "reduce-scatter": (size - 1) / size,
                "all-to-all": (size - 1) / size,
            }
            factor = factors.get(node.opcode.removesuffix("-start"), 1)
            op.link_bytes += factor * operand_bytes * op.runs
