"""What the math needs. Every figure here comes from the model."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from .base import Result, to_frame
from .fits import MemoryFit
from .micro import Diagram, MicroReport
from .tiling import Advice, FusionPair, KernelTiling
from .workload import Throughput

if TYPE_CHECKING:
    import polars as pl

Bound = Literal["MXU", "VPU", "HBM", "ICI"]


class Peak(Result):
    name: str
    value: float | None
    unit: str
    origin: str


class DeviceDescription(Result):
    """One device as JAX sees it: a core, or a chip where its cores work as one."""

    name: str
    platform: str = "tpu"
    cores: int
    peaks: list[Peak]
    ridge_flops_per_byte: float
    attainable_note: str | None = None
    """Which of the attainable rates were measured on this device, and which are borrowed."""
    memory_bytes: float | None = None
    cache_bytes_per_s: float | None = None
    """It bounds the floor in place of HBM's rate, where all the arrays fit in a GPU's cache."""


class Theory(Result):
    """Per device and execution. Times are null where the hardware is unknown."""

    flops: int | None = None
    mxu_flops: int | None = None
    vpu_flops: int | None = None
    hbm_bytes: int | None = None
    """With the fusion that steps.json declares."""
    min_hbm_bytes: int | None = None
    """The floor: every intermediate stays on chip."""
    link_bytes: int | None = None
    """What a device sends to others in the steps' collectives."""
    fusion_saved_bytes: int | None = None
    """What the declared fusion saves over running each step alone."""
    fusion_saved_ns: float | None = None
    arithmetic_intensity: float | None = None
    """flops / hbm_bytes."""
    mxu_time_ns: float | None = None
    vpu_time_ns: float | None = None
    hbm_time_ns: float | None = None
    min_hbm_time_ns: float | None = None
    link_time_ns: float | None = None
    """On a torus, with one ring for each mesh axis that a collective names."""
    min_link_time_ns: float | None = None
    """On all the links that its devices can use."""
    time_ns: float | None = None
    """With the declared fusion. For a step: its share of its fused group's time."""
    bound: Bound | None = None
    """The busiest unit."""
    min_time_ns: float | None = None
    """The ledger's ideal: at the floor, which the VPU does not bound. For a step: its share."""
    min_time_bound: Bound | None = None
    attainable_time_ns: float | None = None
    """The time to expect: fused as far as known kernels fuse it, at the rates that they reach."""
    memory_bytes: int | None = None
    """The most that the device holds at once while these steps run, with the declared fusion."""
    fits: bool | None = None
    """Whether that is within the device's memory."""


class ScopeTheory(Result):
    name: str
    """What its steps' names begin with, up to a slash."""
    theory: Theory
    """Its `min_time_ns` is the floor of the scope alone, and no share of the whole's."""


class StepTheory(Result):
    name: str
    op_type: str
    fusion_group: int
    """Steps that are declared fused share a number."""
    theory: Theory
    roofline_time_ns: float | None = None
    """Of its own busiest unit, so it lies on its roof. Fused steps overlap, and add up to less."""


class TheoryReport(Result):
    REPORT: ClassVar[str] = "theory"

    device: str
    device_assumed: bool
    hardware: DeviceDescription
    theory: Theory
    steps: list[StepTheory]
    warnings: list[str]
    memory: MemoryFit | None = None
    throughput: Throughput | None = None
    """Where the steps state a workload, as those of a whole model do."""
    scopes: list[ScopeTheory] = []
    attainable_notes: list[str] = []
    """What the attainable time assumes, and the misaligned sizes that it pays for."""
    fusion: list[FusionPair] = []
    tiling: list[KernelTiling] = []
    """Empty where the hardware file lacks the figures for it."""
    advice: list[Advice] = []
    micro: MicroReport | None = None
    diagrams: list[Diagram] = []
    show_tiling: bool = Field(default=False, exclude=True)

    def steps_frame(self) -> "pl.DataFrame":
        return to_frame(StepTheory, self.steps)
