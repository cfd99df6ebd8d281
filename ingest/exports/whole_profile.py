"""The rows that `compute`, `comm` and `inspect` read, from one device's shared-out executions."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import fmean

from ...basics.units import total
from ...model.costs import collective_kind
from ...store import Row
from ..idle import HostSpan, Span, idle_rows
from .executions import Execution, hidden_ns, spans_of
from .export import Launch, Member, Task

_CollectiveKey = tuple[str, str, int | None]
"""A kernel's name, the kind of collective that it does, and the size of the group."""


class Collectives:
    """One kernel can do several kinds of collective. All but its costliest get a longer name."""

    def __init__(self, tasks: list[Task]) -> None:
        launches: dict[_CollectiveKey, list[Member]] = defaultdict(list)
        for task in (task for task in tasks if task.kind == "collective"):
            for launch in task.launches:
                launches[_key(task, launch)].append((task, launch))
        self._names: dict[_CollectiveKey, str] = {}
        self.rows: list[Row] = []
        for key in sorted(launches, key=lambda key: -_summed_ns(launches[key])):
            name, kind, group_size = key
            if name in self._names.values():
                name = f"{name} [{kind}{f' of {group_size}' if group_size else ''}]"
            self._names[key] = name
            task, launch = launches[key][0]
            calls = [launch.call for _, launch in launches[key] if launch.call]
            sizes_bytes = [call.size_bytes for call in calls if call.size_bytes is not None]
            self.rows.append(
                {
                    "program_id": task.program,
                    "op": name,
                    "kind": kind,
                    "is_async": False,
                    "core": "TensorCore",
                    "network": "ICI",
                    "size_bytes": round(fmean(sizes_bytes)) if sizes_bytes else None,
                    "group_size": group_size,
                    "scope": (launch.call.scope if launch.call else task.scope) or None,
                    "source_line": launch.call and launch.call.source_line,
                }
            )

    def name_of(self, task: Task, launch: Launch) -> str:
        return self._names[_key(task, launch)]


def _key(task: Task, launch: Launch) -> _CollectiveKey:
    stated = launch.call and launch.call.collective
    kind = stated or collective_kind(task.name) or "collective"
    return task.name, kind, launch.call.group_size if launch.call else None


def _summed_ns(members: list[Member]) -> float:
    return sum(launch.duration_ns or 0 for _, launch in members)


class DeviceTimeline:
    def __init__(self, tasks: list[Task], host_spans: list[HostSpan]) -> None:
        """`tasks` are all that ran on the device, in any program."""
        self._members = [(task, launch) for task in tasks for launch in task.launches]
        self._busy = spans_of(launch for _, launch in self._members)
        self._computing = spans_of(m[1] for m in self._members if m[0].kind == "kernel")
        self._host_spans = host_spans
        inputs = [span for span in host_spans if span.activity == "input"]
        self._input = spans_of(Launch(s.start_ns, s.end_ns - s.start_ns, 1, None) for s in inputs)

    def device_rows(self) -> list[Row]:
        if not self._busy:
            return []
        times = {
            "span_ns": self._busy[-1][1] - self._busy[0][0],
            "busy_ns": _summed_ns(self._members),
            "active_ns": _length_ns(self._busy),
        }
        return [times]

    def step_row(self, execution: Execution, following: Execution | None, number: int) -> Row:
        start_ns, end_ns = execution.start_ns or 0, execution.end_ns or 0
        next_ns = following.start_ns if following else None
        flights = spans_of(m[1] for m in execution.members if m[0].kind == "collective")
        in_flight_ns = _length_ns(flights)
        exposed_ns = execution.time_of("collective")
        named = re.search(r"\d{1,18}$", execution.marker or "")
        until_ns = max(next_ns or 0, end_ns)
        first = max(bisect_left(self._input, (start_ns,)) - 1, 0)
        fetches = self._input[first : bisect_left(self._input, (until_ns,))]
        waits = ((max(a, start_ns), min(b, until_ns)) for a, b in fetches)
        return {
            "step": int(named[0]) if named else number,
            "name": execution.marker,
            "marked": execution.marker is not None,
            "counted": execution.counted,
            "origin_ns": 0,
            "start_ns": start_ns,
            "duration_ns": end_ns - start_ns,
            "period_ns": None if next_ns is None else next_ns - start_ns,
            "busy_ns": _summed_ns(execution.members),
            "active_ns": execution.busy_ns,
            "idle_ns": self._idle_ns(start_ns, end_ns),
            "gap_ns": None if next_ns is None else self._idle_ns(end_ns, next_ns),
            "infeed_ns": 0.0,
            "input_wait_ns": sum((self._idle_ns(*wait) for wait in waits), 0.0)
            if self._input
            else None,
            "barrier_ns": 0.0,
            "compute_ns": execution.time_of("kernel"),
            "in_flight_ns": in_flight_ns,
            "hidden_ns": max(in_flight_ns - exposed_ns, 0),
            "exposed_ns": exposed_ns,
        }

    def collective_rows(self, execution: Execution, collectives: Collectives) -> Iterator[Row]:
        by_op: dict[str, list[Span]] = defaultdict(list)
        for task, launch in execution.members:
            if task.kind == "collective" and (start_ns := launch.start_ns) is not None:
                flight = start_ns, start_ns + (launch.duration_ns or 0)
                by_op[collectives.name_of(task, launch)].append(flight)
        for op, flights in by_op.items():
            yield {
                "op": op,
                "occurrences": len(flights),
                "in_flight_ns": _length_ns(flights),
                "hidden_ns": sum((hidden_ns(*flight, self._computing) for flight in flights), 0.0),
            }

    def idle_rows(self, executions: list[Execution]) -> list[Row]:
        """Where no counted step has a next one, the idle time before it stands in."""
        placed = [(e.start_ns or 0, e.end_ns or 0, e.counted) for e in executions]
        steps = (
            [(this[0], after[0]) for this, after in pairwise(placed) if this[2]]
            or [(before[1], this[1]) for before, this in pairwise(placed) if this[2]]
            or [this[:2] for this in placed if this[2]]
        )
        return idle_rows(steps, self._busy, self._host_spans)

    def _idle_ns(self, start_ns: float, end_ns: float) -> float:
        if end_ns <= start_ns:
            return 0.0
        return max(end_ns - start_ns - hidden_ns(start_ns, end_ns, self._busy), 0.0)


def step_op_rows(execution: Execution, op_ids: Mapping[str, int]) -> Iterator[Row]:
    by_name: dict[str, list[Launch]] = defaultdict(list)
    for task, launch in execution.members:
        by_name[task.name].append(launch)
    for name, launches in by_name.items():
        time_ns = total(launch.duration_ns for launch in launches)
        times = dict.fromkeys(("total_time_ns", "self_time_ns"), time_ns)
        yield {"op_id": op_ids[name], "occurrences": len(launches)} | times


def _length_ns(spans: list[Span]) -> float:
    return sum((end - start for start, end in spans), 0.0)
