"""The report of `compute`."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...basics.metrics import short_kernel_name
from ...basics.terminal import shortened
from ...basics.units import UNKNOWN, format_bytes, format_flops, format_quantity, format_time
from ...results.comm import CommReport
from ...results.compute import ComputeReport, Movement, ScopeTime, TimeGroup
from ...texts import has_text, text
from ..cells import device_label, file_and_line, share, short
from ..dispatch import blocks_of
from ..document import Block, Paragraph
from .tables import Cell, Layout, closing, in_the_step, tables, title

_TIME: dict[str, str | Cell] = {"time": "step_time_ns", "share": "step_share_pct"}
_ROOFLINE: dict[str, str | Cell] = {
    "efficiency": "step_efficiency_pct",
    "shortfall": "step_shortfall_ns",
}
_SUMS = ("step_time_ns", "step_share_pct", "step_ops")
_IN_THE_STEP = in_the_step("step_time_ns")
_NOTABLE_SHARE = 0.02
_NOTABLE_SPREAD = 1.1
_VISIBLE_SHARE = 0.005
SPARSECORE = Layout(
    {
        "sparsecore-op": "name",
        "started-by": "started_by",
        "count": "occurrences",
        "time": "self_time_ns",
    },
    ("self_time_ns",),
)


def _between_ops(report: ComputeReport) -> tuple[str, dict[str, float]] | None:
    step_ns = report.step and report.step.time_ns
    if not step_ns or "scope" in report.filters:
        return None
    left_ns = step_ns - _ops_time_ns(report)
    figures = {"step_time_ns": left_ns, "step_share_pct": 100 * left_ns / step_ns}
    return (text("table.between-ops"), figures) if left_ns > _VISIBLE_SHARE * step_ns else None


def _ops_time_ns(report: ComputeReport) -> float:
    return sum(kind.step_time_ns or 0 for kind in report.by_kind)


def _of_the_step(columns: dict[str, str | Cell], sums: tuple[str, ...] = _SUMS) -> Layout:
    return Layout(columns, sums, rows=_IN_THE_STEP, rest=_between_ops)


def _group(key: str, name: str | Cell = "name") -> Layout:
    return _of_the_step({key: name, "ops": "step_ops", **_TIME, **_ROOFLINE})


def _word(section: str) -> Cell:
    def translated(group: TimeGroup) -> str:
        return text(key) if has_text(key := f"{section}.{group.name}") else group.name

    return translated


def _largest_scopes(nodes: Sequence[ScopeTime], most: int) -> list[ScopeTime]:
    """A parent is no smaller than its child and comes before it, so what is kept is a tree."""
    by_time = sorted(nodes, key=lambda node: (-(node.step_time_ns or 0), node.depth))
    kept = set(map(id, by_time[:most]))
    return [node for node in nodes if id(node) in kept]


def device_name(row: Any) -> str:
    """Of any row that has a host and a device."""
    device = (row.device or "").removeprefix("/device:")
    device = f"device:{device}" if device.isdigit() else device
    return " ".join(filter(None, (row.host and short(row.host, 16), device)))


def _branch(node: ScopeTime) -> str:
    name = short(node.name.rpartition("/")[2], 28) + f" ×{node.repeats}" * (node.repeats > 1)
    return "· " * node.depth + name


def _change(move: Movement) -> str:
    changes = {"wait": move.is_wait, "dtype": move.changes_dtype, "layout": move.changes_layout}
    if named := [text(f"table.{key}") for key, applies in changes.items() if applies]:
        return ", ".join(named)
    return UNKNOWN if None in changes.values() else text("table.neither")


def _moved(move: Movement) -> str:
    before, after = ((shape or "?").partition("{")[0] for shape in (move.shape_in, move.shape_out))
    place = file_and_line(move.source_line) or move.neighbour
    shapes = before if before == after else f"{before} → {after}"
    return f"{move.category} {shapes}" + f" @ {place}" * bool(place)


_TREE = Layout(
    {"scope": _branch, **_TIME, "own": "step_own_time_ns", "efficiency": "step_efficiency_pct"},
    kept=_largest_scopes,
    rows=lambda nodes: [node for node in nodes if node.step_time_ns is not None],
    rest=_between_ops,
)
LAYOUTS = {
    "ops": _of_the_step(
        {
            "op": lambda op: short_kernel_name(op.label, 34),
            "count": "step_occurrences",
            **_TIME,
            **_ROOFLINE,
        },
        _SUMS[:2],
    ),
    "by_source": _of_the_step(
        {"source": "name", "top-op": lambda g: shortened(g.top_op, 22), **_TIME}
    ),
    "by_site": _group("op", lambda site: shortened(site.name, 34)),
    "by_category": _group("category"),
    **{f"by_{key}": _group(key, _word(key)) for key in ("kind", "pass")},
    "by_family": Layout(
        {"family": _word("family"), "ops": "step_ops", "flops": "step_flops", **_TIME, **_ROOFLINE},
        (*_SUMS, "step_flops"),
        rows=lambda groups: _IN_THE_STEP(groups) or [group for group in groups if group.step_ops],
        rest=_between_ops,
    ),
    "by_module": Layout(
        {"module": "name", "ops": "ops", "time": "self_time_ns", "share": "share_pct"},
        ("self_time_ns", "share_pct", "ops"),
    ),
    "by_scope": _TREE,
    "by_layer": _TREE,
    "audit": Layout(
        {"movement": _moved, "changes": _change, "ops": "ops", **_TIME},
        (*_SUMS[:2], "ops"),
        rows=_IN_THE_STEP,
    ),
    "steps": Layout(
        {
            "step": lambda s: s.step,
            "host": lambda s: short(s.host, 16),
            "counted": "counted",
            "duration": "duration_ns",
            "period": "period_ns",
            "idle": "idle_ns",
            "gap": "gap_ns",
        }
    ),
    "devices": Layout(
        {
            "device": device_name,
            "steps": "steps",
            "median": "step_ns",
            "busy": "busy_ns",
            "idle": "idle_ns",
        }
    ),
    "sparsecore": SPARSECORE,
}


@blocks_of.register
def compute_blocks(report: ComputeReport, *, complete: bool) -> Iterator[Block]:
    hardware = report.hardware
    yield title(report, "compute", hardware and device_label(hardware, report.device_assumed))
    yield Paragraph([_headline(report)], "bold")
    lines = [*what_a_step_is(report), *_step_lines(report), *_work_lines(report)]
    if lines:
        yield Paragraph(lines)
    shown = {"by_family": 8, "by_layer": 10, "by_pass": 4, "by_site": 5, "by_source": 4}
    shown |= {"audit": 4, "by_module": 4, "sparsecore": 4}
    step_ns = (report.step and report.step.time_ns) or 0
    is_idle = {
        "by_layer": sum(op.step_share_pct or 0 for op in report.ops if op.scope) < 5,
        "by_pass": all(group.name in ("forward", "unknown") for group in report.by_pass),
        "by_source": not any(op.source_line for op in report.ops),
        "audit": sum(move.step_time_ns or 0 for move in report.audit) < _NOTABLE_SHARE * step_ns,
        "by_module": len({op.module for op in report.ops} - {None}) < 2,
    }
    shown = {name: most for name, most in shown.items() if not is_idle.get(name)}
    yield from tables(report, shown, complete=complete)
    yield from closing(report, complete=complete)


def _headline(report: ComputeReport) -> str:
    step, parts = report.step, list[str]()
    if not (step and step.time_ns):
        parts.append(text("compute.no-time"))
    else:
        key = "compute.step" if step.time_source == "measured" else "compute.step-estimated"
        parts.append(text(key, time=format_time(step.time_ns)))
        if "scope" in report.filters:
            parts.append(text("compute.in-scope", time=format_time(_ops_time_ns(report))))
    if report.mfu_pct is None:
        is_known = report.hardware and step and step.mxu_flops == 0 and not _is_partial(report)
        parts.append(text("compute.no-matmuls" if is_known else "compute.no-mfu"))
    else:
        key = "compute.mfu-partial" if _is_partial(report) else "compute.mfu"
        parts.append(text(key, share=share(report.mfu_pct)))
        if (report.hfu_pct or 0) > report.mfu_pct + 0.5:
            parts.append(text("compute.hfu", share=share(report.hfu_pct)))
    return "    ".join(parts)


def _is_partial(report: ComputeReport) -> bool:
    is_untimed = report.time_source != "measured"
    if is_untimed and any(op.category == "custom-call" and op.flops is None for op in report.ops):
        return True
    return (report.step_unknown_cost_ns or 0) > 0.001 * _ops_time_ns(report)


def what_a_step_is(report: ComputeReport | CommReport) -> Iterator[str]:
    step, steps = report.step, report.step_summary
    if not (step and step.time_ns):
        return
    if report.time_source != "measured":
        yield text("step-times.estimated")
        return
    kind = "asked" if "step" in report.filters else "one" if step.executions == 1 else "typical"
    yield text(f"step-times.{kind}", count=step.executions, device=device_name(step))
    if steps and not steps.marked and steps.module:
        yield text("step-times.executions", module=steps.module)
    elif steps and steps.other_steps:
        yield text("step-times.others", module=steps.module, count=steps.other_steps)


def _step_lines(report: ComputeReport) -> Iterator[str]:
    step, steps = report.step, report.step_summary
    if not (step and step.time_ns):
        return
    least_ns = _NOTABLE_SHARE * step.time_ns
    if step.period_ns and step.period_ns - step.time_ns > least_ns:
        times = {"period": format_time(step.period_ns), "idle": format_time(step.idle_ns)}
        yield text("step-times.period" if step.idle_ns is None else "step-times.gap", **times)
    if steps is None:
        return
    times = {name[:-3]: format_time(value) for name, value in steps if name.endswith("_ns")}
    if steps.count > 1 and steps.max_ns > _NOTABLE_SPREAD * steps.min_ns:
        yield text("step-times.spread", **times)
    # The main job's figure comes first. The other is a mean, and has the host's copies too.
    input_wait_ns = step.input_wait_ns or steps.input_wait_ns
    if (input_wait_ns or 0) > least_ns:
        yield text("step-times.input_wait", input_wait=format_time(input_wait_ns))
    if (steps.infeed_ns or 0) > least_ns:
        yield text("step-times.infeed", **times)


def _work_lines(report: ComputeReport) -> Iterator[str]:
    step = report.step
    if step and step.flops:
        figures = {"flops": format_flops(step.flops), "bytes": format_bytes(step.hbm_bytes)}
        yield text("compute.work-partial" if _is_partial(report) else "compute.work", **figures)
    if step and step.exposed_communication_ns and "scope" not in report.filters:
        yield text("compute.exposed", time=format_time(step.exposed_communication_ns))
    if report.roofline_ns and report.hardware:
        used = {op.peak_flops_per_s for op in report.ops if op.bound == "compute"}
        peaks = [
            f"{peak.name} {format_quantity(peak.value, peak.unit)}"
            for at, peak in enumerate(report.hardware.peaks)
            if not at
            or peak.name == "HBM"
            or any(abs((u or 0) / (peak.value or 1) - 1) < 0.01 for u in used)
        ]
        yield text(
            "compute.roofline", peaks=", ".join(peaks), origin=report.hardware.peaks[0].origin
        )
