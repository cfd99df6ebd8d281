"""Stored runs, in the form in which they are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from statistics import median
from typing import NamedTuple

from ...results import Finding
from ...results.detail import RunDetail
from ...results.nightly import RunInfo
from .noise import median_error
from .policy import matches


@dataclass(eq=False, slots=True)
class OpCost:
    """A row of `op_costs`."""

    name: str
    kind: str | None = None
    structure: str | None = None
    shape: str | None = None
    position: int | None = None
    scope: str | None = None
    source_line: str | None = None
    steps: list[str] | None = None
    occurrences: float | None = None
    flops: int | None = None
    hbm_bytes: int | None = None
    compiled_time_ns: float | None = None
    measured_time_ns: float | None = None
    spread_ns: float | None = None
    family: str | None = None

    def time_ns(self, measured: bool) -> float | None:
        return self.measured_time_ns if measured else self.compiled_time_ns


@dataclass
class StepGroup:
    steps: list[str]
    hbm_bytes: int | None
    ledger: dict[str, float]


class IdleSpan(NamedTuple):
    name: str | None
    activity: str | None
    source_line: str | None
    idle_ns: float


class Counter(NamedTuple):
    op: str | None
    name: str
    unit: str


class Outline(NamedTuple):
    """Sums over a run's ops, which are the same from night to night while the program is."""

    timed_ops: int
    launches: int
    flops: int
    hbm_bytes: int


@dataclass
class Details:
    ops: list[OpCost] = field(default_factory=list[OpCost])
    ledger: dict[str, float] = field(default_factory=dict[str, float])
    findings: list[Finding] = field(default_factory=list[Finding])
    groups: list[StepGroup] = field(default_factory=list[StepGroup])
    idle: list[IdleSpan] = field(default_factory=list[IdleSpan])
    counters: dict[Counter, float] = field(default_factory=dict[Counter, float])
    """Per execution."""


class KernelTotal(NamedTuple):
    """Over a whole capture."""

    launches: int
    time_ns: float


@dataclass(eq=False)
class Run:
    info: RunInfo
    load_details: Callable[[], Details] = Details
    place: int = 0
    """Among all the runs of its store, oldest first."""
    stored_at: datetime = datetime.min
    samples_ns: Sequence[float] = ()
    content_id: str | None = None
    chip: str | None = None
    input_shapes: str | None = None
    step_shapes: str | None = None
    module: str | None = None
    partial: bool = False
    compiled_time_ns: float | None = None
    compiled_hbm_bytes: int | None = None
    measured_hbm_bytes: int | None = None
    period_samples_ns: Sequence[float] = ()
    idle_ns: float | None = None
    """Only in `by_period`: the part of its time in which the program is not on the device."""
    period_of: "Run | None" = None
    """Only in `by_period`: the run itself."""
    time_is_partial: bool = False
    devices: int = 0
    detail: RunDetail | None = None
    """For pictures, of a profile that was read just now."""
    """How many ran the program."""
    platform: str | None = None
    has_marked_steps: bool = True
    """Else its division into steps was inferred, or the whole capture is taken as one."""
    stored_outline: Outline | None = None
    load_kernel_totals: Callable[[], dict[str, KernelTotal]] = dict
    load_start_gaps_ns: Callable[[], list[float]] = list
    """From each execution's start to the next one's. An earlier version stored no period."""
    recompute_ops: Callable[[], list[OpCost]] = list
    """As this version sees them."""
    stored: "Run | None" = None
    """Where this one is restated from an earlier version's figures, the run with those."""

    @cached_property
    def details(self) -> Details:
        """Read when first needed: of a long history, most runs give only their time."""
        return self.load_details()

    @cached_property
    def outline(self) -> Outline:
        if self.stored_outline:
            return self.stored_outline
        ops = self.details.ops
        return Outline(
            sum(bool(op.measured_time_ns) for op in ops),
            round(sum(op.occurrences or 0 for op in ops)),
            sum(op.flops or 0 for op in ops),
            sum(op.hbm_bytes or 0 for op in ops),
        )

    @cached_property
    def error(self) -> float | None:
        """The standard error of its time, as a ratio. None where its samples are too few."""
        return median_error(self.samples_ns)

    @cached_property
    def by_period(self) -> "Run | None":
        """The run as the user's clock sees it: its time is from one step's start to the next."""
        if not (period_ns := self.info.period_ns):
            return None
        return Run(
            self.info.model_copy(update={"time_ns": period_ns}),
            place=self.place,
            samples_ns=self.period_samples_ns,
            idle_ns=max(period_ns - self.time_ns, 0),
            period_of=self,
        )

    @property
    def is_measured(self) -> bool:
        return self.info.timing_source in ("device", "host")

    @property
    def time_ns(self) -> float:
        """For a run that is known to have one."""
        return self.info.time_ns or 0

    def as_estimate(self) -> "Run":
        """A measured run as the compiler saw it. Its ledger is of the measured time, so it goes."""
        if not self.is_measured:
            return self
        time_ns, ideal_ns = self.compiled_time_ns, self.info.ideal_time_ns
        figures = {
            "time_ns": time_ns,
            "timing_source": "compiler" if time_ns else None,
            "ratio_to_ideal": time_ns / ideal_ns if time_ns and ideal_ns else None,
            "hbm_bytes": self.compiled_hbm_bytes,
            "period_ns": None,
        }
        return replace(
            self,
            info=self.info.model_copy(update=figures),
            load_details=lambda: Details(self.details.ops, findings=self.details.findings),
            samples_ns=(),
            devices=0,
            has_marked_steps=True,
            measured_hbm_bytes=None,
        )


def by_period(runs: Sequence[Run]) -> list[Run]:
    return [run.by_period for run in runs if run.by_period]


def only_ops(run: Run, pattern: str) -> Run:
    """The run with the time of those ops that a pattern matches, by name, scope, line or step."""
    ops = [
        op
        for op in run.details.ops
        if any(
            matches(word, pattern)
            for word in (op.name, op.scope, op.source_line, *(op.steps or ()))
            if word
        )
    ]
    time_ns = sum(op.time_ns(run.is_measured) or 0 for op in ops) or None
    hbm_bytes = sum(op.hbm_bytes or 0 for op in ops) or None
    of_whole = dict.fromkeys(("ideal_time_ns", "ratio_to_ideal", "peak_hbm_bytes", "period_ns"))
    info = run.info.model_copy(update={"time_ns": time_ns, "hbm_bytes": hbm_bytes} | of_whole)
    details = replace(run.details, ops=ops, ledger={}, groups=[], idle=[])
    return replace(run, info=info, load_details=lambda: details, samples_ns=(), stored_outline=None)


def typical(runs: Sequence[Run]) -> Run:
    """The newest of those nearest to the median time."""
    middle_ns = median(run.time_ns for run in runs)
    return min(reversed(runs), key=lambda run: abs(run.time_ns - middle_ns))
