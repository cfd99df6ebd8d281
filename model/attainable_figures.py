"""The `[attainable]` part of a hardware file. attainable.py computes times from it.

Figures are latencies and shares of a peak, so a chip with no measurements can borrow them. A part
that is left out comes from the file's base, from the device that `like` names, or else from v7x for
a TPU and h100 for any other chip.
"""

from typing import Annotated, Literal

from pydantic import Field

from .device_figures import Factor, Section

Duration = Annotated[float, Field(ge=0, le=1e9)]
Amount = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(gt=0, le=1)]
MatmulKind = Literal["bf16", "f8", "f32", "highest"]
"""`f8` is any narrower dtype, `f32` one pass over f32 (TF32 on a GPU), `highest` true f32."""

PARTS = ("memory", "matmul", "attention", "alignment", "host")


class Part(Section):
    source: str = "the hardware file"
    measured_on: str = ""
    """The device whose file states this part. It is filled in as the file is read."""


class MemoryRates(Part):
    """A kernel takes `launch_ns`, and streams its bytes at `efficiency` of the peak.

    Vector work runs beside that, at the VPU's peak. A TPU's `ramp_ns` is not fitted: it is twice
    the compiler's DMA latency.
    """

    launch_ns: Duration
    """What a kernel with no work takes on the device."""
    ramp_ns: Duration
    """What a long stream of bytes loses before it flows at its full rate."""
    efficiency: Share


class MatmulRates(Part):
    """The FLOPs run at the `efficiency` of their dtype, and `start_ns` is the cost of setting up.

    A TPU also pays for a part-empty MXU, and a GPU for `wave_loss`.
    """

    efficiency: dict[MatmulKind, Share] = Field(min_length=1)
    start_ns: Duration = 0
    fill_ns: Duration = 0
    """The most that fetching the first tiles and writing the last ones adds."""
    overlap: Factor
    """Compute and memory times combine as this norm: 1 adds them, and 100 takes the larger."""
    wave_loss: Annotated[float, Field(ge=0, le=1)] = 0
    """Of the cores' idle time in a last wave of tiles, what smaller tiles do not win back."""
    depth_ns: Duration = 0
    """The most that summing a long contraction in order adds, before it is split among cores."""


class AttentionRates(Part):
    """Each score takes its two products, overlapped with its softmax.

    A mask slows the blocks that it keeps by `mask_slowdown`. The backward pass takes 2.5 forward
    ones, times `backward_ratio`.
    """

    efficiency: Share
    """Of its matmuls, were there no softmax."""
    vector_flops_per_score: Amount
    """The softmax's time for each score, as FLOPs at the vector peak."""
    row_passes: Amount
    """Setting up and finishing the rows costs this many passes over the queries and results."""
    mask_block: Amount
    """A mask skips whole blocks of this many keys."""
    mask_slowdown: Factor = 1
    backward_ratio: Annotated[float, Field(gt=0, le=100)] = 1
    """The time of each matmul of the backward pass, over that of one of the forward pass."""


class Alignment(Part):
    """For a matmul's columns and contraction. A size is a multiple of both, to be aligned.

    Any other size is padded, and on NVIDIA gets a kernel that is `slowdown` times slower. XLA may
    pad and slice instead, which took half that time in our one case. Other vendors' chips do not
    borrow the slowdown.
    """

    elements: Annotated[int, Field(ge=1, le=4096)] = 1
    row_bytes: Annotated[int, Field(ge=1, le=4096)] = 1
    slowdown: Factor = 1
    """Of the kernel that the library falls back on, beyond the padding."""


class HostRates(Part):
    pinned_efficiency: Share
    pageable_bytes_per_s: Annotated[float, Field(ge=1e7, le=1e15)]
    """The host stages such a copy through a pinned buffer, whatever the link."""


class Attainable(Section):
    like: str | None = None
    """The built-in device that lends the parts which are left out."""
    memory: MemoryRates | None = None
    matmul: MatmulRates | None = None
    attention: AttentionRates | None = None
    alignment: Alignment | None = None
    host: HostRates | None = None


class Rates(Section):
    """Every part, a device's own or borrowed."""

    memory: MemoryRates
    matmul: MatmulRates
    attention: AttentionRates
    alignment: Alignment
    host: HostRates
