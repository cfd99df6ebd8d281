"""The result of the main job. Figures are per device and execution; unknown is None."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from pydantic import Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from .base import Result, to_frame
from .detail import RunDetail
from .theory import DeviceDescription, Theory

if TYPE_CHECKING:
    import polars as pl

Source = Literal["measured", "compiler", "model"]
Severity = Literal["high", "medium", "low", "note"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The gravest first."""
Confidence = Literal["high", "medium", "low"]
Action = dict[str, Any]


class CompiledCost(Result):
    """What the compiler made of the math. These are estimates, not measurements."""

    flops: int | None = None
    mxu_flops: int | None = None
    hbm_bytes: int | None = None
    time_ns: float | None = None
    vector_spills: int | None = None
    """Spill instructions in the LLO dumps, each counted once however often it runs."""
    vector_fills: int | None = None
    partial: bool = False
    """Some op's cost is unknown and is left out, or is a range and counts at its least."""
    max_flops: int | None = None
    """Where work depends on data: the top of the range that `flops` begins."""
    max_hbm_bytes: int | None = None


class MeasuredCost(Result):
    time_ns: float | None = None
    timing: Literal["device", "host"] | None = None
    """`host` is wall-clock time around the call, which says little about the kernel."""
    hbm_bytes: int | None = None
    mxu_utilization_pct: float | None = None
    mxu_utilization_is_doubted: bool = False
    """The counter is below what the FLOPs need, so nothing rests on it."""
    vector_spills: int | None = None
    """As the profile counts them: summed over `counted_executions`."""
    vector_fills: int | None = None
    counted_executions: int | None = None
    vector_spills_per_execution: float | None = None
    vector_fills_per_execution: float | None = None
    executions: int | None = None
    """How many executions the median is over, on each device."""
    period_ns: float | None = None
    """From the start of one execution to the start of the next."""
    idle_ns: float | None = None
    """The part of the period in which the device does not work. It is beside the ledger."""
    exposed_communication_ns: float | None = None
    """The time in collectives that no compute hides; null where there are none."""


class Evidence(Result):
    label: str
    value: float | None
    unit: str
    source: Source


class Finding(Result):
    id: str = ""
    """The same for the same cause at the same place, from run to run."""
    cause: str
    rule: str
    severity: Severity
    confidence: Confidence
    title: str = ""
    """What to do, in a few plain words."""
    steps: list[str] = []
    ops: list[str] = []
    tensors: list[str] = []
    source_line: str | None = None
    site: str | None = None
    """In a whole model: the layer, the mesh axis or the device."""
    cost_ns: float | None = None
    """Its part of its cause's ledger line; null for a finding outside the ledger."""
    recoverable_ns: float | None = None
    """The most that the fix should gain; null where that cannot be said."""
    summary: str
    is_harmless: bool = False
    """A counter is past its rule's threshold, but something else limits the kernel."""
    evidence: list[Evidence] = []
    fix: str
    action: Action = {}
    """The fix as data: its `kind`, and such values as the blocks, the dtype or the aligned size."""

    @property
    def is_alarm(self) -> bool:
        return self.severity in ("high", "medium")


class LedgerLine(Result):
    cause: str
    time_ns: float | None


class OpResult(Result):
    name: str
    kind: str
    steps: list[str]
    source_line: str | None
    occurrences: float
    """In one execution."""
    compiled: CompiledCost
    measured_time_ns: float | None
    attainable_time_ns: float | None = None
    """What a good kernel takes for its work as it is (model)."""
    operator: str | None = None
    """What was called, where that is not its name: `aten::mm`, or `__cublas$gemm`."""
    scope: str | None = None
    grid: list[int] | None = None
    """Of a Pallas kernel."""
    block_shapes: list[list[int]] | None = None
    """Of a Pallas kernel: its inputs' blocks, then its results'."""


class StepResult(Result):
    name: str
    ops: list[str] = []
    group: int | None = None
    """Index into `groups`. Steps that share an op cannot be timed apart."""
    match_method: str | None = None
    match_confidence: Confidence | None = None
    theory: Theory
    compiled: CompiledCost = CompiledCost()
    """Null for a step that shares its group: see the group."""
    measured: MeasuredCost = MeasuredCost()
    ledger: list[LedgerLine] = []


class Group(Result):
    """The smallest set of steps and ops whose time can be told apart from the rest."""

    steps: list[str]
    ops: list[str]
    theory: Theory
    compiled: CompiledCost
    measured: MeasuredCost
    ledger: list[LedgerLine]


class Overview(Result):
    """Of a program with many layers' ops."""

    mfu_pct: float | None = None
    """Matmul FLOPs but those of rematerialisation, over the peak for one period."""
    peak_hbm_bytes: int | None = None
    hbm_capacity_bytes: float | None = None
    unknown_cost_ns: float | None = None
    """The part of `unexplained` in ops that state no cost."""
    usual_slack_ns: float | None = None
    """Always null: the ledger's line `practical-limit` holds what healthy ops add to the ideal."""

    @property
    def accounted_ns(self) -> float:
        return (self.unknown_cost_ns or 0) + (self.usual_slack_ns or 0)


class Analysis(Result):
    REPORT: ClassVar[str] = "analysis"

    run_id: str
    name: str = ""
    status: Literal["ok", "failed"] = "ok"
    error: str | None = None
    """Why the variant failed, as its eval_result.json says."""
    partial: bool = False
    """A file was skipped, or the capture is cut short."""
    capture: str | None = None
    module: str | None = None
    scope: str | None = None
    """The figures are for one instance of this scope."""
    scope_repeats: int | None = None
    """How many instances run in one execution."""
    overview: Overview | None = None
    device: str | None = None
    device_assumed: bool = False
    hardware: DeviceDescription | None = None
    shards: int = 1
    """The steps' work is divided by this, to give one device's."""
    steps_fit: bool | None = None
    """False where steps.json cannot be this program; null where that was not checked."""
    steps_time_share: float | None = None
    """The share of the time outside ops that match no step."""
    unknown_work_share: float | None = None
    """The share of the time in ops whose work is unknown or a range. The ideal lacks that work."""
    theory_from: Literal["steps", "hlo", "operators"] | None = None
    time_ns: float | None = None
    """The best known time, which the ledger adds up to."""
    time_source: Source | None = None
    time_is_partial: bool = False
    """An estimate that leaves out ops or loop trips which are unknown."""
    estimator_slack_ns: float | None = None
    """The part of `unexplained` that the compiler's estimate adds to healthy ops too."""
    theory: Theory = Theory()
    compiled: CompiledCost = CompiledCost()
    measured: MeasuredCost = MeasuredCost()
    ledger: list[LedgerLine] = []
    findings: list[Finding] = []
    steps: list[StepResult] = []
    groups: list[Group] = []
    ops: list[OpResult] = []
    unmatched_steps: list[str] = []
    unmatched_ops: list[str] = []
    warnings: list[str] = []
    missing_inputs: list[str] = []
    """What would sharpen the answer, and how to get it."""
    omitted: dict[str, int] = {}
    """With --brief: how many entries each list has lost."""
    memory_timeline: list[tuple[int, int]] = Field(default=[], exclude=True)
    """(position in the program, HBM bytes in use), thinned for a chart (compiler)."""
    detail: SkipJsonSchema[InstanceOf[RunDetail] | None] = Field(
        default=None, exclude=True, repr=False
    )
    """For the pictures of the HTML report, where it was asked for."""

    @property
    def ideal_ns(self) -> float | None:
        """The ledger's ideal; with no time and so no ledger, the theory's."""
        return self.ledger[0].time_ns if self.ledger else self.theory.min_time_ns

    @property
    def attainable_ns(self) -> float | None:
        """The ledger's ideal and practical limit; with no ledger, the theory's figure."""
        if not self.ledger or self.theory.attainable_time_ns is None:
            return self.theory.attainable_time_ns
        limits = (line.time_ns for line in self.ledger if line.cause == "practical-limit")
        return self.ideal_ns and self.ideal_ns + sum(filter(None, limits))

    @property
    def alarms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_alarm]

    def steps_frame(self) -> "pl.DataFrame":
        return to_frame(StepResult, self.steps)

    def ops_frame(self) -> "pl.DataFrame":
        return to_frame(OpResult, self.ops)

    def ledger_frame(self) -> "pl.DataFrame":
        return to_frame(LedgerLine, self.ledger)

    def findings_frame(self) -> "pl.DataFrame":
        return to_frame(Finding, self.findings)
