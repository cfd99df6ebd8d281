"""VTune's GPU analyses: a table of computing tasks, a summary, or both."""

from ....basics.errors import InputError
from ....basics.units import ratio, total
from ....texts import text
from ...exports.export import Export, known
from ...exports.grouping import Files
from ...exports.table import Row, Table, aligned_tables, read_table
from . import VTUNE_TASKS, is_copy
from .vtune_summary import Summary, read_summary

_NAME = ("computing_task", "source_computing_task")
_SHARES = {
    "active_pct": ("eu_array_active",),
    "stalled_pct": ("eu_array_stalled",),
    "eu_idle_pct": ("eu_array_idle",),
    "occupancy_pct": ("eu_threads_occupancy", "occupancy"),
    "theoretical_occupancy_pct": ("peak_eu_threads_occupancy",),
    "occupancy_by_grid_pct": ("peak_eu_threads_occupancy_work_size_limit",),
    "occupancy_by_shared_pct": ("peak_eu_threads_occupancy_slm_use_limit",),
    "occupancy_by_barriers_pct": ("peak_eu_threads_occupancy_barriers_use_limit",),
    "warp_efficiency_pct": ("simd_utilization", "computing_task_simd_utilization"),
    "tensor_pct": ("eu_pipelines_xmx_active", "eu_instructions_xmx_active"),
    "l2_pct": ("gpu_l3_busy", "l3_bandwidth_bound"),
}


def read(files: Files) -> Export:
    export = Export("gpu")
    summary = next((read_summary(path, export) for path in files.paths("vtune-summary")), Summary())
    tables = summary.tables
    for path in files.paths("vtune-tasks")[:1]:
        tables = list(aligned_tables(path)) or [read_table(path, VTUNE_TASKS, export)]
    device = export.device()
    device.chip = summary.chip
    whole = _whole_run(summary)
    # A summary can list one task in several tables, and the widest says the most.
    for table in sorted(map(_without_generation, tables), key=lambda each: -len(each.keys)):
        listed = {task.name for task in export.tasks.values()}
        for row in table.rows if table.has(*_NAME) else ():
            if (name := row.text(*_NAME)) and name not in listed and not name.startswith("["):
                _add_task(export, row, whole)
    busy_ns, elapsed_ns = summary.gpu_time_ns, summary.time_ns("elapsed_time")
    listed_ns = sum(task.total_ns or 0 for task in export.tasks.values())
    if busy_ns and not export.tasks:
        export.warnings.append(text("intel.no-tasks"))
    # A summary lists only the tasks that stand out.
    if busy_ns and listed_ns < busy_ns and not files.paths("vtune-tasks"):
        name = "[other computing tasks]" if export.tasks else "[all computing tasks]"
        export.task(name).launch(busy_ns - listed_ns, whole)
    if not export.tasks:
        raise InputError(
            f"{files.lead.path}: no device work in it: it has no GPU time. Collect gpu-hotspots,"
            " and report with -report hotspots -group-by computing-task"
        )
    device.metrics = known(
        {"elapsed_ns": elapsed_ns, "stated_busy_pct": ratio(busy_ns, elapsed_ns, 100)}
    )
    return export


def _without_generation(table: Table) -> Table:
    """An execution unit is an EU up to Xe-LP, and a vector engine (XVE) after it."""
    table.positions = {key.replace("xve", "eu"): at for key, at in table.positions.items()}
    return table


def _whole_run(summary: Summary) -> dict[str, float]:
    """Of the busiest GPU: the summary lists those that did nothing, too."""
    waiting_pct = summary.percent("eu_array_stalled_idle")
    metrics = {
        "stalled_or_idle_pct": waiting_pct,
        "active_pct": None if waiting_pct is None else 100 - waiting_pct,
        "occupancy_pct": summary.percent("occupancy"),
        "l2_pct": summary.percent("gpu_l3_bandwidth_bound"),
        "dram_pct": summary.percent("gpu_memory_bandwidth_bound", "dram_bandwidth_bound"),
    }
    tables = (
        t for t in map(_without_generation, summary.tables) if t.has("gpu_adapter", "gpu_stack")
    )
    rows = [row for table in tables if not table.has(*_NAME) for row in table.rows]
    busiest = max(rows, key=lambda row: row.percent("eu_array_active") or 0, default=None)
    return known(metrics) | (_shares(busiest) if busiest else {})


def _shares(row: Row) -> dict[str, float]:
    shares = {name: row.percent(*keys) for name, keys in _SHARES.items()}
    # A task that ran used some lanes: 0 is how VTune says that it did not count them.
    return known(shares | {"warp_efficiency_pct": shares["warp_efficiency_pct"] or None})


def _add_task(export: Export, row: Row, whole: dict[str, float]) -> None:
    """VTune's CSV gives times in seconds and sizes in bytes, without saying so."""
    name = row.text(*_NAME)
    sizes = (
        row.text(f"work_size_{level}").lower().replace(" x ", "×") for level in ("global", "local")
    )
    kind = "transfer" if is_copy(name) else "kernel"
    missed_pct = row.percent("gpu_l3_miss_ratio", "l3_miss_ratio")
    rates = [
        row.number(
            *(f"gpu_memory_bandwidth_gb_{s}_{way}" for s in ("sec", "s")),
            of="per_s",
            default="GB/s",
        )
        for way in ("read", "write")
    ]
    spills = ("computing_task_spill_memory_size", "spill_memory_size")
    metrics = {
        "cache_hit_pct": None if missed_pct is None else 100 - missed_pct,
        "dram_bytes_per_s": total(rates),
        "spill_bytes": row.number(*spills, of="bytes", default="B"),
        "simd_width": row.number("computing_task_simd_width", "simd_width"),
        "ipc": row.number("eu_instructions_ipc_rate"),
    }
    export.task(name, kind=kind, shape=" / ".join(filter(None, sizes))).launch(
        row.duration_ns("computing_task_total_time", "total_time", default="s"),
        {"crosses_host": 1} if kind == "transfer" else whole | _shares(row) | known(metrics),
        count=row.count("computing_task_instance_count", "instance_count"),
    )
