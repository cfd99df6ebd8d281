"""One TensorCore, with every figure that tiling needs."""

import math
from dataclasses import dataclass
from functools import lru_cache

from ...basics.dtypes import BITS
from ...basics.shapes import round_up
from ...basics.units import NS_PER_S
from ..device_figures import KernelFigures
from ..devices import Hardware

WORD_BITS = 32
"""A lane's width. Narrower values are packed in memory, and widened to it for arithmetic."""


@dataclass(frozen=True)
class Core:
    count: int
    """Cores that share a grid."""
    cycles_per_ns: float
    vmem_bytes: int
    hbm_bytes_per_ns: float
    mxu_count: int
    mxu_size: int
    lanes: int
    sublanes: int
    vector_alus: int
    figures: KernelFigures

    @property
    def register_bytes(self) -> int:
        return self.lanes * self.sublanes * WORD_BITS // 8

    def rows_per_register(self, dtype: str) -> int:
        return self.sublanes * max(WORD_BITS // BITS[dtype], 1)

    def stored_bytes(self, dims: tuple[int, ...], dtype: str) -> int:
        """In VMEM, where the last two dimensions are padded to whole registers."""
        return _padded_bytes(dims, BITS[dtype], self.sublanes, self.lanes)

    def registers(self, dims: tuple[int, ...], dtype: str = "f32") -> float:
        return self.stored_bytes(dims, dtype) / self.register_bytes


@lru_cache(maxsize=1 << 14)  # a search asks for the same blocks many times
def _padded_bytes(dims: tuple[int, ...], bits: int, sublanes: int, lanes: int) -> int:
    *leading, rows, columns = (1, 1, *dims)
    packed = max(WORD_BITS // bits, 1)
    rows = round_up(rows, packed * sublanes if rows > sublanes else packed)
    return math.prod(leading) * rows * round_up(columns, lanes) * bits // 8


def mxu_fill(m: int, n: int, k: int, mxu_size: int) -> float:
    """The share of the MXU's work that is useful for [m,k]×[k,n].

    The right operand is held in square tiles, and the rows of the left stream past. Loading a tile
    takes as long as streaming half its height, so fewer rows than that leave the MXU waiting.
    """
    return n / round_up(n, mxu_size) * k / round_up(k, mxu_size) * min(1, 2 * m / mxu_size)


def core_of(hardware: Hardware) -> Core | None:
    """None where the hardware file lacks a figure."""
    core, count = hardware.per_core, hardware.cores_per_device
    units = core.mxu_count, core.mxu_size, core.lanes, core.sublanes, core.vector_alus
    known = [unit for unit in units if unit]
    if not (hardware.kernels and core.clock_hz and core.vmem_bytes and len(known) == len(units)):
        return None
    rates = (
        core.clock_hz / NS_PER_S,
        int(core.vmem_bytes),
        hardware.hbm_bytes_per_s / count / NS_PER_S,
    )
    return Core(count, *rates, *known, figures=hardware.kernels)
