"""Splits one program's launches on one device into executions, and shares out their time."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from ...basics.metrics import short_kernel_name
from ...basics.units import format_time
from ...texts import text
from ..idle import Span
from .export import Launch, Member, Task
from .ranges import Step
from .turns import Turns, by_graph_launch, by_repetition

LAYERS = ("kernel", "collective", "transfer")
"""Each hides those after it."""
_WARM_UP_RATIO = 3


@dataclass
class Execution:
    members: list[Member] = field(default_factory=list[Member])
    repeats: int = 1
    """A summary gives only the mean, so one execution stands for this many."""
    start_ns: float | None = None
    end_ns: float | None = None
    times_ns: dict[Task, float] = field(default_factory=lambda: defaultdict(float))
    counts: dict[Task, float] = field(default_factory=lambda: defaultdict(float))
    longest_gap_ns: float = 0
    marker: str | None = None
    counted: bool = True
    parts: list[tuple[Task, Launch, float]] = field(
        default_factory=list[tuple[Task, Launch, float]]
    )
    """Each timed launch, and its part of the execution's time."""

    @property
    def busy_ns(self) -> float:
        return round(sum(self.times_ns.values()), 3)

    @property
    def span_ns(self) -> float:
        return (self.end_ns or 0) - (self.start_ns or 0)

    def time_of(self, kind: str) -> float:
        return sum((ns for task, ns in self.times_ns.items() if task.kind == kind), 0.0)


def split_executions(
    tasks: list[Task], warnings: list[str] | None = None
) -> tuple[list[Execution], bool]:
    """By the tool's own marks; else inferred, which is the second result."""
    warnings = [] if warnings is None else warnings
    working = [task for task in tasks if task.kind in LAYERS]
    marked: dict[Hashable, Execution] = defaultdict(Execution)
    for task in working:
        for launch in (launch for launch in task.launches if launch.step is not None):
            marked[launch.step].members.append((task, launch))
    for step, execution in marked.items():
        execution.marker = step.name if isinstance(step, Step) else str(step)
    executions = list(marked.values()) or _inferred(working, warnings)
    for execution in executions:
        _share_out(execution)
    executions.sort(key=lambda execution: execution.start_ns or 0)
    if marked and _ends_cut_off(executions):
        executions[-1].counted = False
        warnings.append(_incomplete(executions, len(executions) - 1))
    if any(execution.counted for execution in executions[1:]):
        _leave_out_warm_up(executions, warnings)
    return executions, not marked and len(executions) > 1


def _inferred(tasks: list[Task], warnings: list[str]) -> list[Execution]:
    members = [(task, launch) for task in tasks for launch in task.launches]
    if any(launch.launches != 1 for _, launch in members):
        return [Execution(members, math.gcd(*(task.count for task in tasks)) or 1)]
    if not members:
        return []
    found = by_graph_launch(members) or by_repetition(members) or Turns([members])
    executions = [Execution(turn) for turn in found.turns]
    if found.incomplete is not None:
        executions[found.incomplete].counted = False
        warnings.append(_incomplete(executions, found.incomplete))
    if found.stray:
        task, launch = found.stray
        name, time = short_kernel_name(task.name), format_time(launch.duration_ns)
        warnings.append(text("export.setting-up", names=name, time=time))
    return executions


def _ends_cut_off(executions: list[Execution]) -> bool:
    """The last step only begins as the one before it does, or lacks what the last two have."""
    if len(executions) < 2:
        return False
    *earlier, last = (
        [task for task, _ in sorted(execution.members, key=lambda m: m[1].start_ns or 0)]
        for execution in executions[-3:]
    )
    if len(earlier) == 2 and Counter(earlier[0]) == Counter(earlier[1]):
        return Counter(last) < Counter(earlier[1])
    return len(last) < min(map(len, earlier)) and last == earlier[-1][: len(last)]


def _incomplete(executions: list[Execution], at: int) -> str:
    return text(
        "turns.incomplete",
        number=at + 1,
        count=len(executions),
        launches=len(executions[at].members),
        usual=len(executions[at - 1].members),
    )


def _leave_out_warm_up(executions: list[Execution], warnings: list[str]) -> None:
    """The first step never counts. That is worth a word only where it is unlike the rest."""
    first, *rest = executions
    first.counted = False
    usual_ns = median(each.span_ns for each in rest if each.counted)
    if first.span_ns > _WARM_UP_RATIO * usual_ns > 0:
        times = {"time": format_time(first.span_ns), "usual": format_time(usual_ns)}
        warnings.append(text("turns.warm-up", **times))


def _share_out(execution: Execution) -> None:
    """A moment counts once, for the first layer that is busy in it.

    Launches of one layer that overlap share their time in proportion to their durations.
    """
    is_placed = all(launch.start_ns is not None for _, launch in execution.members)
    covered: list[Span] = []
    for kind in LAYERS:
        layer = [member for member in execution.members if member[0].kind == kind]
        bursts = _bursts(layer) if is_placed else [(0, 0, layer)]
        for start, end, members in bursts:
            exposed = 1.0
            if is_placed and (covered or len(members) > 1) and end > start:
                summed_ns = sum(launch.duration_ns or 0 for _, launch in members)
                exposed = (end - start - hidden_ns(start, end, covered)) / summed_ns
            for task, launch in members:
                execution.counts[task] += launch.launches / execution.repeats
                if launch.duration_ns is not None:
                    part_ns = launch.duration_ns * exposed / execution.repeats
                    execution.times_ns[task] += part_ns
                    execution.parts.append((task, launch, part_ns))
        if is_placed and bursts:
            covered = _merged(covered + [(start, end) for start, end, _ in bursts])
    if covered:
        execution.start_ns, execution.end_ns = covered[0][0], covered[-1][1]
        execution.longest_gap_ns = max((b[0] - a[1] for a, b in pairwise(covered)), default=0)


def _bursts(members: list[Member]) -> list[tuple[float, float, list[Member]]]:
    """Each set of launches that overlap, with its start and its end."""
    bursts: list[tuple[float, float, list[Member]]] = []
    for member in sorted(members, key=lambda member: member[1].start_ns or 0):
        start = member[1].start_ns or 0
        end = start + (member[1].duration_ns or 0)
        if bursts and start < bursts[-1][1]:
            first, last, others = bursts[-1]
            others.append(member)
            bursts[-1] = first, max(end, last), others
        else:
            bursts.append((start, end, [member]))
    return bursts


def hidden_ns(start: float, end: float, covered: list[Span]) -> float:
    near = covered[max(bisect_left(covered, (start,)) - 1, 0) : bisect_left(covered, (end,))]
    return sum(max(min(end, last) - max(start, first), 0) for first, last in near)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span[0] <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(span[1], merged[-1][1])
        else:
            merged.append(span)
    return merged


def idleness(executions: list[Execution], others: list[Task]) -> dict[str, float]:
    """Within an execution and up to the next. Empty where there is no timeline.

    `shared_ns` is the part in which the device runs `others`, the tasks of other programs.
    """
    samples: dict[str, list[float]] = defaultdict(list)
    theirs = spans_of(launch for task in others for launch in task.launches)
    for this, following in zip(executions, executions[1:] or [None], strict=False):
        if this.start_ns is not None and this.end_ns is not None:
            after_ns = max((following.start_ns or 0) - this.end_ns, 0) if following else 0
            samples["idle_ns"].append(max(this.end_ns - this.start_ns - this.busy_ns, 0) + after_ns)
            samples["longest_gap_ns"].append(max(this.longest_gap_ns, after_ns))
            if theirs:
                ours = [*spans_of(m[1] for m in this.members), (this.end_ns + after_ns, 0)]
                gaps = ((a[1], b[0]) for a, b in pairwise(ours))
                samples["shared_ns"].append(sum(hidden_ns(*gap, theirs) for gap in gaps))
    return {name: median(values) for name, values in samples.items()}


def spans_of(launches: Iterable[Launch]) -> list[Span]:
    return _merged(
        [
            (at, at + (each.duration_ns or 0))
            for each in launches
            if (at := each.start_ns) is not None
        ]
    )
