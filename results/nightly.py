"""The results of ingest, prune, diff, history and check. Unknown is None."""

from typing import TYPE_CHECKING, ClassVar, Literal

from .analysis import Finding
from .base import Result, to_frame

if TYPE_CHECKING:
    import polars as pl

TimingSource = Literal["device", "host", "compiler", "model"]
Direction = Literal["slower", "faster", "same", "noisy", "unknown"]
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

    @property
    def mark(self) -> str:
        """How to refer to it among the runs of its name."""
        if not self.is_stored:
            return self.path or self.name
        commit = self.commit or ""
        is_hash = len(commit) > 12 and all(letter in "0123456789abcdef" for letter in commit)
        return (commit[:10] if is_hash else commit) or self.run_id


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


class Diff(Result):
    """From one run to another, per device and execution."""

    REPORT: ClassVar[str] = "nightly.diff"

    before: RunInfo
    after: RunInfo
    direction: Direction
    change_ns: float | None = None
    change_pct: float | None = None
    noise_pct: float | None = None
    """A change below this cannot be told from noise; 0 for estimates."""
    cause: str | None = None
    """The named cause that accounts for the most of the change."""
    finding: Finding | None = None
    """Of that cause, in the slower run."""
    causes: list[CauseChange] = []
    """The ledger's lines. Their changes add up to `change_ns`."""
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


class Series(Result):
    """The runs of one name that compare with each other, oldest first."""

    name: str
    runs: list[RunInfo]
    noise_pct: float | None = None
    """The standard deviation from run to run."""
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
