"""The part of a hardware file that the tiling search and the micro-op schedule need."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=1, le=1 << 20)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Factor = Annotated[float, Field(ge=1, le=100)]


class KernelFigures(BaseModel):
    """For one core. docs/hardware.md says what each means."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    vector_registers: Count
    load_slots: Count
    store_slots: Count
    dma_latency_ns: Amount
    grid_step_bundles: Amount
    schedule_slack: Factor
    spills_per_excess_register: Amount
    mxu_cycles_per_bundle: Factor = 1
    row_alignment: Count = 8
    attention_step_ns: Amount = 0
    masked_score_slowdown: Factor = 1
