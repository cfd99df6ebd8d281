"""The named ranges that a host thread was in when it launched a kernel."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from operator import itemgetter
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
    latest: dict[Hashable, tuple[float, Place]] = {}
    """A thread's place, and when the first of its ranges ends."""
    for thread, time, key in sorted(calls, key=itemgetter(1)):
        while waiting and waiting[-1].start <= time:
            latest.clear()
            if marks_a_step((opened := waiting.pop()).name):
                step = opened
            elif opened.end >= time:
                # PyTorch numbers each call in the range's name, after a comma.
                stacks[opened.thread].append((opened.end, opened.name.partition(", ")[0]))
        if thread not in latest or latest[thread][0] < time:
            stack = stacks[thread] = [entry for entry in stacks[thread] if entry[0] >= time]
            step = step if step and step.end >= time else None
            until = min([step.end if step else math.inf, *(end for end, _ in stack)])
            scope = "/".join(name for _, name in stack)
            latest[thread] = until, Place(scope, step and Step(step.start, step.name))
        places[key] = latest[thread][1]
    return places
