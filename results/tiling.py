"""Fusion and blocks, as the model sees them. Figures are for one repetition on one device."""

from typing import Literal

from .base import Result


class AxisTiling(Result):
    name: str
    size: int
    block: int
    is_reduction: bool
    whole_for: str | None
    """The step that needs the whole axis in one block."""


class BlockSpec(Result):
    tensor: str
    role: Literal["input", "output"]
    dtype: str
    shape: list[int]
    block_shape: list[int]
    index_map: list[str | None]
    """For each dimension, the grid axis whose index it takes; null for 0."""
    transfers: int
    passes: float
    """How many times the whole tensor crosses HBM."""
    stated_shape: list[int] | None = None
    """Its shape in the steps, where it pays to transpose it to `shape` outside the kernel."""


class Tiling(Result):
    axes: list[AxisTiling]
    grid: list[int]
    grid_axes: list[str]
    tiles: int
    block_specs: list[BlockSpec]
    accumulator_shapes: list[list[int]]
    """f32 scratch buffers."""
    online_softmax: bool
    vmem_bytes: int
    vmem_limit_bytes: int
    """What to ask Pallas for."""
    hbm_bytes: int
    reread_factor: float
    """hbm_bytes over what the tensors hold."""
    dma_per_tile_ns: float
    compute_per_tile_ns: float
    pipeline_balance: float
    """DMA time over compute time."""
    bottleneck: Literal["HBM_BW", "COMPUTE"]
    bundles_per_tile: int
    """The length of a grid step's code, with every `pl.when` in it."""
    peak_vector_registers: int
    vector_registers: int
    spills_per_tile: int
    time_ns: float
    efficiency_pct: float
    """The kernel's roofline over time_ns."""
    mxu_utilization_pct: float

    @property
    def long_axes(self) -> list[AxisTiling]:
        """Those that have more than one element."""
        return [axis for axis in self.axes if axis.size > 1] or self.axes

    @property
    def blocks_label(self) -> str:
        """As `--blocks` takes them."""
        return ",".join(f"{axis.name}={axis.block}" for axis in self.long_axes)


class KernelTiling(Result):
    """Steps that run as one kernel."""

    steps: list[str]
    same_kernels: list[list[str]]
    """The steps of later kernels that differ only in their names."""
    runs: int
    """Of this kernel and those, with all repetitions."""
    structure_known: bool
    """False where the shapes do not show the loops, so the tensors are taken to stream through."""
    roofline_ns: float
    best: Tiling
    pinned: list[Tiling] = []


class FusionPair(Result):
    """A step, and the one before it."""

    first: str
    second: str
    declared: bool
    fusable: Literal["yes", "maybe", "no"]
    """By the fusion table."""
    register_pressure: str | None
    saved_bytes: int
    """Of HBM traffic, over running the two alone."""
    saved_ns: float
    """On the roofline."""
    fits_vmem: bool | None = None
    """Of the whole kernel that fusing them gives. Null where that was not searched."""
    gain_ns: float | None = None
    """For an undeclared fusion: the two kernels' tiled time less the fused one's."""
    fused_tiling: Tiling | None = None
    """For an undeclared fusion that would pay."""


class Advice(Result):
    id: str
    steps: list[str]
    text: str
