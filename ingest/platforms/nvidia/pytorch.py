"""The trace that PyTorch's profiler (Kineto) writes. Its times are in microseconds."""

import math
from collections.abc import Hashable
from typing import Any

from ....basics.errors import InputError
from ....basics.files import decode_text, parse_json
from ....basics.units import ratio
from ...exports.export import Export, known
from ...exports.grouping import Files
from ...exports.ranges import Place, Range, places_of
from ...timeline.trace_json import trace_content
from . import kind_of_kernel, launch_shape

Json = dict[str, Any]
_COPIES = {"gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_CALLS = {"cuda_runtime", "cuda_driver", "runtime"}


def read(files: Files) -> Export:
    path = files.lead.path
    document: Any = parse_json(decode_text(trace_content(path)), path)
    try:
        return _read({"traceEvents": document} if isinstance(document, list) else document)
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: an event is malformed: {type(error).__name__} {error}") from None


def _read(document: Json) -> Export:
    export = Export("gpu")
    events: list[tuple[str, Json]] = [
        (str(event.get("cat")).lower(), event)
        for event in document["traceEvents"]
        if event.get("ph") == "X"
    ]
    places = _places(events)
    origin_us = min((float(event["ts"]) for _, event in events), default=0)
    for category, event in events:
        if category == "kernel" or category in _COPIES:
            arguments: Json = event.get("args") or {}
            place = places.get(arguments.get("correlation"), Place())
            name, device = str(event["name"]), str(arguments.get("device", event.get("pid")))
            kind = "transfer" if category in _COPIES else kind_of_kernel(name)
            shape = launch_shape(str(arguments.get("grid", "")), str(arguments.get("block", "")))
            export.task(name, device, kind, shape=shape, scope=place.scope).launch(
                round(max(float(event["dur"]), 0) * 1000),
                _copy_metrics(name, arguments)
                if kind == "transfer"
                else _kernel_metrics(arguments),
                start_ns=round((float(event["ts"]) - origin_us) * 1000),
                step=place.step,
            )
    for stated in document.get("deviceProperties") or document.get("computeProperties") or ():
        if device := export.devices.get(str(stated.get("id"))):
            figures = {
                "sm_count": stated.get("numSms"),
                "sm_warps": ratio(
                    stated.get("maxThreadsPerMultiprocessor"), stated.get("warpSize")
                ),
                "sm_shared_bytes": stated.get("sharedMemPerMultiprocessor"),
            }
            device.chip = stated.get("name")
            device.metrics = {name: float(value) for name, value in known(figures).items()}
    return export


def _places(events: list[tuple[str, Json]]) -> dict[Hashable, Place]:
    ranges = [
        Range(
            event.get("tid"),
            float(event["ts"]),
            float(event["ts"]) + float(event["dur"]),
            str(event["name"]),
        )
        for category, event in events
        if category == "user_annotation" or str(event.get("name")).startswith("ProfilerStep#")
        if category != "gpu_user_annotation"
    ]
    calls = (
        (event.get("tid"), float(event["ts"]), event["args"]["correlation"])
        for category, event in events
        if category in _CALLS and "correlation" in event.get("args", ())
    )
    return places_of(ranges, calls)


def _copy_metrics(name: str, arguments: Json) -> dict[str, float | None]:
    return {
        "moved_bytes": arguments.get("bytes"),
        "crosses_host": "HtoD" in name or "DtoH" in name,
        "pageable": "Pageable" in name,
    }


def _kernel_metrics(arguments: Json) -> dict[str, float | None]:
    return {
        "grid_blocks": math.prod(map(float, arguments["grid"])) if "grid" in arguments else None,
        "block_threads": math.prod(map(float, arguments["block"]))
        if "block" in arguments
        else None,
        "registers_per_thread": arguments.get("registers per thread"),
        "shared_bytes": arguments.get("shared memory"),
        # It is 0 for a kernel that opts in to more shared memory, which is not an occupancy.
        "estimated_occupancy_pct": arguments.get("est. achieved occupancy %") or None,
    }
