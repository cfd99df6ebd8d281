"""The tables of a hardware file, but for `[attainable]`. docs/hardware.md shows examples.

These figures of a TPU are derived, not published:

- The clock is the rate at which the MXUs reach the published peak. On v7x a kernel can issue more
  FLOPs per bundle than this allows, so a bundle may be longer than a cycle.
- The VPU's peak is lanes x sublanes x ALUs x clock. It ignores packed bf16, and shares the clock's
  doubt.
- An f32 matmul takes one bf16 pass at the default precision, 3 at `high` and 6 at `highest`. The
  compiler's estimates give 2.9 to 3.1, and 5.6 to 6.2.
"""

import re
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from ..basics.dtypes import canonical_dtype

RING_LINKS = 2


def _in_plain_units(rate: float) -> float:
    if rate < 1e7:
        raise ValueError(f"{rate:g} is too low; write it per second with no prefix, as in 1.64e12")
    return rate


Rate = Annotated[float, Field(le=1e30), AfterValidator(_in_plain_units)]
Figure = Annotated[float, Field(ge=1, le=1e30)]
Count = Annotated[int, Field(ge=1, le=1 << 40)]
Units = Annotated[int, Field(ge=1, le=1 << 20)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Factor = Annotated[float, Field(ge=1, le=100)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


@cache
def dtype_family(dtype: str) -> str:
    """The MXU has one rate for all 8-bit floats, and one per integer width."""
    return "f8" if dtype.startswith("f8") else re.sub("^u", "s", dtype)


class PerChip(Section):
    hbm_bytes_per_s: Rate
    mxu_flops_per_s: dict[str, Rate]
    hbm_bytes: Figure | None = None
    link_bytes_per_s: Rate | None = None
    """One link, in one direction."""
    host_bytes_per_s: Rate | None = None
    network: Literal["torus", "switch", "full-mesh"] = "torus"
    links: Count = RING_LINKS
    """On a torus, each doubling of a group gives a chip one more link, from 2 up to all of these.
    Behind a switch all links serve any group, and in a full mesh there is one for each peer."""
    cache_bytes: Figure | None = None
    """The last cache before HBM, where one kernel may leave its results for the next."""
    cache_bytes_per_s: Rate | None = None

    @field_validator("mxu_flops_per_s")
    @classmethod
    def _by_family(cls, peaks: dict[str, float]) -> dict[str, float]:
        named: dict[str, float] = {}
        for spelling, peak in peaks.items():
            if (dtype := canonical_dtype(spelling)) is None:
                raise ValueError(f"unknown dtype {spelling!r}")
            named[dtype_family(dtype)] = peak
        if "bf16" not in named:
            raise ValueError("bf16 is missing; other dtypes fall back on it")
        return named


class PerCore(Section):
    clock_hz: Rate | None = None
    vmem_bytes: Figure | None = None
    mxu_count: Count | None = None
    mxu_size: Count | None = None
    lanes: Count | None = None
    sublanes: Count | None = None
    vector_alus: Count | None = None


class EstimatorSlack(Section):
    """The compiler's estimate for a healthy op over its roofline, by the unit that binds.

    It is taken from a matmul and an add, and changes with the compiler's version. v2 and v3 have
    none.
    """

    mxu: Figure
    hbm: Figure


class KernelFigures(Section):
    """What the tiling search and the micro-op schedule need, for one core.

    The figures are from the compiler's output for Pallas matmuls and attention of size 2048. Mosaic
    compiles neither for v2 and v3, which take v4's. A file without this section gets no tiling.
    """

    vector_registers: Units
    """The highest register number in the final bundles, plus one."""
    load_slots: Units
    """The capacity in the LLO dump, as is `store_slots`."""
    store_slots: Units
    dma_latency_ns: Amount
    """Half of the compiler's estimate for adding two single registers."""
    grid_step_bundles: Amount
    """The length of a grid step with next to no work."""
    schedule_slack: Factor
    """A grid step's bundles beyond that, divided by the number that its busiest slot needs."""
    spills_per_excess_register: Amount
    """Attention's spills, divided by how many more registers its scores need than the chip has."""
    mxu_cycles_per_bundle: Factor = 1
    """2 on v7x, whose matmuls take half the bundles that its peak and its clock imply."""
    row_alignment: Units = 8
    attention_step_ns: Amount = 0
    """This and `masked_score_slowdown` are not the compiler's. They are a line through the measured
    times of causal splash attention on a v6e, against its grid steps and its scores."""
    masked_score_slowdown: Factor = 1
