"""A step's FLOPs: from its formula, checked against what its shapes imply."""

import math
from collections import ChainMap
from dataclasses import replace

from ..basics.errors import InputError
from ..texts import text
from .costs import matmul_flops
from .costs.work import Dot
from .indexing import indexing_of
from .op_types import (
    CONVOLUTIONS,
    GROUPED_MATMULS,
    MATMULS,
    NORMALIZATIONS,
    is_elementwise,
    is_matrix_op,
    is_movement,
)
from .step_format import Step, Tensor
from .variables import evaluate, exact

MAX_FLOPS = 1 << 62

_FLOPS_PER_INPUT_ELEMENT = {"reduce": 1, **NORMALIZATIONS}


def count_flops(step: Step, place: str, shared: dict[str, float]) -> tuple[int, list[str]]:
    """The FLOPs of one repetition, and any doubt about them."""
    flops, doubts = _counted(step, place, shared)
    tensors = [*step.inputs[:2], step.outputs[0]]
    # Above two dimensions, files write windows and shared heads that no einsum would fit.
    if step.op_type in MATMULS and [len(tensor.shape) for tensor in tensors] == [2, 2, 2]:
        first, second, result = (tensor.array.label for tensor in tensors)
        if step.on_mxu and set(tensors[0].shape) & set(tensors[1].shape) and not indexing_of(step):
            doubts = [text("steps.wrong-result", first=first, second=second, result=result)]
    return flops, doubts


def _counted(step: Step, place: str, shared: dict[str, float]) -> tuple[int, list[str]]:
    implied = _implied_flops(step)
    if step.flops_formula is None:
        if not implied:
            inputs, outputs = (
                ", ".join(t.array.label for t in side) for side in (step.inputs, step.outputs)
            )
            raise InputError(
                f"{place}: flops_formula is missing, and the shapes of this {step.op_type}"
                f" do not give its FLOPs ({inputs} to {outputs})"
            )
        return implied[0], []
    own = {name: exact(value) for name, value in step.flops_vars.items()}
    variables = ChainMap(own, shared)
    value = evaluate(step.flops_formula, variables, f"{place}: flops_formula", "flops_vars")
    if not 0 <= value <= MAX_FLOPS:
        raise InputError(f"{place}: flops_formula gives {value:.3g}, outside 0 to {MAX_FLOPS:.1e}")
    flops = round(value)
    is_unclear = step.op_type in GROUPED_MATMULS and not grouped_operand(step)
    if step.op_type in CONVOLUTIONS or is_unclear or (step.op_type == "einsum" and not step.einsum):
        agrees = True  # padding, dilation and broadcast operands do not show in the shapes
    elif is_matrix_op(step.op_type):
        if step.op_type in MATMULS and len(step.inputs) >= 2 and not implied:
            first, second = (tensor.array.label for tensor in step.inputs[:2])
            return flops, [text("steps.no-contraction", first=first, second=second)]
        agrees = not implied or flops in implied or (bool(step.mask) and flops < implied[0])
    else:
        # An elementwise step may be any function, so only too few FLOPs are a mistake there.
        # The others vary a little by author: 4 or 5 for a softmax, N or N - 1 for a sum.
        ratio = flops / implied[0] if implied and implied[0] else 1
        agrees = ratio >= 1 if is_elementwise(step.op_type) else 0.5 < ratio < 4
    return flops, [] if agrees else [text("steps.flops-differ", flops=flops, implied=implied[0])]


def visible_flops(step: Step, flops: int) -> int:
    """Under the step's mask. A formula below what the shapes imply has counted the mask itself."""
    if not step.mask:
        return flops
    dense = max(flops, min(_implied_flops(step), default=0)) if step.on_mxu else flops
    return min(flops, round(dense * step.visible_share))


def grouped_operand(step: Step) -> Tensor | None:
    """Of [M,K] by [groups,K,N] to [M,N] and of its gradients, the tensor that has the groups."""
    tensors = [*step.inputs[:2], step.outputs[0]]
    ranks = [len(tensor.shape) for tensor in tensors]
    if not step.on_mxu or step.einsum or sorted(ranks) != [2, 2, 3]:
        return None
    grouped = tensors.pop(ranks.index(3))
    (rows, k), (same_rows, n) = (tensor.shape for tensor in tensors)
    if rows != same_rows or sorted(grouped.shape[1:]) != sorted((k, n)):
        return None
    return grouped if step.op_type in GROUPED_MATMULS or step.op_type == "einsum" else None


def contraction_sizes(step: Step) -> list[int]:
    """The K that a matmul's shapes allow, likeliest first. Operands may be stored transposed."""
    if not is_matrix_op(step.op_type) or len(step.inputs) < 2:
        return []
    if step.einsum and (indexing := indexing_of(step)):
        sizes = indexing.sizes(step)
        return [math.prod(sizes[label] for label in indexing.reduced)]
    left, right, out = step.inputs[0].shape, step.inputs[1].shape, step.outputs[0].shape
    if grouped := grouped_operand(step):
        rows = step.inputs[1] if grouped is step.inputs[0] else step.inputs[0]
        return [rows.shape[0] // out[0] or 1] if len(out) == 3 else [rows.shape[1]]
    if step.op_type in CONVOLUTIONS:
        # Each result sums one output feature's part of the filter: HWIO, or else OIHW.
        features = [
            n for n, its in ((right[-1:], out[-1:]), (right[:1], out[1:2])) if n and n == its
        ]
        return [math.prod(right) // count for (count,) in features]
    products = math.prod(left) * math.prod(right)
    shared = [size for size in reversed(left) if size in right]
    # |A|·|B| / |C| is K² times the batch, which A, B and C all share.
    fitting = [k for k in shared if products % (math.prod(out) * k * k) == 0]
    joint = math.isqrt(products // math.prod(out))
    several_axes = [joint] if shared and joint * joint * math.prod(out) == products else []
    # Files write a convolution as a matmul whose right operand is [height, width, in, out].
    is_filter = len(right) >= 4 and left[-1:] == right[-2:-1] and left[:-2] != right[:-2]
    window = [math.prod(right[:-1])] if is_filter else []
    return list(dict.fromkeys(fitting + several_axes + window))


def dot_of(step: Step, flops: float = 0) -> Dot:
    """Its sizes are 0 where its shapes do not show them."""
    dot = Dot(flops, dtypes=tuple(step.operand_dtypes), precision=step.precision)
    if step.op_type in CONVOLUTIONS:
        return dot
    indexing = indexing_of(step)
    if not indexing or len(indexing.inputs) < 2:
        return replace(dot, k=next(iter(contraction_sizes(step)), 0))
    sizes, result = indexing.sizes(step), set(indexing.outputs[0])
    left, right = set(indexing.inputs[0]), set(indexing.inputs[1])
    roles = (left & right & result, left - right, right - left, (left & right) - result)
    batch, m, n, k = (math.prod(sizes[label] for label in role if label) for role in roles)
    return replace(dot, batch=batch, m=m, n=n, k=k)


def _implied_flops(step: Step) -> list[int]:
    out_elements = step.outputs[0].array.elements
    if grouped := grouped_operand(step):
        rows = next(tensor for tensor in step.inputs if tensor is not grouped).shape[0]
        return [matmul_flops(rows, *grouped.shape[1:])]
    if is_matrix_op(step.op_type):
        return [matmul_flops(out_elements, k) for k in contraction_sizes(step)]
    if is_movement(step.op_type) or step.family == "collective":
        return [0]
    if is_elementwise(step.op_type):
        return [out_elements]
    if step.op_type in _FLOPS_PER_INPUT_ELEMENT and step.inputs:
        return [_FLOPS_PER_INPUT_ELEMENT[step.op_type] * step.inputs[0].array.elements]
    return []
