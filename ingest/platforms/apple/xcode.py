"""Xcode's GPU counters, an encoder to a row: the CSV export, and tabs copied from their view."""

import re

from ....basics.units import total
from ....basics.validation import keyword
from ...exports.export import Export, known
from ...exports.grouping import Files
from ...exports.table import Row, read_table
from . import COUNTERS, TAB

_LIMITERS = {
    "threadgroup_limiter_pct": "threadgroup|imageblock",
    "control_flow_limiter_pct": "control_flow",
    "launch_limiter_pct": "launch",
    "alu_limiter_pct": "alu|f16|f32|integer|instruction",
    "memory_limiter_pct": "buffer|cache|mmu|texture|memory",
}
"""Which of Xcode's limiters each of ours is the highest of. The first that fits takes it."""


def read(files: Files) -> Export:
    export = Export("gpu")
    encoders: dict[str, list[Row]] = {}
    for file in files.members:
        header = COUNTERS if file.format.kind == "xcode-counters" else TAB
        for row in read_table(file.path, header, export).rows:
            numbered = f"{row.label('encoder_functionindex', 'index')} {row.text('encoder_label')}"
            if name := row.text("name") or numbered.strip():
                encoders.setdefault(name, []).append(row)
    for name, rows in encoders.items():
        limiters = {title: share for row in rows for title, share in _limiters(row).items()}
        metrics = {key: value for row in rows for key, value in known(_metrics(row)).items()}
        for title, share in limiters.items():
            fitting = (
                group for group, words in _LIMITERS.items() if re.search(words, keyword(title))
            )
            if group := next(fitting, None):
                metrics[group] = max(share, metrics.get(group, 0))
        task = export.task(name)
        if any(limiters.values()):
            task.limiter = max(limiters, key=limiters.__getitem__)
            metrics["top_limiter_pct"] = limiters[task.limiter]
        times_ns = (row.duration_ns("gpu_time", "execution_time", "duration") for row in rows)
        task.launch(next(filter(None, times_ns), None), metrics)
    return export


def _limiters(row: Row) -> dict[str, float]:
    named = zip(row.table.keys, row.table.titles, strict=True)
    shares = {title: row.percent(key) for key, title in named if key.endswith("_limiter")}
    return known(
        {re.sub(r"(?i)[\s_-]*limiter.*", "", title): share for title, share in shares.items()}
    )


def _metrics(row: Row) -> dict[str, float | None]:
    """The CSV has no units: shares are in percent, sizes in bytes and bandwidths in GiB/s."""

    def size_bytes(*keys: str) -> float | None:
        return total(row.number(key, of="bytes", default="B") for key in keys)

    stages = [row.percent(f"{stage}_occupancy") for stage in ("kernel", "compute", "fs", "vs")]
    missed_pct = row.percent("last_level_cache_miss_rate")
    return {
        "cost_pct": row.percent("execution_cost"),
        # A stage that the encoder does not have shows 0.
        "occupancy_pct": total(stages) or None,
        "alu_pct": row.percent("alu_utilization"),
        # Xcode writes 0 for some encoders that do run threads.
        "invocations": row.number("kernel_invocations") or None,
        "registers_per_thread": row.number("allocated_registers", "temporary_registers"),
        "spill_bytes": size_bytes("spilled_bytes"),
        "dram_bytes": size_bytes("bytes_read_from_device_memory", "bytes_written_to_device_memory"),
        "dram_bytes_per_s": row.number("device_memory_bandwidth", of="per_s", default="GiB/s"),
        "atomic_bytes": size_bytes("device_atomic_bytes_read", "device_atomic_bytes_written"),
        "cache_hit_pct": None if missed_pct is None else 100 - missed_pct,
    }
