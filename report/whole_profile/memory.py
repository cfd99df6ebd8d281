"""The report of `memory`."""

from collections.abc import Iterator, Sequence

from ...basics.units import format_bytes
from ...results.memory import LiveBuffer, MemoryPeak, MemoryPoint, MemoryReport
from ...texts import text
from ..cells import BARS, share, short
from ..dispatch import blocks_of
from ..document import Block, Paragraph
from .tables import Cell, Layout, closing, tables, title

_SMALL_BYTES = 16 << 10
_CHART_WIDTH = 64
_SIZE: dict[str, str | Cell] = {"size": "size_bytes", "padding": "padding_bytes"}
_SUMS = ("size_bytes", "padding_bytes", "share_pct", "buffers")


def _buffer(buffer: LiveBuffer) -> str:
    index = "{" + ",".join(map(str, buffer.shape_index)) + "}" if buffer.shape_index else ""
    return f"{buffer.instruction}{index} {(buffer.shape or '').partition('{')[0]}"


def _highest(points: Sequence[MemoryPoint], most: int) -> list[MemoryPoint]:
    """The highest point of each stretch, so that the peak is never thinned away."""
    count = min(most, len(points))
    stretches = (
        points[len(points) * at // count : len(points) * (at + 1) // count] for at in range(count)
    )
    return [max(stretch, key=lambda point: point.size_bytes) for stretch in stretches]


LAYOUTS = {
    "buffers": Layout(
        {"buffer": _buffer, "opcode": "opcode", "op_name": lambda b: short(b.op_name, 24), **_SIZE},
        _SUMS[:2],
        lambda rows, most: (
            [row for row in rows[:most] if row.size_bytes >= _SMALL_BYTES] or rows[:most]
        ),
    ),
    **{
        f"by_{key}": Layout(
            {key: "name", "buffers": "buffers", **_SIZE, "share": "share_pct"}, _SUMS
        )
        for key in ("role", "opcode", "op_name", "layer", "source")
    },
    "timeline": Layout(
        {"position": "position", "instruction": "instruction", "size": "size_bytes"}, kept=_highest
    ),
    "modules": Layout(
        {
            "module": "module",
            "space": "space",
            "peak": "peak_bytes",
            "total": "total_bytes",
            "padding": "padding_bytes",
        }
    ),
    "allocators": Layout(
        {
            "allocator": lambda use: f"{use.host and short(use.host, 16)} {use.allocator}".strip(),
            "runtime-peak": "peak_bytes",
            "lifetime-peak": "lifetime_peak_bytes",
            "capacity": "capacity_bytes",
            "cut-short": "cut_short",
        }
    ),
}


@blocks_of.register
def memory_blocks(report: MemoryReport, *, complete: bool) -> Iterator[Block]:
    device = (
        text("report.assumed", device=report.device) if report.device_assumed else report.device
    )
    yield title(report, "memory", report.module and report.module.partition("(")[0], device)
    yield Paragraph([_headline(report)], "bold")
    if lines := list(_figures(report)):
        yield Paragraph(lines)
    if len(report.timeline) > 1:
        points = _highest(report.timeline, _CHART_WIDTH)
        top = max(point.size_bytes for point in points) or 1
        chart = "".join(BARS[round(7 * point.size_bytes / top)] for point in points)
        yield Paragraph(
            [text("memory.timeline", space=report.space, size=format_bytes(top)), chart]
        )
    shown = {"by_role": 4, "buffers": 6, "by_opcode": 4, "by_layer": 5, "allocators": 4}
    if len({peak.module for peak in report.modules}) > 1:
        shown["modules"] = 4
    yield from tables(report, shown, complete=complete, but="timeline")
    yield from closing(report, complete=complete)


def _sizes(peak: MemoryPeak) -> dict[str, str]:
    return {name[:-6]: format_bytes(value) for name, value in peak if name.endswith("_bytes")}


def _headline(report: MemoryReport) -> str:
    if (peak := report.hbm) is None:
        if not (use := next(iter(report.allocators), None)) or use.peak_bytes is None:
            return text("memory.no-peak")
        return text("memory.runtime-peak", size=format_bytes(use.peak_bytes))
    parts = [text("memory.peak", exact=peak.peak_bytes, **_sizes(peak))]
    if peak.capacity_bytes:
        used = share(100 * peak.peak_bytes / peak.capacity_bytes)
        parts.append(text("memory.of-capacity", share=used, **_sizes(peak)))
    return "    ".join(parts)


def _figures(report: MemoryReport) -> Iterator[str]:
    if peak := report.hbm:
        if peak.peak_instruction:
            yield text("memory.reached-at", instruction=peak.peak_instruction)
        yield text("memory.total", **_sizes(peak))
    if report.vmem:
        yield text("memory.vmem", **_sizes(report.vmem))
    if report.scoped_vmem_bytes:
        yield text(
            "memory.scoped", size=format_bytes(report.scoped_vmem_bytes), op=report.scoped_vmem_op
        )
    if report.allocators and report.hbm:
        yield text("memory.runtime", size=format_bytes(report.allocators[0].peak_bytes))
