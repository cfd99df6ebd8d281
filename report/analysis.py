"""The main job's report. The answer comes first."""

from collections.abc import Iterator

from ..basics.units import format_bytes, format_count, format_percent, format_time
from ..results import Analysis
from ..texts import first_few, text
from .cells import share
from .dispatch import blocks_of
from .document import Block, Bullets, Paragraph
from .findings import finding_blocks
from .first_screen import first_screen, first_things, lacks_work, prices_idle_time, title
from .op_tables import ops_table, steps_table

_ROWS_SHOWN = 8


@blocks_of.register
def analysis_blocks(analysis: Analysis, *, complete: bool) -> Iterator[Block]:
    """Unless `complete`, small rows are folded away so that it fits a screen."""
    yield title(analysis)
    if analysis.status == "failed":
        yield Paragraph([text("report.failed", error=analysis.error)], "bold red")
        return
    yield from first_screen(analysis)
    if lines := list(verdict(analysis)):
        yield Paragraph(lines)
    yield from finding_blocks(analysis, complete=complete)
    if lines := list(other_figures(analysis)):
        yield Bullets(text("report.other-figures"), lines)
    most = None if complete else _ROWS_SHOWN
    if analysis.steps and analysis.steps_fit is not False:
        yield steps_table(analysis, most)
        if names := first_few(analysis.unmatched_ops, most):
            yield Paragraph([text("report.unmatched-ops", names=names)])
    elif analysis.ops:
        yield ops_table(analysis, most)
    if analysis.missing_inputs:
        yield Bullets(text("report.sharpen"), analysis.missing_inputs)


def remark_blocks(analysis: Analysis, *, complete: bool = True) -> Iterator[Block]:
    """What is neither a time, a finding nor a table."""
    if lines := list(verdict(analysis)):
        yield Paragraph(lines)
    if lines := list(other_figures(analysis)):
        yield Bullets(text("report.other-figures"), lines)
    if analysis.missing_inputs:
        yield Bullets(text("report.sharpen"), analysis.missing_inputs)


def verdict(analysis: Analysis) -> Iterator[str]:
    """What to make of the ledger."""
    if not analysis.ledger:
        return
    time_ns, slack_ns = analysis.time_ns or 1, analysis.estimator_slack_ns or 0
    if analysis.overview and lacks_work(analysis) and analysis.overview.unknown_cost_ns:
        yield text("whole-model.unknown", time=format_time(analysis.overview.unknown_cost_ns))
    if slack_ns > 0.1 * time_ns:
        yield text("report.slack", time=format_time(slack_ns))
    if (things := first_things(analysis))[1:] and all(finding.cost_ns for finding in things):
        yield text("gain.adds-up")
    elif things[1:] and any(
        finding.cause == "precision" and not finding.cost_ns for finding in things
    ):
        yield text("gain.overlaps")
    if any(map(prices_idle_time, things)):
        yield text("report.idle-is-beside")
    if analysis.ledger[0].time_ns is not None and not analysis.alarms:
        is_open = (analysis.ledger[-1].time_ns or 0) - slack_ns > 0.25 * time_ns
        kind = "-unexplained" if is_open else "-small" if first_things(analysis) else ""
        part = f"{100 * (analysis.ledger[-1].time_ns or 0) / time_ns:.0f} %"
        yield text(f"report.no-alarm{kind}", share=part)


def other_figures(analysis: Analysis) -> Iterator[str]:
    theory, measured, overview = analysis.theory, analysis.measured, analysis.overview
    if overview and overview.mfu_pct is not None:
        key = "mfu-partial" if lacks_work(analysis) else "mfu"
        yield text(f"whole-model.{key}", share=share(overview.mfu_pct))
    if overview and overview.peak_hbm_bytes:
        sizes = {"peak": overview.peak_hbm_bytes, "capacity": overview.hbm_capacity_bytes}
        key = "whole-model.peak" if overview.hbm_capacity_bytes else "whole-model.peak-alone"
        yield text(key, **{name: format_bytes(size) for name, size in sizes.items()})
    sizes = {
        "measured": measured.hbm_bytes,
        "operators" if analysis.theory_from == "operators" else "compiled": (
            analysis.compiled.hbm_bytes
        ),
        "declared": theory.hbm_bytes if theory.hbm_bytes != theory.min_hbm_bytes else None,
        "floor": theory.min_hbm_bytes,
    }
    traffic = [text(f"report.traffic-{key}", size=format_bytes(s)) for key, s in sizes.items() if s]
    if traffic:
        yield text("report.traffic", figures=text("report.comma").join(traffic))
    if counters := list(_counters(analysis)):
        yield text("report.counters", figures="; ".join(counters))
    if overview:
        yield text("whole-model.more")


def _counters(analysis: Analysis) -> Iterator[str]:
    measured = analysis.measured
    if measured.mxu_utilization_pct is not None:
        key = "mxu-doubted" if measured.mxu_utilization_is_doubted else "mxu"
        yield text(f"report.{key}", share=format_percent(measured.mxu_utilization_pct))
    if measured.vector_spills is not None:
        counts = {"spills": measured.vector_spills, "fills": measured.vector_fills}
        spills = text("report.spills", **{key: format_count(n) for key, n in counts.items()})
        if (executions := measured.counted_executions or 0) > 1:
            spills = text("report.over-executions", figures=spills, count=executions)
        yield spills
