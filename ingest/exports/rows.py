"""An export as rows of the store's tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import Any

import pyarrow as pa

from ...basics.metrics import unit_of_metric
from ...basics.units import total
from ...store import Row
from ..profile import Profile
from .executions import Execution, idleness, split_executions
from .export import Export, Launch, Task

_LONGEST_CAPTURE_NS = 1e15
_LAUNCHES = pa.schema(
    {
        "task_id": pa.int32(),
        "start_ns": pa.float64(),
        "duration_ns": pa.float64(),
        "launches": pa.int64(),
        "execution": pa.int64(),
    }
)


def add_export(profile: Profile, export: Export) -> None:
    _start_from_zero(export)
    placed: dict[tuple[str, str], list[Task]] = defaultdict(list)
    for task in export.tasks.values():
        placed[task.program, task.device].append(task)
    computing = {(t.program, t.device) for t in export.tasks.values() if t.kind == "kernel"}
    tables: dict[str, list[Row]] = defaultdict(list)
    launches: list[tuple[Any, ...]] = []
    for (program, device), tasks in placed.items():
        place = {"device": device, "program_id": program}
        executions, inferred = split_executions(tasks)
        counted = executions[1:] or executions
        # A device that only takes part in a copy is not one that runs the program.
        works = (program, device) in computing or not any(p == program for p, _ in computing)
        for number, execution in enumerate(executions, start=1):
            if execution.times_ns:
                is_counted = works and (number > 1 or len(executions) == 1)
                flags = {"execution": number, "counted": is_counted, "inferred": inferred}
                tables["executions"].append(place | flags | _execution_row(execution, program))
        numbers = {id(m[1]): n for n, e in enumerate(executions, start=1) for m in e.members}
        rows = _task_rows(tasks, counted, first_id=len(tables["tasks"]))
        for task, row in zip(tasks, rows, strict=True):
            launches += [
                (row["task_id"], *each[:3], numbers.get(id(each))) for each in task.launches
            ]
        tables["tasks"] += [place | row for row in rows]
        for op, metrics in _ops(rows):
            tables["ops"].append(place | op | {"module": program or None})
            tables["counters"] += _counter_rows(metrics, place | {"op": op["name"]})
        others = [t for (p, d), its in placed.items() if d == device and p != program for t in its]
        of_run = idleness(counted, others) | export.devices[device].metrics
        of_run["capture_launches"] = sum(m[1].launches for e in executions for m in e.members)
        of_run["mean_of"] = max((execution.repeats for execution in executions), default=1)
        tables["counters"] += _counter_rows(of_run, place | {"op": None})
    tables["devices"] = [
        {
            "device": name,
            "platform": export.processor,
            "chip": device.chip,
            "peak_hbm_bytes_per_s": device.metrics.get("stated_dram_bytes_per_s"),
        }
        for name, device in export.devices.items()
    ]
    for table in ("devices", "executions", "ops", "counters"):
        profile.add(table, tables[table], host="")
    profile.add("tasks", _with_maps(tables["tasks"]))
    columns = zip(_LAUNCHES.names, map(list, zip(*launches, strict=True)), strict=False)
    if launches:
        profile.add("launches", pa.Table.from_pydict(dict(columns), _LAUNCHES))
    for table, extra in export.tables.items():
        profile.add(table, extra)


def _start_from_zero(export: Export) -> None:
    """Starts that are weeks apart are not on one clock, so they are taken as unknown."""
    tasks = export.tasks.values()
    starts = [each.start_ns for t in tasks for each in t.launches if each.start_ns is not None]
    origin = min(starts, default=0)
    is_one_clock = max(starts, default=0) - origin < _LONGEST_CAPTURE_NS
    for task in tasks:
        task.launches = [
            Launch(
                float(start - origin) if start is not None and is_one_clock else None,
                None if duration is None else float(duration),
                count,
                step,
            )
            for start, duration, count, step in task.launches
        ]


def _execution_row(execution: Execution, program: str) -> Row:
    times = dict.fromkeys(("duration_ns", "busy_ns"), execution.busy_ns)
    return {"module": program or None, "start_ns": execution.start_ns} | times


def _task_rows(tasks: list[Task], counted: list[Execution], first_id: int) -> list[Row]:
    times_ns: dict[Task, list[float]] = defaultdict(list)
    counts: dict[Task, list[float]] = defaultdict(list)
    for execution in counted:
        for samples, values in ((times_ns, execution.times_ns), (counts, execution.counts)):
            for task, value in values.items():
                samples[task].append(value)

    def typical(samples: list[float]) -> float | None:
        """A task that is in half of the executions costs half its median."""
        return median(samples) * len(samples) / len(counted) if samples else None

    return [
        {
            "task_id": task_id,
            "name": task.name,
            "family": task.family or task.name,
            "kind": task.kind,
            "shape": task.shape or None,
            "scope": task.scope or None,
            "source_line": task.source_line,
            "launches": task.count or None,
            "total_time_ns": task.total_ns,
            "launches_per_execution": typical(counts[task]),
            "time_per_execution_ns": typical(times_ns[task]),
            "limiter": task.limiter,
            "metrics": task.metrics,
        }
        for task_id, task in enumerate(tasks, start=first_id)
    ]


def _ops(tasks: list[Row]) -> Iterable[tuple[Row, dict[str, float]]]:
    """One for each name, with the metrics of its mean launch."""
    named: dict[str, list[Row]] = defaultdict(list)
    for task in (task for task in tasks if task["kind"] not in ("host", "queue")):
        named[task["name"]].append(task)
    sums = {
        "occurrences": "launches",
        "total_time_ns": "total_time_ns",
        "self_time_ns": "total_time_ns",
        "self_time_per_execution_ns": "time_per_execution_ns",
        "occurrences_per_execution": "launches_per_execution",
    }
    for name, alike in named.items():
        mean = Task(name, "", "kernel", "", "", "")
        for task in alike:
            mean.measure(task["metrics"], task["total_time_ns"], task["launches"] or 1)
        first = max(alike, key=lambda task: task["total_time_ns"] or 0)
        op = {column: total(task[key] for task in alike) for column, key in sums.items()}
        described = {key: first[key] for key in ("name", "scope", "source_line")}
        yield op | described | {"category": first["kind"]}, mean.metrics


def _counter_rows(metrics: Mapping[str, float], place: Row) -> list[Row]:
    return [
        place | {"name": name, "unit": unit_of_metric(name), "value": float(value), "executions": 1}
        for name, value in metrics.items()
    ]


def _with_maps(tasks: list[Row]) -> pa.Table:
    maps = pa.array(
        [[*task.pop("metrics").items()] for task in tasks], pa.map_(pa.string(), pa.float64())
    )
    return pa.Table.from_pylist(tasks).append_column("metrics", maps)
