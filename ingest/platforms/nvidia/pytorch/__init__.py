"""The trace that PyTorch's profiler (Kineto) writes. Its times are in microseconds."""

import marshal
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache

from .....basics.errors import InputError
from .....basics.units import ratio
from .....store import Row
from .....texts import text
from ....exports.export import Export, Input, OperatorCall, Task, known
from ....exports.grouping import Files
from ....exports.ranges import Place, Range, places_of
from ....idle import HostSpan
from .. import activity_of, kind_of_kernel, launch_shape
from .arguments import count_of, describe_collective, inputs_of, size_optimizer_lists
from .events import MALFORMED, DeviceEvent, Json, Span, Trace, read_trace
from .stacks import GRADIENT, Stacks, operator_of, outward

_NOTABLE_SHARE = 0.02
_LARGEST_SCALAR_BYTES = 16


def read(files: Files) -> Export:
    path = files.lead.path
    try:
        return _Reader(read_trace(path)).read()
    except MALFORMED as error:
        raise InputError(f"{path}: an event is malformed: {error}") from None


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._stacks, self._export = trace, Stacks(trace), Export("gpu")
        self._calls: dict[Hashable, OperatorCall] = {}
        self._optimizer_blocks: Counter[OperatorCall] = Counter()
        sizes = {
            count_of(group.get("pg_size") or 1) for group in trace.job.get("pg_config") or ()
        } - {1}
        self._only_group_size = sizes.pop() if len(sizes) == 1 else None
        self._activities: dict[Span, str] = {}
        """Of the operators around a copy to or from the host."""

    def read(self) -> Export:
        trace, export = self._trace, self._export
        places = self._places()
        for at, event in enumerate(trace.device_events):
            is_called = event.correlation in trace.calls
            self._add_launch(event, places.get(event.correlation if is_called else (at,), Place()))
        gradients = self._gradients()
        for call, blocks in self._optimizer_blocks.items():
            size_optimizer_lists(call, blocks, gradients)
        _describe_devices(export, trace.devices)
        export.host_spans = list(self._host_spans())
        export.tables["allocator_events"] = list(_allocator_rows(trace, export))
        export.warnings += self._missing_shapes()
        return export

    def _places(self) -> dict[Hashable, Place]:
        """A launch whose call was lost is placed by its own start, unless it is older than all."""
        trace = self._trace
        ranges = [
            Range(thread, span.start_ns, span.end_ns, span.name)
            for thread, spans in trace.spans.items()
            for span in spans
            if span.kind == "annotation" or span.name.startswith("ProfilerStep#")
        ]
        called = [e for e in trace.device_events if e.correlation in trace.calls]
        first_ns = min((event.start_ns for event in called), default=-math.inf)
        calls = [(*trace.calls[e.correlation][:2], e.correlation) for e in called]
        lost = [
            (None, event.start_ns, (at,))
            for at, event in enumerate(trace.device_events)
            if event.correlation not in trace.calls and event.start_ns >= first_ns
        ]
        return places_of(ranges, [*calls, *lost])

    def _add_launch(self, event: DeviceEvent, place: Place) -> None:
        arguments, shape, metrics = _launch_of(event.name, event.packed, is_copy=event.is_copy)
        kind = "transfer" if event.is_copy else kind_of_kernel(event.name)
        if "Collective name" in arguments:
            kind = "collective"
        device = str(arguments["device"])
        task = self._export.task(event.name, device, kind, shape=shape, scope=place.scope)
        around = self._stacks.around(event)
        call = self._call(event, task, around, crosses_host=bool(metrics.get("crosses_host")))
        if kind == "collective":
            describe_collective(call, event.name, arguments, around)
            call.group_size = call.group_size or self._only_group_size
        elif event.is_copy and (size_bytes := arguments.get("bytes")) is not None:
            call.size_bytes = (call.size_bytes or 0) + count_of(size_bytes)
            if metrics["crosses_host"]:
                is_scalar = "DtoH" in event.name and size_bytes <= _LARGEST_SCALAR_BYTES
                activity = "wait" if is_scalar else "transfer"
                self._activities |= dict.fromkeys(outward(around), activity)
        elif "multi_tensor_apply" in event.name:
            self._optimizer_blocks[call] += round(metrics["grid_blocks"] or 0)
        task.launch(
            event.duration_ns,
            metrics,
            start_ns=event.start_ns,
            step=place.step,
            launched_by=event.correlation,
            call=call,
        )

    def _call(
        self, event: DeviceEvent, task: Task, around: Span | None, *, crosses_host: bool
    ) -> OperatorCall:
        """An operator's collectives, and its copies to or from the host, are calls of their own."""
        launcher = self._trace.calls.get(event.correlation)
        operator = None if launcher and "Graph" in launcher.name else operator_of(around)
        is_apart = crosses_host or task.kind == "collective" or not operator
        key = id(event) if is_apart else (operator, task.device)
        if key not in self._calls:
            scope, phase, source_line = self._stacks.context(operator or around)
            self._calls[key] = OperatorCall(
                launcher.start_ns if launcher else event.start_ns,
                operator and operator.name,
                inputs_of(operator.packed) if operator else None,
                scope=scope,
                phase="other" if crosses_host and phase == "forward" else phase,
                source_line=source_line,
            )
        return self._calls[key]

    def _gradients(self) -> list[Input]:
        """Of the step that has the most. With several backward passes, each counts again."""
        spans = [span for spans in self._trace.spans.values() for span in spans]
        ends = ("ProfilerStep#", "Optimizer.step#")
        starts_ns = sorted(span.start_ns for span in spans if span.name.startswith(ends))
        by_step: dict[int, list[Input]] = defaultdict(list)
        for span in (span for span in spans if span.name == GRADIENT):
            gradient = [each for each in inputs_of(span.packed) or () if each.dims is not None]
            by_step[bisect_right(starts_ns, span.start_ns)] += gradient[:1]
        return max(by_step.values(), key=len, default=[])

    def _host_spans(self) -> Iterator[HostSpan]:
        """Of the threads that launch. One that only fetches ahead stalls nothing."""
        calls, stacks = self._trace.calls, self._stacks
        launches = (calls.get(event.correlation) for event in self._trace.device_events)
        threads = {call.thread for call in launches if call}
        for call in (call for call in calls.values() if call.thread in threads):
            if activity := activity_of(call.name) or ("Graph" in call.name and "launch"):
                yield HostSpan(call.start_ns, call.end_ns, call.name, activity)
        for span in (span for thread in sorted(threads) for span in stacks.outermost(thread)):
            activity = "other"
            if span.kind == "operator":
                activity = self._activities.get(span, "launch")
            activity = activity_of(span.name) or activity
            line = None if activity == "launch" else stacks.context(span).source_line
            yield HostSpan(span.start_ns, span.end_ns, span.name.partition(", ")[0], activity, line)

    def _missing_shapes(self) -> Iterator[str]:
        kernels = [event for event in self._trace.device_events if not event.is_copy]
        graphs = {key for key, call in self._trace.calls.items() if "GraphLaunch" in call.name}
        replayed_ns = sum(event.duration_ns for event in kernels if event.correlation in graphs)
        share = ratio(replayed_ns, sum(event.duration_ns for event in kernels)) or 0
        operators = [call for call in self._calls.values() if call.operator]
        if share > _NOTABLE_SHARE:
            yield text("pytorch.graphs", share=f"{100 * share:.0f} %")
        elif kernels and not operators:
            yield text("pytorch.no-operators")
        # Inductor's kernels may state their shapes unasked.
        eager = [call for call in operators if not (call.operator or "").startswith("triton_")]
        if operators and all(call.inputs is None for call in eager or operators):
            yield text("pytorch.no-shapes")


@lru_cache(maxsize=1 << 12)
def _launch_of(
    name: str, packed: bytes, *, is_copy: bool
) -> tuple[Json, str, dict[str, float | None]]:
    """A device event's arguments, and the shape and the metrics that follow from them."""
    arguments: Json = marshal.loads(packed)
    shape = launch_shape(str(arguments.get("grid", "")), str(arguments.get("block", "")))
    if is_copy:
        metrics: dict[str, float | None] = {
            "moved_bytes": arguments.get("bytes"),
            "crosses_host": "HtoD" in name or "DtoH" in name,
            "pageable": "Pageable" in name,
        }
        return arguments, shape, metrics
    grid, block = (
        math.prod(map(float, arguments[key])) if key in arguments else None
        for key in ("grid", "block")
    )
    metrics = {
        "grid_blocks": grid,
        "block_threads": block,
        "registers_per_thread": arguments.get("registers per thread"),
        "shared_bytes": arguments.get("shared memory"),
        # It is 0 for a kernel that opts in to more shared memory, which is not an occupancy.
        "estimated_occupancy_pct": arguments.get("est. achieved occupancy %") or None,
    }
    return arguments, shape, metrics


def _describe_devices(export: Export, listed: list[Json]) -> None:
    """ROCm numbers a kernel's device among the CPUs too, so one kind of chip stands for any id."""
    by_id = {str(stated.get("id")): stated for stated in listed}
    only = listed[0] if len({stated.get("name") for stated in listed}) == 1 else None
    for name, device in export.devices.items():
        if stated := by_id.get(name, only):
            threads = stated.get("maxThreadsPerMultiprocessor")
            figures = {
                "sm_count": stated.get("numSms"),
                "sm_warps": ratio(threads, stated.get("warpSize")),
                "sm_shared_bytes": stated.get("sharedMemPerMultiprocessor"),
            }
            device.chip = stated.get("name") and str(stated["name"])
            device.memory_bytes = count_of(stated.get("totalGlobalMem")) or None
            device.metrics = {key: float(value) for key, value in known(figures).items()}


def _allocator_rows(trace: Trace, export: Export) -> Iterator[Row]:
    """Traces from 2021 state only each event's size, so what is in use is not known."""
    origin_ns = min((event.start_ns for event in trace.device_events), default=0)
    sizes = [device.memory_bytes for device in export.devices.values()]
    capacity_bytes = min(filter(None, sizes), default=None)
    ordered = sorted(trace.memory_events, key=lambda event: event[0])
    for position, (start_ns, stated) in enumerate(ordered, start=1):
        size_bytes, in_use_bytes = count_of(stated["Bytes"]), stated.get("Total Allocated")
        yield {
            "allocator": f"cuda:{stated.get('Device Id')}",
            "position": position,
            "start_ns": float(start_ns - origin_ns),
            "is_allocation": size_bytes > 0,
            "address": str(stated["Addr"]) if "Addr" in stated else None,
            "allocation_bytes": abs(size_bytes),
            "in_use_bytes": None if in_use_bytes is None else count_of(in_use_bytes),
            "capacity_bytes": capacity_bytes,
        }
