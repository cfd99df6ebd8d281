"""The named ranges that a host thread was in when it launched a kernel."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

_STEP = re.compile(r"(?i)(?:ProfilerStep|iter(?:ation)?|step)[#_ :=]*\d+")


class Range(NamedTuple):
    thread: Hashable
    start: float
    end: float
    name: str


class Step(NamedTuple):
    start: float
    name: str


class Place(NamedTuple):
    scope: str = ""
    step: Step | None = None


def marks_a_step(name: str) -> bool:
    return _STEP.fullmatch(name) is not None


def places_of(
    ranges: Iterable[Range], calls: Iterable[tuple[Hashable, float, Hashable]]
) -> dict[Hashable, Place]:
    """By the id of each call, which is (thread, time, id). A step spans all threads."""
    waiting = sorted(ranges, key=lambda range_: (-range_.start, range_.end))
    stacks: dict[Hashable, list[tuple[float, str]]] = defaultdict(list)
    step: Range | None = None
    places: dict[Hashable, Place] = {}
    for thread, time, key in sorted(calls, key=lambda call: call[1]):
        while waiting and waiting[-1].start <= time:
            if marks_a_step((opened := waiting.pop()).name):
                step = opened
            elif opened.end >= time:
                # PyTorch numbers each call in the range's name, after a comma.
                stacks[opened.thread].append((opened.end, opened.name.partition(", ")[0]))
        stack = stacks[thread] = [entry for entry in stacks[thread] if entry[0] >= time]
        scope = "/".join(name for _, name in stack)
        mark = Step(step.start, step.name) if step and step.end >= time else None
        places[key] = Place(scope, mark)
    return places
