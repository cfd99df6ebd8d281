"""Whether the times of two runs compare at all."""

import math
import re
from collections.abc import Sequence

from ...basics.terminal import shortened
from ...texts import text
from .runs import Run

_MAX_SHAPES_SHOWN = 80
_PADDING_SHARE = 0.01
"""A vocabulary of 50,257 that is padded to 50,304 is the same job."""
_LEAST_TURNS = 1.2


def differences(before: Run, after: Run) -> list[str]:
    """Why the times of two runs do not compare. What either does not state is no difference."""

    def differ(first: str | None, second: str | None) -> bool:
        return None not in (first, second) and first != second

    def said(what: str, *values: str | None) -> str:
        old, new = (shortened(value or "", _MAX_SHAPES_SHOWN) for value in values)
        return text(f"differs.{what}", before=old, after=new)

    devices = (before.chip, after.chip), (before.info.device, after.info.device)
    found = [said("device", *pair) for pair in devices if differ(*pair)][:1]
    if differ(*(sources := (before.info.timing_source, after.info.timing_source))):
        found.append(said("timing", *sources))
    # Sharding changes the arguments but not the steps, and a rewritten steps.json the reverse.
    shapes = (before.step_shapes, after.step_shapes), (before.input_shapes, after.input_shapes)
    stated = [(old, new) for old, new in shapes if old and new]
    if stated and not any(_are_alike(*pair) for pair in stated):
        found.append(said("shape", *stated[0]))
    if not found and (turns := _turns_in_a_step(before, after)):
        found.append(text("differs.division", turns=turns))
    return found


def _are_alike(*shapes: str) -> bool:
    """As `run_summary` writes them: `2×[128,4096] [512]`."""
    old, new = (re.split(r"(\d+)(?=[,\]])", listed) for listed in shapes)
    return old[::2] == new[::2] and all(
        math.isclose(int(was), int(now), rel_tol=_PADDING_SHARE)
        for was, now in zip(old[1::2], new[1::2], strict=True)
    )


def _turns_in_a_step(before: Run, after: Run) -> float | None:
    """How many of one run's steps the other's step holds, where they were divided differently.

    That shows as the same ops, all of them launched more often. Where the user marked the steps of
    both runs, that is more work instead.
    """
    if (
        (before.has_marked_steps and after.has_marked_steps)
        or before.info.analysis_version != after.info.analysis_version
        or before.outline.launches == after.outline.launches
    ):
        return None
    old, new = (
        {(op.name, op.shape): op for op in run.details.ops if op.occurrences}
        for run in (before, after)
    )
    common = old.keys() & new.keys()
    for ops, run in ((old, before), (new, after)):
        if 2 * sum(ops[key].measured_time_ns or 0 for key in common) <= run.time_ns:
            return None
    ratios = sorted((new[key].occurrences or 1) / (old[key].occurrences or 1) for key in common)
    # An op or two may run once for each capture, such as one that fetches the result.
    ratios = ratios[len(ratios) // 4 : len(ratios) - len(ratios) // 4]
    is_uniform = ratios[0] >= _LEAST_TURNS or ratios[-1] <= 1 / _LEAST_TURNS
    return ratios[len(ratios) // 2] if is_uniform else None


def usable(run: Run, others: Sequence[Run]) -> list[Run]:
    """Those that have a time which compares with its own. A capture counts once."""
    fitting = [other for other in others if other.time_ns and not differences(other, run)]
    newest = {(other.is_measured and other.content_id) or other: other for other in fitting}
    kept = set(newest.values())
    return [other for other in fitting if other in kept]
