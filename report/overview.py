"""What the main job's report adds for a whole model: what to fix first, and its vital figures."""

from collections.abc import Iterator

from ..basics.units import UNKNOWN, format_bytes, format_time
from ..results.analysis import Analysis, Overview
from ..texts import text
from .cells import share
from .document import Block, Table

_PRIORITIES_SHOWN = 5


def priorities(analysis: Analysis) -> Iterator[Block]:
    """The numbers are those of the findings below."""
    major = [finding for finding in analysis.findings if finding.severity != "note"]
    rows = [
        [
            str(number),
            finding.cause,
            finding.site or finding.rule,
            format_time(finding.recoverable_ns) if finding.recoverable_ns else UNKNOWN,
            text(f"whole-model.{finding.confidence}"),
        ]
        for number, finding in enumerate(major[:_PRIORITIES_SHOWN], start=1)
    ]
    if rows:
        header = [text(f"whole-model.{key}") for key in ("first", "where", "up-to", "confidence")]
        yield Table(["", *header], rows, {0, 3})


def overview_lines(overview: Overview, *, is_partial: bool) -> Iterator[str]:
    if is_partial:
        yield text("whole-model.unknown", time=format_time(overview.unknown_cost_ns))
    figures: list[str] = []
    if overview.mfu_pct is not None:
        key = "compute.mfu-partial" if is_partial else "compute.mfu"
        figures.append(text(key, share=share(overview.mfu_pct)))
    if overview.peak_hbm_bytes:
        sizes = {"peak": overview.peak_hbm_bytes, "capacity": overview.hbm_capacity_bytes}
        figures.append(text("whole-model.peak", **{k: format_bytes(v) for k, v in sizes.items()}))
    yield " · ".join([*figures, text("whole-model.more")])
