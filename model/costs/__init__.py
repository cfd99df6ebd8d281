"""The cost library: an op's name, shapes, dtypes and attributes give its work.

Where work depends on data it is a range, whose floor is `Work.least_share` of its top:

- Attention with a padding mask: from one key for each token, to no padding.
- Splash attention whose mask is not a constant in an HLO proto: from one block of keys for each
  token, to no mask.
- A grouped matmul or MoE that holds some of the experts: from one row routed to them, to all rows.
- Eigenvalues and SVD: from the reduction that comes first, to the usual iterations with vectors.

The formulas of paged and flash attention describe their own ranges.
"""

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
