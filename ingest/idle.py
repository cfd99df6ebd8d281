"""Splits a device's idle time by what the host was doing in it."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from operator import itemgetter
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from ..store import Row

ACTIVITIES = ("input", "transfer", "wait", "launch", "other")
"""Each hides those after it: a copy that a data loader makes is input."""
_MOST_MIDDLE_STEPS = 32
Span = tuple[float, float]


class Label(NamedTuple):
    name: str | None = None
    activity: str = "other"
    source_line: str | None = None


Stretch = tuple[float, float, Label]


class HostSpan(Struct, gc=False):
    start_ns: float
    end_ns: float
    name: str
    activity: str
    source_line: str | None = None
    layer: str | None = None
    """Of two spans in one layer, the one that began last counts. By default it is the activity."""


def _by_activity(open_spans: Mapping[str, HostSpan]) -> Label:
    span = open_spans[min(open_spans, key=ACTIVITIES.index)]
    return Label(span.name, span.activity, span.source_line)


def stretches_of(
    spans: Iterable[HostSpan], label_of: Callable[[Mapping[str, HostSpan]], Label] = _by_activity
) -> Iterator[Stretch]:
    """The host's time, labelled from the span that counts in each layer. `spans` are in order."""
    layers: dict[str, list[HostSpan]] = defaultdict(list)
    now_ns = -math.inf
    for span in chain(spans, [HostSpan(math.inf, math.inf, "", "other")]):
        while now_ns < span.start_ns:
            for stack in layers.values():
                while stack and stack[-1].end_ns <= now_ns:
                    stack.pop()
            open_spans = {layer: stack[-1] for layer, stack in layers.items() if stack}
            until_ns = min([span.start_ns, *(each.end_ns for each in open_spans.values())])
            if open_spans:
                yield now_ns, until_ns, label_of(open_spans)
            now_ns = until_ns
        layers[span.layer or span.activity].append(span)


def middle_width(steps: int) -> int:
    """So many steps around the median idle time stand for all, or one more to keep it central."""
    return max(min(steps // 4, _MOST_MIDDLE_STEPS), 1)


def meets_any(windows: Iterable[Span]) -> Callable[[float, float], bool]:
    """A test of whether the time from a start to an end overlaps one of them."""
    ordered = sorted(windows)
    reached_ns = [-math.inf, *accumulate((end_ns for _, end_ns in ordered), max)]
    return lambda start_ns, end_ns: reached_ns[bisect_left(ordered, (end_ns,))] > start_ns


def split_idle(steps: Sequence[Sequence[Span]], stretches: Sequence[Stretch]) -> dict[Label, float]:
    """From each middle step's gaps: the parts of the median idle time, the longest first."""
    idle_ns: dict[Label, float] = defaultdict(float)
    for now_ns, end_ns in chain.from_iterable(steps):
        first = bisect_right(stretches, now_ns, key=itemgetter(1))
        for from_ns, to_ns, label in stretches[first : bisect_left(stretches, (end_ns,))]:
            if from_ns > now_ns:
                idle_ns[Label()] += from_ns - now_ns
            idle_ns[label] += min(to_ns, end_ns) - max(from_ns, now_ns)
            now_ns = to_ns
        if end_ns > now_ns:
            idle_ns[Label()] += end_ns - now_ns
    scale = median(map(_length_ns, steps)) / sum(idle_ns.values()) if idle_ns else 0
    return {label: ns * scale for label, ns in sorted(idle_ns.items(), key=lambda item: -item[1])}


def idle_rows(steps: Sequence[Span], busy: Sequence[Span], spans: Sequence[HostSpan]) -> list[Row]:
    """Rows of `idle_spans`. A step lasts until the next. `busy` is in order and has no overlaps."""
    if not (steps := sorted(steps)):
        return []
    by_idle = sorted(steps, key=lambda step: _length_ns(_gaps(*step, busy)))
    beside = (len(steps) - middle_width(len(steps))) // 2
    middle = by_idle[beside : len(steps) - beside]
    is_near = meets_any(middle)
    near = [span for span in spans if is_near(span.start_ns, span.end_ns)]
    near.sort(key=lambda span: (span.start_ns, -span.end_ns))
    gaps = [list(_gaps(*step, busy)) for step in middle]
    edges_ns = sorted(chain.from_iterable(steps))
    within = (span for span in spans if bisect_right(edges_ns, span.start_ns) % 2)
    calls = Counter[object]((span.name, span.activity, span.source_line) for span in within)
    return [
        label._asdict() | {"calls_per_step": calls[label] / len(steps) or None, "idle_ns": time_ns}
        for label, time_ns in split_idle(gaps, [*stretches_of(near)]).items()
    ]


def _length_ns(gaps: Iterable[Span]) -> float:
    return sum(end_ns - start_ns for start_ns, end_ns in gaps)


def _gaps(start_ns: float, end_ns: float, busy: Sequence[Span]) -> Iterator[Span]:
    first = bisect_right(busy, start_ns, key=itemgetter(1))
    for begins_ns, ends_ns in busy[first : bisect_left(busy, (end_ns,))]:
        if begins_ns > start_ns:
            yield start_ns, begins_ns
        start_ns = ends_ns
    if end_ns > start_ns:
        yield start_ns, end_ns
