"""Pallas library kernels other than attention, from the shapes of their operands."""

import re

from . import formulas
from .products import matmul_of_shapes
from .work import Call, Family, Traffic, Work


def quantized_matmul(call: Call) -> Work | None:
    """The kernel may quantise its activations too, so it may run at the rate of 8 bits."""
    if work := matmul_of_shapes(call):
        (dot,) = work.dots
        dtype = {"f4e2m1fn": "f8e4m3fn", "s4": "s8", "u4": "s8"}.get(dot.dtypes[1], dot.dtypes[1])
        dot.dtypes = dtype, dtype
    return work


def grouped_matmul(call: Call) -> Work | None:
    """[m,k] × [groups,k,n] gives [m,n]. Its gradient [m,k] × [m,n] gives [groups,k,n]."""
    lhs, rhs = [a for a in call.inputs if len(a.dims) >= 2 and a.dtype != "s32"][:2]
    weights = rhs if len(rhs.dims) == 3 else call.outputs[0]
    groups, *sides = weights.dims
    m, k = lhs.dims if lhs.dims[1] in sides else reversed(lhs.dims)
    if len(sides) != 2 or k not in sides:
        return None
    n = weights.elements // (groups * k)
    work = Work(Family.MATMUL, [formulas.matmul(1, m, n, k, (lhs.dtype, rhs.dtype))])
    work.reads = formulas.touching(call.inputs, weights, m / groups)
    sizes = {array.elements for array in call.inputs if array.dtype == "s32"}
    if not sizes & {groups, groups + 1}:
        work.least_share = 1 / m  # it holds only some of the groups, and skips the others' rows
    return work


def fused_moe(call: Call) -> Work:
    """The weights are [experts, 2, hidden, width] and [experts, width, hidden].

    At most, every device's tokens choose this one's experts; at least, a single token does.
    """
    tokens, up, down = [array for array in call.inputs if array.dtype != "s32"][:3]
    experts, _, hidden, width = up.dims
    (top_k,) = map(int, re.findall(r"-k_(\d+)", call.name))
    devices = max(call.inputs[-1].dims[0] // experts, 1)  # its last operand has a row per expert
    rows = tokens.elements // hidden * devices * min(top_k, experts)
    dots = [
        formulas.matmul(1, rows, 2 * width, hidden, (tokens.dtype, up.dtype)),
        formulas.matmul(1, rows, hidden, width, (tokens.dtype, down.dtype)),
    ]
    reads = [Traffic(a, min(rows / experts, 1) if a in (up, down) else 1) for a in call.inputs]
    reads[-1] = Traffic(call.inputs[-1], 0)
    return Work(Family.MATMUL, dots, reads=reads, least_share=1 / rows)


def cache_update(call: Call) -> Work:
    """New rows go into a cache in place."""
    rows, cache = [array for array in call.inputs if array.dtype != "s32"][:2]
    reads = formulas.touching(call.inputs, cache, 0)
    writes = formulas.touching(call.outputs, cache, rows.elements / cache.elements)
    return Work(Family.COPY, reads=reads, writes=writes, least_share=1 / rows.dims[0])


def gather(call: Call) -> Work:
    """It reads no more of its largest operand than it writes."""
    table = max(call.inputs, key=lambda array: array.elements)
    reads = formulas.touching(call.inputs, table, call.outputs[0].elements / table.elements)
    return Work(Family.EMBEDDING, reads=reads, least_share=1 / call.outputs[0].dims[0])
