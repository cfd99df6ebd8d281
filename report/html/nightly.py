"""The pages of diff, history and check."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...basics.terminal import shortened
from ...basics.units import NS_PER_S, format_time
from ...results import Theory
from ...results.nightly import CheckReport, Diff, History, OpChange, Series
from ...texts import text
from ..cells import cause_name
from ..dispatch import blocks_of
from ..document import Title
from ..nightly.cells import day_of, op_label, op_sentence, signed_percent, signed_time
from ..nightly.diff import diff_details, diff_summary
from ..nightly.history import overview, runs_blocks, series_summary, series_title
from .bars import Bar, bars_chart, bars_markup
from .causes import cause_colors
from .chart import BLUE, GREEN, GREY, INK, RED, Chart, axis, field, layer, literal, main_chart
from .explorer import Explorer, Selection
from .markup import Markup, tag
from .page import Part, parts_of
from .roofline import roofline_chart

_MOST_BARS, _MOST_CHARTS, _MOST_TICKS = 10, 30, 5


@parts_of.register
def diff_parts(diff: Diff) -> Iterator[Part]:
    yield from diff_summary(diff)
    is_explored = any(run.ops for run in diff.details)
    yield _diff_bars(diff, diff.ops, is_explored=is_explored)
    if is_explored:
        yield _both_runs(diff)
    yield tag("h2", text("page.every-change"))
    yield from diff_details(diff, complete=True)


@main_chart.register
def diff_chart(diff: Diff) -> Chart | None:
    return bars_chart(text("chart.by-cause"), bars) if (bars := _waterfall(diff)) else None


@parts_of.register
def history_parts(history: History) -> Iterator[Part]:
    charted = _charted(history)
    if len(history.series) > 1:
        yield from (Title(text("chart.history")), overview(history))
        if not charted:
            yield from (bars_markup(*ranking) for ranking in _rankings(history))
    detailed = [s for s in history.series if len(s.runs) > 1 or len(history.series) == 1]
    for series in detailed:
        yield from series_summary(series, history.op, complete=True)
        if any(series is other for other in charted):
            yield _trend_chart(series, history.op).markup(is_captioned=False)
    for series in detailed:
        yield tag("h2", text("chart.runs", name=series_title(series, history.op)))
        yield from runs_blocks(series, complete=True)


@main_chart.register
def history_chart(history: History) -> Chart | None:
    if charted := _charted(history):
        return _trend_chart(charted[0], history.op)
    rankings = _rankings(history) if history.series[1:] else ()
    return next((bars_chart(*ranking) for ranking in rankings), None)


@parts_of.register
def check_parts(report: CheckReport) -> Iterator[Part]:
    yield from blocks_of(report, complete=True)
    for check in [check for check in report.checks if check.diff][: _MOST_CHARTS // 2]:
        if check.diff and _waterfall(check.diff):
            yield from (tag("h2", check.name), _diff_bars(check.diff, check.ops or check.diff.ops))


@main_chart.register
def check_chart(report: CheckReport) -> Chart | None:
    return next(
        filter(None, (check.diff and diff_chart(check.diff) for check in report.checks)), None
    )


def _colour(change_ns: float) -> str:
    return RED if change_ns > 0 else GREEN


def _waterfall(diff: Diff) -> list[Bar]:
    before_ns, after_ns = (
        run.period_ns if diff.basis == "period" else run.time_ns
        for run in (diff.before, diff.after)
    )
    if not (before_ns and after_ns):
        return []
    bars = [Bar(text("column.before"), 0, before_ns, INK, format_time(before_ns))]
    reached_ns = before_ns
    for change in diff.causes:
        if abs(change_ns := change.change_ns or 0) >= 0.5:
            colour = GREY if change.cause == "unexplained" else _colour(change_ns)
            name, note = cause_name(change.cause), signed_time(change_ns)
            bars.append(Bar(name, reached_ns, change_ns, colour, note, f"cause-{change.cause}"))
            reached_ns += change_ns
    return [*bars, Bar(text("column.after"), 0, after_ns, INK, format_time(after_ns))]


def _diff_bars(diff: Diff, ops: Sequence[OpChange], *, is_explored: bool = False) -> Markup:
    by_cause = [bar if is_explored else replace(bar, selection=None) for bar in _waterfall(diff)]
    changed = [(op, op.change_ns) for op in ops if op.change_ns][:_MOST_BARS]
    by_op = [Bar(op_label(op), 0, ns, _colour(ns), signed_time(ns)) for op, ns in changed]
    titled = {text("chart.by-cause"): by_cause, text("chart.by-op"): by_op}
    return tag("div", (bars_markup(*each) for each in titled.items() if each[1]), class_="pair")


def _both_runs(diff: Diff) -> Markup:
    by_cost = sorted(diff.causes, key=lambda c: -max(c.before_ns or 0, c.after_ns or 0))
    explorer = Explorer(diff.details, cause_colors(change.cause for change in by_cost))
    selections: list[Selection] = []
    for change in diff.causes:
        cause, name = change.cause, cause_name(change.cause)
        moved = {name for op in diff.ops if op.cause == cause for name in (op.before, op.after)}
        ops = explorer.where(lambda op, cause=cause: cause in op.costs_ns)
        ops = ops or explorer.where(lambda op, moved=moved: op.name in moved)
        times = {"before": format_time(change.before_ns), "after": format_time(change.after_ns)}
        said = text("page.cause-changed", change=signed_time(change.change_ns), **times)
        panel = tag("h3", name), tag("p", said)
        selections.append(Selection(f"cause-{cause}", name, panel, ops or None, cause == "idle"))
    roofline = None
    # One roof cannot stand for two kinds of device.
    if (hardware := diff.details[-1].hardware) and diff.before.device == diff.after.device:
        title, points = text("chart.roofline", device=hardware.name), explorer.points((GREY, BLUE))
        if roofline := roofline_chart(title, hardware, Theory(), [], [*points]):
            roofline.note = f"{text('page.both-on-roofline')} {roofline.note}".strip()
    return explorer.markup(selections, roofline, text("page.hint-diff"))


def _charted(history: History) -> list[Series]:
    long = [series for series in history.series if sum(bool(r.time_ns) for r in series.runs) > 1]
    return sorted(long, key=lambda series: not series.shifts)[:_MOST_CHARTS]


def _rankings(history: History) -> Iterator[tuple[str, list[Bar]]]:
    """Of variants: one for each source of time."""
    timed = [run for series in history.series if (run := series.runs[-1]).time_ns]
    for source in sorted({run.timing_source or "" for run in timed}):
        runs = sorted((r for r in timed if r.timing_source == source), key=lambda r: r.time_ns or 0)
        bars = [Bar(r.name, 0, r.time_ns or 0, BLUE, format_time(r.time_ns)) for r in runs]
        yield text("chart.ranking", source=text(f"timing.{source}")), bars[:_MOST_CHARTS]


def _trend_chart(series: Series, op: str | None) -> Chart:
    runs = series.runs
    times_ns = [run.time_ns for run in runs if run.time_ns]
    room_ns = max(0.15 * (max(times_ns) - min(times_ns)), 0.04 * min(times_ns))
    low_ns, high_ns = max(min(times_ns) - room_ns, 0), max(times_ns) + 1.5 * room_ns
    timed = [
        {
            "x": at,
            "y": run.time_ns,
            "tip": f"{run.mark} · {day_of(run)} · {format_time(run.time_ns)}",
        }
        for at, run in enumerate(runs)
        if run.time_ns
    ]
    failed = [
        {"x": at, "y": low_ns, "tip": f"{run.mark} · {run.error or text('report.no-time')}"}
        for at, run in enumerate(runs)
        if not run.time_ns
    ]
    place_of = {run.run_id: at for at, run in enumerate(runs)}
    shifts = [
        {
            "x": place_of[shift.began.run_id] - 0.5,
            "y": high_ns - 0.06 * (number % 2 + 0.5) * (high_ns - low_ns),
            "color": _colour(shift.change_pct),
            "note": (note := signed_percent(shift.change_pct)),
            "tip": " · ".join(
                filter(None, (note, shift.cause, shift.op and op_sentence(shift.op)))
            ),
        }
        for number, shift in enumerate(series.shifts)
    ]
    every = -(-len(runs) // _MOST_TICKS)
    ticks = [
        {"x": at, "y": low_ns, "name": [shortened(runs[at].mark, 10), runs[at].run_at[5:10]]}
        for at in range(every // 2, len(runs), every)
    ]
    x = field("x", axis=None, scale={"domain": [-0.5, len(runs) - 0.5], "nice": False})
    y = field(
        "y",
        axis=axis("s", 1 / NS_PER_S, tickCount=5),
        scale={"domain": [low_ns, high_ns], "nice": False},
    )
    colour = literal("color")
    noted = [{**row, "tip": None} for row in shifts] if len(shifts) < 7 else []
    layers = [
        layer(
            {"type": "line", "color": BLUE, "strokeWidth": 1.2},
            [{**r, "tip": None} for r in timed],
            x=x,
            y=y,
        ),
        layer({"type": "circle", "color": BLUE, "opacity": 1}, timed, x=x, y=y),
        layer(
            {
                "type": "point",
                "shape": "cross",
                "angle": 45,
                "filled": True,
                "color": RED,
                "size": 80,
            },
            failed,
            x=x,
            y=y,
        ),
        layer({"type": "rule", "strokeDash": [4, 3]}, shifts, x=x, color=colour),
        layer(
            {"type": "text", "align": "left", "dx": 4},
            noted,
            x=x,
            y=y,
            color=colour,
            text={"field": "note"},
        ),
        layer(
            {"type": "text", "dy": 16, "color": "var(--dim)"},
            ticks,
            x=x,
            y=y,
            text={"field": "name"},
        ),
    ]
    return Chart(series_title(series, op), {"layer": layers, "height": 240})
