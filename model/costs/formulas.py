"""The arithmetic of each family of ops, from its sizes. Every source's names map onto these."""

import math
from collections.abc import Sequence

from ...basics.shapes import Array
from .work import Attention, Call, Dot, Family, Traffic, Work

FLOPS_PER_ELEMENT = {"softmax": 5, "layer_norm": 7, "rms_norm": 4}
FORWARD_MATMULS, BACKWARD_MATMULS = 2, 5
"""Of attention. The backward pass computes the scores again, and then four gradients."""


def matmul_flops(*sizes: int) -> int:
    """A multiply and an add for each point of batch × m × n × k, however those are grouped."""
    return 2 * math.prod(sizes)


def matmul(
    batch: int, m: int, n: int, k: int, dtypes: tuple[str, ...], precision: str = "default"
) -> Dot:
    return Dot(matmul_flops(batch, m, n, k), batch, m, n, k, dtypes, precision)


def convolution(
    positions: int,
    in_features: int,
    out_features: int,
    taps: int,
    groups: int,
    dtypes: tuple[str, ...],
    precision: str = "default",
) -> Dot:
    """`positions` is the batch times the output's extent. Taps on the padding count.

    The gradient of the input and that of the filter each cost as much as this forward pass.
    """
    n, k = out_features // groups, in_features // groups * taps
    return matmul(groups, positions, n, k, dtypes, precision)


def visible_share(
    queries: int, keys: int, *, before: int | None = None, after: int | None = None, offset: int = 0
) -> float:
    """The share of the scores that a band mask keeps.

    Query i stands at key i + offset, and sees so many keys `before` and `after` that one. None is
    no limit. A causal mask has `after=0`.
    """

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    def up_to(diagonal: int) -> int:
        unbounded = triangle(queries + diagonal) - triangle(diagonal)
        return unbounded - triangle(queries + diagonal - keys) + triangle(diagonal - keys)

    visible = queries * keys if after is None else up_to(offset + after)
    too_old = 0 if before is None else up_to(offset - before - 1)
    return (visible - too_old) / (queries * keys)


def attention(sizes: Attention) -> Work:
    """Half of the products run over the head's dimension, the odd one too. The rest use V's."""
    heads, dtypes = sizes.batch * sizes.heads, (sizes.dtype, sizes.dtype)
    scores = matmul(heads, sizes.queries, sizes.keys, sizes.head_dim, dtypes)
    values = matmul(heads, sizes.queries, sizes.value_dim, sizes.keys, dtypes)
    scores.flops *= sizes.visible_share * (sizes.matmuls - sizes.matmuls // 2)
    values.flops *= sizes.visible_share * (sizes.matmuls // 2)
    visible = heads * sizes.queries * sizes.keys * sizes.visible_share
    softmax_flops = visible * FLOPS_PER_ELEMENT["softmax"]
    return Work(Family.ATTENTION, [scores, values], softmax_flops, attention=sizes)


def sort(elements: int, length: int) -> Work:
    """The comparisons that sort rows of `length`, or that keep the `length` largest of each."""
    return Work(Family.SORT, vpu_flops=elements * math.log2(max(length, 2)))


def fft(elements: int, lengths: Sequence[int], *, is_real: bool) -> Work:
    """5 N log2 N, or half of that with a real side, which `elements` then counts."""
    flops = 5 * elements * math.log2(math.prod(lengths))
    return Work(Family.FFT, vpu_flops=flops / 2 if is_real else flops)


def touching(arrays: Sequence[Array], partial: Array, share: float) -> list[Traffic]:
    """Each array whole, but only `share` of any that has the shape of `partial`."""
    return [Traffic(a, min(share, 1) if a.label == partial.label else 1) for a in arrays]


def per_element(call: Call, elements: float | None = None) -> Work:
    """A table gives the `family`, and the `flops` for each element of the largest array."""
    if elements is None:
        elements = max(array.elements for array in (*call.inputs, *call.outputs))
    flops = call.attributes.get("flops", 0)
    each = FLOPS_PER_ELEMENT[flops] if isinstance(flops, str) else flops
    return Work(Family(call.attributes["family"]), vpu_flops=each * elements)
