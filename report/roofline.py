"""The steps as declared, at the peaks: what each keeps each unit busy for."""

from collections.abc import Iterator
from itertools import pairwise

from ..basics.units import format_bytes, format_count, format_quantity, format_time
from ..results import Theory, TheoryReport
from ..texts import text
from .document import Block, Paragraph, Table, Title, folded
from .expected import flops_cell

_STEPS_SHOWN = 100


def roofline_blocks(report: TheoryReport, *, complete: bool) -> Iterator[Block]:
    total = report.theory
    yield Title(text("roofline.title"))
    counts = {"flops": total.flops, "mxu_flops": total.mxu_flops, "floor": total.min_hbm_bytes}
    figures = {key: f"{count:,}" for key, count in counts.items()}
    lines = [
        text("roofline.time", time=format_time(total.time_ns), bound=total.bound),
        *([text("roofline.flops", **figures)] if total.flops else []),
        text("roofline.bytes", size=format_bytes(total.hbm_bytes), **figures),
    ]
    if total.fusion_saved_bytes:
        size, time = format_bytes(total.fusion_saved_bytes), format_time(total.fusion_saved_ns)
        lines.append(text("roofline.saved", size=size, time=time))
    yield Paragraph(lines)

    groups = [None, *(step.fusion_group for step in report.steps)]
    is_fused = [above == group for above, group in pairwise(groups)]
    rows = [
        _row("+ " * fused + step.name, step.theory)
        for step, fused in zip(report.steps, is_fused, strict=True)
    ]
    labels = [text(f"report.{key}") for key in ("step", "flops", "bytes", "intensity")]
    header = [*labels, "MXU", "VPU", "HBM", text("report.bound")]
    table = folded(Table(header, rows, set(range(1, 8))), None if complete else _STEPS_SHOWN)
    table.depths = [*map(int, is_fused)] if complete else []
    if len(report.steps) > 1:
        table.rows.append(_row(text("report.total"), total))
        table.totals = 1
    yield table

    peaks = ", ".join(
        f"{peak.name} {format_quantity(peak.value, peak.unit)} ({peak.origin})"
        for peak in report.hardware.peaks
    )
    notes = [text("roofline.units"), *[text("roofline.fused-mark")] * any(is_fused)]
    notes.append(text("roofline.peaks", peaks=peaks, ridge=report.hardware.ridge_flops_per_byte))
    yield Paragraph(notes, "dim")


def _row(label: str, theory: Theory) -> list[str]:
    return [
        label,
        flops_cell(theory),
        format_bytes(theory.hbm_bytes),
        format_count(theory.arithmetic_intensity),
        *map(format_time, (theory.mxu_time_ns, theory.vpu_time_ns, theory.hbm_time_ns)),
        theory.bound or "",
    ]
