"""Splits a device's idle time by what the host was doing in it."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..store import Row

ACTIVITIES = ("input", "transfer", "wait", "launch", "other")
"""Each hides those after it: a copy that a data loader makes is input."""
Span = tuple[float, float]
_Label = tuple[str | None, str, str | None]
_UNRECORDED: _Label = None, "other", None


class HostSpan(NamedTuple):
    start_ns: float
    end_ns: float
    name: str
    activity: str
    source_line: str | None = None

    @property
    def label(self) -> _Label:
        return self.name, self.activity, self.source_line


def idle_rows(steps: Sequence[Span], busy: Sequence[Span], spans: Iterable[HostSpan]) -> list[Row]:
    """Rows of `idle_spans`, which add up to the steps' median idle time.

    A step lasts until the next one starts. `busy` is in order and has no overlaps.
    """
    ordered = sorted(spans, key=lambda span: span.start_ns)
    starts_ns = [span.start_ns for span in ordered]
    host = _Host(ordered)
    samples: list[dict[_Label, float]] = []
    calls: Counter[_Label] = Counter()
    for start_ns, end_ns in sorted(steps):
        idle_ns: dict[_Label, float] = defaultdict(float)
        for gap in _gaps(start_ns, end_ns, busy):
            for label, time_ns in host.filling(*gap):
                idle_ns[label] += time_ns
        samples.append(idle_ns)
        within = ordered[bisect_left(starts_ns, start_ns) : bisect_left(starts_ns, end_ns)]
        calls.update(span.label for span in within)
    # The one or two steps in the middle stand for all, so that the rows add up.
    by_total = sorted(samples, key=lambda sample: sum(sample.values()))
    middle = by_total[(len(samples) - 1) // 2 : len(samples) // 2 + 1]
    typical_ns: dict[_Label, float] = defaultdict(float)
    for sample in middle:
        for label, time_ns in sample.items():
            typical_ns[label] += time_ns / len(middle)
    return [
        dict(zip(("name", "activity", "source_line"), label, strict=True))
        | {"calls_per_step": calls[label] / len(samples) or None, "idle_ns": time_ns}
        for label, time_ns in sorted(typical_ns.items(), key=lambda item: -item[1])
    ]


def _gaps(start_ns: float, end_ns: float, busy: Sequence[Span]) -> Iterator[Span]:
    first = bisect_right(busy, start_ns, key=lambda span: span[1])
    for begins_ns, ends_ns in busy[first : bisect_left(busy, (end_ns,))]:
        if begins_ns > start_ns:
            yield start_ns, begins_ns
        start_ns = ends_ns
    if end_ns > start_ns:
        yield start_ns, end_ns


class _Host:
    """Goes forward in time. Of two spans with one activity, the one that began last counts."""

    def __init__(self, ordered: list[HostSpan]) -> None:
        self._waiting = ordered[::-1]
        self._open: list[tuple[int, float, float, int, HostSpan]] = []

    def filling(self, now_ns: float, end_ns: float) -> Iterator[tuple[_Label, float]]:
        waiting, opened = self._waiting, self._open
        while now_ns < end_ns:
            while waiting and waiting[-1].start_ns <= now_ns:
                if (span := waiting.pop()).end_ns > now_ns:
                    rank = ACTIVITIES.index(span.activity), -span.start_ns, span.end_ns
                    heapq.heappush(opened, (*rank, len(waiting), span))
            while opened and opened[0][-1].end_ns <= now_ns:
                heapq.heappop(opened)
            current = opened[0][-1] if opened else None
            until_ns = min(
                end_ns,
                waiting[-1].start_ns if waiting else end_ns,
                current.end_ns if current else end_ns,
            )
            yield current.label if current else _UNRECORDED, until_ns - now_ns
            now_ns = until_ns
