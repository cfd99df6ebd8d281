"""What XLA's host spans say of a device's idle time. host_loop.sql picks them for ../idle.py."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from ...store import Row, Table, pieces
from ..idle import HostSpan, Label, Span, Stretch, meets_any, middle_width, split_idle, stretches_of
from .names import span_role
from .scratch import Scratch

_PS_PER_NS = 1000
_FRAME = re.compile(r"\$(\S+:\d+) ")
_NO_SPAN = HostSpan(0, 0, "", "")
_ROLES = pa.schema(dict.fromkeys(("name", "role", "activity"), pa.string()))
_INPUT = pa.schema({"start_ps": pa.int64(), "end_ps": pa.int64()})
_IDLE_SPANS = pa.schema(
    [(name, pa.string()) for name in ("device", "name", "activity", "source_line")]
    + [(name, pa.float64()) for name in ("calls_per_step", "idle_ns")]
)


class HostLoop(NamedTuple):
    idle_spans: Table
    input_intervals: Table
    """When the host works on the input, if that was asked for."""


def read_host_loop(scratch: Scratch, *, with_input: bool) -> HostLoop:
    names = [name for (name,) in scratch.rows("SELECT DISTINCT name FROM host_events")]
    roles = [span_role(name) | {"name": name} for name in names]
    scratch.expose({"span_names": pa.Table.from_pylist(roles, _ROLES)})
    ((steps,),) = scratch.rows(
        "SELECT count(*) // greatest(1, count(DISTINCT plane)) FROM typical_steps"
    )
    scratch.set_flags(with_input=with_input, middle_width=middle_width(steps))
    scratch.run("host_loop")
    is_near = meets_any(scratch.rows("SELECT start_ps / 1e3, end_ps / 1e3 FROM middle_steps"))
    in_steps: list[Stretch] = []
    inputs: dict[str, list[int]] = {name: [] for name in _INPUT.names}
    for stretch in stretches_of(_spans(scratch), _label):
        start_ns, end_ns, label = stretch
        if is_near(start_ns, end_ns):
            in_steps.append(stretch)
        if with_input and label.activity in ("input", "transfer"):
            inputs["start_ps"].append(round(start_ns * _PS_PER_NS))
            inputs["end_ps"].append(round(end_ns * _PS_PER_NS))
    rows = _idle_rows(scratch, in_steps)
    return HostLoop(pa.Table.from_pylist(list(rows), _IDLE_SPANS), pa.table(inputs, _INPUT))


def _spans(scratch: Scratch) -> Iterator[HostSpan]:
    query = "SELECT from_ps / 1e3, to_ps / 1e3, name, activity, NULL, role FROM telling_spans"
    for piece in pieces(scratch.table(f"{query} ORDER BY span")):
        yield from map(HostSpan, *(column.to_pylist() for column in piece.columns))


def _label(open_spans: Mapping[str, HostSpan]) -> Label:
    """The user's annotation gives the name, the runtime the activity, and Python the line."""
    roles = ("annotation", "runtime", "staging", "call", "frame")
    annotation, runtime, staging, call, frame = (open_spans.get(role, _NO_SPAN) for role in roles)
    if runtime.activity == "input":
        order, activity = [runtime], "input"
    else:
        order = (
            [staging, call, runtime] if runtime.activity == "launch" else [staging, runtime, call]
        )
        activity = staging.activity or runtime.activity or call.activity or "other"
        if runtime is call is _NO_SPAN and "input" in (annotation.activity, frame.activity):
            activity = "input"
    name = next(span.name for span in (annotation, *order, frame) if span is not _NO_SPAN)
    line = _FRAME.match(frame.name)
    return Label(name, activity, line[1] if line else None)


def _idle_rows(scratch: Scratch, stretches: list[Stretch]) -> Iterator[Row]:
    """One name may span several of Python's lines."""
    gaps: dict[str, list[list[Span]]] = defaultdict(list)
    for device, _, of_step in scratch.rows("FROM middle_gaps ORDER BY device, start_ps"):
        gaps[device].append(of_step or [])
    names = pa.array({label.name for _, _, label in stretches}, pa.string())
    scratch.expose({"shown_names": pa.table({"name": names})})
    calls = {
        (device, name): n for device, name, n in scratch.rows("FROM calls_per_step(shown_names)")
    }
    for device, its_gaps in gaps.items():
        rows: dict[tuple[str | None, str], Row] = {}
        for label, idle_ns in split_idle(its_gaps, stretches).items():
            row = rows.setdefault(label[:2], label._asdict() | {"device": device, "idle_ns": 0})
            row["idle_ns"] += idle_ns
            row["source_line"] = row["source_line"] or label.source_line
            row["calls_per_step"] = calls.get((device, label.name))
        yield from sorted(
            (r for r in rows.values() if r["idle_ns"] >= 1), key=lambda r: -r["idle_ns"]
        )
