"""eval_result.json: pallas-evolve's, the tpu-perf-model skill's, and the line in a log."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ..basics.errors import InputError
from ..basics.files import parse_json, read_text
from ..basics.validation import keyword, normalize_keys
from ..texts import text
from .recognize import EVAL_MARKER, MAX_LOG_BYTES

_MAX_FIGURE = 1e18
_UTILIZATION, _PROFILE = "metadata.hw_utilization", "metadata.profile"

# Counter, unit, and where each dialect keeps it. Left out on purpose: the second MXU's count and
# `double_buffering`, which come from the writer's text matching and are not evidence.
_COUNTERS: list[tuple[str, str, list[str]]] = [
    ("MXU", "%", [f"{_UTILIZATION}.mxu_util_pct", f"{_UTILIZATION}.mxu_utilization_pct"]),
    ("Vector ALU", "%", [f"{_UTILIZATION}.vector_alu_util_pct"]),
    ("Scalar ALU", "%", [f"{_UTILIZATION}.scalar_alu_util_pct"]),
    ("Vector Load", "%", [f"{_UTILIZATION}.vector_load_util_pct"]),
    ("Vector Store", "%", [f"{_UTILIZATION}.vector_store_util_pct"]),
    ("Vector EUP", "%", [f"{_UTILIZATION}.vector_eup_util_pct"]),
    ("Vector Spills", "spills", [f"{_UTILIZATION}.vector_spills", f"{_PROFILE}.vector_spills"]),
    ("Vector Fills", "fills", [f"{_UTILIZATION}.vector_fills", f"{_PROFILE}.vector_fills"]),
    ("HBM traffic", "bytes", [f"{_UTILIZATION}.hbm_bandwidth_bytes"]),
    # Despite its name, this one is the sum of the operands' sizes.
    ("Operand sizes", "bytes", [f"{_PROFILE}.hbm_bandwidth_bytes"]),
    ("FLOPs", "count", ["flops", f"{_PROFILE}.flops"]),
    ("Compute ratio", "ratio", ["compute_ratio"]),
    ("Memory transfer ratio", "ratio", ["memory_transfer_ratio"]),
    ("Arithmetic intensity", "ratio", [f"{_PROFILE}.arithmetic_intensity"]),
    ("VMEM use", "%", [f"{_PROFILE}.vmem_utilization_pct"]),
    ("Bundles", "count", [f"{_PROFILE}.vliw_bundle_count"]),
    ("No-op bundles", "count", [f"{_PROFILE}.special_units.nop_count"]),
    ("Fusions", "count", [f"{_PROFILE}.fusion_analysis.fusion_count"]),
]
_ZERO_IS_UNKNOWN = {"FLOPs", "HBM traffic", "Operand sizes", "Arithmetic intensity"}


@dataclass
class Evaluation:
    row: dict[str, Any]
    counters: list[dict[str, Any]]
    notes: list[str]


class _Document:
    def __init__(self, content: Any) -> None:
        self._content = content
        self.doubts: dict[tuple[str, str], float] = {}
        """Each wrong figure's key and value, and the most that it may be."""

    def get(self, dotted_key: str) -> Any:
        value = self._content
        for key in dotted_key.split("."):
            value = normalize_keys(value).get(key) if isinstance(value, dict) else None
        return value

    def number(self, dotted_key: str, limit: float = _MAX_FIGURE) -> float | None:
        return self.as_number(self.get(dotted_key), dotted_key, limit)

    def as_number(self, value: Any, label: str, limit: float = _MAX_FIGURE) -> float | None:
        """A figure that cannot be right is unknown, with a note."""
        if value is None or str(value).strip().lower() in ("", "n/a", "none", "null", "nan"):
            return None
        try:
            if not isinstance(value, bool) and 0 <= float(value) <= limit:
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
        self.doubts[label, repr(value)[:60]] = limit
        return None

    def time_ns(self, dotted_key: str, ns_per_unit: float) -> float | None:
        """The writers put 0 where they measured nothing."""
        return (self.number(dotted_key) or 0) * ns_per_unit or None


def read_eval_result(path: Path) -> Evaluation:
    content, notes = _content(read_text(path, MAX_LOG_BYTES), path)
    document = _Document(content)
    error, stated = document.get("error"), document.get("status")
    status = keyword(("error" if error else "success") if stated is None else str(stated)).upper()
    variant = document.get("variant_id")
    row: dict[str, Any] = {"variant": None if variant is None else str(variant), "status": status}
    if status not in ("SUCCESS", "OK"):
        has_time = document.number("latency_ms") or document.number("total_time_us")
        if error or not has_time or re.search("FAIL|ERROR|INCORRECT|TIME|FALSE", status):
            return Evaluation(
                row | {"error": str(error or f"{path.name} gives no reason")}, [], notes
            )
        notes.append(text("evaluation.unknown-status", file=path.name, status=repr(stated)))

    listed = document.get("metadata.benchmark.evaluation_times_ms")
    samples = cast(list[Any], listed) if isinstance(listed, list) else []
    samples_ms = [document.as_number(sample, "evaluation_times_ms") for sample in samples]
    device_time_ns = document.time_ns("total_time_us", 1e3)
    # Only the benchmark section times the device, and it names its fall-back on the wall clock.
    source = str(document.get("metadata.benchmark.timing_source") or "")
    has_benchmark = bool(document.get("metadata.benchmark"))
    on_device = device_time_ns or (
        has_benchmark and not re.search("wall|host|perf_counter", source)
    )
    time_ns = (
        device_time_ns
        or document.time_ns("latency_ms", 1e6)
        or document.time_ns("metadata.benchmark.median_ms", 1e6)
    )
    threads = json.dumps(document.get("metadata.profile_diagnostics.process_names"))
    row |= {
        "time_ns": time_ns,
        "timing": time_ns and ("device" if on_device else "host"),
        "samples_ns": [sample * 1e6 for sample in samples_ms if sample],
        "reference_time_ns": document.time_ns("metadata.reference_latency_ms", 1e6),
        "speedup": document.number("speedup") or None,
        "modules": re.findall(r'"(jit_\w+)"', threads),
    }
    # Counts are summed over the traced iterations. The skill's dialect has one.
    executions = len(samples) or (1 if device_time_ns else None)
    counters = _counters(document, executions)
    for (key, value), limit in document.doubts.items():
        if time_ns is None and key in ("latency_ms", "total_time_us"):
            raise InputError(
                f"{path}: {key} should be a number that is not negative, but is {value}"
            )
        wording = "evaluation.out-of-range" if limit < _MAX_FIGURE else "evaluation.no-number"
        notes.append(text(wording, file=path.name, field=key, value=value, limit=f"{limit:g}"))
    if time_ns is None:
        if not counters:
            raise InputError(f"{path}: it has no latency_ms or total_time_us, and no counters")
        notes.append(text("evaluation.no-time", file=path.name))
    if (document.number("metadata.profile_diagnostics.total_events") or 0) >= 1e6:
        notes.append(text("evaluation.cut-short", file=path.name))
    return Evaluation(row, counters, notes)


def _content(log: str, path: Path) -> tuple[Any, list[str]]:
    markers = list(EVAL_MARKER.finditer(log))
    if not markers or log.lstrip().startswith('{"status'):
        return parse_json(log, path), []
    start = markers[-1].end()
    try:
        content, _ = json.JSONDecoder().raw_decode(log, start)
    except (ValueError, RecursionError):
        line = log.count("\n", 0, start) + 1
        raise InputError(f"{path}, line {line}: the JSON after EVAL_RESULT: is cut off") from None
    several = [text("evaluation.several", file=path.name, count=len(markers))]
    return content, several if len(markers) > 1 else []


def _counters(document: _Document, executions: int | None) -> list[dict[str, Any]]:
    counters: list[dict[str, Any]] = []
    for name, unit, keys in _COUNTERS:
        limit = 100 if unit == "%" else _MAX_FIGURE
        values = [value for key in keys if (value := document.number(key, limit)) is not None]
        if usable := [value for value in values if value or name not in _ZERO_IS_UNKNOWN]:
            covered = executions if unit in ("%", "spills", "fills") else 1
            counters.append({"name": name, "unit": unit, "value": usable[0], "executions": covered})
    return counters
