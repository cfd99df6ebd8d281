"""msprof's op summary, torch_npu's kernel details, and `msprof op`'s pipes of each block."""

import math
import re
from pathlib import Path
from statistics import fmean, median

from ....basics.dtypes import BITS, canonical_dtype
from ...exports.export import Export, Kind, known
from ...exports.grouping import Files
from ...exports.table import Row, read_table
from . import BASIC_INFO, OPS, PIPES

_STAGES = {
    "load_pct": ("mte2",),
    "transform_pct": ("mte1",),
    "matmul_pct": ("mac", "cube"),
    "vector_pct": ("vec",),
    "store_pct": ("fixpipe", "mte3"),
    "scalar_pct": ("scalar",),
}
_DURATION = ("task_duration", "duration")


def read(files: Files) -> Export:
    export = Export("npu")
    if files.lead.format.kind == "msprof-ops":
        for row in read_table(files.lead.path, OPS, export).rows:
            _add_op(export, row)
        return export
    ops = [
        row
        for path in files.paths("msprof-op-info")[:1]
        for row in read_table(path, BASIC_INFO, export).rows
    ]
    for path in files.paths("msprof-pipes"):
        _add_blocks(export, path, ops[0] if ops else None)
    for row in () if export.tasks else ops:
        _add_op(export, row)
    return export


def _stages(row: Row) -> dict[str, float]:
    """Of the Cube core where it has work, else of the vector cores. Older chips have one core."""
    sides: list[dict[str, float]] = []
    for prefix in ("aic_", "aiv_", ""):
        shares = {
            name: known({pipe: row.fraction_as_percent(f"{prefix}{pipe}_ratio") for pipe in pipes})
            for name, pipes in _STAGES.items()
        }
        sides.append({name: max(found.values()) for name, found in shares.items() if found})
    working = [side for side in sides if any(side.values())]
    if not working:
        return {}
    leading = next((side for side in working if side.get("matmul_pct")), None)
    leading = leading or max(working, key=lambda side: side.get("vector_pct", -1))
    vector_pct = max(side.get("vector_pct", 0) for side in working)
    # A core has only its own pipes, so the other kind's are not unknown but idle.
    return {"matmul_pct": 0, "transform_pct": 0} | leading | {"vector_pct": vector_pct}


def _add_op(export: Export, row: Row) -> None:
    if not (name := row.text("op_name", "name")):
        return
    core = row.text("accelerator_core", "task_type").upper()
    is_collective = core in ("HCCL", "COMMUNICATION") or name.lower().startswith("hcom")
    kind: Kind = "collective" if is_collective else "kernel"
    shape = row.text("input_shapes").strip('"')
    task = export.task(name, row.label("device_id") or "0", kind, shape=shape)
    task.family = row.text("op_type", "type") or None
    metrics = {
        "blocks": row.number("block_dim", "block_num") or None,
        "clock_mhz": row.number("current_freq"),
    }
    task.launch(
        row.duration_ns(*_DURATION),
        known(metrics) | _stages(row) | _matmul_work(row, task.family or ""),
        start_ns=row.instant_ns("task_start_time", "start_time"),
        step=row.label("step_id", "infer_id") or None,
    )


def _matmul_work(row: Row, op_type: str) -> dict[str, float]:
    """From the shapes, whichever operand is transposed. Fractal formats hide the dimensions."""
    if not re.fullmatch(r"(?i)(batch)?matmul(v\d)?", op_type):
        return {}

    def listed(what: str) -> list[str]:
        cells = (row.text(f"{side}_{what}").upper() for side in ("input", "output"))
        return [item for cell in cells for item in cell.strip('"').split(";")]

    shapes = [[int(size) for size in re.findall(r"\d{1,12}", shape)] for shape in listed("shapes")]
    dtypes = [canonical_dtype(name.removeprefix("DT_")) for name in listed("data_types")]
    is_plain = all(name.endswith("ND") for name in listed("formats")) and None not in dtypes
    if (
        not is_plain
        or not len(shapes) == len(dtypes) > 2
        or min(map(len, (*shapes[:2], shapes[-1]))) < 2
    ):
        return {}
    left, right, out = shapes[0][-2:], shapes[1][-2:], shapes[-1]
    depths = [
        k for m, k in (left, left[::-1]) if m == out[-2] and sorted(right) == sorted([k, out[-1]])
    ]
    bits = sum(
        math.prod(shape) * BITS[dtype or ""] for shape, dtype in zip(shapes, dtypes, strict=True)
    )
    return {"flops": 2 * math.prod(out) * depths[0], "operand_bytes": bits / 8} if depths else {}


def _add_blocks(export: Export, path: Path, op: Row | None) -> None:
    """A block has a row for its Cube core, and one for each of its vector cores."""
    times_ns: dict[str, float] = {}
    cores: list[dict[str, float]] = []
    for row in read_table(path, PIPES, export).rows:
        if time_ns := max(row.duration_ns(f"{side}_time") or 0 for side in ("aic", "aiv")):
            block = row.label("block_id")
            times_ns[block] = max(time_ns, times_ns.get(block, 0))
            cores += filter(None, [_stages(row)])
    if not times_ns:
        return
    cubes, vectors = (
        [core for core in cores if bool(core["matmul_pct"]) == is_cube] for is_cube in (True, False)
    )
    leading = cubes or vectors
    metrics = {name: fmean(core.get(name, 0) for core in leading) for name in (leading or [{}])[0]}
    if vectors:
        metrics["vector_pct"] = fmean(core["vector_pct"] for core in vectors)
    slowest = max(times_ns, key=times_ns.__getitem__)
    metrics |= {
        "blocks": (op and op.number("block_dim", "block_num")) or len(times_ns),
        "slowest_block": int(slowest) if slowest.isdecimal() else list(times_ns).index(slowest),
        "slowest_block_ns": times_ns[slowest],
        "median_block_ns": median(times_ns.values()),
        "mean_block_ns": fmean(times_ns.values()),
    }
    task = export.task(
        (op and op.text("op_name")) or "[kernel]", (op and op.label("device_id")) or "0"
    )
    task.launch((op and op.duration_ns(*_DURATION)) or times_ns[slowest], metrics)
