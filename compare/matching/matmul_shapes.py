"""The matrix product in a step, and how like it a matmul of the program is."""

from typing import NamedTuple

from ...model import Steps
from ...model.costs import matmul_flops
from ...model.flops import contraction_sizes
from ..sources import Dot
from .sizes import rounds_up

SAME_FLOPS = 0.03
"""A fusion's stated FLOPs include its epilogue."""


class MatmulShape(NamedTuple):
    m: int
    n: int
    k: int


def shape_of(steps: Steps, index: int) -> MatmulShape | None:
    """One matrix product of the step, without its batch. None where its shapes do not tell."""
    step = steps.steps[index]
    out = step.outputs[0].array
    # A formula may count less than the shapes, as for a causal mask, but not more.
    flops = steps.flops[index] // step.repeat
    sizes = [k for k in contraction_sizes(step) if matmul_flops(out.elements, k) >= flops]
    if not sizes:
        return None
    k = next((k for k in sizes if matmul_flops(out.elements, k) == flops), sizes[0])
    left, right = (tensor.array.elements for tensor in step.inputs[:2])
    m = max(out.elements * k // right, 1)
    n = right // k if k > left // m else max(out.elements * k // left, 1)  # a convolution's window
    return MatmulShape(m, max(n, 1), k)


def is_whole_product(dot: Dot, shape: MatmulShape | None) -> bool:
    return shape in ((dot.m, dot.n, dot.k), (dot.n, dot.m, dot.k))


def is_padded_product(dot: Dot, shape: MatmulShape) -> bool:
    return (dot.m * dot.n * dot.k > shape.m * shape.n * shape.k) and any(
        all(map(rounds_up, shape, sizes))
        for sizes in ((dot.m, dot.n, dot.k), (dot.n, dot.m, dot.k))
    )


def likeness_of(dot: Dot, shape: MatmulShape | None) -> int:
    """0: the dot cannot be a piece of this step. Higher: more of its sizes are the step's."""
    if shape is None or not dot.k:
        return 1
    if is_padded_product(dot, shape):
        return 3
    if dot.k > shape.k or min(dot.m, dot.n) > max(shape.m, shape.n):
        return 0
    return 1 + 2 * (dot.k == shape.k) + sum(size in shape[:2] for size in (dot.m, dot.n))
