"""The operator calls of a typical step, as rows of the store."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median

import pyarrow as pa

from ...basics.units import total
from ...store import Row
from .executions import Execution
from .export import OperatorCall, Task

_NUMBERS, _TEXT = pa.list_(pa.int64()), pa.string()
_INPUT = {"position": pa.int32(), "type": _TEXT, "dims": _NUMBERS, "strides": _NUMBERS}
_TASK = {"task_id": pa.int32(), "launches": pa.int64(), "time_ns": pa.float64()}
_TEXTS = "device program_id operator scope phase source_line collective"
OPERATOR_CALLS = pa.schema(
    dict.fromkeys(_TEXTS.split(), _TEXT)
    | dict.fromkeys(("position", "runs", "size_bytes", "group_size"), pa.int64())
    | {
        "inputs": pa.list_(pa.struct([*_INPUT.items(), ("value", _TEXT)])),
        "inputs_inferred": pa.bool_(),
        "time_ns": pa.float64(),
        "tasks": pa.list_(pa.struct(_TASK.items())),
    }
)


@dataclass
class _Timed:
    calls: dict[int, OperatorCall] = field(default_factory=dict[int, OperatorCall])
    launches: Counter[Task] = field(default_factory=Counter[Task])
    times_ns: dict[Task, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def time_ns(self) -> float:
        return sum(self.times_ns.values())


def operator_rows(counted: list[Execution], task_ids: Mapping[Task, int]) -> Iterator[Row]:
    """The calls of the step with the median time. Shapes may differ from step to step.

    Each has its median time over the steps that have it too, scaled so that all add up to a step.
    """
    by_time = sorted(counted, key=lambda execution: execution.busy_ns)
    typical = _timed_calls(by_time[len(by_time) // 2]) if by_time else {}
    samples_ns: dict[Hashable, list[float]] = defaultdict(list)
    for execution in counted if typical else ():
        for key, timed in _timed_calls(execution).items():
            samples_ns[key].append(timed.time_ns)
    medians_ns = {key: median(samples_ns[key]) for key in typical}
    summed_ns = sum(medians_ns.values())
    scale = median(execution.busy_ns for execution in counted) / summed_ns if summed_ns else 0
    for position, (key, timed) in enumerate(typical.items()):
        call, *_ = calls = timed.calls.values()
        time_ns, size_bytes = medians_ns[key] * scale, total(each.size_bytes for each in calls)
        weights = timed.times_ns if timed.time_ns else timed.launches
        tasks = [
            {
                "task_id": task_ids[task],
                "launches": timed.launches[task],
                "time_ns": time_ns * weight / sum(weights.values()),
            }
            for task, weight in sorted(weights.items(), key=lambda item: -item[1])
        ]
        yield {
            "position": position,
            "operator": call.operator,
            "inputs": None if call.inputs is None else [each._asdict() for each in call.inputs],
            "inputs_inferred": call.inputs_inferred,
            "scope": call.scope or None,
            "phase": call.phase,
            "source_line": call.source_line,
            "collective": call.collective,
            "size_bytes": None if size_bytes is None else round(size_bytes / len(calls)),
            "group_size": call.group_size,
            "runs": len(calls),
            "time_ns": time_ns,
            "tasks": tasks,
        }


def _timed_calls(execution: Execution) -> dict[Hashable, _Timed]:
    """In order. The launches of a kernel that no operator called are taken together."""
    parts = [(call, *part) for part in execution.parts if (call := part[1].call)]
    keys: dict[int, Hashable] = {}
    seen: Counter[Hashable] = Counter()
    timed: dict[Hashable, _Timed] = defaultdict(_Timed)
    for call, task, _, time_ns in sorted(parts, key=lambda part: part[0].start_ns):
        if id(call) not in keys:
            alike = call.operator, call.inputs, call.scope, call.phase, call.collective
            seen[alike] += 1
            keys[id(call)] = alike, seen[alike] if call.operator else task
        entry = timed[keys[id(call)]]
        entry.calls[id(call)] = call
        entry.launches[task] += 1
        entry.times_ns[task] += time_ns
    return timed
