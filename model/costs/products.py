"""Matmuls and convolutions as XLA states them: its own ops, and its calls to cuBLAS and cuDNN."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from ...basics.shapes import Array
from . import formulas
from .work import Call, Dot, Family, Traffic, Work

_MAX_PAIRS_WALKED = 100_000
_HIGHEST_ALGORITHMS = ("F32_F32_F32", "TF32_F32_X3", "_X6", "_X9")


def _extent(array: Array, axes: Sequence[int | str]) -> int:
    return math.prod(array.dims[int(axis)] for axis in axes) or 1


def _product(call: Call, k: int, batch: int, groups: int, precision: str) -> Work:
    """With `groups`, each row of the left side meets only one of the right side's matrices."""
    lhs, rhs = call.inputs[:2]
    m, n = lhs.elements // (k * batch), rhs.elements // (k * batch * groups)
    work = Work(Family.MATMUL, [formulas.matmul(batch, m, n, k, (lhs.dtype, rhs.dtype), precision)])
    if groups > max(m, 1):
        work.reads = [Traffic(array) for array in call.inputs]
        work.reads[1] = Traffic(rhs, m / groups)
    return work


def dot(call: Call) -> Work:
    """`dot`, `scaled-dot` and `ragged-dot`."""
    (lhs, rhs), stated = call.inputs[:2], call.attributes
    k, batch = (
        _extent(lhs, stated.get(f"lhs_{kind}_dims", ())) for kind in ("contracting", "batch")
    )
    groups = _extent(rhs, stated.get("rhs_group_dims", ()))
    return _product(call, k, batch, groups, stated.get("precision", "default"))


def gemm(call: Call) -> Work:
    """cuBLAS and cuBLASLt. The attributes are those of XLA's GemmBackendConfig."""
    (lhs, rhs), config = call.inputs[:2], call.attributes
    ragged = config.get("ragged_dot_dimension_numbers", {})
    numbers = ragged.get("dot_dimension_numbers") or config["dot_dimension_numbers"]
    k, batch = (
        _extent(lhs, numbers.get(f"lhs_{kind}_dimensions", ())) for kind in ("contracting", "batch")
    )
    groups = _extent(rhs, ragged.get("rhs_group_dimensions", ()))
    work = _product(call, k, batch, groups, _precision(config.get("precision_config", {})))
    epilogue = set(config.get("epilogue", "").split("_")) - {"", "DEFAULT", "AUX"}
    work.vpu_flops = (len(epilogue) + bool(config.get("beta"))) * call.outputs[0].elements
    return work


def _precision(config: Mapping[str, Any]) -> str:
    algorithm, stated = config.get("algorithm", ""), config.get("operand_precision", ())
    if "HIGHEST" in stated or algorithm.endswith(_HIGHEST_ALGORITHMS):
        return "highest"
    return "high" if "HIGH" in stated or algorithm.endswith("_X3") else "default"


def matmul_of_shapes(call: Call) -> Work | None:
    """For a call that states no axes. Scales may lie between its operands."""
    matrices = [array for array in call.inputs if len(array.dims) >= 2]
    lhs, out = matrices[0], call.outputs[0]
    for rhs in matrices[1:]:
        is_batched = len(lhs.dims) == len(rhs.dims) > 2 and lhs.dims[:-2] == rhs.dims[:-2]
        batch = math.prod(out.dims[:-2]) if is_batched and out.dims[:-2] == lhs.dims[:-2] else 1
        # The operands hold k twice, and the result not at all.
        k = math.isqrt(lhs.elements * rhs.elements // (out.elements * batch))
        m, n = lhs.elements // (batch * k or 1), rhs.elements // (batch * k or 1)
        if k > 1 and batch * m * n == out.elements and batch * m * k == lhs.elements:
            return Work(Family.MATMUL, [formulas.matmul(batch, m, n, k, (lhs.dtype, rhs.dtype))])
    return None


def _labels(call: Call) -> list[str]:
    """Of the axes of a convolution's input, filter and output."""
    return call.attributes["dim_labels"].replace("->", "_").split("_")


def cudnn_convolution(call: Call) -> Work:
    """The labels of a gradient are those of its forward pass.

    `forward` has the places of that pass's input, filter and output among the call's first two
    operands and its result.
    """
    stated = (*call.inputs[:2], call.outputs[0])
    _, filters, out = (stated[at] for at in call.attributes["forward"])
    features = filters.dims[_labels(call)[1].index("o")]
    groups = call.attributes.get("feature_group_count", 1)
    product = formulas.convolution(
        positions=out.elements // features,
        in_features=groups,
        out_features=features,
        taps=filters.elements // features,  # with the features of a group
        groups=groups,
        dtypes=(stated[0].dtype, stated[1].dtype),
        precision=call.attributes.get("precision", "default"),
    )
    is_fused = len(call.inputs) > 2
    return Work(Family.CONVOLUTION, [product], vpu_flops=is_fused * call.outputs[0].elements)


def convolution(call: Call) -> Work:
    """A TPU's dot too: XLA hides its batch and free axes in windows that hit one element each."""
    lhs, rhs = call.inputs[:2]
    left, right, out = (
        dict(zip(names, array.dims, strict=True))
        for names, array in zip(_labels(call), (lhs, rhs, call.outputs[0]), strict=True)
    )
    groups: int = call.attributes.get("feature_group_count", 1)
    batch, m, n, k = groups, out["b"], out["f"] // groups, right["i"]
    products, family = out["b"] * out["f"] * right["i"], Family.MATMUL
    window: dict[str, list[int]] = call.attributes.get("window", {})
    for axis, taps in enumerate(window.get("size", ())):
        inputs, outputs = left[str(axis)], out[str(axis)]
        settings = (("stride", 1), ("pad", 0), ("lhs_dilate", 1), ("rhs_dilate", 1))
        geometry = [window[key][axis] if key in window else default for key, default in settings]
        pairs = _pairs_in_bounds(inputs, outputs, taps, *geometry)
        if call.attributes.get("counts_padding"):
            pairs = taps * min(inputs, outputs)
        products *= pairs
        if pairs == inputs == outputs == taps:
            batch *= taps
        elif inputs == 1:
            n *= outputs
        else:
            m, k = m * outputs, k * -(-pairs // max(outputs, 1))
            family = Family.CONVOLUTION if min(taps, outputs) > 1 else family
    dtypes, precision = (lhs.dtype, rhs.dtype), call.attributes.get("precision", "default")
    return Work(family, [Dot(formulas.matmul_flops(products), batch, m, n, k, dtypes, precision)])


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
