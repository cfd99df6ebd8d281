"""Puts an export's times on one clock from zero, and drops the launches that cannot be true."""

from bisect import bisect_left
from statistics import median_high, median_low

from ...basics.metrics import short_kernel_name
from ...texts import first_few, text
from .export import Export, Launch, Task

_LONGEST_CAPTURE_NS = 1e15
_TIMES_THE_USUAL = 100


def set_clock(export: Export) -> None:
    """Where many starts are weeks apart, they are not on one clock, and are taken as unknown."""
    tasks = export.tasks.values()
    starts = _starts(export)
    middle = median_high(starts) if starts else 0
    far = {start for start in starts if abs(start - middle) > _LONGEST_CAPTURE_NS}
    strays = sum(start in far for start in starts) if far else 0
    is_one_clock = strays <= max(len(starts) // 100, len(starts) > 2)
    names: list[str] = []
    for task in tasks:
        if not (false := _false_durations(task)) and not far:
            continue
        kept = [
            launch
            for launch in task.launches
            if launch not in false and not (is_one_clock and launch.start_ns in far)
        ]
        names += [short_kernel_name(task.name)] * (len(task.launches) - len(kept))
        task.launches = kept
    if names:
        shown = first_few(list(dict.fromkeys(names)), 3)
        export.warnings.append(text("turns.impossible", count=len(names), names=shown))
    origin = min(_starts(export), default=0)
    for launch in (launch for task in tasks for launch in task.launches):
        start, duration = launch.start_ns if is_one_clock else None, launch.duration_ns
        launch.start_ns = None if start is None else float(start - origin)
        launch.duration_ns = None if duration is None else float(duration)
    for span in export.host_spans:
        span.start_ns -= origin
        span.end_ns -= origin


def _starts(export: Export) -> list[float]:
    launches = (launch for task in export.tasks.values() for launch in task.launches)
    return [launch.start_ns for launch in launches if launch.start_ns is not None]


def _false_durations(task: Task) -> set[Launch]:
    """Launches that end before they start, last for weeks, or outlast their successors.

    A long wait in a collective is real. It is false only if later launches ran in the meantime.
    """
    timed = [(launch, ns) for launch in task.launches if (ns := launch.duration_ns) is not None]
    false = {launch for launch, ns in timed if not 0 <= ns < _LONGEST_CAPTURE_NS}
    starts = sorted(launch.start_ns for launch, _ in timed if launch.start_ns is not None)
    if task.kind == "kernel" and len(starts) > 2:
        longest_ns = _TIMES_THE_USUAL * median_low(ns for _, ns in timed)
        for launch, ns in timed:
            if ns > longest_ns > 0 and (start := launch.start_ns) is not None:
                meanwhile = bisect_left(starts, start + ns) - bisect_left(starts, start) - 1
                if meanwhile and start + ns > starts[-1] + longest_ns:
                    false.add(launch)
    return false
