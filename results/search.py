"""The main job's result on a kernel search: its variants, and the diagnosis of the best."""

from typing import TYPE_CHECKING, ClassVar, Literal

from .analysis import Analysis
from .base import Result, to_frame

if TYPE_CHECKING:
    import polars as pl

Outcome = Literal["faster", "same", "slower", "wrong", "did-not-run", "unknown"]
Reason = Literal["finding", "paid", "never-ran", "untried", "no-gain"]


class Variant(Result):
    name: str
    capture: str
    """Its folder, for --run."""
    iteration: int | None = None
    """0 for the baseline."""
    rank: int | None = None
    """From 1; null for one that failed or has no time."""
    status: str
    error: str | None = None
    time_ns: float | None = None
    timing: Literal["device", "host"] | None = None
    reference_time_ns: float | None = None
    speedup: float | None = None
    """Over the search's reference, which was timed beside it."""
    mxu_utilization_pct: float | None = None
    vector_spills: int | None = None
    vector_fills: int | None = None
    bundles: int | None = None


class Trial(Result):
    """A variant that tried an idea, by its name."""

    variant: str
    iteration: int | None
    outcome: Outcome
    against: str | None = None
    """The best variant of the earlier iterations."""
    speedup: float | None = None
    """Over that one."""
    spills_ratio: float | None = None


class NextStep(Result):
    kind: str
    """As in a finding's action."""
    reason: Reason
    """A finding asks for it; or it has paid, was never measured, is untried, or gained nothing."""
    finding_id: str | None = None
    advice: str
    tried: list[Trial] = []
    """The newest first."""


class SearchAnalysis(Analysis):
    """All that an `Analysis` holds is of the best variant."""

    REPORT: ClassVar[str] = "search"

    search: str = ""
    """The folder's name."""
    variants: list[Variant] = []
    """The best first, and the failures last."""
    noise_pct: float | None = None
    """Variants that differ by less are a tie."""
    next_steps: list[NextStep] = []

    def variants_frame(self) -> "pl.DataFrame":
        return to_frame(Variant, self.variants)
