"""A run against its budgets. A figure that is unknown never passes for one that is low."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from ...basics.units import format_bytes, format_time
from ...results.nightly import Outcome
from ...texts import first_few, text
from .noise import t_critical
from .policy import Policy
from .runs import Run, only_ops, typical
from .versions import correction, is_older

_DOUBT = 0.025
"""A time is over its budget once the 95 % interval of its median is."""


def budget_outcomes(run: Run, baseline: Sequence[Run], policy: Policy) -> Iterator[Outcome]:
    info, error = run.info, run.error
    doubt = error * t_critical(_DOUBT, min(len(run.samples_ns) - 1, 100)) if error else 0
    limits: list[tuple[str, float | None, float | None, Callable[[float], str], float]] = [
        ("max_time", info.time_ns, policy.max_time, format_time, doubt),
        ("max_ratio_to_ideal", info.ratio_to_ideal, policy.max_ratio_to_ideal, _times, doubt),
        ("max_hbm_bytes", info.hbm_bytes, policy.max_hbm_bytes, format_bytes, 0),
        ("max_peak_memory", info.peak_hbm_bytes, policy.max_peak_memory, format_bytes, 0),
    ]
    for key, value, limit, shown, its_doubt in limits:
        if limit is not None:
            yield _within(key, text(f"budget.{key}"), value, limit, shown, its_doubt)
    for pattern, limit in policy.max_op_time.items():
        time_ns, what = only_ops(run, pattern).info.time_ns, text("budget.max_op_time", op=pattern)
        outcome = _within("max_op_time", what, time_ns, limit, format_time, doubt)
        yield outcome.model_copy(update={"test": f"max_op_time.{pattern}"})
    yield from growth_outcomes(run, baseline, policy)


def gaps_in_evidence(run: Run, baseline: Sequence[Run]) -> Iterator[str]:
    """Why its time may not be the whole truth: the slow part could be the one that is missing."""
    if run.partial:
        yield text("check.partial")
    for last in baseline[-1:]:
        if 0 < run.devices < last.devices:
            yield text("check.fewer-devices", count=run.devices, before=last.devices)
        if run.time_is_partial and not last.time_is_partial and not is_older(last, run):
            yield text("check.partial-estimate")


def growth_outcomes(run: Run, baseline: Sequence[Run], policy: Policy) -> Iterator[Outcome]:
    """The budgets that are relative to the baseline."""
    if not baseline:
        return
    current = [other for other in baseline if not is_older(other, run)]
    if (limit := policy.max_hbm_growth_pct) is not None:
        # Measured bytes and the compiler's are not the same figure.
        if run.measured_hbm_bytes and any(other.measured_hbm_bytes for other in baseline):
            sizes = [other.measured_hbm_bytes for other in (run, *baseline)]
        elif current:
            sizes = [other.compiled_hbm_bytes for other in (run, *current)]
        else:
            factor = correction(baseline[-1], lambda op: op.hbm_bytes)
            sizes = [run.compiled_hbm_bytes, round((baseline[-1].compiled_hbm_bytes or 0) * factor)]
        yield _growth("max_hbm_growth_pct", "max_hbm_bytes", sizes, limit)
    if (limit := policy.max_peak_memory_growth_pct) is not None:
        sizes = [other.info.peak_hbm_bytes for other in (run, *baseline)]
        yield _growth("max_peak_memory_growth_pct", "max_peak_memory", sizes, limit)
    if policy.fail_on_new_causes and current:
        yield _new_causes(run, current, policy)
    elif policy.fail_on_new_causes:
        message = text("budget.older-alarms")
        yield Outcome(test="fail_on_new_causes", status="no-baseline", message=message)


def _times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def _unknown(test: str, figure: str, what: str) -> Outcome:
    message = text("budget.unknown", what=what, need=text(f"budget-needs.{figure}"))
    return Outcome(test=test, status="missing", message=message)


def _within(
    key: str,
    what: str,
    value: float | None,
    limit: float,
    shown: Callable[[float], str],
    doubt: float,
) -> Outcome:
    if value is None:
        return _unknown(key, key, what)
    status = (
        "ok" if value <= limit else "noisy" if value * math.exp(-doubt) <= limit else "over-budget"
    )
    message = text(f"budget.{status}", what=what, value=shown(value), limit=shown(limit))
    return Outcome(test=key, status=status, message=message)


def _growth(key: str, figure: str, sizes: Sequence[int | None], limit_pct: float) -> Outcome:
    what, now, earlier = text(f"budget.{figure}"), sizes[0], [size for size in sizes[1:] if size]
    if now is None:
        return _unknown(key, figure, what)
    if not earlier:
        return Outcome(test=key, status="no-baseline", message=text("budget.no-earlier", what=what))
    growth_pct = 100 * (now / median(earlier) - 1)
    message = text(
        "budget.growth",
        what=what,
        before=format_bytes(median(earlier)),
        after=format_bytes(now),
        change=growth_pct,
        limit=limit_pct,
    )
    status = "over-budget" if growth_pct > limit_pct + 1e-9 else "ok"
    return Outcome(test=key, status=status, message=message)


def _new_causes(run: Run, baseline: Sequence[Run], policy: Policy) -> Outcome:
    """A cause that only crossed the line between a note and an alarm is not new."""
    before, now = typical(baseline).details.ledger, run.details.ledger
    least_ns = policy.min_effect_pct / 100 * run.time_ns
    new = [
        cause
        for cause in run.info.alarms
        if 2 * sum(cause in other.info.alarms for other in baseline) < len(baseline)
        and (cause not in now or now[cause] - before.get(cause, 0) >= least_ns)
    ]
    message = text("budget.new-causes" if new else "budget.no-new-causes", causes=first_few(new, 5))
    return Outcome(test="fail_on_new_causes", status="new-cause" if new else "ok", message=message)
