"""The matmul inside a `dot` or a `convolution`, which is how a TPU writes a dot."""

import math
from functools import cache

from ....basics.shapes import Array
from ....model.costs import Dot
from .graph import Node

_MAX_PAIRS_WALKED = 100_000


def dot_of(node: Node, lhs: Array, rhs: Array) -> Dot:
    dot = _convolution(node, lhs, rhs) if node.opcode == "convolution" else _dot(node, lhs, rhs)
    dot.dtypes = (lhs.dtype, rhs.dtype)
    dot.precision = node.attributes.get("precision", "default")
    return dot


def _dot(node: Node, lhs: Array, rhs: Array) -> Dot:
    k, batch = (
        math.prod(lhs.dims[axis] for axis in node.attributes.get(key, ())) or 1
        for key in ("lhs_contracting_dims", "lhs_batch_dims")
    )
    m, n = lhs.elements // (k * batch), rhs.elements // (k * batch)
    return Dot(2 * node.array.elements * k, batch, m, n, k)


def _convolution(node: Node, lhs: Array, rhs: Array) -> Dot:
    """XLA hides a dot's batch and extra free dimensions in windows that hit one element each."""
    labels = node.attributes["dim_labels"].replace("->", "_").split("_")
    left, right, out = (
        dict(zip(names, array.dims, strict=True))
        for names, array in zip(labels, (lhs, rhs, node.array), strict=True)
    )
    groups: int = node.attributes.get("feature_group_count", 1)
    batch, m, n, k = groups, out["b"], out["f"] // groups, right["i"]
    products = out["b"] * out["f"] * right["i"]
    window: dict[str, list[int]] = node.attributes.get("window", {})
    for axis, taps in enumerate(window.get("size", ())):
        inputs, outputs = left[str(axis)], out[str(axis)]
        settings = (("stride", 1), ("pad", 0), ("lhs_dilate", 1), ("rhs_dilate", 1))
        geometry = [window[key][axis] if key in window else default for key, default in settings]
        pairs = _pairs_in_bounds(inputs, outputs, taps, *geometry)
        products *= pairs
        if pairs == inputs == outputs == taps:
            batch *= taps
        elif inputs == 1:
            n *= outputs
        else:
            m, k = m * outputs, k * -(-pairs // max(outputs, 1))
    return Dot(2 * products, batch, m, n, k)


@cache
def _pairs_in_bounds(
    inputs: int, outputs: int, taps: int, stride: int, pad: int, spread: int, tap_spread: int
) -> int:
    """How many (output, tap) pairs land on a real input, not on padding or a dilation's hole."""
    if inputs == outputs == taps == spread:
        return taps
    if inputs == 1 and pad == taps - 1 and outputs == taps:
        return taps
    if taps * (inputs if spread > 1 else 1) > _MAX_PAIRS_WALKED:
        return outputs * taps // spread
    pairs = 0
    for offset in (pad - tap * tap_spread for tap in range(taps)):
        if spread == 1:
            first, last = -(-offset // stride), (inputs - 1 + offset) // stride
            pairs += max(0, min(last, outputs - 1) - max(first, 0) + 1)
        else:
            places = (divmod(i * spread + offset, stride) for i in range(inputs))
            pairs += sum(rest == 0 and 0 <= output < outputs for output, rest in places)
    return pairs
