"""The results of ingest, prune, diff, history and check. Unknown is None."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from .analysis import Finding
from .base import Result, to_frame
from .detail import RunDetail

if TYPE_CHECKING:
    import polars as pl

TimingSource = Literal["device", "host", "compiler", "model"]
Direction = Literal["slower", "faster", "same", "noisy", "unknown"]
Basis = Literal["time", "period"]
CauseSource = Literal["findings", "idle-time", "ops"]
Status = Literal[
    "failed",
    "missing",
    "regression",
    "drift",
    "over-budget",
    "new-cause",
    "incomparable",
    "noisy",
    "no-baseline",
    "ok",
]
"""The gravest first."""


class RunInfo(Result):
    """A row of the view `history`."""

    run_id: str
    name: str
    commit: str | None = None
    run_at: str
    """ISO 8601, in UTC."""
    labels: list[str] = []
    path: str | None = None
    status: Literal["ok", "failed"] = "ok"
    error: str | None = None
    device: str | None = None
    timing_source: TimingSource | None = None
    time_ns: float | None = None
    ideal_time_ns: float | None = None
    ratio_to_ideal: float | None = None
    hbm_bytes: int | None = None
    peak_hbm_bytes: int | None = None
    alarms: list[str] = []
    is_stored: bool = True
    """False for a profile that was read just now."""
    period_ns: float | None = None
    """From one step's start to the next one's."""
    analysis_version: int | None = None
    folder: str | None = None
    """The one that it came from, such as night_08, where no other run of its name did."""

    @property
    def mark(self) -> str:
        """How to refer to it among the runs of its name."""
        if not self.is_stored:
            return self.path or self.name
        commit = self.commit or ""
        is_hash = len(commit) > 12 and all(letter in "0123456789abcdef" for letter in commit)
        return (commit[:10] if is_hash else commit) or self.folder or self.run_id


class IngestedRun(Result):
    path: str
    outcome: Literal["added", "already-stored", "unreadable"]
    run_id: str | None = None
    name: str | None = None
    status: Literal["ok", "failed"] | None = None
    error: str | None = None
    """Why the run failed, or why it could not be read."""
    time_ns: float | None = None
    timing_source: TimingSource | None = None
    refreshed: bool = False
    """An earlier version had stored it, and its figures were worked out anew."""


class IngestReport(Result):
    REPORT: ClassVar[str] = "nightly.ingest"

    db: str
    runs: list[IngestedRun]
    warnings: list[str] = []

    @property
    def unreadable(self) -> list[IngestedRun]:
        return [run for run in self.runs if run.outcome == "unreadable"]


class PruneReport(Result):
    REPORT: ClassVar[str] = "nightly.ingest"

    db: str
    pruned: list[str]
    """The ids of the runs whose events were dropped."""
    events: int
    kept_runs: int
    """How many runs still have theirs."""
    forgotten: list[str] = []
    """The ids of the runs that were deleted whole."""


class Change(Result):
    before_ns: float | None = None
    after_ns: float | None = None
    change_ns: float | None = None


class CauseChange(Change):
    cause: str


class StepChange(Change):
    steps: list[str]
    """Steps that cannot be timed apart in either run share a row."""
    before_hbm_bytes: int | None = None
    after_hbm_bytes: int | None = None
    cause: str | None = None


class OpChange(Change):
    before: str | None = None
    """Its name in the first run; null for a new op."""
    after: str | None = None
    """Its name in the second; null for an op that is gone."""
    paired_by: Literal["structure", "source", "name"] | None = None
    kind: str | None = None
    shape: str | None = None
    source_line: str | None = None
    steps: list[str] = []
    before_hbm_bytes: int | None = None
    after_hbm_bytes: int | None = None
    cause: str | None = None

    @property
    def name(self) -> str:
        return self.after or self.before or ""


class FamilyChange(Change):
    """Ops of one family, such as all-to-all, of which one run has more than the other."""

    family: str
    kind: str | None = None
    before_count: float
    """In one execution."""
    after_count: float


class IdleChange(Change):
    """The device's idle time while the host was in one span."""

    span: str | None
    """Null where the host recorded none."""
    activity: str | None = None
    source_line: str | None = None


class CounterChange(Result):
    name: str
    op: str | None = None
    """Null for a figure of the whole run."""
    unit: str
    before: float
    after: float


class FixedFinding(Result):
    """A cause that the first run reported, and that is cheaper or gone in the second."""

    cause: str
    finding: Finding
    """In the first run: the one that makes up the cause's fall, else its costliest."""
    promised_ns: float
    """What that finding promised; where no one finding fell, what all of the cause's did."""
    remaining_ns: float
    """The same in the second run."""
    gained_ns: float
    """How much faster the run got. Causes that fell together share that in proportion."""


class Diff(Result):
    """From one run to another, per device and execution."""

    REPORT: ClassVar[str] = "nightly.diff"

    before: RunInfo
    after: RunInfo
    direction: Direction
    basis: Basis = "time"
    """What the change is of: the period, where the idle time changed; else the device's time."""
    change_ns: float | None = None
    change_pct: float | None = None
    noise_pct: float | None = None
    """A change below this cannot be told from noise; 0 for estimates."""
    cause: str | None = None
    """The named cause that accounts for the most of the change."""
    cause_from: CauseSource | None = None
    finding: Finding | None = None
    """Of that cause, in the slower run."""
    causes: list[CauseChange] = []
    """The ledger's lines, and for the period `idle` too. Their changes add up to `change_ns`."""
    fixed: list[FixedFinding] = []
    families: list[FamilyChange] = []
    """The kinds of op that came or went, the largest change first."""
    idle: list[IdleChange] = []
    counters: list[CounterChange] = []
    """Those that moved, of the whole run and of the ops that changed the most."""
    new_causes: list[str] = []
    gone_causes: list[str] = []
    steps: list[StepChange] = []
    ops: list[OpChange] = []
    """The largest change first."""
    ops_measured: bool = False
    """Else the ops' times are the compiler's."""
    differences: list[str] = []
    """Why the two times do not compare: another device, shape or timing source."""
    warnings: list[str] = []
    details: SkipJsonSchema[list[InstanceOf[RunDetail]]] = Field(
        default=[], exclude=True, repr=False
    )
    """Of both runs, for the pictures of the HTML report, where they were asked for."""

    def ops_frame(self) -> "pl.DataFrame":
        return to_frame(OpChange, self.ops)

    def steps_frame(self) -> "pl.DataFrame":
        return to_frame(StepChange, self.steps)

    def causes_frame(self) -> "pl.DataFrame":
        return to_frame(CauseChange, self.causes)


class Shift(Result):
    """A lasting change in a series."""

    kind: Literal["step", "drift"]
    began: RunInfo
    last_before: RunInfo
    before_ns: float
    after_ns: float
    change_pct: float
    confirmed: bool
    """False while fewer than three runs show it."""
    cause: str | None = None
    op: OpChange | None = None
    basis: Basis = "time"
    family: FamilyChange | None = None
    """The kind of op that came or went with it, if any."""


class Series(Result):
    """The runs of one name that compare with each other, oldest first."""

    name: str
    runs: list[RunInfo]
    noise_pct: float | None = None
    """The standard deviation from run to run, of the runs that passed the gate."""
    noise_limit_pct: float | None = None
    """A change below this cannot be told from noise: `noise_pct` of the newest run's check."""
    shifts: list[Shift] = []


class History(Result):
    REPORT: ClassVar[str] = "nightly.history"

    op: str | None = None
    """Where set, the times are of the ops that this pattern matches."""
    series: list[Series]
    warnings: list[str] = []

    def runs_frame(self) -> "pl.DataFrame":
        return to_frame(RunInfo, [run for series in self.series for run in series.runs])


class Outcome(Result):
    test: str
    """`run`, `time`, or the key of a budget."""
    status: Status
    fails: bool = False
    message: str


class RunCheck(Result):
    name: str
    status: Status = "ok"
    """The gravest of its outcomes."""
    passed: bool = True
    run: RunInfo | None = None
    baseline: list[RunInfo] = []
    baseline_time_ns: float | None = None
    change_pct: float | None = None
    detectable_pct: float | None = None
    """The least slowdown of the whole that would have failed."""
    noise_pct: float | None = None
    """A change below this cannot be told from noise; 0 for estimates."""
    baseline_period_ns: float | None = None
    period_change_pct: float | None = None
    period_detectable_pct: float | None = None
    """The least growth of the period, by idle time, that would have failed."""
    began: RunInfo | None = None
    """The first run that was slower."""
    ops: list[OpChange] = []
    """Those that got slower, against their median in the baseline."""
    diff: Diff | None = None
    """From a typical run of the baseline, where the time or a cause fails the gate."""
    outcomes: list[Outcome] = []


class CheckReport(Result):
    REPORT: ClassVar[str] = "nightly.check"

    passed: bool
    checks: list[RunCheck]
    warnings: list[str] = []
