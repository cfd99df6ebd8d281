"""A matmul step that the program has too, but with another M, N or K."""

from collections import defaultdict
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

from ...model import Steps, Tensor
from ...model.op_types import CONVOLUTIONS
from ..sources import Op, Program
from .matmul_shapes import shape_of

_SIZE_OUTSIDE = ("n", "m", "k")
"""The size that the left operand, the right one and the result do not have."""


class OtherSize(NamedTuple):
    step: str
    size: str
    wanted: int
    op: str
    found: int


def other_sizes(steps: Steps, program: Program, missing: list[Tensor]) -> dict[int, OtherSize]:
    """By step. One of its three tensors is an op's, and the other two differ by one factor."""
    absent = {tensor.name for tensor in missing}
    products = _products(program) if absent else {}
    changed: dict[int, OtherSize] = {}
    for index, step in enumerate(steps.steps):
        tensors = [*step.inputs[:2], step.outputs[0]]
        is_matmul = step.on_mxu and step.op_type not in CONVOLUTIONS and len(tensors) == 3
        if not is_matmul or absent.isdisjoint(tensor.name for tensor in tensors):
            continue
        wanted = [tensor.array.elements for tensor in tensors]
        for same in (at for at, tensor in enumerate(tensors) if tensor.name not in absent):
            for found, op in products.get((same, wanted[same]), {}).items():
                factors = {Fraction(found[at], wanted[at]) for at in range(3) if at != same}
                if len(factors) > 1 or not (shape := shape_of(steps, index)):
                    continue
                size: int = getattr(shape, name := _SIZE_OUTSIDE[same])
                other = size * factors.pop()
                if other != size and any(other in buffer.array.dims for buffer in op.inputs):
                    changed[index] = OtherSize(step.name, name.upper(), size, op.name, int(other))
    return changed


def _products(program: Program) -> dict[tuple[int, int], dict[tuple[int, ...], Op]]:
    """The elements of each matmul op's largest operands and result, by place and size."""
    products: dict[tuple[int, int], dict[tuple[int, ...], Op]] = defaultdict(dict)
    for op in (op for op in program.ops if op.dots and op.outputs and not op.attention):
        operands = sorted(buffer.array.elements for buffer in op.inputs)[-2:]
        result = max(buffer.array.elements for buffer in op.outputs)
        for pair in permutations(operands, 2):
            for key in enumerate(sizes := (*pair, result)):
                products[key].setdefault(sizes, op)
    return products
