"""What does not vary from night to night: which ops run, their FLOPs and their bytes."""

import math
from collections.abc import Callable, Sequence

from ...basics.units import format_bytes, format_flops, format_time
from ...texts import text
from .pairing import Pair, pair_ops
from .runs import OpCost, Run, typical
from .slowdown import Comparison


def changed_pairs(before: Run, after: Run) -> list[Pair]:
    """The ops that came or went, that compute something else, or that run more or less often."""

    def work_of(op: OpCost | None) -> object:
        return op and (op.structure, op.occurrences, op.flops, op.hbm_bytes)

    pairs = pair_ops(before.details.ops, after.details.ops, after.is_measured)
    return [pair for pair in pairs if work_of(pair.before) != work_of(pair.after)]


def growth(pairs: Sequence[Pair], figure: Callable[[OpCost], float | None]) -> float | None:
    """None where an op that changed does not state the figure: unknown is not zero."""
    signed = [(sign, op) for p in pairs for sign, op in ((-1, p.before), (1, p.after)) if op]
    if any(sign < 0 and figure(op) is None for sign, op in signed):
        return None
    return sum(sign * (figure(op) or 0) for sign, op in signed)


def more_work(comparison: Comparison) -> str | None:
    """Says what the run does that its baseline does not, where the clock is too noisy to clear it.

    Work that was traded, such as more FLOPs for fewer bytes, is left to the clock.
    """
    run, share = comparison.run, comparison.policy.min_effect_pct / 100
    alike = [x for x in comparison.recent if x.info.analysis_version == run.info.analysis_version]
    if not alike or comparison.is_faster or not comparison.is_too_noisy:
        return None
    before = typical(alike)
    if any(run.outline == x.outline for x in alike) or not (before.details.ops and run.details.ops):
        return None
    pairs = changed_pairs(before, run)
    grown: list[str] = []
    for key, figure, whole, shown in (
        ("flops", _flops, before.outline.flops, format_flops),
        ("bytes", _bytes, before.outline.hbm_bytes, format_bytes),
    ):
        if whole and (added := growth(pairs, figure)) and abs(added) >= share * whole:
            if added < 0:
                return None
            grown.append(text(f"work.{key}", before=shown(whole), after=shown(whole + added)))

    old_ns = sum(pair.before.measured_time_ns or 0 for pair in pairs if pair.before)
    new_ns = sum(pair.after.measured_time_ns or 0 for pair in pairs if pair.after)
    surely_added_ns = new_ns - old_ns * math.exp(comparison.margin)
    least_ns = share * comparison.baseline_ns
    if run.outline.launches > before.outline.launches and surely_added_ns >= least_ns:
        count = run.outline.launches - before.outline.launches
        grown.insert(0, text("work.ops", count=count, time=format_time(new_ns - old_ns)))
    return "; ".join(grown) or None


def _flops(op: OpCost) -> int | None:
    return op.flops


def _bytes(op: OpCost) -> int | None:
    return op.hbm_bytes
