"""The answer of `comm`. Bytes are for one device; unknown is None.

A collective's size is its result for an all-gather, and its operands for the others. A ragged
all-to-all counts its whole input. An all-reduce that is fused with a slice of its result is a
reduce-scatter. A start whose end cannot be found has no time, and the report names it.
"""

from typing import Literal

from .analysis import Source
from .base import Result
from .compute import SparseCoreOp, StepSummary
from .whole_profile import ProfileReport, TypicalStep


class Collective(Result):
    module: str | None
    op: str
    done_op: str | None
    kind: str
    is_async: bool
    core: str
    axis: str | None
    """Mesh axes by name, else torus dimensions, else the first group."""
    axis_source: Literal["mesh", "placement", "size", "groups"] | None
    """`placement` assumes that ids lie on the topology in row-major order."""
    group_size: int | None
    first_group: list[int]
    size_bytes: int | None
    bus_bytes: float | None
    """The size times the ring's factor: what one device sends."""
    occurrences: float | None = None
    """Over the chosen devices and steps. With no timeline, in one execution."""
    in_flight_ns: float | None = None
    """The mean of one occurrence."""
    exposed_ns: float | None = None
    """The part of that in which no compute runs."""
    total_exposed_ns: float | None = None
    algorithm_bytes_per_s: float | None = None
    bus_bytes_per_s: float | None = None
    peak_bytes_per_s: float | None = None
    utilization_pct: float | None = None
    floor_ns: float | None = None
    """One occurrence at the axis's peak (model)."""
    scope: str | None = None
    source_line: str | None = None
    step_occurrences: float | None = None
    step_exposed_ns: float | None = None
    """Its part of the exposed communication of the report's `step`. No moment counts twice."""
    step_in_flight_ns: float | None = None
    """The mean of one occurrence on that step's device, which the two rates follow from."""
    step_bus_bytes_per_s: float | None = None
    step_utilization_pct: float | None = None


class CollectiveGroup(Result):
    """The collectives of one kind on one axis. Bytes and times are summed over occurrences."""

    axis: str | None
    kind: str
    core: str
    ops: int
    occurrences: float | None
    size_bytes: float | None
    in_flight_ns: float | None
    exposed_ns: float | None
    floor_ns: float | None
    bus_bytes_per_s: float | None
    utilization_pct: float | None
    step_occurrences: float | None = None
    step_size_bytes: float | None = None
    step_exposed_ns: float | None = None
    step_bus_bytes_per_s: float | None = None
    step_utilization_pct: float | None = None


class Overlap(Result):
    """Unions of intervals, clipped to the step (measured)."""

    host: str | None = None
    device: str | None = None
    step: int | None = None
    duration_ns: float
    compute_ns: float
    in_flight_ns: float
    hidden_ns: float
    exposed_ns: float
    barrier_ns: float
    """Idle, waiting for the other devices."""
    overlap_pct: float | None


class Straggler(Result):
    module: str | None
    host: str
    device: str | None
    """Null where all the devices of the host are behind."""
    reason: Literal["compute", "late"]
    """It computes for longer than the others, or it starts later."""
    lead_ns: float
    """How much longer the others wait in each execution."""
    share_pct: float
    extra_compute_ns: float
    executions: int

    @property
    def who(self) -> str:
        device = f"device:{self.device}" if (self.device or "").isdigit() else self.device
        return " ".join(filter(None, (self.host, device)))


class CommReport(ProfileReport):
    REPORT = "whole_profile.comm"
    MAIN_TABLE = "collectives"

    device: str | None = None
    filters: dict[str, str] = {}
    mesh: dict[str, int] = {}
    time_source: Source | None = None
    """`model` with no timeline."""
    step: TypicalStep | None = None
    overlap: Overlap | None = None
    """Of that step."""
    step_summary: StepSummary | None = None
    """The steps of all chosen devices."""
    straggler: Straggler | None = None
    collectives: list[Collective] = []
    by_axis: list[CollectiveGroup] = []
    steps: list[Overlap] = []
    """One row per device and step."""
    devices: list[Overlap] = []
    """Each device's typical step."""
    sparsecore: list[SparseCoreOp] = []
