"""The steps of a trace whose loop never called `profiler.step()`."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import pairwise

from ....exports.ranges import Range
from .events import Trace

_OPTIMIZER = "Optimizer.step#"


def inferred_steps(trace: Trace, annotations: list[Range]) -> list[Range]:
    """A step ends with the optimizer's update, or else where the host waits for the whole device.

    Most of the device's time must be in steps that have the same kernels as another.
    """
    updates: dict[str, list[float]] = defaultdict(list)
    for each in (each for each in annotations if each.name.startswith(_OPTIMIZER)):
        updates[each.name].append(each.end)
    waits = [call.end_ns for call in trace.calls.values() if "DeviceSynchronize" in call.name]
    for ends_ns in map(sorted, (max(updates.values(), key=max, default=[]), waits)):
        kernels: dict[int, set[str]] = defaultdict(set)
        times_ns: Counter[int] = Counter()
        for event in trace.device_events if len(ends_ns) > 1 else ():
            call = trace.calls.get(event.correlation)
            at = bisect_left(ends_ns, call.start_ns if call else event.start_ns)
            kernels[at].add(event.kernel.name)
            times_ns[at] += event.duration_ns
        alike: dict[frozenset[str], list[int]] = defaultdict(list)
        for at, names in kernels.items():
            alike[frozenset(names)] += [times_ns[at]] if at < len(ends_ns) else []
        usual = max((its for its in alike.values() if len(its) > 1), key=sum, default=[])
        if 2 * sum(usual) > times_ns.total() - times_ns[0] > 0:
            bounds = enumerate(pairwise([-math.inf, *ends_ns]))
            return [Range(None, start, end, f"step {at}") for at, (start, end) in bounds]
    return []
