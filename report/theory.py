"""The report of the model alone."""

from collections.abc import Iterator
from itertools import pairwise

from ..basics.units import (
    format_bytes,
    format_count,
    format_flops,
    format_quantity,
    format_time,
    ratio,
)
from ..results import Theory, TheoryReport
from ..texts import text
from .cells import device_label, share
from .dispatch import blocks_of
from .document import Block, Code, Paragraph, Table, Title, folded
from .fits import fit_blocks
from .micro import micro_blocks
from .tiling import advice_blocks, fusion_table, kernels_table, shown_kernels, tiling_blocks
from .workload import scopes_table, throughput_blocks

_STEPS_SHOWN, _EXPECTED_SHOWN = 100, 12


@blocks_of.register
def theory_blocks(report: TheoryReport, *, complete: bool = False) -> Iterator[Block]:
    yield from _roofline(report, complete=complete)
    if report.fusion:
        yield fusion_table(report.fusion, complete=complete)
    if report.tiling:
        yield kernels_table(report.tiling, complete=complete)
    if report.tiling and not report.show_tiling:
        yield Paragraph([text("tiling.hint")], "dim")
    yield from advice_blocks(report, complete=complete)
    if report.show_tiling:
        yield from tiling_blocks(report, complete=complete)
    if report.micro:
        shown = shown_kernels(report, complete=complete)
        yield from micro_blocks(report.micro, shown, complete=complete)
    yield from (Code(diagram.mermaid.split("\n"), "mermaid") for diagram in report.diagrams)


def _bounded(key: str, time_ns: float | None, bound: str | None, size_bytes: int | None) -> str:
    time, size = format_time(time_ns), format_bytes(size_bytes)
    return text(f"report.{key}", time=time, bound=bound, size=size)


def _expected_by_step(report: TheoryReport, *, complete: bool) -> Table:
    """Where they are too many to show, the costliest come first."""
    steps, total_ns = report.steps, report.theory.attainable_time_ns
    if len(steps) > _EXPECTED_SHOWN and not complete:
        steps = sorted(steps, key=lambda step: -(step.theory.attainable_time_ns or 0))
    rows = [
        [
            step.name,
            format_time(step.theory.attainable_time_ns),
            share(ratio(step.theory.attainable_time_ns, total_ns, 100)),
            format_time(step.theory.min_time_ns),
        ]
        for step in steps
    ]
    header = [text("report.step"), *(text(f"rates.{key}") for key in ("expect", "share", "ideal"))]
    return folded(Table(header, rows, {1, 2, 3}), None if complete else _EXPECTED_SHOWN)


def _roofline(report: TheoryReport, *, complete: bool) -> Iterator[Block]:
    total = report.theory
    yield Title(device_label(report.hardware, report.device_assumed))
    expected = text(
        "rates.expected",
        time=format_time(total.attainable_time_ns),
        ratio=ratio(total.attainable_time_ns, total.min_time_ns) or 1,
    )
    floor = _bounded("floor", total.min_time_ns, total.min_time_bound, total.min_hbm_bytes)
    yield Paragraph([expected, floor], "bold")
    if report.throughput:
        yield from throughput_blocks(report.throughput)
    if len(report.steps) > 1 and not report.scopes:
        yield _expected_by_step(report, complete=complete)
    yield Paragraph([*report.attainable_notes, *filter(None, [report.hardware.attainable_note])])

    counts = {"flops": total.flops, "mxu_flops": total.mxu_flops, "floor": total.min_hbm_bytes}
    declared = _bounded("declared", total.time_ns, total.bound, total.hbm_bytes)
    lines = [
        text("rates.at-the-peaks", declared=declared),
        text("report.work", **{key: f"{count:,}" for key, count in counts.items()}),
    ]
    if total.fusion_saved_bytes:
        size, time = format_bytes(total.fusion_saved_bytes), format_time(total.fusion_saved_ns)
        lines.append(text("report.saved", size=size, time=time))
    if total.link_bytes:
        size, time = format_bytes(total.link_bytes), format_time(total.link_time_ns)
        lines.append(text("report.sent", size=size, time=time))
    yield Paragraph(lines)
    yield from fit_blocks(report, with_parts=complete or bool(report.throughput))
    if report.scopes:
        yield scopes_table(report, complete=complete)
    if report.scopes and report.throughput and not complete:
        yield Paragraph([text("workload.hint")], "dim")
        return

    def row(label: str, theory: Theory) -> list[str]:
        times_ns = (theory.mxu_time_ns, theory.vpu_time_ns, theory.hbm_time_ns)
        return [
            label,
            format_flops(theory.flops).removesuffix("FLOP").rstrip(),
            format_bytes(theory.hbm_bytes),
            format_count(theory.arithmetic_intensity),
            *map(format_time, times_ns),
            theory.bound or "",
        ]

    groups = [None, *(step.fusion_group for step in report.steps)]
    rows = [
        row(("+ " if step.fusion_group == above else "") + step.name, step.theory)
        for step, above in zip(report.steps, groups, strict=False)
    ]
    labels = [text(f"report.{key}") for key in ("step", "flops", "bytes", "intensity")]
    header = [*labels, "MXU", "VPU", "HBM", text("report.bound")]
    table = folded(Table(header, rows, set(range(1, 8))), None if complete else _STEPS_SHOWN)
    table.rows.append(row(text("report.total"), total))
    table.totals = 1
    table.depths = [int(a == b) for a, b in pairwise(groups)] if complete else []
    yield table
    peaks = ", ".join(
        f"{peak.name} {format_quantity(peak.value, peak.unit)} ({peak.origin})"
        for peak in report.hardware.peaks
    )
    ridge = report.hardware.ridge_flops_per_byte
    yield Paragraph(
        [text("report.fused-mark"), text("report.peaks", peaks=peaks, ridge=ridge)], "dim"
    )
