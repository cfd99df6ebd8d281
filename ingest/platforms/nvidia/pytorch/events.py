"""Streams a trace's events. What is alike from step to step is read once and shared."""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct

from .....basics.files import decode_text
from ....timeline.json_stream import TraceStream
from ....user_code import is_library_frame
from .stacks import Site, Span, SpanKind, Stack

Json = dict[str, Any]
MALFORMED = AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError
MAX_KEPT = 2_000_000
"""Spans and calls, so that they fit in 1 GB with what is made of them. Others weigh more."""
_LAUNCH_WEIGHT, _SHAPE_WEIGHT = 4, 20
_MAX_KNOWN_SHAPES = 1 << 16
_SPANS: dict[str, SpanKind] = {
    "cpu_op": "operator",
    "operator": "operator",
    "user_annotation": "annotation",
}
_COPIES = {"gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_CALLS = {"cuda_runtime", "cuda_driver", "runtime"}
_VIEWS = "as_strided empty empty_like empty_strided view _unsafe_view t transpose permute expand"
_LAUNCH_NOTHING = {f"aten::{name}" for name in f"{_VIEWS} slice select narrow detach".split()}
"""They are most of a trace's operators, and matter only where autograd numbers them."""
_FRAME = re.compile(r"([^<].*\.py)\((\d+)\): ")
_MODULE = "nn.Module: "
_Id = int | float | str | None
_OWN = {
    "external_id": "External id",
    "old_external_id": "external id",
    "correlation": "correlation",
    "sequence": "Sequence number",
}
_OF_MEMORY = {
    "device_type": "Device Type",
    "device_id": "Device Id",
    "address": "Addr",
    "size_bytes": "Bytes",
    "in_use_bytes": "Total Allocated",
}
_SHARED = (
    *("Fwd thread id", "Concrete Inputs", "Input type", "Input Strides", "Input Dims"),
    *("Input dims", "Call stack", "device", "registers per thread", "shared memory", "grid"),
    *("block", "est. achieved occupancy %", "bytes", "Collective name", "Group size", "dtype"),
    *("In msg nelems", "Out msg nelems"),
)
"""The arguments that are read. They stay JSON text until an event's shape is first seen."""
_Arguments: Any = msgspec.defstruct(
    "_Arguments",
    [
        *((name, _Id, None) for name in _OWN | _OF_MEMORY),
        *((f"shared_{at}", Raw, Raw()) for at in range(len(_SHARED))),
    ],
    rename=_OWN | _OF_MEMORY | {f"shared_{at}": key for at, key in enumerate(_SHARED)},
    omit_defaults=True,
    gc=False,
)


class _Event(Struct, gc=False, omit_defaults=True):
    ph: _Id = None
    cat: _Id = None
    name: _Id = None
    pid: _Id = None
    tid: _Id = None
    ts: Any = UNSET
    dur: Any = UNSET
    args: _Arguments | tuple[()] | None = None  # pyright: ignore[reportInvalidTypeForm]


class RuntimeCall(Struct, gc=False):
    thread: str
    start_ns: int
    end_ns: int
    name: str


@dataclass(eq=False)
class Kernel:
    """What a kernel's or a copy's launches share."""

    name: str
    is_copy: bool
    arguments: Json

    @cached_property
    def crosses_host(self) -> bool:
        return self.is_copy and ("HtoD" in self.name or "DtoH" in self.name)


class DeviceEvent(Struct, gc=False):
    kernel: Kernel
    start_ns: int
    duration_ns: int
    correlation: Hashable
    external_id: Hashable


class MemoryEvent(Struct, gc=False):
    start_ns: int
    device: _Id
    address: _Id
    size_bytes: _Id
    in_use_bytes: _Id


_Shape = tuple[str, Stack | Kernel | str] | tuple[()]
"""An event's thread and what it is: a span, a launch, or a call by its name. Empty if unwanted."""


class Trace:
    def __init__(self, path: Path) -> None:
        self.spans: dict[str, list[Span]] = defaultdict(list)
        """By thread."""
        self.by_external_id: dict[Hashable, Span] = {}
        self.calls: dict[Hashable, RuntimeCall] = {}
        """By correlation."""
        self.device_events: list[DeviceEvent] = []
        self.memory_events: list[MemoryEvent] = []
        self.until_ns: float = math.inf
        """A trace that is too long to hold is taken as if it had been stopped here."""
        self._origin_us: int | None = None
        self._shapes: dict[bytes, _Shape] = {}
        self._distinct = 0
        stream = TraceStream(path, _Event)
        for events in stream:
            self._take(events, stream)
            self._make_room()
        stated = stream.members
        self.devices: list[Json] = (
            stated.get("deviceProperties") or stated.get("computeProperties") or []
        )
        self.job: Json = stated.get("distributedInfo") or {}

    def _take(self, events: list[_Event], stream: TraceStream[_Event]) -> None:
        shapes, encode, no_arguments = self._shapes, msgspec.json.Encoder().encode, _Arguments()
        for number, event in enumerate(events):
            try:
                if event.ph != "X":
                    if event.name == "[memory]":
                        self._take_memory(event)
                    continue
                own: Any = event.args or no_arguments
                sequence = own.sequence
                if sequence is not None:
                    own.sequence = 0
                elif event.name in _LAUNCH_NOTHING:
                    continue
                start_us, duration_us, correlation = event.ts, event.dur, own.correlation
                external_id = own.external_id or own.old_external_id
                # What is left of the event is its shape.
                event.ts = event.dur = UNSET
                own.external_id = own.old_external_id = own.correlation = None
                if (shape := shapes.get(key := encode(event))) is None:
                    shape = shapes[key] = _shape_of(json.loads(decode_text(key)))
                    self._distinct += bool(shape) and self._start_ns(start_us) < self.until_ns
                if not shape or (start_ns := self._start_ns(start_us)) >= self.until_ns:
                    continue
                if type(duration_us) is float:
                    duration_ns = round(duration_us * 1000)
                else:
                    duration_ns = _odd_duration_ns(duration_us)
            except MALFORMED as error:
                raise stream.malformed(number, str(error)) from None
            thread, what = shape
            if isinstance(what, Stack):
                span = Span(start_ns, start_ns + duration_ns, what, sequence)
                self.spans[thread].append(span)
                if external_id:
                    self.by_external_id[external_id] = span
            elif isinstance(what, Kernel):
                launch = DeviceEvent(what, start_ns, duration_ns, correlation, external_id)
                self.device_events.append(launch)
            elif correlation is not None:
                end_ns = start_ns + duration_ns
                self.calls[correlation] = RuntimeCall(thread, start_ns, end_ns, what)

    def _take_memory(self, event: _Event) -> None:
        own: Any = event.args
        if own and own.device_type and (start_ns := self._start_ns(event.ts)) < self.until_ns:
            stated = own.device_id, own.address, own.size_bytes, own.in_use_bytes
            if own.size_bytes is None:
                raise ValueError("it has no Bytes")
            self.memory_events.append(MemoryEvent(start_ns, *stated))

    def _start_ns(self, start_us: Any) -> int:
        """Times from the epoch are too long for a float to hold in nanoseconds."""
        if start_us is UNSET or start_us is None:
            raise ValueError("it has no ts")
        if self._origin_us is None:
            self._origin_us = round(float(start_us))
        return round((float(start_us) - self._origin_us) * 1000)

    def _make_room(self) -> None:
        """Gives up the last quarter of what is kept. A launch's operator starts before it does."""
        if len(self._shapes) > _MAX_KNOWN_SHAPES:
            self._shapes.clear()
        kept = [*self.spans.values(), self.calls.values()]
        kept += [self.device_events, self.memory_events] * _LAUNCH_WEIGHT
        if sum(map(len, kept)) + _SHAPE_WEIGHT * self._distinct <= MAX_KEPT or not any(kept):
            return
        self._distinct = self._distinct * 3 // 4
        starts_ns = sorted(each.start_ns for events in kept for each in events)
        self.until_ns = until_ns = starts_ns[len(starts_ns) * 3 // 4]
        for events in (*self.spans.values(), self.device_events, self.memory_events):
            events[:] = [each for each in events if each.start_ns < until_ns]  # pyright: ignore
        for by_id in (self.calls, self.by_external_id):
            for key in [key for key, each in by_id.items() if each.start_ns >= until_ns]:
                del by_id[key]


def _odd_duration_ns(duration_us: Any) -> int:
    """What is no number is made negative. It is then named and left out."""
    if duration_us is UNSET:
        raise ValueError("it has no dur")
    if duration_us is None or not math.isfinite(float(duration_us)):
        return -1
    return round(float(duration_us) * 1000)


def _shape_of(event: Json) -> _Shape:
    name, category = str(event.get("name")), str(event.get("cat")).lower()
    thread, kind = sys.intern(str(event.get("tid"))), _SPANS.get(category)
    arguments: Json = event.get("args") or {}
    if category == "kernel" or category in _COPIES:
        return thread, Kernel(name, category in _COPIES, {"device": event.get("pid")} | arguments)
    if category == "python_function":
        if name.startswith(_MODULE):
            return thread, Stack(Site(name.removeprefix(_MODULE), "module"))
        return (thread, Stack(Site(line, "frame", line))) if (line := _users_line(name)) else ()
    if not kind:
        return (thread, name) if category in _CALLS else ()
    line = _users_line(arguments.pop("Call stack", None) or "")
    return thread, Stack(Site(name, kind, line, arguments))


def _users_line(stack: str) -> str | None:
    """The innermost frame that is neither PyTorch's nor Python's own."""
    for frame in filter(None, map(_FRAME.match, stack.split(";"))):
        package = frame[1].partition("/")[0].removesuffix(".py")
        if not is_library_frame(frame[1]) and package not in sys.stdlib_module_names:
            return f"{frame[1]}:{frame[2]}"
    return None
