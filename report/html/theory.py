"""The page of `model`."""

from collections import defaultdict
from collections.abc import Iterator

from ...results import StepTheory, TheoryReport
from ...texts import first_few, text
from ..dispatch import blocks_of
from .chart import Chart, main_chart
from .page import Part, parts_of
from .roofline import Point, ideal_points, roofline_chart


@parts_of.register
def theory_parts(report: TheoryReport) -> Iterator[Part]:
    yield from blocks_of(report, complete=True)
    if chart := theory_roofline(report):
        yield chart.markup()


@main_chart.register
def theory_roofline(report: TheoryReport) -> Chart | None:
    """Steps that are fused run as one, so only together do they have a rate."""
    fused: dict[int, list[StepTheory]] = defaultdict(list)
    for step in report.steps:
        fused[step.fusion_group].append(step)
    points: list[Point] = []
    for steps in fused.values():
        mxu_flops, flops, hbm_bytes, time_ns = (
            sum(getattr(step.theory, name) or 0 for step in steps)
            for name in ("mxu_flops", "flops", "hbm_bytes", "time_ns")
        )
        if flops and hbm_bytes and time_ns:
            name = first_few([step.name for step in steps], 3)
            points.append(
                Point(name, mxu_flops or flops, hbm_bytes, time_ns, is_vector=not mxu_flops)
            )
    title, theory = text("chart.roofline", device=report.device), report.theory
    ideals = ideal_points(theory, theory.min_time_ns)
    return roofline_chart(title, report.hardware, theory, ideals, points if points[1:] else [])
