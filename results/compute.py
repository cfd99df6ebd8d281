"""The answer of `compute`. Unknown is None.

Fields named `step_*` are for one step on one device. Other times are sums over the chosen devices
and steps, as XProf's are.
"""

from .analysis import Source
from .base import Result
from .theory import DeviceDescription
from .whole_profile import ProfileReport, TypicalStep


class OpTime(Result):
    module: str | None
    program_id: str | None
    name: str
    category: str | None
    kind: str
    """compute, movement, communication, input, container or unknown."""
    occurrences: float | None
    self_time_ns: float
    total_time_ns: float | None
    share_pct: float | None = None
    flops: float | None = None
    """Over all its occurrences (compiler)."""
    hbm_bytes: float | None = None
    peak_flops_per_s: float | None = None
    """The peak for its operands' dtype."""
    roofline_ns: float | None = None
    """The longer of FLOPs over peak and HBM bytes over bandwidth (model)."""
    shortfall_ns: float | None = None
    """Its time at the full clock, less its roofline. Negative where the stated cost is too high."""
    efficiency_pct: float | None = None
    bound: str | None = None
    """compute or HBM."""
    phase: str | None = None
    """forward, backward, recompute or other."""
    scope: str | None = None
    source_line: str | None = None
    operator: str | None = None
    """What was called, where that is not its name: `aten::mm`, or `__cublas$gemm`."""
    shape: str | None = None
    """Of its largest result."""
    family: str | None = None
    """matmul, attention, norm, elementwise, copy, collective..."""
    step_occurrences: float | None = None
    step_time_ns: float | None = None
    """Its part of the report's `step`; null where it runs only outside that."""
    step_share_pct: float | None = None
    step_flops: float | None = None
    step_roofline_ns: float | None = None
    step_shortfall_ns: float | None = None
    step_efficiency_pct: float | None = None
    label: str = ""
    """Its name, or its operator where that is a C++ kernel's name."""


class TimeGroup(Result):
    name: str
    ops: int
    self_time_ns: float
    share_pct: float | None
    flops: float | None
    hbm_bytes: float | None
    shortfall_ns: float | None
    efficiency_pct: float | None
    """Of those of its ops that have a cost, weighted by time."""
    top_op: str
    """The op with the most time."""
    step_ops: int = 0
    step_time_ns: float | None = None
    """Its part of the report's `step`; null where it runs only outside that."""
    step_share_pct: float | None = None
    step_flops: float | None = None
    step_roofline_ns: float | None = None
    step_shortfall_ns: float | None = None
    step_efficiency_pct: float | None = None


class ScopeTime(TimeGroup):
    """A node of the tree of scopes. `name` is its whole path."""

    depth: int
    own_time_ns: float
    """Of the ops directly in it. With its children's, this adds up to its time."""
    repeats: int = 1
    """How many numbered scopes are folded into it."""
    step_own_time_ns: float | None = None


class Movement(Result):
    """Ops of one kind and shape at one place that do no arithmetic."""

    category: str
    source_line: str | None
    neighbour: str | None
    """For a copy that the compiler added: the op that reads its result, else its producer."""
    shape_in: str | None
    shape_out: str | None
    changes_dtype: bool | None
    changes_layout: bool | None
    is_wait: bool
    ops: int
    self_time_ns: float
    share_pct: float | None
    top_op: str
    step_time_ns: float | None = None
    """Its part of the report's `step`; null where it runs only outside that."""
    step_share_pct: float | None = None


class StepTime(Result):
    """One step of one host: the mean over its devices."""

    host: str | None
    step: int
    counted: bool
    devices: int
    duration_ns: float
    slowest_ns: float
    """The duration on the slowest device."""
    period_ns: float | None
    busy_ns: float | None
    idle_ns: float | None
    gap_ns: float | None
    input_wait_ns: float | None
    infeed_ns: float | None


class StepSummary(Result):
    """Medians over the counted steps of all chosen devices.

    On a TPU the first and the last are not counted, since the capture may have cut them.
    """

    marked: bool
    """False where executions of `module` stand for steps."""
    module: str | None
    count: int
    """Counted steps on one device."""
    duration_ns: float
    min_ns: float
    p90_ns: float
    max_ns: float
    spread_pct: float | None
    """The standard deviation over the mean."""
    period_ns: float | None
    busy_ns: float | None
    idle_ns: float | None
    gap_ns: float | None
    input_wait_ns: float | None
    """A mean, as is `infeed_ns`: a stall in every tenth step has a median of 0."""
    infeed_ns: float | None
    other_steps: int = 0
    """Marked steps in which `module` does not run. They are not counted."""


class DeviceTime(Result):
    host: str | None
    device: str | None
    steps: int | None
    step_ns: float | None
    """The median."""
    span_ns: float | None
    busy_ns: float | None
    idle_ns: float | None


class SparseCoreOp(Result):
    name: str
    category: str | None
    started_by: str | None
    cores: int
    occurrences: int
    self_time_ns: float


class ComputeReport(ProfileReport):
    REPORT = "whole_profile.compute"
    MAIN_TABLE = "ops"

    device: str | None = None
    device_assumed: bool = False
    hardware: DeviceDescription | None = None
    filters: dict[str, str] = {}
    time_source: Source | None = None
    """`compiler` with no timeline: the times are then estimates for one execution."""
    busy_ns: float | None = None
    """The chosen ops' self time."""
    span_ns: float | None = None
    idle_ns: float | None = None
    """Of the chosen devices and steps, whatever the module and the scope. Null where the profiler
    dropped events."""
    flops: float | None = None
    hbm_bytes: float | None = None
    roofline_ns: float | None = None
    shortfall_ns: float | None = None
    costed_pct: float | None = None
    """The share of `busy_ns` in ops that have a roofline."""
    unknown_cost_ns: float | None = None
    """In compute ops that state no cost. If above 0, FLOPs and MFU are lower bounds."""
    mfu_pct: float | None = None
    """Matmul FLOPs but those of rematerialisation, over the peak for a step's period."""
    hfu_pct: float | None = None
    """The same with rematerialisation."""
    step: TypicalStep | None = None
    step_unknown_cost_ns: float | None = None
    step_summary: StepSummary | None = None
    ops: list[OpTime] = []
    by_site: list[TimeGroup] = []
    """Ops that differ only in their layer are one row."""
    by_kind: list[TimeGroup] = []
    by_family: list[TimeGroup] = []
    by_category: list[TimeGroup] = []
    by_source: list[TimeGroup] = []
    by_pass: list[TimeGroup] = []
    by_module: list[TimeGroup] = []
    by_scope: list[ScopeTime] = []
    by_layer: list[ScopeTime] = []
    """The tree of scopes, with `layer_0`, `layer_1`... folded into `layer_*`."""
    audit: list[Movement] = []
    steps: list[StepTime] = []
    devices: list[DeviceTime] = []
    sparsecore: list[SparseCoreOp] = []
