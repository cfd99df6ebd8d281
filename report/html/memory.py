"""Memory in use along a program, and the page of `memory`."""

from collections.abc import Iterator, Sequence

from ...basics.units import format_bytes
from ...results.memory import MemoryReport
from ...texts import text
from ..dispatch import blocks_of
from ..document import Table
from .chart import BLUE, RED, Chart, axis, field, layer, main_chart
from .page import Part, parts_of

_LEAST_RISE, _MOST_TIPS = 0.02, 300


@parts_of.register
def memory_parts(report: MemoryReport) -> Iterator[Part]:
    chart = (
        None if is_flat([(p.position, p.size_bytes) for p in report.timeline]) else _chart(report)
    )
    for block in blocks_of(report, complete=True):
        if chart and isinstance(block, Table):
            yield chart.markup()
            chart = None
        yield block


@main_chart.register
def _chart(report: MemoryReport) -> Chart | None:
    return memory_chart([(p.position, p.size_bytes) for p in report.timeline], report.space)


def is_flat(timeline: Sequence[tuple[int, int]]) -> bool:
    """Its chart would be a rectangle, which says no more than the peak does."""
    sizes = [size_bytes for _, size_bytes in timeline]
    return not sizes or max(sizes) - min(sizes) <= _LEAST_RISE * max(sizes)


def memory_chart(timeline: Sequence[tuple[int, int]], space: str = "HBM") -> Chart | None:
    if not timeline:
        return None
    end = timeline[-1][0] + 1, timeline[-1][1]
    rows = [{"x": position, "y": size_bytes} for position, size_bytes in (*timeline, end)]
    peak = max(rows, key=lambda row: row["y"])
    tips = [
        row | {"tip": text("chart.in-use", position=row["x"], size=format_bytes(row["y"]))}
        for at, row in enumerate(rows[:-1])
        if row is peak or not at % (1 + len(rows) // _MOST_TIPS)
    ]
    positions = {"title": text("chart.position"), "grid": False, "tickMinStep": 1, "format": ",d"}
    x = field("x", axis=positions, scale={"nice": False, "zero": False})
    y = field("y", axis=axis("B", tickCount=4), scale={"domain": [0, 1.15 * peak["y"] or 1]})
    area = {"type": "area", "interpolate": "step-after", "color": BLUE, "opacity": 0.2}
    note = text("chart.peak", size=format_bytes(peak["y"]))
    layers = [
        layer(area | {"line": {"color": BLUE, "strokeWidth": 1.5}}, rows, x=x, y=y),
        layer({"type": "rule", "color": RED, "strokeDash": [4, 3]}, [peak], y=y),
        layer(
            {"type": "text", "color": RED, "align": "left", "x": 4, "dy": -8, "text": note},
            [peak],
            y=y,
        ),
        layer({"type": "circle", "opacity": 0}, tips, x=x, y=y),
    ]
    return Chart(text("chart.memory", space=space), {"layer": layers, "height": 200})
