"""The main job's result on another vendor's export."""

from typing import TYPE_CHECKING, ClassVar

from .analysis import Analysis
from .base import Result

if TYPE_CHECKING:
    import polars as pl


class KernelResult(Result):
    """A kernel with one shape of launch."""

    name: str
    kind: str
    shape: str | None
    scope: str | None
    occurrences: float | None
    """In one execution."""
    time_ns: float | None
    """In one execution. A copy or a collective counts only where no kernel hides it."""
    share_pct: float | None
    limiter: str | None
    metrics: dict[str, float]
    """Of the mean launch: the tool's own, and those that follow from them."""


class ExportAnalysis(Analysis):
    REPORT: ClassVar[str] = "exports"

    platform: str = ""
    tool: str = ""
    chip: str | None = None
    """As the export spells it."""
    metrics: dict[str, float] = {}
    """Of the device over one execution."""
    kernels: list[KernelResult] = []
    """The costliest first."""
    key_metrics: list[str] = []
    """The kernels' metrics that say most on this platform."""

    def kernels_frame(self) -> "pl.DataFrame":
        """With a column for each metric."""
        import polars as pl

        rows = [kernel.metrics | kernel.model_dump(exclude={"metrics"}) for kernel in self.kernels]
        return pl.DataFrame(rows, infer_schema_length=None)
