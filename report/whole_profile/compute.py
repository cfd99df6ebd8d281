"""The report of `compute`."""

from collections.abc import Iterator, Sequence

from ...basics.units import UNKNOWN, format_flops, format_quantity, format_time
from ...results.compute import ComputeReport, Movement, ScopeTime, StepSummary
from ...texts import text
from ..cells import device_label, file_and_line, share, short
from ..dispatch import blocks_of
from ..document import Block, Paragraph
from .tables import Cell, Layout, closing, table, title

_TIME: dict[str, str | Cell] = {"time": "self_time_ns", "share": "share_pct"}
_ROOFLINE: dict[str, str | Cell] = {"efficiency": "efficiency_pct", "shortfall": "shortfall_ns"}
_SUMS = ("self_time_ns", "share_pct", "ops")
_NOTABLE_SHARE = 0.02
SPARSECORE = Layout(
    {
        "sparsecore-op": "name",
        "started-by": "started_by",
        "count": "occurrences",
        "time": "self_time_ns",
    },
    ("self_time_ns",),
)


def _group(key: str) -> Layout:
    return Layout({key: "name", "ops": "ops", **_TIME, **_ROOFLINE}, _SUMS)


def _largest_scopes(nodes: Sequence[ScopeTime], most: int) -> list[ScopeTime]:
    """A parent is no smaller than its child and comes before it, so what is kept is a tree."""
    kept = set(map(id, sorted(nodes, key=lambda node: (-node.self_time_ns, node.depth))[:most]))
    return [node for node in nodes if id(node) in kept]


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


_TREE: dict[str, str | Cell] = {
    "scope": _branch,
    **_TIME,
    "own": "own_time_ns",
    "efficiency": "efficiency_pct",
}
LAYOUTS = {
    "ops": Layout({"op": "name", "count": "occurrences", **_TIME, **_ROOFLINE}, _SUMS[:2]),
    "by_source": Layout(
        {"source": "name", "top-op": lambda g: short(g.top_op, 22), **_TIME}, _SUMS
    ),
    **{f"by_{key}": _group(key) for key in ("site", "kind", "category", "pass", "module")},
    **{name: Layout(_TREE, kept=_largest_scopes) for name in ("by_scope", "by_layer")},
    "audit": Layout({"movement": _moved, "changes": _change, "ops": "ops", **_TIME}, _SUMS),
    "steps": Layout(
        {
            "step": lambda s: s.step,
            "host": "host",
            "duration": "duration_ns",
            "period": "period_ns",
            "idle": "idle_ns",
            "gap": "gap_ns",
        }
    ),
    "devices": Layout(
        {
            "host": "host",
            "device": "device",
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
    if lines := [*_step_lines(report.step_summary), *_time_lines(report)]:
        yield Paragraph(lines)
    shown = {
        "by_category": 6,
        "by_layer": 10,
        "by_pass": 4,
        "by_site": 5,
        "by_source": 4,
        "audit": 4,
    }
    if len(report.by_pass) < 2 or all(g.name in ("forward", "unknown") for g in report.by_pass):
        del shown["by_pass"]
    for name in report.tables() if complete else (*shown, "sparsecore"):
        yield from table(report, name, None if complete else shown.get(name, 4))
    yield from closing(report, complete=complete)


def _headline(report: ComputeReport) -> str:
    steps, parts = report.step_summary, list[str]()
    if report.time_source != "measured":
        parts.append(
            text(f"report.{report.time_source or 'no-time'}", time=format_time(report.busy_ns))
        )
    elif steps:
        parts.append(text("compute.step", time=format_time(steps.duration_ns)))
    if report.mfu_pct is None:
        parts.append(text("compute.no-mfu"))
    else:
        key = "compute.mfu-partial" if _is_partial(report) else "compute.mfu"
        parts.append(text(key, share=share(report.mfu_pct)))
        if (report.hfu_pct or 0) > report.mfu_pct + 0.5:
            parts.append(text("compute.hfu", share=share(report.hfu_pct)))
    if report.idle_ns is not None and report.span_ns:
        parts.append(text("compute.idle", share=share(100 * report.idle_ns / report.span_ns)))
    return "    ".join(parts)


def _is_partial(report: ComputeReport) -> bool:
    is_untimed = report.time_source != "measured"
    if is_untimed and any(op.category == "custom-call" and op.flops is None for op in report.ops):
        return True
    return (report.unknown_cost_ns or 0) > 0.001 * (report.busy_ns or 0)


def what_a_step_is(steps: StepSummary) -> Iterator[str]:
    if not steps.marked:
        yield text("step-times.executions", module=steps.module or UNKNOWN)
    elif steps.other_steps:
        yield text("step-times.others", module=steps.module, count=steps.other_steps)


def _step_lines(steps: StepSummary | None) -> Iterator[str]:
    if steps is None:
        return
    times = {name[:-3]: format_time(value) for name, value in steps if name.endswith("_ns")}
    yield from what_a_step_is(steps)
    if steps.count > 1:
        yield text("step-times.spread", count=steps.count, spread=share(steps.spread_pct), **times)
    least_ns = _NOTABLE_SHARE * steps.duration_ns
    if steps.period_ns and steps.period_ns - steps.duration_ns > least_ns:
        yield text("step-times.period" if steps.gap_ns is None else "step-times.gap", **times)
    for key in ("idle", "input_wait", "infeed"):
        if (getattr(steps, f"{key}_ns") or 0) > least_ns:
            yield text(f"step-times.{key}", **times)


def _time_lines(report: ComputeReport) -> Iterator[str]:
    kinds = (
        f"{text(f'kind.{kind.name}')} {share(kind.share_pct)}"
        for kind in report.by_kind
        if (kind.share_pct or 0) >= 0.05
    )
    if report.time_source == "measured":
        figures = {"time": format_time(report.busy_ns), "devices": len(report.devices)}
        yield text("compute.summed", kinds=", ".join(kinds), **figures)
    elif report.busy_ns:
        yield text("compute.estimated", kinds=", ".join(kinds))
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
            "compute.roofline",
            share=share(report.costed_pct),
            flops=format_flops(report.flops),
            roofline=format_time(report.roofline_ns),
            shortfall=format_time(report.shortfall_ns),
            peaks=", ".join(peaks),
            origin=report.hardware.peaks[0].origin,
        )
