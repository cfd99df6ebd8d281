"""The cost library: an op's name, shapes, dtypes and attributes give its work."""

from .collectives import collective_kind, ring_factor
from .formulas import matmul_flops
from .library import work_of
from .work import Attention, Call, Dot, Family, Traffic, Work

__all__ = [
    "Attention",
    "Call",
    "Dot",
    "Family",
    "Traffic",
    "Work",
    "collective_kind",
    "matmul_flops",
    "ring_factor",
    "work_of",
]
