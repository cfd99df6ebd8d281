"""The pages of diff, history and check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...basics.units import format_time
from ...results.nightly import CheckReport, Diff, History, OpChange, Series
from ...texts import text
from ..dispatch import blocks_of
from ..nightly.cells import day_of, op_label, op_sentence, signed_percent, signed_time
from ..nightly.diff import diff_details, diff_summary
from ..nightly.history import overview, runs_blocks, series_summary, series_title
from .bars import Bar, bar_chart
from .chart import BLUE, GREEN, GREY, INK, RED, Canvas, Chart, label
from .page import Heading, Part, parts_of

_MOST_BARS, _MOST_CHARTS, _MOST_TIPS, _MOST_TICKS = 15, 30, 200, 7


@parts_of.register
def diff_parts(diff: Diff) -> Iterator[Part]:
    yield from diff_summary(diff)
    yield from _diff_charts(diff, diff.ops)
    yield from diff_details(diff, complete=True)


@parts_of.register
def history_parts(history: History) -> Iterator[Part]:
    long = [series for series in history.series if sum(bool(r.time_ns) for r in series.runs) > 1]
    if len(history.series) > 1:
        yield from (Heading(text("chart.history")), overview(history))
        if not long:
            yield from _ranking(history)
    charted = sorted(long, key=lambda series: not series.shifts)[:_MOST_CHARTS]
    detailed = [s for s in history.series if len(s.runs) > 1 or len(history.series) == 1]
    for series in detailed:
        yield from series_summary(series, history.op, complete=True)
        if any(series is other for other in charted):
            yield _trend_chart(series, history.op)
    for series in detailed:
        yield Heading(text("chart.runs", name=series_title(series, history.op)))
        yield from runs_blocks(series, complete=True)


@parts_of.register
def check_parts(report: CheckReport) -> Iterator[Part]:
    yield from blocks_of(report, complete=True)
    for check in [check for check in report.checks if check.diff][: _MOST_CHARTS // 2]:
        if check.diff and (charts := list(_diff_charts(check.diff, check.ops or check.diff.ops))):
            yield from (Heading(check.name), *charts)


def _diff_charts(diff: Diff, ops: Sequence[OpChange]) -> Iterator[Chart]:
    def colour(change_ns: float) -> str:
        return RED if change_ns > 0 else GREEN

    before_ns, after_ns = (
        run.period_ns if diff.basis == "period" else run.time_ns
        for run in (diff.before, diff.after)
    )
    if before_ns and after_ns:
        bars, reached_ns = (
            [Bar(text("column.before"), 0, before_ns, INK, format_time(before_ns))],
            before_ns,
        )
        for change in diff.causes:
            if abs(change_ns := change.change_ns or 0) >= 0.5:
                its_colour = GREY if change.cause == "unexplained" else colour(change_ns)
                bars.append(
                    Bar(change.cause, reached_ns, change_ns, its_colour, signed_time(change_ns))
                )
                reached_ns += change_ns
        bars.append(Bar(text("column.after"), 0, after_ns, INK, format_time(after_ns)))
        yield replace(bar_chart(text("chart.by-cause"), bars, joined=True), is_the_image=True)
    changed = [(op, op.change_ns) for op in ops if op.change_ns][:_MOST_BARS]
    if changed:
        bars = [Bar(op_label(op, None), 0, ns, colour(ns), signed_time(ns)) for op, ns in changed]
        yield bar_chart(text("chart.by-op"), bars, joined=False)


def _ranking(history: History) -> Iterator[Chart]:
    """Of variants: one chart for each source of time."""
    timed = [run for series in history.series if (run := series.runs[-1]).time_ns]
    for source in sorted({run.timing_source or "" for run in timed}):
        runs = sorted((r for r in timed if r.timing_source == source), key=lambda r: r.time_ns or 0)
        bars = [Bar(r.name, 0, r.time_ns or 0, BLUE, format_time(r.time_ns)) for r in runs]
        title = text("chart.ranking", source=text(f"timing.{source}"))
        yield replace(bar_chart(title, bars[:_MOST_CHARTS], joined=False), is_the_image=True)


def _trend_chart(series: Series, op: str | None) -> Chart:
    def draw(canvas: Canvas) -> None:
        axes, runs = canvas.axes, series.runs
        timed = [(at, run.time_ns) for at, run in enumerate(runs) if run.time_ns]
        places, times_ns = zip(*timed, strict=True)
        axes.plot(places, times_ns, "-", color=BLUE, linewidth=1.2)
        for at, time_ns in timed[-_MOST_TIPS:]:
            (dot,) = axes.plot(at, time_ns, "o", color=BLUE, markersize=4)
            canvas.tip(dot, f"{runs[at].mark} · {day_of(runs[at])} · {format_time(time_ns)}")
        room_ns = max(0.15 * (max(times_ns) - min(times_ns)), 0.04 * min(times_ns))
        low_ns, high_ns = max(min(times_ns) - room_ns, 0), max(times_ns) + 1.5 * room_ns
        for at, run in enumerate(runs):
            if not run.time_ns:
                (cross,) = axes.plot(at, low_ns, "x", color=RED, clip_on=False)
                canvas.tip(cross, f"{run.mark} · {run.error or text('report.no-time')}")
        place_of = {run.run_id: at for at, run in enumerate(runs)}
        for number, shift in enumerate(series.shifts, start=1):
            at, colour = place_of[shift.began.run_id] - 0.5, RED if shift.change_pct > 0 else GREEN
            line = axes.axvline(at, color=colour, linestyle="--", linewidth=1)
            note = signed_percent(shift.change_pct)
            canvas.tip(
                line,
                " · ".join(filter(None, (note, shift.cause, shift.op and op_sentence(shift.op)))),
            )
            if len(series.shifts) < _MOST_TICKS:
                place, offset = (at, high_ns), (4, -12 * (2 - number % 2))
                axes.annotate(note, place, offset, textcoords="offset points", color=colour)
        ticks = range(0, len(runs), -(-len(runs) // _MOST_TICKS))
        axes.set_xticks(
            ticks, [f"{label(runs[at].mark, 12)}\n{runs[at].run_at[:10]}" for at in ticks]
        )
        axes.set_ylim(low_ns, high_ns)
        canvas.format_axis("y", format_time)

    return Chart(series_title(series, op), draw, is_captioned=False, is_the_image=True)
