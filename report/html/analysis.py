"""The pages of the main job, of the model and of `memory`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from ...basics.units import UNKNOWN, format_bytes, format_count, format_flops, format_time
from ...results import Analysis, Theory, TheoryReport
from ...results.memory import MemoryReport
from ...texts import text
from ..cells import file_and_line, source_of, table
from ..dispatch import blocks_of
from ..document import Item, Table
from .bars import Bar, bar_chart
from .chart import BLUE, GREY, INK, RED, Canvas, Chart
from .page import Heading, Part, parts_of
from .roofline import Point, roofline_chart

_MOST_POINTS, _FEW_FINDINGS = 150, 5


@parts_of.register
def analysis_parts(analysis: Analysis) -> Iterator[Part]:
    """The terminal's report, with the ledger drawn, and with the whole of its tables."""
    blocks = blocks_of(analysis.model_copy(update={"steps": [], "ops": []}), complete=True)
    ledger, parts = _ledger_chart(analysis), list[Part]()
    for block in blocks:
        is_ledger = isinstance(block, Table) and block.header[0] == text("report.where")
        parts.append(ledger if ledger and is_ledger else block)
    # The findings come first, unless there are so many that the charts would be lost below them.
    findings = [at for at, part in enumerate(parts) if isinstance(part, Item)]
    at = findings[0] if len(findings) > _FEW_FINDINGS else len(parts)
    parts[at:at] = filter(None, (_roofline(analysis), memory_chart(analysis.memory_timeline)))
    yield from parts
    if analysis.steps and analysis.steps_fit is not False:
        yield from (Heading(text("chart.steps")), _steps(analysis))
    if analysis.ops:
        yield from (Heading(text("chart.ops")), _ops(analysis))


@parts_of.register
def memory_parts(report: MemoryReport) -> Iterator[Part]:
    chart = memory_chart([(p.position, p.size_bytes) for p in report.timeline], report.space)
    for block in blocks_of(report, complete=True):
        if chart and isinstance(block, Table):
            yield replace(chart, is_the_image=True)
            chart = None
        yield block


@parts_of.register
def theory_parts(report: TheoryReport) -> Iterator[Part]:
    yield from blocks_of(report, complete=True)
    steps = [
        Point(step.name, flops, theory.hbm_bytes, theory.time_ns)
        for step in report.steps
        if (flops := _charted_flops(theory := step.theory)) and theory.hbm_bytes and theory.time_ns
    ]
    title = text("chart.roofline", device=report.device)
    ideals = _ideal_points(report.theory, report.theory.min_time_ns)
    if chart := roofline_chart(title, report.hardware, ideals, _costliest(steps)):
        yield chart


def _ledger_chart(analysis: Analysis) -> Chart | None:
    lines = [(line.cause, line.time_ns) for line in analysis.ledger if line.time_ns is not None]
    if not lines or not (total_ns := analysis.time_ns):
        return None
    starts_ns = accumulate((time_ns for _, time_ns in lines), initial=0.0)
    bound = analysis.theory.min_time_bound
    bars = [
        Bar(
            text("report.ideal-line", bound=bound) if cause == "ideal" and bound else cause,
            start_ns,
            time_ns,
            {"ideal": BLUE, "unexplained": GREY}.get(cause, RED),
            f"{format_time(time_ns)} · {100 * time_ns / total_ns:.0f} %",
        )
        for (cause, time_ns), start_ns in zip(lines, starts_ns, strict=False)
    ]
    total = Bar(_source(analysis), 0, total_ns, INK, format_time(total_ns))
    return bar_chart(text("chart.ledger"), [*bars, total], joined=True)


def _source(analysis: Analysis) -> str:
    is_measured = analysis.time_source == "measured"
    return source_of(
        (analysis.measured.timing or "device") if is_measured else analysis.time_source
    )


def _charted_flops(theory: Theory) -> int | None:
    """The units work side by side, so the sum of their FLOPs would lie above the MXU's roof."""
    return theory.mxu_flops or theory.flops


def _ideal_points(theory: Theory, ideal_ns: float | None) -> list[Point]:
    if not ((flops := _charted_flops(theory)) and theory.min_hbm_bytes and ideal_ns):
        return []
    if not theory.mxu_flops:  # its roof is the VPU's, which does not bound the floor
        ideal_ns = max(ideal_ns, theory.vpu_time_ns or 0)
    points = [Point(text("chart.ideal"), flops, theory.min_hbm_bytes, ideal_ns, BLUE, "D")]
    if theory.hbm_bytes and theory.time_ns and theory.hbm_bytes != theory.min_hbm_bytes:
        figures = flops, theory.hbm_bytes, theory.time_ns
        points.append(Point(text("chart.declared"), *figures, BLUE, "x"))
    return points


def _costliest(points: list[Point]) -> list[Point]:
    return sorted(points, key=lambda point: -point.time_ns)[:_MOST_POINTS]


def _roofline(analysis: Analysis) -> Chart | None:
    """The whole is drawn at the FLOPs that the math needs, so that wasted work is no gain."""
    if not analysis.hardware or analysis.status == "failed":
        return None
    theory = analysis.theory if analysis.steps_fit is not False else Theory()
    wholes = _ideal_points(theory, analysis.ideal_ns)
    flops = _charted_flops(theory) or analysis.compiled.flops
    known_bytes = analysis.measured.hbm_bytes or analysis.compiled.hbm_bytes
    if flops and analysis.time_ns and (size_bytes := known_bytes or theory.min_hbm_bytes):
        name = _source(analysis) if known_bytes else text("chart.no-bytes", name=_source(analysis))
        wholes.append(Point(name, flops, size_bytes, analysis.time_ns, RED))
    ops = [
        Point(op.name, op.compiled.flops, op.compiled.hbm_bytes, time_ns)
        for op in analysis.ops
        if (time_ns := op.measured_time_ns or op.compiled.time_ns)
        and op.compiled.flops
        and op.compiled.hbm_bytes
    ]
    title = text("chart.roofline", device=analysis.device)
    return roofline_chart(title, analysis.hardware, wholes, _costliest(ops) if ops[1:] else [])


def memory_chart(timeline: Sequence[tuple[int, int]], space: str = "HBM") -> Chart | None:
    if not timeline:
        return None
    positions, sizes = map(
        list, zip(*timeline, (timeline[-1][0] + 1, timeline[-1][1]), strict=True)
    )

    def draw(canvas: Canvas) -> None:
        axes, peak = canvas.axes, max(sizes)
        axes.fill_between(positions, sizes, step="post", color=BLUE, alpha=0.15, linewidth=0)
        axes.step(positions, sizes, where="post", color=BLUE)
        axes.axhline(peak, color=RED, linestyle="--", linewidth=1)
        note = text("chart.peak", size=format_bytes(peak))
        axes.annotate(note, (positions[0], peak), (4, 4), textcoords="offset points", color=RED)
        axes.set(xlim=(positions[0], positions[-1]), ylim=(0, 1.15 * peak or 1))
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel(text("chart.position"))
        canvas.format_axis("y", format_bytes)

    return Chart(text("chart.memory", space=space), draw, 2.8)


def _steps(analysis: Analysis) -> Table:
    rows: list[list[str]] = []
    for group in analysis.groups:
        time_ns, ideal_ns = (
            group.measured.time_ns or group.compiled.time_ns,
            group.theory.min_time_ns,
        )
        rows.append(
            [
                ", ".join(group.steps),
                ", ".join(group.ops),
                *map(format_time, (ideal_ns, group.compiled.time_ns, group.measured.time_ns)),
                f"{time_ns / ideal_ns:,.1f}×" if time_ns and ideal_ns else UNKNOWN,
                *map(format_bytes, (group.theory.min_hbm_bytes, group.compiled.hbm_bytes)),
            ]
        )
    for step in (step for step in analysis.steps if step.group is None):
        ideal = format_time(step.theory.min_time_ns), format_bytes(step.theory.min_hbm_bytes)
        rows.append(
            [step.name, text("report.unmatched"), ideal[0], *[UNKNOWN] * 3, ideal[1], UNKNOWN]
        )
    columns = ("step", "ops", "ideal", "compiled", "measured", "ratio", "bytes-needed", "bytes")
    return table(columns, rows, range(2, 8))


def _ops(analysis: Analysis) -> Table:
    rows = [
        [
            op.name,
            op.kind,
            ", ".join(op.steps),
            file_and_line(op.source_line),
            format_count(op.occurrences),
            format_flops(op.compiled.flops),
            format_bytes(op.compiled.hbm_bytes),
            *map(format_time, (op.compiled.time_ns, op.measured_time_ns)),
        ]
        for op in analysis.ops
    ]
    columns = ("op", "kind", "step", "line", "count", "flops", "bytes", "compiled", "measured")
    return table(columns, rows, range(4, 9))
