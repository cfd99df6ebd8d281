"""Runs that an earlier version analysed, restated so that they compare with this version's."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from .likeness import differences
from .runs import Details, KernelTotal, OpCost, Outline, Run

_SAME_STEPS = 1.25


def is_older(run: Run, other: Run) -> bool:
    return (run.info.analysis_version or 0) < (other.info.analysis_version or 0)


def in_one_version(runs: Sequence[Run]) -> list[Run]:
    """The same runs, with those of an earlier version restated in the terms of the newest."""
    version = max((run.info.analysis_version or 0 for run in runs), default=0)
    newer = [run for run in runs if (run.info.analysis_version or 0) == version and run.time_ns]
    newer.sort(key=lambda run: run.partial)
    factors: dict[Run, float] = {}
    restated: list[Run] = []
    for run in reversed(runs):
        later = (x for x in newer if is_older(run, x) and not differences(run, x))
        if run.time_ns and (reference := next(later, None)):
            if run.is_measured:
                run = _restated(run, _measured_factor(run, reference))
            else:  # Analysing takes long, so the newest of a series speaks for all of it.
                if reference not in factors:
                    factors[reference] = correction(run, lambda op: op.compiled_time_ns)
                run = _restated(run, factors[reference])
        restated.append(run)
    return restated[::-1]


def correction(run: Run, figure: Callable[[OpCost], float | None]) -> float:
    """What this version makes of a figure of a run's ops, over what was stored."""
    stored = {op.name: figure(op) or 0 for op in (run.stored or run).details.ops}
    recomputed = sum(figure(op) or 0 for op in run.recompute_ops() if op.name in stored)
    return recomputed / sum(stored.values()) if recomputed and any(stored.values()) else 1


def _measured_factor(run: Run, reference: Run) -> float | None:
    """None where the time means what it always did: on a TPU, and on the host's clock.

    Elsewhere a step is now cut and added up differently. The kernels' times over the whole capture
    are as they were, so the ratio of those, for as many launches, is the ratio of the steps.
    """
    if run.platform == "tpu" or run.info.timing_source == "host":
        return None
    old, new = run.load_kernel_totals(), reference.load_kernel_totals()
    old_ns, new_ns = (sum(kernel.time_ns for kernel in side.values()) for side in (old, new))
    common = [name for name in old if name in new and old[name].launches and new[name].launches]
    if not (common and old_ns and new_ns):
        return None
    # The larger half, since what runs once for each capture is mostly small.
    common.sort(key=lambda name: -old[name].time_ns)
    turns = median(old[k].launches / new[k].launches for k in common[: (len(common) + 1) // 2])
    steps = _steps_in(new, len(reference.samples_ns))
    for was, now in ((old[name], new[name]) for name in common):
        # A capture that ends within a step has some kernels once more than the others.
        lacking = now.launches * turns - was.launches
        is_ragged = now.launches % steps or was.launches % max(round(steps * turns), 1)
        if is_ragged and abs(lacking) <= math.ceil(now.launches / steps) * max(turns, 1):
            old_ns += lacking * was.time_ns / was.launches
    return reference.time_ns * old_ns / turns / new_ns / run.time_ns


def _steps_in(totals: Mapping[str, KernelTotal], counted: int) -> int:
    """A step at either end of a capture may not be counted. 1 where they are too few to tell."""

    def fitting_ns(steps: int) -> float:
        return sum(total.time_ns for total in totals.values() if total.launches % steps == 0)

    return max(range(counted, counted + 3), key=fitting_ns) if counted > 1 else 1


def _restated(run: Run, factor: float | None) -> Run:
    """Without its FLOPs, bytes and diagnosis, and where its time is rescaled, without its ops."""

    def details() -> Details:
        ops = run.details.ops if factor is None else []
        return Details([replace(op, flops=None, hbm_bytes=None) for op in ops])

    unknown = dict.fromkeys(("ideal_time_ns", "ratio_to_ideal", "hbm_bytes"))
    figures = unknown | {"time_ns": run.time_ns * (factor or 1), "alarms": []}
    # Where its executions are about what steps are now, so are the gaps between their starts.
    is_alike = run.is_measured and 1 / _SAME_STEPS < (factor or 1) < _SAME_STEPS
    if gaps_ns := run.load_start_gaps_ns() if is_alike and not run.info.period_ns else []:
        figures["period_ns"] = median(gaps_ns)
    return replace(
        run,
        info=run.info.model_copy(update=figures),
        load_details=details,
        stored_outline=run.outline if factor is None else Outline(0, 0, 0, 0),
        stored=run,
        period_samples_ns=gaps_ns or run.period_samples_ns,
    )
