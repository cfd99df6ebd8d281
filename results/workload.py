"""A whole model's throughput, and sweeps. Every figure is from the model."""

from typing import TYPE_CHECKING, ClassVar, Literal

from .base import Result

if TYPE_CHECKING:
    import polars as pl

Phase = Literal["train", "prefill", "decode"]


class Throughput(Result):
    """Of one step, on all devices together."""

    name: str | None
    phase: Phase | None
    devices: int
    chips: float
    mesh: dict[str, int]
    sequences: int | None
    tokens: int
    parameters: int | None
    active_parameters: int | None
    """Without the experts that a token is not sent to."""
    model_flops: int | None
    """Of the matmuls, with no recomputation, padding, or scores that the mask hides."""
    tokens_per_s: float | None
    """At the attainable time."""
    max_tokens_per_s: float | None
    """At the floor."""
    mfu_pct: float | None
    """`model_flops` in the attainable time, over the devices' bf16 peak."""


class SweepRow(Result):
    """Times and bytes are one device's. `Theory`, `MemoryFit` and `Throughput` describe each."""

    device: str
    variables: dict[str, int | float]
    attainable_time_ns: float | None
    min_time_ns: float | None
    min_time_bound: str | None
    tokens_per_s: float | None
    mfu_pct: float | None
    memory_bytes: int | None
    fits: bool | None
    least_chips: int | None
    link_bytes: int | None
    link_time_ns: float | None

    def flat(self) -> dict[str, object]:
        """With a column for each variable."""
        own = self.model_dump(exclude={"variables"})
        named = {f"vars_{key}" if key in own else key: v for key, v in self.variables.items()}
        return {"device": self.device, **named, **own}


class Sweep(Result):
    REPORT: ClassVar[str] = "sweep"

    device_assumed: bool
    rows: list[SweepRow]
    warnings: list[str]

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame([row.flat() for row in self.rows], infer_schema_length=None)
