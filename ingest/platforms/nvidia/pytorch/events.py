"""Streams a trace's JSON, and keeps of each event only what is needed."""

# pyright: reportMissingTypeStubs=false

import gzip
import marshal
import math
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import ijson

from .....basics.errors import InputError
from .....basics.files import GZIP_MAGIC, decode_text, parse_json
from ....timeline.trace_json import MAX_TRACE_BYTES, trace_content

Json = dict[str, Any]
SpanKind = Literal["operator", "annotation", "module", "frame"]
MALFORMED = AttributeError, LookupError, TypeError, ValueError, OverflowError
_File = IO[bytes] | gzip.GzipFile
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
_LIBRARY = re.compile(r"(^|-packages/)(torch|triton)/|torchinductor|/lib/python[\d.]+/(?!\w+-pack)")
_MODULE = "nn.Module: "
_HEAD_BYTES = 64 << 10


@dataclass(eq=False, slots=True)
class Span:
    """An operator, an annotation, a module's call or a user's function, on a host thread."""

    start_ns: int
    end_ns: int
    name: str
    kind: SpanKind
    sequence: int | None = None
    """Autograd's number, which a backward node shares with its forward operator."""
    is_backward_node: bool = False
    packed: bytes | None = None
    """Few operators launch anything, so their arguments are kept in this small form."""
    source_line: str | None = None
    parent: "Span | None" = None

    @property
    def arguments(self) -> Json:
        return marshal.loads(self.packed) if self.packed else {}


class RuntimeCall(NamedTuple):
    thread: str
    start_ns: int
    end_ns: int
    name: str


class DeviceEvent(NamedTuple):
    name: str
    is_copy: bool
    start_ns: int
    duration_ns: int
    correlation: Hashable
    external_id: Hashable
    packed: bytes
    """Its other arguments, which a kernel's launches share."""


@dataclass
class Trace:
    spans: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    """By thread."""
    by_external_id: dict[Hashable, Span] = field(default_factory=dict[Hashable, Span])
    calls: dict[Hashable, RuntimeCall] = field(default_factory=dict[Hashable, RuntimeCall])
    """By correlation."""
    device_events: list[DeviceEvent] = field(default_factory=list[DeviceEvent])
    memory_events: list[tuple[int, Json]] = field(default_factory=list[tuple[int, Json]])
    devices: list[Json] = field(default_factory=list[Json])
    job: Json = field(default_factory=Json)
    """Its `distributedInfo`."""
    origin_us: int | None = None
    _shared: dict[bytes, bytes] = field(default_factory=dict[bytes, bytes])

    def take(self, events: Iterable[Json]) -> None:
        for number, event in enumerate(events, start=1):
            try:
                if event.get("ph") == "X":
                    self._take_timed(event, str(event.get("cat")).lower())
                elif event.get("name") == "[memory]" and event["args"].get("Device Type"):
                    self.memory_events.append((self._start_ns(event), event["args"]))
            except MALFORMED as error:
                raise ValueError(f"number {number}: {type(error).__name__} {error}") from None

    def _start_ns(self, event: Json) -> int:
        """Times from the epoch are too long for a float to hold in nanoseconds."""
        start_us = float(event["ts"])
        if self.origin_us is None:
            self.origin_us = round(start_us)
        return round((start_us - self.origin_us) * 1000)

    def _packed(self, arguments: Json) -> bytes:
        packed = marshal.dumps(arguments, 2)
        return self._shared.setdefault(packed, packed)

    def _take_timed(self, event: Json, category: str) -> None:
        name, kind = str(event.get("name")), _SPANS.get(category)
        is_on_device = category == "kernel" or category in _COPIES
        if category == "python_function":
            kind, name = _python_span(name)
        arguments: Json = event.get("args") or {}
        is_wanted = kind or is_on_device or category in _CALLS
        if not is_wanted or (name in _LAUNCH_NOTHING and "Sequence number" not in arguments):
            return
        name, thread = sys.intern(name), sys.intern(str(event.get("tid")))
        start_ns, duration_us = self._start_ns(event), float(event["dur"])
        # Like any negative duration, it is then named and left out.
        duration_ns = round(duration_us * 1000) if math.isfinite(duration_us) else -1
        external_id = arguments.pop("External id", None) or arguments.pop("external id", None)
        if kind:
            span = Span(start_ns, start_ns + duration_ns, name, kind)
            self.spans[thread].append(span)
            if kind in ("operator", "annotation"):
                self._describe(span, arguments)
                self.by_external_id[external_id] = span
        elif is_on_device:
            correlation = arguments.pop("correlation", None)
            arguments.setdefault("device", event.get("pid"))
            ids = correlation, external_id, self._packed(arguments)
            is_copy = category in _COPIES
            self.device_events.append(DeviceEvent(name, is_copy, start_ns, duration_ns, *ids))
        elif (correlation := arguments.get("correlation")) is not None:
            self.calls[correlation] = RuntimeCall(thread, start_ns, start_ns + duration_ns, name)

    def _describe(self, span: Span, arguments: Json) -> None:
        span.sequence = arguments.pop("Sequence number", None)
        span.is_backward_node = bool(arguments.pop("Fwd thread id", 0))
        arguments.pop("Ev Idx", None)
        if stack := arguments.pop("Call stack", None):
            span.source_line = _users_line(stack)
        span.packed = self._packed(arguments)


@lru_cache(maxsize=1 << 14)
def _python_span(name: str) -> tuple[SpanKind | None, str]:
    if name.startswith(_MODULE):
        return "module", name.removeprefix(_MODULE)
    line = _users_line(name)
    return ("frame", line) if line else (None, name)


@lru_cache(maxsize=1 << 14)
def _users_line(stack: str) -> str | None:
    """The innermost frame that is neither PyTorch's nor Python's own."""
    for frame in filter(None, map(_FRAME.match, stack.split(";"))):
        package = frame[1].partition("/")[0].removesuffix(".py")
        if not _LIBRARY.search(frame[1]) and package not in sys.stdlib_module_names:
            return f"{frame[1]}:{frame[2]}"
    return None


def read_trace(path: Path) -> Trace:
    try:
        return _streamed(path)
    except (ijson.JSONError, UnicodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        if path.stat().st_size > MAX_TRACE_BYTES:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path}: not valid JSON: {cause}") from None
    # The whole file's parser reads other encodings and NaN, and it names the place of a fault.
    document: Any = parse_json(decode_text(trace_content(path)), path)
    whole: Json = {"traceEvents": document} if isinstance(document, list) else document
    trace = Trace(devices=whole.get("deviceProperties") or whole.get("computeProperties") or [])
    trace.job = whole.get("distributedInfo") or {}
    trace.take(whole["traceEvents"])
    return trace


def _streamed(path: Path) -> Trace:
    trace = Trace()
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES)
        is_list = head.lstrip().startswith(b"[")
        file.seek(0)
        trace.take(ijson.items(file, "item" if is_list else "traceEvents.item", use_float=True))
        if not is_list:
            key = "computeProperties" if b'"computeProperties"' in head else "deviceProperties"
            trace.devices = _member(file, key) or []
        if b'"distributedInfo"' in head:
            trace.job = _member(file, "distributedInfo") or {}
    return trace


def _member(file: _File, key: str) -> Any:
    """PyTorch writes these before the events, so little is read twice."""
    file.seek(0)
    return next(ijson.items(file, key, use_float=True), None)


def _opened(path: Path) -> _File:
    with path.open("rb") as file:
        is_compressed = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    return gzip.open(path) if is_compressed else path.open("rb")
