"""The tables of a hardware file, but for `[attainable]`. docs/hardware.md describes them."""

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
    """The compiler's estimate for a healthy op over its roofline, by the unit that binds."""

    mxu: Figure
    hbm: Figure


class KernelFigures(Section):
    """What the tiling search and the micro-op schedule need, for one core."""

    vector_registers: Units
    load_slots: Units
    store_slots: Units
    dma_latency_ns: Amount
    grid_step_bundles: Amount
    schedule_slack: Factor
    spills_per_excess_register: Amount
    mxu_cycles_per_bundle: Factor = 1
    row_alignment: Units = 8
    attention_step_ns: Amount = 0
    masked_score_slowdown: Factor = 1
