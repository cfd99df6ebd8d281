"""The trend of each series of runs, and the run at which each change began."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from ...basics.units import ratio
from ...results.nightly import Series, Shift
from .blame import LEAST_SHARE
from .diff import diff_runs
from .levels import LASTING, Level, Move
from .likeness import differences, usable
from .noise import to_percent
from .policy import Policy
from .runs import Run, by_period, typical
from .slowdown import Comparison, levels_of, steady_levels
from .track import Track
from .verdict import Verdict
from .versions import in_one_version

_LEAST_OP_SHARE = 1 / 3


def split_series(runs: Sequence[Run]) -> list[list[Run]]:
    """By name, and by what makes times incomparable. A run with no time joins the last series."""
    of_name: dict[str, list[list[Run]]] = {}
    for run in runs:
        known = of_name.setdefault(run.info.name, [])
        fitting = (
            series
            for series in reversed(known)
            if not run.time_ns
            or not any(differences(other, run) for other in _newest_timed(series))
        )
        series = next(fitting, [])
        known[:] = [*(other for other in known if other is not series), series]
        series.append(run)
    return [series for known in of_name.values() for series in known]


def _newest_timed(series: Sequence[Run]) -> list[Run]:
    return next(([run] for run in reversed(series) if run.time_ns), [])


def _fresh_gain(runs: Sequence[Run], verdict: Verdict) -> list[Move]:
    """A speed-up in the newest run or two, which is no level yet."""
    comparison = verdict.time.comparison
    start = comparison.first_like_it(runs[:-1])
    if not comparison.is_faster or start <= len(runs) - LASTING:
        return []
    before = Level(0, start, math.log(comparison.baseline_ns))
    return [Move(start, before, Level(start, len(runs), math.log(runs[-1].time_ns)), False)]


def _shift(runs: Sequence[Run], move: Move, before: Run, policy: Policy) -> Shift:
    """`runs` may be periods."""
    began, last_before, after = (
        run.period_of or run
        for run in (
            runs[move.start],
            runs[move.start - 1],
            typical(runs[move.after.start : move.after.stop]),
        )
    )
    diff = diff_runs(before.period_of or before, after, policy)
    op = next(iter(diff.ops), None)
    op_share = (op.change_ns or 0) / diff.change_ns if op and diff.change_ns else 0
    return Shift(
        kind="drift" if move.is_drift else "step",
        basis="period" if before.period_of else "time",
        began=began.info,
        last_before=last_before.info,
        before_ns=math.exp(move.before.log),
        after_ns=math.exp(move.after.log),
        change_pct=to_percent(move.after.log - move.before.log),
        confirmed=len(runs) - move.start >= LASTING or not began.is_measured,
        cause=diff.cause,
        op=op if op_share >= _LEAST_OP_SHARE else None,
        family=next((f for f in diff.families[:1] if _is_part(f.change_ns, diff.change_ns)), None),
    )


def _is_part(part_ns: float | None, whole_ns: float | None) -> bool:
    return (ratio(part_ns, whole_ns) or 0) >= LEAST_SHARE


def _shifts_of_levels(timed: Sequence[Run], policy: Policy) -> Iterator[Shift]:
    for move in levels_of(timed, policy).moves():
        yield _shift(timed, move, typical(timed[move.before.start : move.before.stop]), policy)
    periods = by_period(timed)
    for move in levels_of(periods, policy).moves() if len(periods) > 1 else ():
        before, after = (typical(periods[x.start : x.stop]) for x in (move.before, move.after))
        fast, slow = sorted((before, after), key=lambda run: run.time_ns)
        comparison = Comparison(slow, [fast], policy, periods[move.before.start : move.before.stop])
        if comparison.idle_grew:
            yield _shift(periods, move, before, policy)


def _open_regression(timed: Sequence[Run], verdict: Verdict, policy: Policy) -> Shift:
    comparison = verdict.trend.comparison
    runs = by_period(timed) if comparison.run.period_of else timed
    start = next(
        at for at, run in enumerate(runs) if (run.period_of or run).place >= verdict.began.place
    )
    before = Level(0, start, math.log(comparison.baseline_ns))
    after = Level(start, len(runs), math.log(median(run.time_ns for run in runs[start:])))
    return _shift(runs, Move(start, before, after, False), typical(comparison.baseline), policy)


def series_of(runs: Sequence[Run], policy: Policy, accepted_place: int = 0) -> Series:
    """The runs before `accepted_place` are shown, but the newest is not held against them."""
    series = Series(name=runs[0].info.name, runs=[run.info for run in runs])
    timed = in_one_version([run for run in runs if run.time_ns])
    if len(timed) < 2:
        return series
    shifts = list(_shifts_of_levels(timed, policy))
    earlier = usable(timed[-1], [run for run in timed[:-1] if run.place >= accepted_place])
    track = Track(earlier, policy)
    if verdict := track.judge(timed[-1]):
        if timed[0].is_measured:
            series.noise_limit_pct = to_percent(verdict.time.comparison.margin)
            passed = [*track.passed, *([] if verdict.fails else timed[-1:])]
            if len(passed) >= policy.method.enough_runs:
                series.noise_pct = to_percent(steady_levels(passed, policy).scatter())
        # What the gate fails is a change, even where the times alone are too noisy to show it.
        since = {run.info.run_id for run in timed if run.place >= verdict.began.place}
        if verdict.fails and not any(x.began.run_id in since and x.change_pct > 0 for x in shifts):
            shifts.append(_open_regression(timed, verdict, policy))
        for move in _fresh_gain(timed, verdict):
            shifts.append(_shift(timed, move, typical(verdict.time.comparison.baseline), policy))
    first_at_run = {shift.began.run_id: shift for shift in reversed(shifts)}
    series.shifts = [first_at_run[x.run_id] for x in series.runs if x.run_id in first_at_run]
    return series
