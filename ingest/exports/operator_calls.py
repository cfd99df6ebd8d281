"""The operator calls of a typical step, as rows of the store."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from operator import attrgetter, itemgetter
from statistics import median

import pyarrow as pa

from ...basics.units import total
from ...store import Row
from .executions import Execution
from .export import Launch, OperatorCall, Task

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
_Part = tuple[Task, Launch, float]
_Key = tuple[int, int | Task]


def operator_rows(counted: list[Execution], task_ids: Mapping[Task, int]) -> Iterator[Row]:
    """The calls of the step with the median time. Shapes may differ from step to step.

    Each has its median time over the steps that have it too, scaled so that all add up to a step.
    """
    by_time = sorted(counted, key=lambda execution: execution.busy_ns)
    kinds = _Kinds()
    typical = _parts_by_call(by_time[len(by_time) // 2], kinds) if by_time else {}
    samples_ns: dict[_Key, list[float]] = defaultdict(list)
    for execution in counted if typical else ():
        for key, parts in _parts_by_call(execution, kinds).items():
            samples_ns[key].append(sum(map(itemgetter(2), parts)))
    medians_ns = {key: median(samples_ns[key]) for key in typical}
    summed_ns = sum(medians_ns.values())
    scale = median(execution.busy_ns for execution in counted) / summed_ns if summed_ns else 0
    for position, (key, parts) in enumerate(typical.items()):
        call, *_ = calls = dict.fromkeys(launch.call for _, launch, _ in parts if launch.call)
        launches = Counter(task for task, _, _ in parts)
        times_ns: dict[Task, float] = defaultdict(float)
        for task, _, part_ns in parts:
            times_ns[task] += part_ns
        time_ns, size_bytes = medians_ns[key] * scale, total(each.size_bytes for each in calls)
        weights = times_ns if sum(times_ns.values()) else launches
        tasks = [
            {
                "task_id": task_ids[task],
                "launches": launches[task],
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


class _Kinds:
    """Numbers the calls that are alike. Inputs are slow to hash, and many calls share theirs."""

    def __init__(self) -> None:
        self._by_identity: dict[Hashable, int] = {}
        self._by_value: dict[Hashable, int] = {}

    def number(self, call: OperatorCall) -> int:
        key = id(call.inputs), call.operator, call.scope, call.phase, call.collective
        if (number := self._by_identity.get(key)) is None:
            number = self._by_value.setdefault((call.inputs, *key[1:]), len(self._by_value))
            self._by_identity[key] = number
        return number


def _parts_by_call(execution: Execution, kinds: _Kinds) -> dict[_Key, list[_Part]]:
    """In order. The launches of a kernel that no operator called are taken together."""
    calls: dict[OperatorCall, list[_Part]] = defaultdict(list)
    for part in execution.parts:
        if call := part[1].call:
            calls[call].append(part)
    seen: dict[int, int] = defaultdict(int)
    by_call: dict[_Key, list[_Part]] = defaultdict(list)
    for call in sorted(calls, key=attrgetter("start_ns")):
        seen[kind := kinds.number(call)] += 1
        by_call[kind, seen[kind] if call.operator else calls[call][0][0]] += calls[call]
    return by_call
