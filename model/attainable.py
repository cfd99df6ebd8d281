"""The time that a good kernel takes, from the hardware file's `[attainable]` rates.

It depends on the work and the device alone, never on a measurement of the run under study.
"""

import math
from collections.abc import Iterable

from ..basics.dtypes import BITS
from ..basics.shapes import round_up
from ..basics.units import NS_PER_S
from .attainable_figures import MatmulKind
from .costs.formulas import FORWARD_MATMULS
from .costs.work import Attention, Dot
from .devices import Hardware

_RAMP_STEEPNESS = 4
"""A stream that is too short to reach its full rate loses up to this many times its own time."""
_SPLIT_DEPTH = 4096
"""Libraries split a longer contraction among cores."""
_WAVE_TILE = 128
_SOFTMAX_OVERLAP = 3
_MATRIX_PER_VECTOR_FLOP = 16
"""Stands in for a vector peak that the hardware file lacks."""
_ROOMY_MULTIPLE, _ROOMY_WASTE = 64, 0.03
"""A size that fills whole cache lines is recommended where it adds this little."""


def attainable_ns(
    hardware: Hardware,
    *,
    dots: Iterable[Dot] = (),
    vpu_flops: float = 0,
    hbm_bytes: float = 0,
    attention: Attention | None = None,
    launches: float = 1,
) -> float:
    """One call of this work by a good kernel, were its sizes aligned.

    `attention` stands for its own matmuls and softmax, so `dots` and `vpu_flops` are then ignored.
    """
    rates = hardware.rates
    stream_ns = hardware.hbm_time_ns(hbm_bytes) / rates.memory.efficiency
    if attention:
        busy_ns = max(_attention_ns(hardware, attention), stream_ns)
    else:
        vector_ns = (hardware.vpu_time_ns(vpu_flops) or 0) if vpu_flops else 0
        busy_ns = max(_matmuls_ns(hardware, list(dots), stream_ns), vector_ns)
    ramp_ns = min(_RAMP_STEEPNESS * stream_ns, rates.memory.ramp_ns)
    return launches * rates.memory.launch_ns + ramp_ns + busy_ns


def _overlapped(first_ns: float, second_ns: float, norm: float) -> float:
    """Between the longer of two times and their sum."""
    shorter_ns, longer_ns = sorted((first_ns, second_ns))
    return longer_ns and longer_ns * (1 + (shorter_ns / longer_ns) ** norm) ** (1 / norm)


def _matmuls_ns(hardware: Hardware, dots: list[Dot], stream_ns: float) -> float:
    if not dots:
        return stream_ns
    rates = hardware.rates.matmul
    compute_ns = sum(_compute_ns(hardware, dot) for dot in dots)
    depth = min(max(dot.k for dot in dots) / _SPLIT_DEPTH, 1)
    fixed_ns = rates.start_ns + depth * rates.depth_ns + min(stream_ns, rates.fill_ns)
    return fixed_ns + _overlapped(compute_ns, stream_ns, rates.overlap)


def matmul_kind(dtypes: Iterable[str], precision: str) -> MatmulKind:
    bits = max((BITS.get(dtype, 16) for dtype in dtypes), default=16)
    if bits > 16:
        return "highest" if precision == "highest" else "f32"
    return "bf16" if bits == 16 else "f8"


def _compute_ns(hardware: Hardware, dot: Dot) -> float:
    rates = hardware.rates.matmul
    efficiency = rates.efficiency.get(matmul_kind(dot.dtypes, dot.precision))
    peak = hardware.mxu_flops_per_s(dot.dtypes, dot.precision)
    time_ns = dot.flops / peak / (efficiency or max(rates.efficiency.values())) * NS_PER_S
    if not (dot.m and dot.n and dot.k):
        return time_ns
    if side := hardware.per_core.mxu_size:  # even aligned sizes may not fill the array
        lanes = hardware.rates.alignment.elements
        for size in (round_up(dot.n, lanes), round_up(dot.k, lanes)):
            time_ns *= round_up(size, side) / size
    tiles = (dot.batch or 1) * math.ceil(dot.m / _WAVE_TILE) * math.ceil(dot.n / _WAVE_TILE)
    if (waves := tiles / hardware.cores_per_device) > 1:
        time_ns *= 1 + rates.wave_loss * (math.ceil(waves) / waves - 1)
    return time_ns


def score_ns(hardware: Hardware, head_dim: int, value_dim: int, dtype: str) -> float:
    """For one score of a fused attention's forward pass: its two products, and its softmax."""
    rates, lanes = hardware.rates.attention, hardware.rates.alignment.elements
    widths = round_up(head_dim, lanes) + round_up(value_dim, lanes)
    matrix_s = 2 * widths / hardware.mxu_flops_per_s([dtype]) / rates.efficiency
    vector_peak = hardware.vpu_flops_per_s or hardware.mxu_flops_per_s() / _MATRIX_PER_VECTOR_FLOP
    vector_s = rates.vector_flops_per_score / vector_peak
    return _overlapped(matrix_s, vector_s, _SOFTMAX_OVERLAP) * NS_PER_S


def _attention_ns(hardware: Hardware, attention: Attention) -> float:
    rates = hardware.rates.attention
    rows = attention.batch * attention.heads * attention.queries
    scores = rows * attention.keys
    if attention.visible_share < 1 and scores:
        in_cut_blocks = rates.mask_block / 2 / attention.keys
        scores *= min(attention.visible_share + in_cut_blocks, 1) * rates.mask_slowdown
    row_bytes = (attention.head_dim + attention.value_dim) * BITS.get(attention.dtype, 16) / 8
    rows_ns = rates.row_passes * hardware.hbm_time_ns(rows * row_bytes)
    each_ns = score_ns(hardware, attention.head_dim, attention.value_dim, attention.dtype)
    forward_ns = scores * each_ns + rows_ns
    ratio = rates.backward_ratio if attention.matmuls > FORWARD_MATMULS else 1
    return forward_ns * ratio * attention.matmuls / FORWARD_MATMULS


def _least_multiple(hardware: Hardware, dtype: str) -> int:
    alignment = hardware.rates.alignment
    return max(alignment.elements, alignment.row_bytes * 8 // BITS.get(dtype, 16))


def is_aligned(hardware: Hardware, size: int, dtype: str) -> bool:
    """Whether a matmul's columns or contraction of this size get the fast kernel, unpadded."""
    return size % _least_multiple(hardware, dtype) == 0


def aligned_size(hardware: Hardware, size: int, dtype: str) -> int:
    """The size to recommend in place of `size`, such as 50,304 for 50,257."""
    if is_aligned(hardware, size, dtype):
        return size
    least = _least_multiple(hardware, dtype)
    roomy = round_up(size, max(least, _ROOMY_MULTIPLE))
    return roomy if roomy <= size * (1 + _ROOMY_WASTE) else round_up(size, least)


def misalignment_slowdown(hardware: Hardware, dot: Dot) -> float:
    """How many times longer the matrix units take than `attainable_ns` allows, for odd sizes."""
    dtype = dot.widest_dtype
    odd = [size for size in (dot.n, dot.k) if size > 1 and not is_aligned(hardware, size, dtype)]
    padding = math.prod(round_up(size, _least_multiple(hardware, dtype)) / size for size in odd)
    # True f32 runs on the vector units, which take any size.
    has_fallback = odd and matmul_kind(dot.dtypes, dot.precision) != "highest"
    return padding * (hardware.rates.alignment.slowdown if has_fallback else 1)


def host_bytes_per_s(hardware: Hardware, *, pinned: bool) -> float | None:
    """Of a copy to or from the host, with its staging. None where the link's peak is unknown."""
    rates, peak = hardware.rates.host, hardware.per_chip.host_bytes_per_s
    if pinned:
        return peak and peak * rates.pinned_efficiency
    return min(rates.pageable_bytes_per_s, peak * rates.pinned_efficiency if peak else math.inf)
