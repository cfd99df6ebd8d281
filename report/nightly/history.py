"""The report of a history: what changed and when, then the runs."""

from collections.abc import Iterator

from ...basics.units import UNKNOWN, format_bytes, format_time
from ...results.nightly import History, RunInfo, Series, Shift
from ...texts import text
from ..cells import BARS, source_of, table
from ..dispatch import blocks_of, table_of
from ..document import Block, Item, Paragraph, Table, Title
from ..rows import Rows, rows_of
from .cells import day_of, op_sentence, percent_between, signed_percent
from .diff import family_sentence

_RUNS_SHOWN, _SHIFTS_SHOWN, _TREND_WIDTH = 12, 5, 20
_LEAST_RANGE = 0.1
"""Of the time, from the lowest bar to the highest, so that noise looks flat."""


@blocks_of.register
def history_blocks(history: History, *, complete: bool) -> Iterator[Block]:
    if len(history.series) > 1:
        yield overview(history)
    for series in history.series:
        is_detailed = len(history.series) == 1 or (complete and len(series.runs) > 1)
        if is_detailed or series.shifts:
            yield from series_summary(series, history.op, complete=complete)
        if is_detailed:
            yield from runs_blocks(series, complete=complete)


def _newest_timed(series: Series) -> RunInfo:
    return next((run for run in reversed(series.runs) if run.time_ns), series.runs[-1])


def series_title(series: Series, op: str | None) -> str:
    run = _newest_timed(series)
    parts = [series.name, op, run.device, run.timing_source and source_of(run.timing_source)]
    return " · ".join(filter(None, parts))


def _time(run: RunInfo) -> str:
    return text("status.failed") if run.status == "failed" else format_time(run.time_ns)


def overview(history: History) -> Table:
    def order(series: Series) -> tuple[bool, str, float]:
        last = series.runs[-1]
        return not last.time_ns, last.timing_source or "", last.time_ns or 0

    # Runs that each stand alone are variants, which are wanted by rank.
    are_variants = all(len(series.runs) == 1 for series in history.series)
    rows = [
        [
            series.name,
            source_of(_newest_timed(series).timing_source),
            "" if are_variants else str(len(series.runs)),
            _time(series.runs[-1]),
            "" if are_variants else _trend(series, _TREND_WIDTH),
            signed_percent(series.shifts[-1].change_pct) if series.shifts else "",
        ]
        for series in sorted(history.series, key=order if are_variants else lambda s: (s.name,))
    ]
    return table(("name", "source", "runs", "newest", "trend", "last-change"), rows, [2, 3, 5])


def _trend(series: Series, width: int) -> str:
    times = [run.time_ns for run in series.runs[-width:]]
    known = [time_ns for time_ns in times if time_ns] or [1]
    low = min(known)
    span = max(max(known) - low, _LEAST_RANGE * low)
    return "".join(BARS[round((t - low) / span * (len(BARS) - 1))] if t else "×" for t in times)


def series_summary(series: Series, op: str | None, *, complete: bool) -> Iterator[Block]:
    yield Title(series_title(series, op))
    facts = [
        text("history.runs", count=len(series.runs)),
        text("history.newest", time=_time(series.runs[-1])),
        series.noise_limit_pct is not None and text("history.noise", noise=series.noise_limit_pct),
    ]
    lines = [
        " · ".join(fact for fact in facts if isinstance(fact, str)),
        _trend(series, 3 * _TREND_WIDTH),
    ]
    yield Paragraph(lines if len(series.runs) > 1 else lines[:1])
    shown = series.shifts if complete else series.shifts[-_SHIFTS_SHOWN:]
    if hidden := len(series.shifts) - len(shown):
        yield Paragraph([text("history.earlier-shifts", count=hidden)], "dim")
    for number, shift in enumerate(shown, start=hidden + 1):
        yield _shift(number, shift)
    if not shown and sum(bool(run.time_ns) for run in series.runs) > 1:
        yield Paragraph([text("history.steady")])


def _shift(number: int, shift: Shift) -> Item:
    heading = text(
        f"history.{shift.kind}",
        change=signed_percent(shift.change_pct),
        run=shift.began.mark,
        day=day_of(shift.began),
    )
    times = {"before": format_time(shift.before_ns), "after": format_time(shift.after_ns)}
    lines = [
        text(
            "history.period" if shift.basis == "period" else "history.levels",
            run=shift.last_before.mark,
            **times,
        ),
        shift.cause and text("history.cause", cause=shift.cause),
        shift.op and op_sentence(shift.op),
        shift.family and family_sentence(shift.family),
        not shift.confirmed and text("history.unconfirmed"),
    ]
    style = "bold red" if shift.change_pct > 0 else "bold green"
    return Item(number, heading, [line for line in lines if isinstance(line, str)], style)


def runs_blocks(series: Series, *, complete: bool) -> Iterator[Block]:
    began = {shift.began.run_id: str(number) for number, shift in enumerate(series.shifts, 1)}
    rows: list[list[str]] = []
    before_ns = None
    for run in series.runs:
        ratio = f"{run.ratio_to_ideal:,.2f}×" if run.ratio_to_ideal else UNKNOWN
        more = [*map(format_bytes, (run.hbm_bytes, run.peak_hbm_bytes)), ", ".join(run.alarms)]
        change = percent_between(before_ns, run.time_ns)
        times = [_time(run), change, format_time(run.period_ns), ratio]
        row = [day_of(run), run.mark, *times, began.get(run.run_id, "")]
        rows.append(row + [cell * complete for cell in (*more, " ".join(run.labels))])
        before_ns = run.time_ns or before_ns
    shown = rows if complete else rows[-_RUNS_SHOWN:]
    columns = (
        "day",
        "run",
        "time",
        "change",
        "period",
        "ratio",
        "began",
        "bytes",
        "peak",
        "alarms",
        "labels",
    )
    yield table(columns, shown, [2, 3, 4, 5, 7, 8])
    if hidden := len(rows) - len(shown):
        yield Paragraph([text("report.hidden-rows", count=hidden)], "dim")


@table_of.register
def history_table(history: History) -> Rows:
    return rows_of(RunInfo, [run for series in history.series for run in series.runs])
