"""Sorts, Fourier transforms and dense linear algebra, as XLA states them.

Solvers have their textbook counts. None of this work counts as matrix-unit FLOPs.
"""

from . import formulas
from .work import Call, Family, Work

_REAL_FLOPS_PER_COMPLEX = 4


def sort(call: Call) -> Work:
    keys = call.inputs[0]
    (axis,) = call.attributes.get("dimensions", [-1])
    return formulas.sort(keys.elements, keys.dims[axis])


def top_k(call: Call) -> Work:
    """Each element is looked at once, whatever else the method does."""
    return Work(Family.SORT, vpu_flops=call.inputs[0].elements)


def fft(call: Call) -> Work:
    sides = call.inputs[0], call.outputs[0]
    real = next((array for array in sides if not array.dtype.startswith("c")), None)
    whole = real or sides[0]
    lengths = call.attributes.get("fft_length") or whole.dims[-1:]
    return formulas.fft(whole.elements, lengths, is_real=real is not None)


def _solver(call: Call, flops: float) -> Work:
    is_complex = call.inputs[0].dtype.startswith("c")
    flops *= _REAL_FLOPS_PER_COMPLEX if is_complex else 1
    return Work(Family.SOLVER, vpu_flops=flops, least_share=call.attributes.get("least_share", 1))


def factorization(call: Call) -> Work:
    """`mnn` × m·n² + `nnn` × n³ for each matrix, where n is its shorter side."""
    matrices = call.inputs[0]
    n, m = sorted(matrices.dims[-2:])
    each = call.attributes.get("mnn", 0) * m * n**2 + call.attributes.get("nnn", 0) * n**3
    return _solver(call, each * matrices.elements / (m * n))


def triangular_solve(call: Call) -> Work:
    """n² for each of the right-hand sides, which have n elements each."""
    triangles, sides = call.inputs[:2]
    return _solver(call, sides.elements * triangles.dims[-1])
