"""The verdict on one run."""

import math
from collections.abc import Sequence
from typing import get_args

from ...basics.units import format_time
from ...results.nightly import Outcome, RunCheck, Status
from ...texts import text
from .diff import caveats, diff_runs, name_causes
from .likeness import differences, usable
from .limits import budget_outcomes, gaps_in_evidence
from .noise import to_percent
from .policy import Policy
from .runs import Run
from .track import Track
from .verdict import Trend, Verdict
from .versions import in_one_version

_MOST_OPS = 20


def check_run(
    run: Run,
    earlier: Sequence[Run],
    policy: Policy,
    *,
    named: Sequence[Run] | None = None,
    peers: int = 1,
) -> tuple[RunCheck, list[str]]:
    """Against the `named` baseline, else against the `earlier` runs of its name; and warnings."""
    check, info = RunCheck(name=run.info.name, run=run.info), run.info
    if info.status == "failed":
        return _ended(check, policy, "failed", text("check.failed", error=info.error)), []
    if not run.time_ns:
        return _ended(check, policy, "missing", text("check.no-time")), []

    offered = earlier if named is None else named
    *others, run = in_one_version([*earlier, *(named or ()), run])
    track = Track(usable(run, others[: len(earlier)]), policy, peers)
    fitting = None if named is None else usable(run, others[len(earlier) :])[-policy.window :]
    verdict = track.judge(run, fitting)
    baseline = verdict.time.comparison.baseline if verdict else []
    warnings: list[str] = []
    if verdict:
        check.outcomes.append(_time_outcome(check, verdict, follows=named is None))
        warnings = caveats(track.nights[-1] if named is None else baseline[-1], run)
    else:
        check.outcomes.append(
            _without_baseline(run, offered, is_named=named is not None, has_history=bool(earlier))
        )
    gaps = [*gaps_in_evidence(run, baseline)]
    if verdict and not verdict.fails and any(other.partial for other in baseline):
        gaps.append(text("check.partial-baseline"))
    if gaps and policy.fail_when_partial:
        check.outcomes.append(Outcome(test="run", status="missing", message=" ".join(gaps)))
    check.outcomes += budget_outcomes(run, baseline, policy)

    settle(check, policy)
    if verdict and not check.passed:
        before = verdict.typical
        check.diff = diff_runs(before, run, policy, verdict)
        name_causes(check.ops, check.diff.causes, before, run)
    return check, [f"{info.name}: {warning}" for warning in warnings]


def _without_baseline(
    run: Run, offered: Sequence[Run], *, is_named: bool, has_history: bool
) -> Outcome:
    timed = [other for other in offered if other.time_ns]
    if timed and (found := differences(timed[-1], run)):
        message = text("check.incomparable", differences="; ".join(found))
        return Outcome(test="time", status="incomparable", message=message)
    if is_named and offered:
        message = text("check.baseline-untimed", run=offered[-1].info.mark)
        return Outcome(test="time", status="incomparable", message=message)
    key = "check.not-in-baseline" if is_named and has_history else "check.no-baseline"
    return Outcome(
        test="time", status="no-baseline", message=text(key, time=format_time(run.time_ns))
    )


def missing(name: str, policy: Policy, message: str) -> RunCheck:
    return _ended(RunCheck(name=name), policy, "missing", message)


def _ended(check: RunCheck, policy: Policy, status: Status, message: str) -> RunCheck:
    check.outcomes.append(Outcome(test="run", status=status, message=message))
    return settle(check, policy)


def settle(check: RunCheck, policy: Policy) -> RunCheck:
    allowed = {
        "ok": True,
        "no-baseline": True,
        "noisy": not policy.fail_when_noisy,
        "incomparable": not policy.fail_when_incomparable,
    }
    for outcome in check.outcomes:
        outcome.fails = not allowed.get(outcome.status, False)
    gravest = min(check.outcomes, key=lambda o: (not o.fails, get_args(Status).index(o.status)))
    check.status, check.passed = gravest.status, not gravest.fails
    return check


def _time_outcome(check: RunCheck, verdict: Verdict, *, follows: bool) -> Outcome:
    """`follows`: the baseline is part of the history, so the runs since then count too."""
    time = verdict.time.comparison
    check.baseline = [other.info for other in time.baseline]
    check.baseline_time_ns = time.baseline_ns
    check.change_pct, check.noise_pct = to_percent(time.change), to_percent(time.margin)
    check.detectable_pct = to_percent(max(time.margin, time.least))
    if period := verdict.period and verdict.period.comparison:
        check.baseline_period_ns = period.baseline_ns
        check.period_change_pct = to_percent(period.change)
        check.period_detectable_pct = to_percent(max(period.margin, period.least))

    status: Status = "noisy" if time.is_too_noisy else "ok"
    key = verdict.reason or ("faster" if time.is_faster else status)
    sentences = [_sentence(key, verdict.time, work=verdict.more_work if key == "more-work" else "")]
    if verdict.stall:
        idle = verdict.stall.comparison
        before, after = format_time(idle.baseline_idle_ns), format_time(idle.run.idle_ns)
        stall = _sentence("stall", verdict.stall, idle_before=before, idle=after)
        sentences = [*sentences, stall] if verdict.reason else [stall]
    if verdict.fails:
        status = "drift" if verdict.is_drift else "regression"
        check.ops = verdict.ops[:_MOST_OPS] if verdict.reason else []
        if follows:
            check.began = verdict.began.info
    return Outcome(test="time", status=status, message=" ".join(sentences))


def _sentence(key: str, trend: Trend, **more: str | None) -> str:
    comparison, count = trend.comparison, len(trend.comparison.baseline)
    level = trend.rise[1] if key == "lasting" else None
    return text(
        f"check.{key}",
        time=format_time(comparison.run.time_ns),
        baseline=text(
            "check.of-runs" if count > 1 else "check.of-run",
            time=format_time(comparison.baseline_ns),
            count=count,
            run=comparison.baseline[0].info.mark,
        ),
        change=to_percent(comparison.change),
        detectable=to_percent(max(comparison.margin, comparison.least)),
        level=format_time(math.exp(level.log)) if level else "",
        runs=len(level) if level else 0,
        **more,
    )
