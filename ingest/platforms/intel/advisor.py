"""Advisor's survey as CSV, of GPU kernels or of CPU loops, with the roofline's figures in it."""

from ....basics.errors import InputError
from ....basics.units import ratio, total
from ....texts import text
from ...exports.export import Export
from ...exports.grouping import Files
from ...exports.table import Row, read_table
from . import ADVISOR_SURVEY, is_copy

_LOOP, _CHILD = "function_call_sites_and_loops", "[child]-"
_GIGA = 1e9


def read(files: Files) -> Export:
    path = files.lead.path
    if files.lead.format.kind == "advisor-chart":
        raise InputError(
            f"{path}: Advisor's chart is a page for a browser. Export its figures: advisor"
            " --report=survey --gpu --show-all-columns --format=csv --project-dir=PROJECT"
        )
    export = Export("gpu")
    table = read_table(path, ADVISOR_SURVEY, export)
    if table.has(_LOOP):
        export.processor = "cpu"
        export.warnings.append(text("intel.cpu-survey"))
        _add_loops(export, table.rows)
        return export
    for row in table.rows:
        if (name := row.text("kernel", "compute_task")) and not name.startswith("["):
            calls = row.count("calls", "instance_count")
            export.task(name, kind="transfer" if is_copy(name) else "kernel").launch(
                row.duration_ns("elapsed_time", "total_time"),
                {"crosses_host": 1} if is_copy(name) else _kernel_metrics(row, calls),
                count=calls,
            )
    return export


def _kernel_metrics(row: Row, calls: int) -> dict[str, float | None]:
    def share(name: str) -> float | None:
        return row.percent(name, f"eu_array_{name}", f"xve_array_{name}")

    moved_gb = [row.number(f"gpu_memory_{way}_gb", f"gti_{way}_gb") for way in ("read", "write")]
    return {
        "flops": ratio(row.number("gflop"), calls, _GIGA),
        # Advisor leaves 0 where it cannot count a GPU's memory traffic.
        "dram_bytes": ratio(total(moved_gb) or None, calls, _GIGA),
        "arithmetic_intensity": row.number("fp_ai", "ai"),
        "active_pct": share("active"),
        "stalled_pct": share("stalled"),
        "eu_idle_pct": share("idle"),
        "occupancy_pct": row.percent(
            "eu_threading_occupancy", "xve_threading_occupancy", "occupancy"
        ),
        "spill_bytes": row.number("spill_memory_size", of="bytes", default="B"),
    }


def _add_loops(export: Export, rows: list[Row]) -> None:
    """A vectorised loop is listed whole, and then again as its body and its remainder."""
    families: list[list[Row]] = []
    for row in rows:
        if not families or not row.text(_LOOP).lower().startswith(_CHILD):
            families.append([])
        families[-1].append(row)
    for parent, *children in families:
        name, time_ns = parent.text(_LOOP), parent.duration_ns("self_time")
        if name and time_ns:
            parts = children or [parent]
            body = max(parts, key=lambda row: row.duration_ns("self_time") or 0)
            task = export.task(name, shape=parent.text("type"))
            task.source_line = parent.text("source_location") or None
            metrics = {
                "flops": ratio(total(row.number("gflop", "self_gflop") for row in parts), 1, _GIGA),
                "flops_per_s": ratio(body.number("gflops", "self_gflops"), 1, _GIGA),
                "arithmetic_intensity": body.number("ai", "self_ai"),
                "vector_efficiency_pct": parent.percent("efficiency"),
            }
            task.launch(time_ns, metrics)
