"""PyTorch's matmuls, convolutions and fused attention."""

import math
from collections.abc import Sequence
from itertools import combinations, dropwhile
from typing import Any

from ...basics.shapes import Array
from . import formulas
from .pytorch_arguments import at, into, listed, moving, per_axis, tensor, told_by_kernels, value
from .work import Attention, Call, Dot, Family, Traffic, Work


def _precision(call: Call, operand: Array) -> str:
    is_f32 = operand.dtype == "f32"
    return told_by_kernels("precision", call.attributes["kernels"]) if is_f32 else "default"


def _dot(call: Call, left: Array, right: Array, *sizes: int) -> Dot:
    batch, m, n, k = sizes
    return formulas.matmul(batch, m, n, k, (left.dtype, right.dtype), _precision(call, left))


def matmul(call: Call) -> Work | None:
    """The two operands are at position `left` and after it. Either may be a vector."""
    first = call.attributes.get("left", 0)
    left, right = at(call, first), at(call, first + 1)
    *batch, m, k = (1, *left.dims) if len(left.dims) == 1 else left.dims
    *_, inner, n = (*right.dims, 1) if len(right.dims) == 1 else right.dims
    if k != inner:
        return None
    work = Work(Family.MATMUL, [_dot(call, left, right, math.prod(batch), m, n, k)])
    kept = () if "::addbmm" in call.name else batch
    result = tensor(call.attributes.get("dtype", left.dtype), (*kept, m, n))
    if "out" in call.attributes:
        return moving(work, call, [at(call, call.attributes["out"])], {call.attributes["out"]: 0})
    return into(work, call, result, call.attributes.get("operands", first + 2))


def packed_matmul(call: Call) -> Work:
    """The weights hold several values in an element, so their count follows from their bits."""
    left, weights = at(call, 0), at(call, 1)
    m, k = left.dims
    n = weights.logical_bytes * 8 // call.attributes["bits"] // k
    work = Work(Family.MATMUL, [_dot(call, left, left, 1, m, n, k)])
    return moving(work, call, [tensor(left.dtype, (m, n))])


def grouped_matmul(call: Call) -> Work | None:
    """Offsets split one axis of each operand that has no axis of groups: each row meets one."""
    left, right = at(call, 0), at(call, 1)
    if len(left.dims) == len(right.dims) == 3:
        return matmul(call)
    (m, k), n = left.dims[-2:], right.dims[-1]
    dims, shares = (m, n), {}
    if len(left.dims) == len(right.dims):
        dims = (next(a.elements for a in call.inputs[2:] if a.dtype == "s32"), m, n)
    elif len(right.dims) == 3:
        shares = {1: min(m / right.dims[0], 1)}
    work = Work(Family.MATMUL, [_dot(call, left, right, 1, m, n, k)])
    return moving(work, call, [tensor(call.attributes.get("dtype", left.dtype), dims)], shares)


def template_matmul(call: Call) -> Work | None:
    """Inductor gives its buffers in any view, so the sizes are found from which three fit."""
    result = call.inputs[-1]
    for left, right in combinations([a for a in call.inputs[:-1] if len(a.dims) > 1], 2):
        batch = math.prod(right.dims[:-2])
        for k in (k for k in right.dims[-2:] if k in left.dims and left.elements % batch == 0):
            m, n = left.elements // batch // k, right.elements // batch // k
            if batch * m * n == result.elements:
                work = Work(Family.MATMUL, [_dot(call, left, right, batch, m, n, k)])
                return moving(work, call, [result], {call.attributes["positions"][-1]: 0})
    return None


def recurrent(call: Call) -> Work:
    """Each position of the input meets each matrix of the weights, `passes` times."""
    source, matrices = at(call, 0), [a for a in listed(call, 1) if len(a.dims) == 2]
    rows = source.elements // source.dims[-1]
    dots = [
        _dot(call, source, source, 1, rows, *matrix.dims)
        for matrix in matrices * call.attributes.get("passes", 1)
    ]
    hidden = tensor(source.dtype, (*source.dims[:-1], matrices[-1].dims[-1]))
    # The flat buffer at position 3 holds the same weights again.
    return moving(Work(Family.MATMUL, dots), call, [hidden], {3: 0})


def _convolved(call: Call, source: Array, weight: Sequence[int], result: Sequence[int]) -> Dot:
    """A transposed convolution is given with its two sides exchanged."""
    features, per_group, *taps = weight
    positions = math.prod(result) // features
    in_features = source.dims[-len(taps) - 1]
    dtypes = source.dtype, source.dtype
    sizes = positions, in_features, features, math.prod(taps), in_features // per_group
    return formulas.convolution(*sizes, dtypes, _precision(call, source))


def convolution(call: Call) -> Work:
    """From position `stride` on: that, padding, dilation, transposed, output padding, groups."""
    source, weight = at(call, 0), at(call, 1)
    batch, _, *extents = source.dims
    features, per_group, *taps = weight.dims
    first = call.attributes.get("stride", 3)
    is_transposed = value(call, first + 3) is True
    if value(call, first) is None:
        taken = (a.dims for a in call.attributes["following"] if len(a.dims) == len(source.dims))
        dims = next(iter([dims for dims in taken if dims[:2] == (batch, features)]), ())
    else:
        stated = (per_axis(value(call, first + after) or 0, len(taps)) for after in (0, 1, 2, 4))
        axes = list(zip(extents, taps, *stated, strict=True))
        if is_transposed:
            sizes = [(n - 1) * s - 2 * p + d * (t - 1) + more + 1 for n, t, s, p, d, more in axes]
            dims = (batch, per_group * value(call, 8), *sizes)
        else:
            sizes = [(n + 2 * p - d * (t - 1) - 1) // s + 1 for n, t, s, p, d, _ in axes]
            dims = (batch, features, *sizes)
    if not dims:
        raise LookupError("nothing states the stride or the result")
    result = tensor(source.dtype, dims)
    wide, narrow = (result, source) if is_transposed else (source, result)
    work = Work(Family.CONVOLUTION, [_convolved(call, wide, weight.dims, narrow.dims)])
    return moving(work, call, [result])


def template_convolution(call: Call) -> Work | None:
    source, weight, result = call.inputs[0], call.inputs[1], call.inputs[-1]
    if len(weight.dims) < 3:
        return None  # a 1 × 1 convolution that became a matmul
    work = Work(Family.CONVOLUTION, [_convolved(call, source, weight.dims, result.dims)])
    return moving(work, call, [result], {call.attributes["positions"][-1]: 0})


def convolution_backward(call: Call) -> Work:
    """Gradient, input, weight; `transposed` is at 7, and the gradients that are wanted at 10."""
    gradient, source, weight = at(call, 0), at(call, 1), at(call, 2)
    wide, narrow = (gradient, source) if value(call, 7) else (source, gradient)
    for_input, for_weight, *_ = value(call, 10) or (True, True)
    results = [source] * for_input + [weight] * for_weight
    dots = [_convolved(call, wide, weight.dims, narrow.dims) for _ in results]
    work = Work(Family.CONVOLUTION, dots, least_share=1 if value(call, 10) else 0.5)
    return moving(work, call, results, {1: for_weight, 2: for_input})


def convolution_gradient(call: Call) -> Work:
    """Until 2021 each gradient had an operator, whose sizes are those of what is added to it next.

    The first argument is the result's shape, which the trace does not record.
    """
    gradient, other = at(call, 1), at(call, 2)
    channels = gradient.dims[1], other.dims[1]
    if call.attributes["of"] == "input":
        taps, ends = other.dims[2:], (gradient.dims[0], other.dims[1])
    else:
        taps, ends = None, channels
    nearby = [a for a in call.attributes["following"] if len(a.dims) == len(other.dims)]
    result = [array for array in nearby if array.dims[:2] == ends][0]  # noqa: RUF015
    source = other if taps is None else result
    weight = (*channels, *(taps or result.dims[2:]))
    work = Work(Family.CONVOLUTION, [_convolved(call, source, weight, gradient.dims)])
    return moving(work, call, [result])


def attention(call: Call) -> Work:
    """Q, K and V are the first tensors, after the gradient in a `backward` call.

    Their `layout` is bhsd or bshd. With three axes they hold sequences of unknown lengths.
    """
    is_backward = call.attributes.get("backward", False)
    query, key, values = call.inputs[is_backward : is_backward + 3]
    is_ragged = len(query.dims) == 3
    batch, queries, heads = _axes(query, call.attributes["layout"])
    _, keys, kv_heads = _axes(key, call.attributes["layout"])
    least_share = 1.0
    if is_ragged:
        # The most work is in sequences of the longest length, and the least in equal ones.
        sequences = next(iter([a.elements - 1 for a in call.inputs if a.dtype == "s32"]), 1)
        lengths = [each for each in _scalars(call) if type(each) is int and each > 0]
        longest, keys = (lengths[0], min(lengths[1], keys)) if lengths else (queries, keys)
        least_share = min(key.dims[0] / sequences / keys, 1)
        batch, queries = max(queries // longest, 1), min(longest, queries)
    visible = _visible_share(call, queries, keys)
    if visible is None:
        least_share *= formulas.visible_share(queries, keys, after=0, offset=max(keys - queries, 0))
    if is_ragged:
        visible = (visible or 1) * query.dims[0] / (batch * queries)
    matmuls = formulas.BACKWARD_MATMULS if is_backward else formulas.FORWARD_MATMULS
    sizes = batch, heads, kv_heads, queries, keys, query.dims[-1], values.dims[-1]
    work = formulas.attention(Attention(*sizes, query.dtype, visible or 1, matmuls))
    work.least_share = least_share
    result = tensor(query.dtype, (*query.dims[:-1], values.dims[-1]))
    unread = dict.fromkeys(call.attributes.get("unread", ()), 0)
    moving(work, call, [query, key, values] if is_backward else [result], unread)
    return work


def _axes(array: Array, layout: str) -> tuple[int, int, int]:
    """The batch, the length and the heads."""
    batch, second, third, _ = (1, *array.dims) if len(array.dims) == 3 else array.dims
    return (batch, third, second) if layout == "bhsd" else (batch, second, third)


def _scalars(call: Call) -> list[Any]:
    stated: list[Any] = [each for _, each in sorted(call.attributes["values"].items())]
    return [each for each in stated if isinstance(each, int | float)]


def _visible_share(call: Call, queries: int, keys: int) -> float | None:
    """In every version, the mask is the first whole number or truth value after the dropout."""
    after_dropout = dropwhile(lambda each: not isinstance(each, float), _scalars(call))
    flags = [each for each in after_dropout if not isinstance(each, float)]
    if not flags:
        return None
    window = (
        [each for each in flags[1:] if type(each) is int] if "window" in call.attributes else []
    )
    before, after = (None if size < 0 else size for size in [*window, -1, -1][:2])
    # FlashAttention puts the last query at the last key, and PyTorch the first at the first.
    offset = keys - queries if call.attributes["layout"] == "bshd" else 0
    after = 0 if flags[0] else after
    return formulas.visible_share(queries, keys, before=before, after=after, offset=offset)


def template_attention(call: Call) -> Work:
    """FlexAttention's mask is data. At the least, each query sees one block of keys."""
    query, key, values = listed(call, 0, 1, 2)
    batch, heads, queries, head_dim = query.dims
    is_backward = "backward" in call.name
    matmuls = formulas.BACKWARD_MATMULS if is_backward else formulas.FORWARD_MATMULS
    sizes = batch, heads, key.dims[1], queries, key.dims[2], head_dim, values.dims[-1]
    work = formulas.attention(Attention(*sizes, query.dtype, 1, matmuls))
    work.least_share = min(call.attributes["block"] / key.dims[2], 1)
    work.reads = [Traffic(array) for array in call.inputs[:-1]]
    work.writes = [Traffic(call.inputs[-1])]
    return work
