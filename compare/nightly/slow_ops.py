"""Which ops are slower than in the baseline, by more than chance.

They fail the gate only if they add up to `min_op_effect_pct`, and the sum of all ops has risen too.
The chance is corrected for the number of ops and of names that are checked.
"""

from collections.abc import Sequence

import numpy as np

from ...results.nightly import OpChange
from .noise import SD_PER_IQR, Floats, column_medians, error_of_median, scatter, to_log
from .pairing import Pair, op_change, pair_ops
from .runs import OpCost, Run
from .slowdown import SUPPORTING_CHANCE, Comparison

_ENOUGH_RUNS = 3
"""With fewer, the samples' spread has to stand in for the ops' scatter from run to run."""


def slower_ops(comparison: Comparison) -> tuple[list[OpChange], bool]:
    """The ops that are surely slower, the most first, and whether they fail the gate alone."""
    run, policy, measured = comparison.run, comparison.policy, comparison.run.is_measured
    ops = _timed_ops(run)
    baseline = [other for other in comparison.recent if _timed_ops(other)]
    if not ops or not baseline:
        return [], False
    times_ns, pairs = _side_by_side(baseline, ops, measured)
    logs = np.log(times_ns)
    usual = column_medians(logs[:-1])
    is_new = 2 * np.sum(~np.isnan(logs[:-1]), axis=0) < len(baseline)
    # A slow machine slows all ops alike. Without that, an op's own change stands out far more.
    speeds = np.zeros(len(logs))
    if measured and np.sum(~is_new) >= policy.method.fewest_ops_for_speed:
        speeds = np.nan_to_num(column_medians((logs - usual)[:, ~is_new].T))
    own = logs - speeds[:, None]
    own -= column_medians(own[:-1])

    whole_error = (comparison.error or 0) if len(baseline) < _ENOUGH_RUNS else 0
    errors_ns = np.array([op.spread_ns for op in ops], dtype=np.float64)
    errors_ns *= error_of_median(SD_PER_IQR, max(len(run.samples_ns), 1))
    errors_ns[np.isnan(errors_ns)] = whole_error * run.time_ns  # no op's is above their sum's
    margins = comparison.margin_at(
        comparison.chance / len(ops),  # Bonferroni
        errors_ns / times_ns[-1],
        scatter(own[:-1]),
        len(baseline) - 1,
        len(baseline),
    )
    before_ns = np.where(is_new, 0, np.exp(usual))
    changes_ns = times_ns[-1] - before_ns
    is_sure = (is_new | (own[-1] > margins)) & (changes_ns > 0)
    found = [
        op_change(Pair(None, ops[at]) if is_new[at] else pairs[at], measured, float(before_ns[at]))
        for at in map(int, np.argsort(-changes_ns))
        if is_sure[at]
    ]

    # Work that only moved from one op to another is no regression, so their sum must rise too.
    sums_ns = [sum(op.time_ns(measured) or 0 for op in _timed_ops(x)) for x in (*baseline, run)]
    sums = np.log(sums_ns) - speeds
    sums -= np.median(sums[:-1])
    doubt = comparison.margin_at(
        SUPPORTING_CHANCE, whole_error, scatter(sums[:-1]), len(baseline) - 1, len(baseline)
    )
    least_pct = policy.min_op_effect_pct or policy.min_effect_pct
    added_ns = (times_ns[-1] / np.exp(speeds[-1]) - before_ns)[is_sure].sum()
    return found, bool(
        added_ns >= least_pct / 100 * comparison.baseline_ns
        and sums[-1] > max(to_log(least_pct) / 2, float(doubt))
        and comparison.change + comparison.margin >= to_log(least_pct)
    )


def _timed_ops(run: Run) -> list[OpCost]:
    measured = run.is_measured
    return [op for op in run.details.ops if (op.time_ns(measured) or 0) > 0]


def _side_by_side(
    baseline: Sequence[Run], ops: list[OpCost], measured: bool
) -> tuple[Floats, list[Pair]]:
    """A column for each op and a row for each run, tonight's last; and each op's newest pair."""
    times_ns = np.full((len(baseline) + 1, len(ops)), np.nan)
    times_ns[-1] = [op.time_ns(measured) for op in ops]
    columns, pairs = {op: at for at, op in enumerate(ops)}, [Pair(None, op) for op in ops]
    for row, run in enumerate(baseline):
        for pair in pair_ops(_timed_ops(run), ops, measured):
            if pair.before and pair.after:
                times_ns[row, columns[pair.after]] = pair.before.time_ns(measured)
                pairs[columns[pair.after]] = pair
    return times_ns, pairs
