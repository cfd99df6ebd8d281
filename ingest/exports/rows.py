"""An export as rows of the store's tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from statistics import median
from typing import Any

import pyarrow as pa

from ...basics.metrics import unit_of_metric
from ...basics.units import total
from ...store import Row
from ..profile import Profile
from .clock import set_clock
from .executions import LAYERS, Execution, idleness, split_executions
from .export import Export, Task
from .operator_calls import OPERATOR_CALLS, operator_rows
from .whole_profile import Collectives, DeviceTimeline, step_op_rows

_LAUNCHES = pa.schema(
    {
        "task_id": pa.int32(),
        "start_ns": pa.float64(),
        "duration_ns": pa.float64(),
        "launches": pa.int64(),
        "execution": pa.int64(),
    }
)


class ExportRows:
    """Takes the exports of a run's hosts one by one, so that only one is in memory."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._tasks = 0
        self._collectives: dict[tuple[str, str], Row] = {}

    def add(self, export: Export, host: str) -> None:
        set_clock(export)
        rows = _HostRows(export, self._tasks)
        tables = rows.tables
        self._tasks += len(tables["tasks"])
        for row in rows.collectives.rows:
            self._collectives.setdefault((row["program_id"], row["op"]), row)
        add = self._profile.add
        add("tasks", _with_maps(tables.pop("tasks")), host=host)
        calls = pa.Table.from_pylist(tables.pop("operator_calls", []), OPERATOR_CALLS)
        add("operator_calls", calls, host=host)
        for table, of_host in tables.items():
            add(table, of_host, host=host)
        if rows.launches:
            columns = zip(_LAUNCHES.names, map(list, zip(*rows.launches, strict=True)), strict=True)
            add("launches", pa.Table.from_pydict(dict(columns), _LAUNCHES))
        for table, extra in export.tables.items():
            add(table, extra, **({"host": host} if table == "allocator_events" else {}))

    def finish(self) -> None:
        self._profile.add("collectives", list(self._collectives.values()))


class _HostRows:
    def __init__(self, export: Export, first_task_id: int) -> None:
        self._export = export
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.launches: list[tuple[Any, ...]] = []
        self.collectives = Collectives(list(export.tasks.values()))
        placed: dict[tuple[str, str], list[Task]] = defaultdict(list)
        for task in export.tasks.values():
            placed[task.program, task.device].append(task)
        in_order = (task for tasks in placed.values() for task in tasks)
        self._task_ids = {task: number for number, task in enumerate(in_order, first_task_id)}
        self._timelines = {name: self._add_device(name) for name in export.devices}
        computing = {(t.program, t.device) for t in export.tasks.values() if t.kind == "kernel"}
        for (program, device), tasks in placed.items():
            # A device that only takes part in a copy is not one that runs the program.
            works = (program, device) in computing or not any(p == program for p, _ in computing)
            others = [
                t for (p, d), ts in placed.items() if d == device and p != program for t in ts
            ]
            self._add_program(tasks, others, works=works)

    def _add(self, table: str, rows: Iterable[Row], shared: Row) -> None:
        self.tables[table] += [shared | row for row in rows]

    def _add_device(self, name: str) -> DeviceTimeline:
        export, device = self._export, self._export.devices[name]
        row = {
            "platform": export.processor,
            "chip": device.chip,
            "memory_bytes": device.memory_bytes,
            "peak_hbm_bytes_per_s": device.metrics.get("stated_dram_bytes_per_s"),
        }
        tasks = [t for t in export.tasks.values() if t.device == name and t.kind in LAYERS]
        timeline = DeviceTimeline(tasks, export.host_spans)
        self._add("devices", [row], {"device": name})
        self._add("device_times", timeline.device_rows(), {"device": name})
        return timeline

    def _add_program(self, tasks: list[Task], others: list[Task], *, works: bool) -> None:
        export, program, device = self._export, tasks[0].program, tasks[0].device
        place = {"device": device, "program_id": program}
        is_shown = works and export.program in (program, "")
        executions, inferred = split_executions(tasks, export.warnings if is_shown else None)
        counted = [execution for execution in executions if execution.counted]
        for number, execution in enumerate(executions, start=1):
            execution.counted &= works
            if execution.times_ns:
                flags = {"execution": number, "counted": execution.counted, "inferred": inferred}
                self._add("executions", [flags | _execution_row(execution, program)], place)
        numbers = {m[1]: n for n, e in enumerate(executions, start=1) for m in e.members}
        for task in tasks:
            task_id = self._task_ids[task]
            self.launches += [
                (task_id, each.start_ns, each.duration_ns, each.launches, numbers.get(each))
                for each in task.launches
            ]
        rows = _task_rows(tasks, counted, self._task_ids)
        self._add("tasks", rows, place)
        self._add("operator_calls", operator_rows(counted, self._task_ids), place)
        op_ids: dict[str, int] = {}
        for op, metrics in _ops(rows):
            op["op_id"] = op_ids[op["name"]] = len(self.tables["ops"])
            self._add("ops", [op | {"module": program or None}], place)
            self._add("counters", _counter_rows(metrics), place | {"op": op["name"]})
        of_run = idleness(counted, others) | export.devices[device].metrics
        of_run["capture_launches"] = sum(m[1].launches for e in executions for m in e.members)
        of_run["mean_of"] = max((execution.repeats for execution in executions), default=1)
        self._add("counters", _counter_rows(of_run), place | {"op": None})
        if executions and all(execution.start_ns is not None for execution in executions):
            self._add_steps(executions, place, op_ids)
            if is_shown:
                idle = self._timelines[device].idle_rows(executions)
                self._add("idle_spans", idle, {"device": device})

    def _add_steps(self, executions: list[Execution], place: Row, op_ids: dict[str, int]) -> None:
        timeline, module = self._timelines[place["device"]], {"module": place["program_id"] or None}
        for number, (this, following) in enumerate(zip_longest(executions, executions[1:]), 1):
            step = {"step_id": len(self.tables["step_times"])}
            row = timeline.step_row(this, following, number)
            self._add("step_times", [row], place | step | module)
            self._add("raw_step_ops", step_op_rows(this, op_ids), step)
            flights = timeline.collective_rows(this, self.collectives)
            self._add("collective_times", flights, place | step)


def _execution_row(execution: Execution, program: str) -> Row:
    times = dict.fromkeys(("duration_ns", "busy_ns"), execution.busy_ns)
    return {"module": program or None, "start_ns": execution.start_ns} | times


def _task_rows(tasks: list[Task], counted: list[Execution], ids: Mapping[Task, int]) -> list[Row]:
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
            "task_id": ids[task],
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
        for task in tasks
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
        "time_per_step_ns": "time_per_execution_ns",
        "occurrences_per_step": "launches_per_execution",
    }
    for name, alike in named.items():
        mean = Task(name, "", "kernel", "", "", "")
        for task in alike:
            mean.measure(task["metrics"], task["total_time_ns"], task["launches"] or 1)
        first = max(alike, key=lambda task: task["total_time_ns"] or 0)
        op = {column: total(task[key] for task in alike) for column, key in sums.items()}
        described = {key: first[key] for key in ("name", "scope", "source_line")}
        yield op | described | {"category": first["kind"]}, mean.metrics


def _counter_rows(metrics: Mapping[str, float]) -> list[Row]:
    return [
        {"name": name, "unit": unit_of_metric(name), "value": float(value), "executions": 1}
        for name, value in metrics.items()
    ]


def _with_maps(tasks: list[Row]) -> pa.Table:
    maps = pa.array(
        [[*task.pop("metrics").items()] for task in tasks], pa.map_(pa.string(), pa.float64())
    )
    return pa.Table.from_pylist(tasks).append_column("metrics", maps)
