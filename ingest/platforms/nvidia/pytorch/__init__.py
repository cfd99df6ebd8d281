"""The trace that PyTorch's profiler (Kineto) writes. Its times are in microseconds."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from operator import attrgetter

from .....basics.errors import InputError
from .....basics.units import format_time, ratio
from .....store import Row
from .....texts import text
from ....exports.export import Export, Input, Launch, Metrics, OperatorCall, Task, known
from ....exports.grouping import Files
from ....exports.ranges import Place, Range, marks_a_step, places_of
from ....idle import HostSpan
from .. import activity_of, kind_of_kernel, launch_shape
from .arguments import count_of, describe_collective, inputs_of, size_optimizer_lists
from .events import MALFORMED, DeviceEvent, Json, Kernel, RuntimeCall, Trace
from .loops import inferred_steps
from .stacks import GRADIENT, Context, Span, Threads

_NOTABLE_SHARE = 0.02
_LARGEST_SCALAR_BYTES = 16
_STEP = "ProfilerStep#"
_NOWHERE, _NO_CONTEXT = Place(), Context()


def read(files: Files) -> Export:
    path = files.lead.path
    try:
        return _Reader(Trace(path)).read()
    except MALFORMED as error:
        raise InputError(f"{path}: an event is malformed: {error}") from None


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._threads, self._export = trace, Threads(trace.spans), Export("gpu")
        self._calls: dict[Hashable, OperatorCall] = {}
        self._optimizer_blocks: Counter[OperatorCall] = Counter()
        sizes = {
            count_of(group.get("pg_size") or 1) for group in trace.job.get("pg_config") or ()
        } - {1}
        self._only_group_size = sizes.pop() if len(sizes) == 1 else None
        self._activities: dict[Span, str] = {}
        """Of the operators around a copy to or from the host."""
        self._inputs_of, self._metrics_of = cache(inputs_of), cache(_metrics_of)

    def read(self) -> Export:
        trace, export = self._trace, self._export
        ranges = self._ranges()
        is_marked = any(marks_a_step(each.name) for each in ranges)
        if steps := [] if is_marked else inferred_steps(trace, ranges):
            export.warnings.append(text("pytorch.steps-inferred"))
        self._add_launches(self._places(ranges + steps))
        gradients = self._gradients() if self._optimizer_blocks else []
        for call, blocks in self._optimizer_blocks.items():
            size_optimizer_lists(call, blocks, gradients)
        _describe_devices(export, trace.devices)
        export.host_spans = list(self._host_spans())
        export.tables["allocator_events"] = list(_allocator_rows(trace, export))
        export.warnings += self._missing_shapes()
        if trace.until_ns < math.inf and trace.device_events:
            kept_ns = trace.until_ns - min(event.start_ns for event in trace.device_events)
            export.warnings.append(text("pytorch.too-long", time=format_time(kept_ns)))
            export.partial = True
        return export

    def _places(self, ranges: list[Range]) -> dict[Hashable, Place]:
        """A launch whose call was lost is placed by its own start, unless it is older than all."""
        events, calls = self._trace.device_events, self._trace.calls
        called = [event for event in events if event.correlation in calls]
        first_ns = min((event.start_ns for event in called), default=-math.inf)
        keys = dict.fromkeys(event.correlation for event in called)
        moments = [(calls[key].thread, calls[key].start_ns, key) for key in keys]
        lost = [
            (None, event.start_ns, (at,))
            for at, event in enumerate(events)
            if event.correlation not in calls and event.start_ns >= first_ns
        ]
        return places_of(ranges, [*moments, *lost])

    def _add_launches(self, places: dict[Hashable, Place]) -> None:
        alike: dict[tuple[Kernel, str], tuple[Task, list[float]]] = {}
        for at, event in enumerate(self._trace.device_events):
            launcher = self._trace.calls.get(event.correlation)
            scope, step = places.get(event.correlation if launcher else (at,), _NOWHERE)
            if (key := (event.kernel, scope)) not in alike:
                alike[key] = self._task(*key), []
            task, durations_ns = alike[key]
            durations_ns.append(event.duration_ns or 1)
            call = self._call(event, task, launcher)
            launch = Launch(event.start_ns, event.duration_ns, 1, step, event.correlation, call)
            task.launches.append(launch)
        for (kernel, _), (task, durations_ns) in alike.items():
            task.measure(self._metrics_of(kernel), sum(durations_ns), len(durations_ns))

    def _task(self, kernel: Kernel, scope: str) -> Task:
        stated = kernel.arguments
        kind = "transfer" if kernel.is_copy else kind_of_kernel(kernel.name)
        if "Collective name" in stated:
            kind = "collective"
        shape = launch_shape(str(stated.get("grid", "")), str(stated.get("block", "")))
        return self._export.task(kernel.name, str(stated["device"]), kind, shape=shape, scope=scope)

    def _around(self, event: DeviceEvent, launcher: RuntimeCall | None) -> Span | None:
        """The innermost span. Some versions repeat the correlation as the external id."""
        named = self._trace.by_external_id.get(event.external_id)
        if not launcher or not self._threads.spans.get(launcher.thread):
            return named
        is_named = named and named.stack.site.is_operator and event.external_id != event.correlation
        if named and is_named and named.start_ns <= launcher.start_ns <= named.end_ns:
            return named
        return self._threads.innermost(launcher.thread, launcher.start_ns)

    def _call(self, event: DeviceEvent, task: Task, launcher: RuntimeCall | None) -> OperatorCall:
        """An operator's collectives, and its copies to or from the host, are calls of their own."""
        kernel, around, operator = event.kernel, self._around(event, launcher), None
        if around and around.stack.operator and not (launcher and "Graph" in launcher.name):
            operator = around.enclosing(around.stack.operator)
        is_apart = kernel.crosses_host or task.kind == "collective" or not operator
        key = id(event) if is_apart else (operator, task.device)
        if (call := self._calls.get(key)) is None:
            span = operator or around
            scope, phase, source_line = self._threads.context(span) if span else _NO_CONTEXT
            call = self._calls[key] = OperatorCall(
                launcher.start_ns if launcher else event.start_ns,
                operator.stack.site.name if operator else None,
                self._inputs_of(operator.stack.site) if operator else None,
                scope=scope,
                phase="other" if kernel.crosses_host and phase == "forward" else phase,
                source_line=source_line,
            )
        if task.kind == "collective":
            describe_collective(call, kernel.name, kernel.arguments, around and around.stack)
            call.group_size = call.group_size or self._only_group_size
        elif kernel.is_copy and (size_bytes := kernel.arguments.get("bytes")) is not None:
            call.size_bytes = (call.size_bytes or 0) + count_of(size_bytes)
            while around and kernel.crosses_host:
                is_scalar = "DtoH" in kernel.name and size_bytes <= _LARGEST_SCALAR_BYTES
                self._activities[around] = "wait" if is_scalar else "transfer"
                around = around.parent
        elif "multi_tensor_apply" in kernel.name:
            self._optimizer_blocks[call] += round(self._metrics_of(kernel)["grid_blocks"] or 0)
        return call

    def _ranges(self) -> list[Range]:
        return [
            Range(thread, span.start_ns, span.end_ns, site.name)
            for thread, spans in self._trace.spans.items()
            for span in spans
            if (site := span.stack.site).kind == "annotation"
            or (site.is_step and site.name.startswith(_STEP))
        ]

    def _gradients(self) -> list[Input]:
        """Of the step that has the most. With several backward passes, each counts again."""
        spans = [span for spans in self._trace.spans.values() for span in spans]
        ends = (_STEP, "Optimizer.step#")
        starts_ns = sorted(span.start_ns for span in spans if span.stack.site.name.startswith(ends))
        by_step: dict[int, list[Input]] = defaultdict(list)
        for span in (span for span in spans if span.stack.site.name == GRADIENT):
            inputs = self._inputs_of(span.stack.site) or ()
            gradient = [each for each in inputs if each.dims is not None]
            by_step[bisect_right(starts_ns, span.start_ns)] += gradient[:1]
        return max(by_step.values(), key=len, default=[])

    def _host_spans(self) -> Iterator[HostSpan]:
        """Of the threads that launch. One that only fetches ahead stalls nothing."""
        calls = self._trace.calls
        launches = (calls.get(event.correlation) for event in self._trace.device_events)
        threads = {call.thread for call in launches if call}
        for call in (call for call in calls.values() if call.thread in threads):
            if activity := activity_of(call.name) or ("Graph" in call.name and "launch"):
                yield HostSpan(call.start_ns, call.end_ns, call.name, activity)
        for thread in sorted(threads):
            for span in (s for s in self._threads.spans.get(thread, ()) if s.stack.is_outermost):
                site, activity = span.stack.site, "other"
                if site.kind == "operator":
                    activity = self._activities.get(span, "launch")
                activity = activity_of(site.name) or activity
                line = None if activity == "launch" else self._threads.context(span).source_line
                name = site.name.partition(", ")[0]
                yield HostSpan(span.start_ns, span.end_ns, name, activity, line)

    def _missing_shapes(self) -> Iterator[str]:
        kernels = [event for event in self._trace.device_events if not event.kernel.is_copy]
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


def _metrics_of(kernel: Kernel) -> Metrics:
    stated = kernel.arguments
    if kernel.is_copy:
        return {
            "moved_bytes": stated.get("bytes"),
            "crosses_host": kernel.crosses_host,
            "pageable": "Pageable" in kernel.name,
        }
    grid, block = (
        math.prod(map(float, stated[key])) if key in stated else None for key in ("grid", "block")
    )
    return {
        "grid_blocks": grid,
        "block_threads": block,
        "registers_per_thread": stated.get("registers per thread"),
        "shared_bytes": stated.get("shared memory"),
        # It is 0 for a kernel that opts in to more shared memory, which is not an occupancy.
        "estimated_occupancy_pct": stated.get("est. achieved occupancy %") or None,
    }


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
    ordered = sorted(trace.memory_events, key=attrgetter("start_ns"))
    for position, event in enumerate(ordered, start=1):
        size_bytes, in_use_bytes = count_of(event.size_bytes), event.in_use_bytes
        yield {
            "allocator": f"cuda:{event.device}",
            "position": position,
            "start_ns": float(event.start_ns - origin_ns),
            "is_allocation": size_bytes > 0,
            "address": None if event.address is None else str(event.address),
            "allocation_bytes": abs(size_bytes),
            "in_use_bytes": None if in_use_bytes is None else count_of(in_use_bytes),
            "capacity_bytes": capacity_bytes,
        }
